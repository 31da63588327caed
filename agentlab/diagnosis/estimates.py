"""The difference between two sets of runs in a mean or a percentile, and its standard error.

A difference is a weighted sum over runs, so its variance comes from sums of residuals. Those are
added up by request and by conversation, because runs that share either are not independent, and
the largest of the estimates is used. Written out because statsmodels would need a dummy for each
of 100,000 requests.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentlab.diagnosis.causes.runs import Floats, Indices, Mask, dot

_FEWEST = 5  # independent observations on each side
_FEWEST_GROUPS = 10  # below which their spread says nothing
_FEWEST_BEYOND = 5  # observations past a percentile


class Estimate(NamedTuple):
    """Each side's value and runs; and the difference's error, NaN if there are too few runs."""

    value: float
    baseline: float
    runs: int
    baseline_runs: int
    error: float = np.nan
    freedom: float = np.nan


class Runs(NamedTuple):
    """For each run: its side, its sampling weight, and numbers for its request and conversation."""

    ours: Mask
    weight: Floats
    request: Indices
    conversation: Indices

    def take(self, kept: Mask) -> "Runs":
        """Keep some runs."""
        return Runs(*(column[kept] for column in self))  # type: ignore[arg-type]

    def shared(self) -> Mask:
        """Mark the runs whose request is on both sides."""
        here, there = (np.bincount(self.request, side) > 0 for side in (self.ours, ~self.ours))
        return np.asarray((here & there)[self.request])


class Design:
    """Two sets of runs. If ``paired``, every request is on both sides, and weighs alike on both."""

    def __init__(self, runs: Runs, paired: bool) -> None:
        self._runs, self._paired, ours = runs, paired, runs.ours
        self._sizes = int(ours.sum()), int((~ours).sum())
        self._stratum = runs.request if paired else np.zeros_like(runs.request)
        self._weight = (
            runs.weight / _ratio(*(np.bincount(ours, x) for x in (runs.weight, None)))[ours * 1]
        )
        cell = 2 * self._stratum + ours
        cells = 2 * self._stratum.max(initial=0) + 2
        mass = np.bincount(cell, self._weight, cells).reshape(-1, 2)
        # Mantel and Haenszel's weights: with as many runs on each side, the plain means.
        share = _ratio(mass.prod(axis=1), mass.sum(axis=1)) if paired else np.ones(1)
        scale = _ratio(_ratio(share, share.sum())[:, None], mass).ravel()[cell]
        self._part, self._mass = scale * self._weight, mass.sum(axis=1)
        self._sides = [self._part * side for side in (ours, ~ours)]
        self._signed = self._sides[0] - self._sides[1]
        # What each run's squared deviation adds to the variance, were sides dealt at random.
        dealt = _ratio(np.bincount(self._stratum, scale**2), np.bincount(self._stratum) - 1.0)
        self._dealt = dealt[self._stratum] * self._weight**2
        # A few requests run many times are all there is to know about, so their runs count.
        trials = runs.shared().all() and len(np.unique(runs.request)) < _FEWEST_GROUPS
        self._groups = [np.arange(len(ours)) if trials else runs.request]
        if _FEWEST_GROUPS <= min(self._effective(runs.conversation)) < min(self._sizes):
            self._groups.append(runs.conversation)
        self._counts = np.min([self._effective(group) for group in self._groups], axis=0)

    def mean(self, values: Floats, binary: bool = False) -> Estimate:
        """Compare the means of values, which are NaN where unknown."""
        if (known := self._known(values)) is not None:
            return Design(self._runs.take(known), self._paired).mean(values[known], binary)
        a, b = np.where(self._sizes, [dot(values, side) for side in self._sides], np.nan).tolist()
        if self._counts.min() < _FEWEST:
            return Estimate(a, b, *self._sizes)
        residuals = values - np.where(self._runs.ours, a, b)
        variance = self._variance(residuals, values if binary else residuals)
        # Runs that all ended alike have no spread, but a few of them prove little.
        unit = 1 if binary else abs(a - b)
        variance += unit**2 * np.mean(1 / self._counts**2)
        return Estimate(a, b, *self._sizes, np.sqrt(variance), self._counts.min() - 1)

    def percentile(self, values: Floats, level: float) -> Estimate:
        """Compare a percentile, by Woodruff's method: as the share of runs beyond it, rescaled."""
        if (known := self._known(values)) is not None:
            return Design(self._runs.take(known), self._paired).percentile(values[known], level)
        if not min(self._sizes):
            return Estimate(np.nan, np.nan, *self._sizes)
        found, scaled, ours = [], np.zeros(len(values)), self._runs.ours
        for side, count in zip((ours, ~ours), self._counts, strict=True):
            reach = 2 * np.sqrt(level * (1 - level) / count)
            levels = np.clip([level - reach, level, level + reach], 0, 1)
            low, point, high = np.quantile(
                values[side], levels, weights=self._part[side], method="inverted_cdf"
            )
            beyond = (values[side] > point) + (values[side] == point) / 2
            scaled[side] = (high - low) / (2 * reach) * (beyond - beyond.mean())
            found.append(float(point))
        if self._counts.min() * min(level, 1 - level) < _FEWEST_BEYOND:
            return Estimate(found[0], found[1], *self._sizes)
        error = np.hypot(self.mean(scaled).error, (found[0] - found[1]) / self._counts.min())
        return Estimate(found[0], found[1], *self._sizes, error, self._counts.min() - 1)

    def _known(self, values: Floats) -> Mask | None:
        """Mark the runs that can be compared, or return None if all can."""
        known = ~np.isnan(values)
        if known.all():
            return None
        if self._paired:
            known[known] = self._runs.take(known).shared()
        return known

    def _effective(self, group: Indices) -> Floats:
        """Count each side's groups, the small ones as less than one."""
        squares = [np.sum(np.bincount(group, side) ** 2) for side in self._sides]
        return np.round(_ratio(np.ones(2), np.array(squares, float)), 6)

    def _variance(self, residuals: Floats, pooled: Floats) -> float:
        """The floor is the variance if sides were dealt at random, which rare events need."""
        floor = dot(self._dealt, self._centred(pooled) ** 2)
        parts = self._signed * self._centred(residuals)
        sums = (np.sum(np.bincount(group, parts) ** 2) for group in self._groups)
        fewest = self._counts.min()
        return float(max([floor, *(total * fewest / (fewest - 1) for total in sums)]))

    def _centred(self, values: Floats) -> Floats:
        if not self._paired:
            return np.asarray(values - dot(values, self._weight) / self._mass[0])
        means = _ratio(np.bincount(self._stratum, values * self._weight), self._mass)
        return np.asarray(values - means[self._stratum])


def _ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
