"""The difference between two sets of runs in a mean or a percentile, and its standard error.

A difference is a weighted sum over runs, so its variance comes from sums of residuals. Those are
added up by request and by conversation, because runs that share either are not independent, and
the largest of the estimates is used. Written out because statsmodels would need a dummy for each
of 100,000 requests.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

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

    ours: NDArray[np.bool_]
    weight: Floats
    request: Indices
    conversation: Indices

    def take(self, kept: NDArray[np.bool_]) -> "Runs":
        """Keep some runs."""
        return Runs(*(column[kept] for column in self))  # type: ignore[arg-type]

    def shared(self) -> NDArray[np.bool_]:
        """Mark the runs whose request is on both sides."""
        here, there = (np.bincount(self.request, side) > 0 for side in (self.ours, ~self.ours))
        return np.asarray((here & there)[self.request])


class Design:
    """Two sets of runs. If ``paired``, every request is on both sides, and weighs alike on both."""

    def __init__(self, runs: Runs, paired: bool) -> None:
        self._runs, self._paired, ours = runs, paired, runs.ours
        self._sizes = int(ours.sum()), int((~ours).sum())
        self._stratum = runs.request if paired else np.zeros_like(runs.request)
        self._weight = runs.weight / np.where(ours, *self._by_side(runs.weight, np.ones(len(ours))))
        cell = 2 * self._stratum + ours
        cells = 2 * self._stratum.max(initial=0) + 2
        mass = np.bincount(cell, self._weight, cells).reshape(-1, 2)
        # Mantel and Haenszel's weights: with as many runs on each side, the plain means.
        share = _ratio(mass.prod(axis=1), mass.sum(axis=1)) if paired else np.ones(1)
        self._scale = _ratio(_ratio(share, share.sum())[:, None], mass).ravel()[cell]
        self._part = self._scale * self._weight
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
        means = self._by_side(values, self._part)
        if self._counts.min() < _FEWEST:
            return Estimate(*means, *self._sizes)
        residuals = values - np.where(self._runs.ours, *means)
        variance = self._variance(residuals, values if binary else residuals)
        # Runs that all ended alike have no spread, but a few of them prove little.
        unit = 1 if binary else abs(means[0] - means[1])
        variance += unit**2 * np.mean(1 / self._counts**2)
        return Estimate(*means, *self._sizes, np.sqrt(variance), self._counts.min() - 1)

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

    def _known(self, values: Floats) -> NDArray[np.bool_] | None:
        """Mark the runs that can be compared, or return None if all can."""
        known = ~np.isnan(values)
        if known.all():
            return None
        if self._paired:
            known[known] = self._runs.take(known).shared()
        return known

    def _by_side(self, values: Floats, weight: Floats) -> tuple[float, float]:
        sums, totals = (np.bincount(self._runs.ours, x, 2) for x in (values * weight, weight))
        theirs, ours = np.where(totals > 0, _ratio(sums, totals), np.nan)
        return float(ours), float(theirs)

    def _effective(self, group: Indices) -> Floats:
        """Count each side's groups, the small ones as less than one."""
        sides = (self._runs.ours, ~self._runs.ours)
        squares = [np.sum(np.bincount(group, self._part * side) ** 2) for side in sides]
        return np.round(_ratio(np.ones(2), np.array(squares, float)), 6)

    def _variance(self, residuals: Floats, pooled: Floats) -> float:
        """The floor is the variance if sides were dealt at random, which rare events need."""
        sizes = np.bincount(self._stratum)
        spread = np.bincount(self._stratum, (self._weight * self._centred(pooled)) ** 2)
        floor = _ratio(spread, sizes - 1.0)[self._stratum] @ self._scale**2
        parts = np.where(self._runs.ours, self._part, -self._part) * self._centred(residuals)
        sums = (np.sum(np.bincount(group, parts) ** 2) for group in self._groups)
        fewest = self._counts.min()
        return float(max([floor, *(total * fewest / (fewest - 1) for total in sums)]))

    def _centred(self, values: Floats) -> Floats:
        sums, totals = (
            np.bincount(self._stratum, x) for x in (values * self._weight, self._weight)
        )
        return np.asarray(values - _ratio(sums, totals)[self._stratum])


def _ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf))
