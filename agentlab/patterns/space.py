"""One vector for each trace, such that similarity is a weighted sum of similarities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentlab.errors import AgentlabError
from agentlab.features.encoder import Vectors, unit
from agentlab.features.vectors import TextVectors
from agentlab.patterns.profiles import Profiles

PARTS = ("topic", "actions", "path", "problems")
WEIGHTS = {
    "behaviour": {"topic": 0.25, "actions": 0.4, "path": 0.15, "problems": 0.2},
    "topic": {"topic": 1.0},
    "path": {"actions": 0.3, "path": 0.7},
}

_TOPIC_WIDTH = 64
_SET_WIDTH = 48
_FITTING_SAMPLE = 20_000
# Evens out the strongest directions a little, which otherwise follow style more than subject.
_WHITENING = 0.3


@dataclass(frozen=True)
class Space:
    """A trace's vector is its text's row of ``topics`` beside its behaviour's row of ``deeds``."""

    topics: Vectors
    deeds: Vectors

    def vectors(self, points: NDArray[np.int64]) -> Vectors:
        """Return the vectors of (behaviour, text) pairs."""
        return np.hstack([self.deeds[points[:, 0]], self.topics[points[:, 1]]])


def choose_weights(by: str, changes: Mapping[str, float] | None) -> dict[str, float]:
    """Return the weight of each part, summing to one."""
    if by not in WEIGHTS:
        raise AgentlabError(f"by cannot be {by!r}; use {', '.join(map(repr, WEIGHTS))}.")
    weights = dict.fromkeys(PARTS, 0.0) | WEIGHTS[by] | dict(changes or {})
    total = sum(weights.values())
    if len(weights) > len(PARTS) or not (min(weights.values()) >= 0 and 0 < total < np.inf):
        raise AgentlabError(
            f"weights cannot be {changes!r}; give numbers from 0 up, not all 0, for any of "
            f"{', '.join(PARTS)}."
        )
    return {part: weight / total for part, weight in weights.items()}


def build_space(profiles: Profiles, texts: TextVectors, weights: Mapping[str, float]) -> Space:
    """Place the distinct texts and behaviours."""
    behaviours = profiles.behaviours.to_pydict()
    paths = [[*path, *pairwise(path)] for path in behaviours["path"]]
    parts = {
        "actions": _sets(behaviours["actions"]),
        "path": _sets(paths),
        "problems": _sets(behaviours["problems"]),
    }
    deeds = np.hstack([np.float32(weights[part] ** 0.5) * rows for part, rows in parts.items()])
    return Space(np.float32(weights["topic"] ** 0.5) * _topics(texts), deeds)


def _topics(texts: TextVectors) -> Vectors:
    """Keep the directions in which these texts differ. Having no text is a direction of its own."""
    used = np.unique(texts.rows[texts.rows > 0])
    placed = np.zeros((len(texts.distinct), 0), np.float32)
    if len(used) > 1:
        sample = texts.distinct[used[:: 1 + len(used) // _FITTING_SAMPLE]]
        centre = sample.mean(axis=0)
        spread, axes = np.linalg.eigh((sample - centre).T @ (sample - centre))
        kept = np.argsort(-spread)[: min(_TOPIC_WIDTH, len(used) - 1)]
        axes = axes[:, kept] * np.maximum(spread[kept], 1e-3) ** (-_WHITENING / 2)
        placed = unit(texts.distinct @ axes - centre @ axes)
        placed[0] = 0
    blank = np.arange(len(placed)) == 0
    return np.column_stack([placed, blank, ~blank & ~placed.any(axis=1)]).astype(np.float32)


def _sets(sets: Sequence[Sequence[Any]]) -> Vectors:
    """Turn sets into unit vectors. The empty set is like itself and nothing else."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.preprocessing import normalize
    from sklearn.utils.extmath import randomized_svd

    bags = [dict.fromkeys(map(repr, members or [None]), 1) for members in sets]
    matrix = normalize(DictVectorizer().fit_transform(bags))
    if matrix.shape[1] <= _SET_WIDTH:
        return unit(matrix.toarray())
    left, strength, _ = randomized_svd(matrix, _SET_WIDTH, random_state=0)
    return unit(left * strength)
