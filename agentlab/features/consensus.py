"""How a set of items compares with the sets that other runs have in the same context."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Indices = NDArray[np.int64]


class Items(NamedTuple):
    """Sets of 32-bit hashes, as pairs of a set's number and an item."""

    rows: Indices
    values: NDArray[Any]

    @classmethod
    def of(cls, lists: pa.ChunkedArray) -> "Items":
        """Take a set from each list."""
        return cls(pc.list_parent_indices(lists).to_numpy(), pc.list_flatten(lists).to_numpy())

    def where(self, wanted: NDArray[np.bool_]) -> "Items":
        """Empty all sets but some."""
        kept = wanted[self.rows]
        return Items(self.rows[kept], self.values[kept])

    def pooled(self, owners: Indices) -> "Items":
        """Unite the sets that have one owner."""
        pairs = pd.unique(owners[self.rows] << 32 | self.values)
        return Items(pairs >> 32, pairs & 0xFFFFFFFF)

    def plus(self, other: "Items") -> "Items":
        """Add the items of other sets with the same numbers, none of which these have."""
        return Items(*map(np.concatenate, zip(self, other, strict=True)))


class Consensus(NamedTuple):
    """For each set, from 0 to 1. All are 0 where no other run has its context."""

    trust: NDArray[Any]  # rises with the number of other runs
    unusual: NDArray[Any]  # the mean, over its items, of the share of them that lack one
    strangest: NDArray[Any]  # the most of that
    missed: NDArray[Any]  # the part of what they agree on that it lacks
    agreement: NDArray[Any]  # how much they agree among themselves


def numbered(*columns: NDArray[Any]) -> Indices:
    """Number the distinct rows of some columns of small or 32-bit whole numbers."""
    codes = columns[0].astype(np.int64)
    for column in columns[1:]:
        codes = pd.factorize(codes << 32 | column)[0]
    return codes


def consensus(items: Items, context: Indices, run: Indices, real: NDArray[np.bool_]) -> Consensus:
    """Compare each set with those of other runs, in linear time.

    Parameters
    ----------
    context
        Each set's context, from 0, or -1 for none.
    run
        Each set's run, which is left out of its comparison.
    real
        False for a set that is compared but does not count, such as one of an altered copy.
    """
    size, context = len(context), context + 1
    visit = numbered(run, context)
    visits, visited = _counts(context, visit, real)
    others = (visits[context] - visited[visit]) * (context > 0)
    rows, values = items.where((np.bincount(context, others) > 0)[context])
    key = numbered(context[rows], values)
    use = numbered(run[rows], key)
    runs, used = _counts(key, use, real[rows])
    count = runs[key] - used[use]
    place, owner = _by(key, context[rows]), _by(use, visit[rows])

    def total(power: int) -> NDArray[Any]:
        """Sum a power of the other runs' counts over all the items of each set's context."""
        held = runs[_by(use, key)]
        own = np.bincount(owner, used * (held**power - (held - 1) ** power), len(visited))
        return np.asarray(np.bincount(place, runs**power, len(visits))[context] - own[visit])

    uses, squares, among = total(1), total(2), np.maximum(others, 1)
    lacking = 1 - count / among[rows]
    strangest = np.zeros(size)
    np.maximum.at(strangest, rows, lacking)
    found = (
        others / (others + 2),
        np.bincount(rows, lacking, size) / np.maximum(np.bincount(rows, minlength=size), 1),
        strangest,
        (squares - np.bincount(rows, count**2, size)) / (squares + among**2 / 4),
        (squares - uses) / np.maximum(uses * (others - 1), 1),
    )
    return Consensus(*(np.asarray(values * (others > 0), np.float32) for values in found))


def _by(codes: Indices, values: Indices) -> Indices:
    """Return the value that goes with each code."""
    found = np.zeros(codes.max(initial=-1) + 1, np.int64)
    found[codes] = values
    return found


def _counts(key: Indices, use: Indices, real: NDArray[np.bool_]) -> tuple[Any, Any]:
    """Count the runs that really have each key, given a number for each pair of run and key."""
    happened = np.bincount(use, real) > 0
    return np.bincount(_by(use, key), happened), happened
