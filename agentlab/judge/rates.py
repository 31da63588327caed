"""Rates whose intervals count requests, not repeated trials of one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray


class Interval(NamedTuple):
    """A rate and its 95% interval. All are NaN when there is nothing to count."""

    rate: float
    low: float
    high: float


def interval(
    failed: ArrayLike, weight: ArrayLike | None = None, group: ArrayLike | None = None
) -> Interval:
    """Return a weighted rate with Wilson's interval on the effective sample size.

    Parameters
    ----------
    failed
        True or false for each run. Runs with a null or NaN are left out.
    weight
        How many runs each one stands for.
    group
        Each run's ``peer_group``. Runs of one request tend to end alike, and count for less.

    Examples
    --------
    >>> [round(value, 2) for value in interval([True, False, False, False])]
    [0.25, 0.05, 0.7]
    """
    from statsmodels.stats.proportion import proportion_confint

    values = np.asarray(failed, float)
    weights = np.ones(len(values)) if weight is None else np.asarray(weight, float)
    groups = np.arange(len(values)) if group is None else np.asarray(group)
    kept = ~np.isnan(values) & (weights > 0)
    if not kept.any():
        return Interval(np.nan, np.nan, np.nan)
    values, weights = values[kept], weights[kept] / weights[kept].sum()
    rate = float(np.average(values, weights=weights))
    size = _effective_size(values, weights, np.unique(groups[kept], return_inverse=True)[1], rate)
    low, high = proportion_confint(rate * size, size, method="wilson")
    return Interval(rate, min(rate, float(low)), max(rate, float(high)))


def _effective_size(
    values: NDArray[np.float64], weights: NDArray[np.float64], groups: NDArray[np.intp], rate: float
) -> float:
    """Count between one observation a request and one a run, as the spread of requests shows."""
    runs, shares = 1 / np.sum(weights**2), np.bincount(groups, weights)
    requests = 1 / np.sum(shares**2)
    if len(shares) == 1 or values.min() == values.max():
        return float(requests)  # nothing shows how alike the runs of a request are
    spread = np.sum(np.bincount(groups, weights * (values - rate)) ** 2) * requests / (requests - 1)
    # One more request, of the least favourable kind, keeps a few equal ones from looking certain.
    variance = rate * (1 - rate)
    spread = (spread * (requests - 1) + variance / requests) / requests
    return float(np.clip(variance / spread, requests, runs))
