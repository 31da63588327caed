"""Rates whose intervals count requests, not repeated trials of one."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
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
    values = np.asarray(failed, float)
    weights = np.ones(len(values)) if weight is None else np.asarray(weight, float)
    groups = np.arange(len(values)) if group is None else np.asarray(group)
    [row] = intervals(values, weights, groups, np.zeros(len(values), np.intp), 1).tolist()
    return Interval(*row)


@np.errstate(divide="ignore", invalid="ignore")  # a part with no judged run comes out as NaN
def intervals(
    failed: NDArray[Any], weight: NDArray[Any], group: NDArray[Any], part: NDArray[Any], parts: int
) -> NDArray[np.float64]:
    """Return a row of :func:`interval` for each of some parts, given each run's ``part``."""
    from statsmodels.stats.proportion import proportion_confint

    kept = ~np.isnan(failed) & (weight > 0)
    failed, weight, part = failed[kept], weight[kept], part[kept].astype(np.intp)
    total = np.bincount(part, weight, parts)
    rate, weight = np.bincount(part, weight * failed, parts) / total, weight / total[part]
    cell, cells = pd.factorize(pd.factorize(group[kept])[0] * parts + part)
    crowding, spread = (
        np.bincount(cells % parts, np.bincount(cell, values) ** 2, parts)
        for values in (weight, weight * (failed - rate[part]))
    )
    requests, runs = 1 / crowding, 1 / np.bincount(part, weight**2, parts)
    # Count between one observation a request and one a run, as the spread of requests shows.
    # One more request, of the least favourable kind, keeps a few equal ones from looking certain.
    variance = rate * (1 - rate)
    size = np.clip(variance / (spread + variance / requests**2), requests, runs)
    size = np.where(variance > 0, size, requests)
    low, high = proportion_confint(rate * size, size, method="wilson")
    return np.column_stack([rate, np.clip(low, 0, rate), np.clip(high, rate, 1)])
