"""Runs as arrays: when each began, what it stands for, and the slices that it belongs to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Codes = NDArray[np.int32]
Mask = NDArray[np.bool_]
#: The places of a dimension and of one of its values. A slice has none, one or two such terms.
Term = tuple[int, int]
Slice = tuple[Term, ...]
Kind = Literal["field", "tag", "system_prompt", "model", "tool", "call"]

DAY = 86_400


def dot(one: Any, other: Any) -> float:
    """Multiply two long vectors without BLAS, whose threads stall on a busy machine."""
    return float(np.einsum("i,i", one, other))


@dataclass(frozen=True)
class Dimension:
    """A way to slice runs.

    Attributes
    ----------
    codes
        Each run's place in ``values``, or their number if it has none of them. Where a run can
        have several, its row in ``holds``, which has a column for each value.
    given
        Whether it describes the work that came in, and not what the agent made of it. Only then
        can a change in its mix excuse a change in a metric.
    """

    name: str
    kind: Kind
    values: list[str]
    codes: Codes
    holds: Mask | None = None
    given: bool = True

    @cached_property
    def held(self) -> tuple[Indices, Codes]:
        """Where runs have several values: a row for each, and the value."""
        assert self.holds is not None
        rows, values = np.nonzero(self.holds[self.codes])
        return rows, values.astype(np.int32)

    def has(self, value: int) -> Mask:
        """Mark the runs that have a value."""
        return np.asarray(
            self.codes == value if self.holds is None else self.holds[:, value][self.codes]
        )


@dataclass(frozen=True)
class Runs:
    """Runs in the order of their ``time``, which is in seconds, or NaN if it is not known.

    Attributes
    ----------
    seq
        The number of each trace's first stored row.
    conversation, request
        Numbers that the runs of one conversation, or of one request word for word, share.
    value
        The metric under study.
    strata
        More codes that bear on the metric, but name no slice.
    """

    seq: NDArray[np.int64]
    time: Floats
    weight: Floats
    conversation: Codes
    request: Codes
    value: Floats
    dimensions: tuple[Dimension, ...]
    strata: tuple[Codes, ...] = ()

    def __len__(self) -> int:
        return len(self.seq)

    def __add__(self, other: Self) -> Self:
        others = iter(other._arrays())
        return self._with(np.r_[array, next(others)] for array in self._arrays())

    def take(self, rows: Indices | Mask | slice) -> Self:
        """Keep some rows."""
        return self._with(array[rows] for array in self._arrays())

    def measuring(self, value: Floats) -> Self:
        """Keep the runs that have a value."""
        runs, known = replace(self, value=value), np.isfinite(value)
        return runs if known.all() else runs.take(known)

    def bare(self) -> Self:
        """Drop the dimensions, to study the traffic as a whole."""
        return replace(self, dimensions=())

    def without(self, unwanted: Callable[[Dimension], bool]) -> Self:
        """Empty some dimensions. They keep their places, so that slices keep their meaning."""
        blank = np.zeros(len(self), np.int32)
        dimensions = (
            replace(d, values=[], codes=blank, holds=None, given=False) if unwanted(d) else d
            for d in self.dimensions
        )
        return replace(self, dimensions=tuple(dimensions))

    def in_sequence(self, split: int | None) -> bool:
        """Tell whether the rows before a split all began before those after it."""
        return split is None or bool(np.max(self.time[:split]) <= self.time[split])

    def among(self, seq: NDArray[np.int64]) -> Mask:
        """Mark the runs with these numbers. Arrow does that ten times faster than NumPy."""
        return np.asarray(pc.is_in(self.seq, pa.array(seq, pa.int64())))

    def within(self, terms: Slice) -> Mask:
        """Mark the runs of a slice."""
        mask = np.ones(len(self), bool)
        for dimension, value in terms:
            mask &= self.dimensions[dimension].has(value)
        return mask

    def named(self, terms: Slice) -> dict[str, str]:
        """Spell a slice as dimension to value."""
        return {self.dimensions[d].name: self.dimensions[d].values[v] for d, v in terms}

    def mean(self, rows: Indices | Mask | slice = slice(None)) -> float:
        """Return the metric of some rows, or NaN if there are none."""
        weight = self.weight[rows]
        return dot(self.value[rows], weight) / float(weight.sum()) if len(weight) else np.nan

    def _arrays(self) -> list[Any]:
        own = (self.seq, self.time, self.weight, self.conversation, self.request, self.value)
        return [*own, *(dimension.codes for dimension in self.dimensions), *self.strata]

    def _with(self, arrays: Iterator[Any]) -> Self:
        own = {name: next(arrays) for name in list(vars(self))[:6]}
        dimensions = tuple(replace(d, codes=next(arrays)) for d in self.dimensions)
        return replace(self, **own, dimensions=dimensions, strata=tuple(arrays))
