"""Behaviours as vectors, whose similarity is that of their actions, paths and problems."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, count, pairwise

import numpy as np
from numpy.typing import NDArray

from agentlab.features.encoder import Vectors, unit
from agentlab.patterns.profiles import Behaviour

#: For each part, the columns of a behaviour's items.
_Sets = tuple[tuple[int, ...], ...]

_PARTS = ("actions", "path", "problems")
_WIDTH = 192
# Runs that go wrong in the same way are one pattern, even where their paths differ a little.
_PROBLEMS_DOMINATE = 9


class Deeds:
    """Behaviours as sets of actions, of tools and their pairs, and of problems."""

    def __init__(self, behaviours: Sequence[Behaviour], weights: Mapping[str, float]) -> None:
        columns: dict[object, int] = defaultdict(count().__next__)
        self._sets = [_sets(one, weights, columns.__getitem__) for one in behaviours]
        self._columns, self._troubled = dict(columns), [bool(one.problems) for one in behaviours]
        # A random projection keeps rare items as distinct as common ones.
        wide = len(columns) > _WIDTH
        random = np.random.default_rng(0).normal(size=(len(columns), _WIDTH * wide))
        # An item that was never seen gets a last row of zeros, so its run is less like any other.
        self._basis = np.pad(unit(random if wide else np.eye(len(columns))), ((0, 1), (0, 0)))

    def distinct(self, weights: Mapping[str, float]) -> tuple[Vectors, NDArray[np.int64]]:
        """Place once all behaviours that these weights cannot tell apart; and give each its row."""
        rows: dict[_Sets, int] = {}
        parts = [number for number, part in enumerate(_PARTS) if weights[part]]
        keys = (tuple(sets[part] for part in parts) for sets in self._sets)
        same = np.array([rows.setdefault(key, len(rows)) for key in keys], np.int64)
        first = np.unique(same, return_index=True)[1]
        troubled = np.array(self._troubled, bool)[first]
        placed = self._place([self._sets[row] for row in first], troubled, weights)
        return (1 - weights["topic"]) ** 0.5 * unit(placed), same

    def place(self, one: Behaviour, weights: Mapping[str, float]) -> Vectors:
        """Return the vector of any other behaviour."""
        sets = _sets(one, weights, lambda item: self._columns.get(item, len(self._columns)))
        return np.asarray(self._place([sets], np.array([bool(one.problems)]), weights)[0])

    def _place(
        self, sets: Sequence[_Sets], troubled: NDArray[np.bool_], weights: Mapping[str, float]
    ) -> Vectors:
        from scipy import sparse

        shares = np.tile([weights[part] for part in _PARTS], (len(sets), 1))
        shares[troubled, -1] *= _PROBLEMS_DOMINATE
        shares *= sum(map(weights.__getitem__, _PARTS)) / shares.sum(1, keepdims=True).clip(1e-9)
        sizes = np.fromiter(map(len, chain.from_iterable(sets)), np.int64).reshape(shares.shape)
        values = np.repeat(np.sqrt(shares / sizes.clip(1)).ravel(), sizes.ravel())
        columns = np.fromiter(chain.from_iterable(chain.from_iterable(sets)), np.int64)
        entries = values, columns, np.r_[0, sizes.sum(axis=1).cumsum()]
        matrix = sparse.csr_array(entries, (len(sets), len(self._basis)), np.float32)
        return np.asarray(matrix @ self._basis)


def _sets(one: Behaviour, weights: Mapping[str, float], column: Callable[[object], int]) -> _Sets:
    """The empty set is like itself and nothing else."""

    def columns(part: str, items: Iterable[object]) -> tuple[int, ...]:
        distinct = (dict.fromkeys(items) or [None]) if weights[part] else ()
        return tuple(sorted(column((part, item)) for item in distinct))

    path = chain(one.path, pairwise(one.path))
    return tuple(map(columns, _PARTS, (one.actions, path, one.problems)))
