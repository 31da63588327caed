"""One vector for each trace, such that similarity is a weighted sum of similarities."""

import copy
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.features.encoder import Vectors, unit
from agentlab.features.vectors import TextVectors, blanked, request_encoder, request_vectors
from agentlab.loaders.workers import for_job, ordered_map
from agentlab.patterns.deeds import Deeds
from agentlab.patterns.profiles import Behaviour, Profiles, profile
from agentlab.patterns.topics import FITTING_SAMPLE, Topics, lens
from agentlab.store.scope import Scope

Labels = NDArray[np.int64]

_ONE_PATH = 0.9
_TOPIC_RAISED = 8
_BLOCK = 4096  # rows, which stay in the processor's cache


class Space:
    """The vectors of a scope's traces, in the order of their profiles.

    Each is a row for its ``deed`` beside a row for its ``text``; equal rows are held once.
    """

    def __init__(self, scope: Scope, weights: Mapping[str, float]) -> None:
        self._scope, self.profiles = scope, profile(scope)
        self.size = self.profiles.traces.num_rows
        weights = _adjusted(weights, self.profiles)
        self._weighs_problems = bool(weights["problems"] and weights["actions"] + weights["path"])
        self._deeds = Deeds(self.profiles.behaviours, weights)
        self._place_deeds(weights)
        self._place_texts()
        some = slice(None, None, 1 + self.size // FITTING_SAMPLE)
        plain = self.without_problems()
        self._lens = lens(self._by_text[self.text[some]], plain._by_deed[plain.deed[some]])
        for rows in _blocks(len(self._by_text)):
            self._by_text[rows] = self._focused(self._by_text[rows])

    def _place_deeds(self, weights: Mapping[str, float]) -> None:
        self.weights = weights
        self._by_deed, same = self._deeds.distinct(weights)
        self.deed = same[self.profiles.behaviour]

    def _place_texts(self) -> None:
        traces = self.profiles.traces
        texts = TextVectors(np.zeros(self.size, np.int64), np.zeros((1, 1), np.float32))
        if self.weights["topic"] and self.size:
            texts = request_vectors(self._scope, traces["trace_id"])
        used, first, self.text = np.unique(texts.rows, return_index=True, return_inverse=True)
        requests, real = traces["request"].take(first), np.flatnonzero(used)
        some = real[:: 1 + len(real) // FITTING_SAMPLE]
        spelled = self.weights["topic"] >= 0.5
        self._topics = Topics(texts.distinct[used[some]], requests.take(some), spelled)
        self._by_text = np.concatenate(
            [self._topics.place(texts.distinct[used[r]], requests[r]) for r in _blocks(len(used))]
        )

    def _focused(self, topics: Vectors) -> Vectors:
        return np.asarray(self.weights["topic"] ** 0.5 * unit(topics @ self._lens))

    def without_problems(self) -> "Space":
        """Return the space in which a run that went wrong lies beside those that went well."""
        other = copy.copy(self)
        if self._weighs_problems:
            other._place_deeds({**self.weights, "problems": 0.0})
        return other

    @property
    def troubled(self) -> NDArray[np.bool_]:
        """Which traces have a problem that counts for their place."""
        each = np.array([bool(one.problems) for one in self.profiles.behaviours], bool)
        return np.asarray(each[self.profiles.behaviour] & self._weighs_problems)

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

    def sums(self, labels: Labels) -> Vectors:
        """Return the sum of each label's vectors, by label. Label 0, no group, has none."""
        from scipy import sparse

        shape = labels.max(initial=0) + 1
        sums = [
            sparse.coo_array((np.float32(labels > 0), (labels, of)), (shape, len(rows))) @ rows
            for of, rows in ((self.deed, self._by_deed), (self.text, self._by_text))
        ]
        return np.hstack(sums)

    def centres(self, labels: Labels) -> Vectors:
        """Return the direction of each label's traces, by label."""
        return unit(self.sums(labels))

    def nearest(self, centres: Vectors, rows: Labels | None = None) -> tuple[Labels, Vectors]:
        """Return the most similar centre of each trace, or of some, and the similarity."""
        chosen = np.arange(self.size) if rows is None else rows
        blocks = (self.vectors(chosen[block]) for block in _blocks(len(chosen)))
        workers = for_job(self._scope.snapshot.settings.workers, large=False)
        found = ordered_map(partial(_nearest, centres), blocks, workers=workers)
        labels, similarity = zip(*found, strict=True)
        return np.concatenate(labels), np.concatenate(similarity)

    def likeness(self, centres: Vectors, labels: Labels) -> Vectors:
        """Return each trace's similarity to the centre of its label."""
        return np.concatenate(
            [np.einsum("ij,ij->i", self.vectors(r), centres[labels[r]]) for r in _blocks(self.size)]
        )

    def place(self, request: str | None, tools: Sequence[str], problems: Sequence[str]) -> Vectors:
        """Return the vector of a run that is not among the traces."""
        texts = pa.chunked_array([[request]], pa.string())
        meaning = np.zeros((1, len(self._topics.centre)), np.float32)
        if self._topics.has_text and (plain := blanked(texts)[0].as_py()):
            meaning = self._encode([plain])
        deed = self._deeds.place(Behaviour.of(tools, problems, self.profiles.roles), self.weights)
        return np.hstack([deed, self._focused(self._topics.place(meaning, texts))[0]])

    @cached_property
    def _encode(self) -> Callable[[list[str]], Vectors]:
        return request_encoder(self._scope)


def _blocks(size: int) -> list[slice]:
    """There is always one, which may be empty."""
    return [slice(start, start + _BLOCK) for start in range(0, max(size, 1), _BLOCK)]


def _nearest(centres: Vectors, vectors: Vectors) -> tuple[Labels, Vectors]:
    likeness = vectors @ centres.T
    best = likeness.argmax(axis=1)
    return best, likeness[np.arange(len(best)), best]


def _adjusted(weights: Mapping[str, float], profiles: Profiles) -> Mapping[str, float]:
    """Where nearly all runs take one path, as in a chatbot, their requests must tell them apart."""
    paths: Counter[tuple[str, ...]] = Counter()
    for behaviour, runs in zip(profiles.behaviours, np.bincount(profiles.behaviour), strict=True):
        paths[behaviour.path] += int(runs)
    if max(paths.values(), default=0) < _ONE_PATH * len(profiles.behaviour):
        return weights
    raised = {**weights, "topic": _TOPIC_RAISED * weights["topic"]}
    return {part: weight / sum(raised.values()) for part, weight in raised.items()}
