"""Sums over every slice of one or two dimensions, period by period."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from agentlab.diagnosis.causes.runs import Codes, Dimension, Floats, Indices, Mask, Slice, Term

_MOST_PAIRS = 2500  # of two dimensions


@dataclass(frozen=True)
class Cube:
    """Slice 0 is all runs. Then come those of one term, then those of two.

    Attributes
    ----------
    sums
        By column, slice and period.
    parents
        For a slice of two terms, the slices of each; for the others, 0 twice.
    tools
        Whether a slice is defined by a tool.
    """

    sums: Floats
    singles: list[Term]
    parents: Indices
    tools: Mask

    def terms(self, place: int) -> Slice:
        """Return a slice's terms."""
        if place <= len(self.singles):
            return (self.singles[place - 1],) if place else ()
        return tuple(self.singles[parent - 1] for parent in self.parents[place])

    @property
    def rivals(self) -> Floats:
        """For each slice, the number of slices with as many terms."""
        sizes = [1, len(self.singles), len(self.parents) - len(self.singles) - 1]
        return np.repeat(sizes, sizes).astype(float)


def count_slices(dimensions: tuple[Dimension, ...]) -> int:
    """Return the most slices that a cube can have."""
    sizes = [len(dimension.values) for dimension in dimensions]
    return 1 + sum(sizes) + sum(a * b for a, b in combinations(sizes, 2) if a * b <= _MOST_PAIRS)


def cube_of(dimensions: tuple[Dimension, ...], columns: Floats, edges: Indices) -> Cube:
    """Sum columns, of which the first is positive, over the rows between successive edges."""
    rows, periods = slice(edges[0], edges[-1]), len(edges) - 1
    columns, period = columns[rows], np.repeat(np.arange(periods, dtype=np.int32), np.diff(edges))
    blocks, singles = [_Adder(columns)(period, 1, periods)], []
    firsts = np.cumsum([1, *(len(dimension.values) for dimension in dimensions)])
    paired, parents, plain = [], [], _Adder(columns)
    for a, one in enumerate(dimensions):
        size, codes = len(one.values), one.codes[rows]
        owners: Indices | slice = slice(None)
        if one.holds is not None:
            owners, held = np.nonzero(one.holds[codes])
            codes = held.astype(np.int32)
        add = plain if one.holds is None else _Adder(columns[owners])
        key = codes * periods + period[owners]
        blocks.append(add(key, size + 1, periods)[:size])
        singles += [(a, value) for value in range(size)]
        for b, other in enumerate(dimensions):
            width = len(other.values)
            if (
                size * width
                and other.holds is None
                and (b < a or one.holds is not None)
                and (size * width <= _MOST_PAIRS)
            ):
                both = other.codes[rows][owners] * ((size + 1) * periods) + key
                sums = add(both, (width + 1) * (size + 1), periods)
                sums = sums.reshape(width + 1, size + 1, periods, -1)[:width, :size]
                places = np.nonzero(sums[..., 0].any(axis=2))
                paired.append(sums[places])
                parents.append(np.column_stack(places) + firsts[[b, a]])
    sums = np.concatenate(blocks + paired)
    above = np.concatenate([np.zeros((firsts[-1], 2), np.intp), *parents])
    total = sums[..., 0].sum(axis=1)
    # A pair that has all the runs of one of its terms says nothing more.
    kept = (above[:, 0] == 0) | (total < total[above].min(axis=1) * (1 - 1e-9))
    tools = np.zeros(len(sums), bool)
    tools[1 : firsts[-1]] = [dimensions[a].holds is not None for a, _ in singles]
    tools |= tools[above].any(axis=1)
    return Cube(np.moveaxis(sums[kept], 2, 0).copy(), singles, np.sort(above[kept]), tools[kept])


class _Adder:
    """Adds rows up by key. A sparse product does all columns in one pass, unlike ``bincount``."""

    def __init__(self, columns: Floats) -> None:
        self._columns = np.ascontiguousarray(columns)
        self._ones, self._starts = (
            np.ones(len(columns)),
            np.arange(len(columns) + 1, dtype=np.int32),
        )

    def __call__(self, key: Codes, slices: int, periods: int) -> Floats:
        shape = (slices * periods, len(key))
        sums: Floats = sparse.csc_array((self._ones, key, self._starts), shape) @ self._columns
        return sums.reshape(slices, periods, -1)
