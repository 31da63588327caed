"""Sums over every slice of one or two dimensions, period by period."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import prod
from string import ascii_uppercase
from typing import NamedTuple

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
    rows, sizes = slice(edges[0], edges[-1]), [len(dimension.values) for dimension in dimensions]
    period = np.repeat(np.arange(len(edges) - 1, dtype=np.int32), np.diff(edges))
    tables = dict(_tables(dimensions, rows, columns[rows], period, len(edges) - 1))
    firsts = np.cumsum([1, *sizes])
    blocks = [tables[()][None], *(tables[a,][:size] for a, size in enumerate(sizes) if size)]
    parents = [np.zeros((firsts[-1], 2), np.intp)]
    for a, b in sorted(places for places in tables if len(places) == 2):
        sums = tables[a, b][: sizes[a], : sizes[b]]
        used = np.nonzero(sums[..., 0].any(axis=2))
        blocks.append(sums[used])
        parents.append(np.column_stack(used) + firsts[[a, b]])
    sums, above = np.concatenate(blocks), np.concatenate(parents)
    total = sums[..., 0].sum(axis=1)
    # A pair that has all the runs of one of its terms says nothing more.
    kept = (above[:, 0] == 0) | (total < total[above].min(axis=1) * (1 - 1e-9))
    singles = [(a, value) for a, size in enumerate(sizes) for value in range(size)]
    tools = np.zeros(len(sums), bool)
    tools[1 : firsts[-1]] = [dimensions[a].holds is not None for a, _ in singles]
    tools |= tools[above].any(axis=1)
    return Cube(np.moveaxis(sums[kept], 2, 0).copy(), singles, above[kept], tools[kept])


class _Bundle(NamedTuple):
    """Some dimensions under one code. If runs have several values, ``owners`` are their rows."""

    places: list[int]
    shape: list[int]
    codes: Codes
    owners: Indices | None = None


def _bundles(dimensions: tuple[Dimension, ...], rows: slice, room: float) -> list[_Bundle]:
    """Pack small dimensions together, so that one pass over the runs serves many pairs."""
    single: list[_Bundle] = []
    several = []
    for place, one in sorted(enumerate(dimensions), key=lambda each: -len(each[1].values)):
        size, codes = len(one.values) + 1, one.codes[rows]
        fits = next((n for n, b in enumerate(single) if prod(b.shape) * size <= room), None)
        if one.values and one.holds is not None:
            owners, held = one.held
            own = slice(*np.searchsorted(owners, [rows.start, rows.stop]))
            several.append(_Bundle([place], [size], held[own], owners[own] - rows.start))
        elif one.values and fits is not None:
            places, shape, packed, _ = single[fits]
            single[fits] = _Bundle([*places, place], [*shape, size], packed * size + codes)
        elif one.values:
            single.append(_Bundle([place], [size], codes))
    return single + several


def _tables(
    dimensions: tuple[Dimension, ...], rows: slice, columns: Floats, period: Codes, periods: int
) -> Iterator[tuple[tuple[int, ...], Floats]]:
    """Yield the sums for no, one and two dimensions, by their values, period and column."""
    add = _Adder(columns)
    yield (), add(period, [periods])
    bundles = _bundles(dimensions, rows, (len(period) / periods / 4) ** 0.5)
    for place, (places, shape, codes, owners) in enumerate(bundles):
        own, keep = (add, slice(None)) if owners is None else (_Adder(columns[owners]), owners)
        key = period[keep] * prod(shape) + codes
        wanted = [*combinations(places, 1), *combinations(places, 2)]
        yield from _margins(own(key, [periods, *shape]), places, wanted)
        for other in bundles[:place]:
            wide = (max(shape) - 1) * (max(other.shape) - 1) > _MOST_PAIRS
            if other.owners is None and not wide:
                both = key * prod(other.shape) + other.codes[keep]
                joint = own(both, [periods, *shape, *other.shape])
                yield from _margins(joint, places + other.places, product(places, other.places))


def _margins(
    joint: Floats, places: list[int], wanted: Iterable[tuple[int, ...]]
) -> Iterator[tuple[tuple[int, ...], Floats]]:
    for chosen in map(sorted, wanted):
        axes = "".join(ascii_uppercase[places.index(place)] for place in chosen)
        yield tuple(chosen), np.einsum(f"p{ascii_uppercase[: len(places)]}c->{axes}pc", joint)


class _Adder:
    """Adds rows up by key. A sparse product does all columns in one pass, unlike ``bincount``."""

    def __init__(self, columns: Floats) -> None:
        self._columns, self._ones = np.ascontiguousarray(columns), np.ones(len(columns))
        self._starts = np.arange(len(columns) + 1, dtype=np.int32)

    def __call__(self, key: Codes, shape: list[int]) -> Floats:
        matrix = sparse.csc_array((self._ones, key, self._starts), (prod(shape), len(key)))
        sums: Floats = matrix @ self._columns
        return sums.reshape(*shape, -1)
