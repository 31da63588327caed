"""One vector for each trace, such that similarity is a weighted sum of similarities."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from agentlab.features.encoder import Vectors, unit
from agentlab.features.vectors import TextVectors, blanked, request_encoder, request_vectors
from agentlab.loaders.workers import for_job, ordered_map
from agentlab.patterns.profiles import Behaviour, Profiles, profile
from agentlab.store.scope import Scope

Labels = NDArray[np.int64]

_TOPIC_WIDTH = 64
_DEED_WIDTH = 192
_FITTING_SAMPLE = 20_000
# Evens out the strongest directions a little, which otherwise follow style more than subject.
_WHITENING = 0.3
_SPELLING_WEIGHT = 0.6
_MOST_SPELLED = 10_000
# Runs that go wrong in the same way are one pattern, even where their paths differ a little.
_PROBLEMS_DOMINATE = 9
_INTENT = 5
_ONE_PATH = 0.9
_TOPIC_RAISED = 8
_BLOCK = 50_000


class Space:
    """The vectors of a scope's traces, in the order of their profiles."""

    def __init__(self, scope: Scope, weights: Mapping[str, float]) -> None:
        self.profiles = profile(scope)
        self.size = self.profiles.traces.num_rows
        weights = _adjusted(weights, self.profiles)
        self._scope, self._topic_scale = scope, weights["topic"] ** 0.5
        texts = TextVectors(np.zeros(self.size, np.int64), np.zeros((1, 1), np.float32))
        if weights["topic"] and self.size:
            texts = request_vectors(scope, self.profiles.traces["trace_id"])
        used, first, self.text = np.unique(texts.rows, return_index=True, return_inverse=True)
        requests = self.profiles.traces["request"].take(first)
        meanings = texts.distinct[used]
        del texts  # a million vectors take 1.5 GB
        self._topics = _Topics(meanings, requests, spelled=weights["topic"] >= 0.5)
        self._by_text = self._topics.place(meanings, requests)
        self._place_deeds(weights)
        some = slice(None, None, 1 + self.size // _FITTING_SAMPLE)
        plain = self.without_problems()
        self._lens = _lens(self._by_text[self.text[some]], plain._by_deed[plain.deed[some]])
        self._by_text = self._focused(self._by_text)

    def _focused(self, topics: Vectors) -> Vectors:
        return np.asarray(self._topic_scale * unit(topics @ self._lens))

    def _place_deeds(self, weights: Mapping[str, float]) -> None:
        self.weights = weights
        self._deeds = _Deeds(self.profiles.behaviours, weights)
        self._by_deed, same = self._deeds.place_distinct(self.profiles.behaviours)
        self.deed = same[self.profiles.behaviour]

    def without_problems(self) -> "Space":
        """Return the space in which a run that went wrong lies beside those that went well."""
        other = copy.copy(self)
        if self.weights["actions"] + self.weights["path"]:
            other._place_deeds({**self.weights, "problems": 0.0})
        return other

    def kinds(self) -> Labels:
        """Number the traces by what went wrong or, if nothing did, by what they changed."""
        known: dict[object, int] = {}
        by_problem, by_action = self.weights["problems"] > 0, self.weights["actions"] > 0
        keys = (
            (by_problem and one.problems) or (by_action and (one.actions, bool(one.path)))
            for one in self.profiles.behaviours
        )
        return np.array([known.setdefault(key, len(known)) for key in keys])[
            self.profiles.behaviour
        ]

    def vectors(self, rows: Labels | slice) -> Vectors:
        """Return the unit vectors of some traces."""
        return np.hstack([self._by_deed[self.deed[rows]], self._by_text[self.text[rows]]])

    def blocks(self) -> Iterator[tuple[slice, Vectors]]:
        """Yield all the vectors, a few at a time."""
        for start in range(0, self.size, _BLOCK):
            yield (rows := slice(start, start + _BLOCK)), self.vectors(rows)

    def centres(self, labels: Labels) -> Vectors:
        """Return the direction of each label's traces, by label. Label 0, no group, has none."""
        shape = labels.max(initial=0) + 1
        sums = [
            sparse.csr_array((np.float32(labels > 0), (labels, of)), (shape, len(rows))) @ rows
            for of, rows in ((self.deed, self._by_deed), (self.text, self._by_text))
        ]
        return unit(np.hstack(sums))

    def nearest(self, centres: Vectors) -> tuple[Labels, Vectors]:
        """Return each trace's most similar centre, and the similarity."""
        blocks = (vectors for _, vectors in self.blocks())
        workers = for_job(self._scope.snapshot.settings.workers, large=False)
        found = list(ordered_map(partial(_nearest, centres), blocks, workers=workers))
        labels, similarity = zip(
            (np.empty(0, np.int64), np.empty(0, np.float32)), *found, strict=True
        )
        return np.concatenate(labels), np.concatenate(similarity)

    def likeness(self, centres: Vectors, labels: Labels) -> Vectors:
        """Return each trace's similarity to the centre of its label."""
        parts = [
            np.einsum("ij,ij->i", block, centres[labels[rows]]) for rows, block in self.blocks()
        ]
        return np.concatenate([np.empty(0, np.float32), *parts])

    def place(self, request: str | None, tools: Sequence[str], problems: Sequence[str]) -> Vectors:
        """Return the vector of a run that is not among the traces."""
        texts = pa.chunked_array([[request]], pa.string())
        meaning = np.zeros((1, len(self._topics.centre)), np.float32)
        if self._topics.has_text and (plain := blanked(texts)[0].as_py()):
            meaning = self._encode([plain])
        deed = self._deeds.place([Behaviour.of(tools, problems, self.profiles.roles)])
        return np.hstack([deed[0], self._focused(self._topics.place(meaning, texts))[0]])

    @cached_property
    def _encode(self) -> Callable[[list[str]], Vectors]:
        return request_encoder(self._scope)


def _nearest(centres: Vectors, vectors: Vectors) -> tuple[Labels, Vectors]:
    likeness = vectors @ centres.T
    return likeness.argmax(axis=1), likeness.max(axis=1)


def _adjusted(weights: Mapping[str, float], profiles: Profiles) -> Mapping[str, float]:
    """Where nearly all runs take one path, as in a chatbot, their requests must tell them apart."""
    paths: Counter[tuple[str, ...]] = Counter()
    for behaviour, runs in zip(profiles.behaviours, np.bincount(profiles.behaviour), strict=True):
        paths[behaviour.path] += int(runs)
    if max(paths.values(), default=0) < _ONE_PATH * len(profiles.behaviour):
        return weights
    raised = {**weights, "topic": _TOPIC_RAISED * weights["topic"]}
    return {part: weight / sum(raised.values()) for part, weight in raised.items()}


def _lens(topics: Vectors, deeds: Vectors) -> Vectors:
    """Stretch the directions of a request that predict what the agent does.

    So "cancel" against "track" counts for more than which product is meant.
    """
    same = np.eye(topics.shape[1], dtype=np.float32)
    deeds = deeds - deeds.sum(axis=0) / max(len(deeds), 1)
    if (spread := np.sum(deeds**2)) < 1e-3 * max(len(deeds), 1):
        return same
    effects = np.linalg.solve(topics.T @ topics + (3 + len(topics) / 500) * same, topics.T @ deeds)
    values, axes = np.linalg.eigh(same + _INTENT * len(deeds) / spread * effects @ effects.T)
    return np.asarray(axes * np.sqrt(values), np.float32)


class _Topics:
    """The directions in which some texts differ, in meaning and perhaps in spelling."""

    def __init__(self, meanings: Vectors, texts: pa.ChunkedArray, spelled: bool) -> None:
        real = np.flatnonzero(meanings.any(axis=1))
        sample = meanings[real[:: 1 + len(real) // _FITTING_SAMPLE]]
        self.has_text = len(real) > 0
        self.centre = sample.sum(axis=0) / max(len(sample), 1)
        spread, axes = np.linalg.eigh((sample - self.centre).T @ (sample - self.centre))
        kept = np.argsort(-spread)[: np.clip(len(real) - 1, 0, _TOPIC_WIDTH)]
        self._axes = axes[:, kept] * np.maximum(spread[kept], 1e-3) ** (-_WHITENING / 2)
        # A larger corpus has vectors from the shortcut, which already follow its tokens.
        worthwhile = spelled and 2 * _TOPIC_WIDTH <= len(real) <= _MOST_SPELLED
        self._spelling = _fit_spelling(_openings(texts.take(real))) if worthwhile else None

    def place(self, meanings: Vectors, texts: pa.ChunkedArray) -> Vectors:
        """Having no text is a direction of its own, and so is being the only text."""
        placed, real = unit(meanings @ self._axes - self.centre @ self._axes), meanings.any(axis=1)
        if self._spelling:
            spelling = unit(self._spelling(_openings(texts)))
            placed = unit(np.hstack([placed, _SPELLING_WEIGHT * spelling]))
        placed[~real] = 0
        return np.column_stack([placed, ~real, real & ~placed.any(axis=1)]).astype(np.float32)


def _openings(texts: pa.ChunkedArray) -> list[str]:
    """Take the start of each text, with spaces between Chinese words as between others."""
    import rjieba

    openings = (text[:600] for text in blanked(texts).to_pylist())
    return [text if text.isascii() else " ".join(rjieba.cut(text)) for text in openings]


def _fit_spelling(texts: list[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd

    grams = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, dtype=np.float32
    )
    counts = grams.fit_transform(texts)
    shared = np.flatnonzero(counts.getnnz(axis=0) > 1)
    if not len(shared):
        return None
    axes = randomized_svd(counts[:, shared], _TOPIC_WIDTH, random_state=0)[2].T.copy()
    return lambda some: grams.transform(some)[:, shared] @ axes


class _Deeds:
    """Behaviours as sets of actions, of tools and their pairs, and of problems."""

    def __init__(self, behaviours: Sequence[Behaviour], weights: Mapping[str, float]) -> None:
        self._weights = weights
        items = dict.fromkeys(item for one in behaviours for item in self._items(one))
        self._columns = {item: column for column, item in enumerate(items)}
        # A random projection keeps rare items as distinct as common ones.
        wide = len(items) > _DEED_WIDTH
        random = np.random.default_rng(0).normal(size=(len(items), _DEED_WIDTH * wide))
        self._basis = unit(random if wide else np.eye(len(items)))

    def place(self, behaviours: Sequence[Behaviour]) -> Vectors:
        """An item that was never seen adds nothing, so its run is less like any other."""
        cells = [
            (weight, row, self._columns[item])
            for row, one in enumerate(behaviours)
            for item, weight in self._items(one).items()
            if item in self._columns
        ]
        values, *where = np.array(cells).reshape(-1, 3).T
        shape = (len(behaviours), len(self._columns))
        matrix = sparse.csr_array((values, np.array(where, np.int64)), shape, np.float32)
        return np.asarray(matrix @ self._basis)

    def place_distinct(self, behaviours: Sequence[Behaviour]) -> tuple[Vectors, Labels]:
        """Place once all behaviours that these weights cannot tell apart."""
        rows: dict[Any, int] = {}
        same = [rows.setdefault(frozenset(self._items(one)), len(rows)) for one in behaviours]
        first = np.unique(same, return_index=True)[1]
        length = (1 - self._weights["topic"]) ** 0.5
        placed = length * unit(self.place([behaviours[row] for row in first]))
        return placed, np.array(same, np.int64)

    def _items(self, one: Behaviour) -> dict[tuple[str, object], float]:
        """The empty set is like itself and nothing else."""
        parts: dict[str, Sequence[object]] = {
            "actions": one.actions,
            "path": list(dict.fromkeys([*one.path, *pairwise(one.path)])),
            "problems": one.problems,
        }
        weights = dict(self._weights)
        weights["problems"] *= _PROBLEMS_DOMINATE if one.problems else 1
        scale = sum(self._weights[part] for part in parts) / (
            sum(weights[part] for part in parts) or 1
        )
        return {
            (part, item): (scale * weights[part] / max(len(items), 1)) ** 0.5
            for part, items in parts.items()
            if weights[part]
            for item in items or [None]
        }
