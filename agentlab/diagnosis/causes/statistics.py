"""What runs are expected to show, and how strong the evidence is that some show more."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from agentlab.diagnosis.causes.runs import Codes, Floats, Indices, Mask, dot

_SWEEPS = 3
_UNTRIMMED = 1.7  # the mean of squared normal values, over that of the smallest seven eighths
_STRETCHES = 8
_TINY = 1e-12
# Until some 20 repeats show otherwise, related runs are taken to be this much alike.
_ALIKE, _ALIKE_WEIGHT = 0.3, 20


def ratio(top: Any, bottom: Any) -> Any:
    """Divide, with 0 for nothing over nothing."""
    return np.divide(top, np.maximum(bottom, _TINY))


def shrunk(effect: Any, variance: Any, doubt: float = 2) -> Any:
    """Drop effects that chance could give, and keep nearly all of those that it could not."""
    return effect * np.maximum(0, 1 - ratio(doubt * variance, effect**2))


def expectation(
    factors: Sequence[tuple[Codes, Mask]], score: Floats, mass: Floats, known: slice
) -> Floats:
    """Fit an effect for each value of each factor on the known rows, and add them up for all.

    A factor is its codes, and the values that may have an effect. The others count as average.
    """
    weight = mass[known]
    wide = [(codes.astype(np.intp), free) for codes, free in factors]  # or each use converts them
    level = np.average(score[known], weights=weight)
    left = score[known] - level
    weighed = weight * left
    masses = [np.bincount(codes[known], weight, len(free)) for codes, free in wide]
    effects = [np.zeros(len(free)) for _, free in factors]
    for sweep in range(_SWEEPS):
        noise = dot(weighed, left) / weight.sum()
        for (codes, free), size, effect in zip(wide, masses, effects, strict=True):
            if sweep and not effect.any():
                continue
            mean = effect + ratio(np.bincount(codes[known], weighed, len(free)), size)
            mean -= ratio(mean @ (size * free), size @ free)
            step = free * shrunk(mean, ratio(noise, size)) * size / (size + 3) - effect
            if step.any():
                effect += step
                left -= step.take(codes[known])
                weighed = weight * left
    expected = np.full(len(score), level + np.average(left, weights=weight))
    for (codes, _), effect in zip(wide, effects, strict=True):
        if effect.any():
            expected += effect.take(codes)
    return expected


def divergence(seen: Any, expected: Any) -> Any:
    """Return the log-likelihood ratio, for each run, of one share against another."""
    seen, expected = np.clip(seen, 0, 1), np.clip(expected, _TINY, 1 - _TINY)
    both = special.rel_entr(seen, expected) + special.rel_entr(1 - seen, 1 - expected)
    return np.maximum(both, 0)


def evidence(before: Any, after: Any, top: float, floor: float) -> Any:
    """Return the log-likelihood ratio that a mean rose. Each side is (mass, sum, sum of squares).

    Values are treated as the two-valued kind with their mean, variance and ``top``. That is exact
    for failures, and for anything else it is the least favourable case (Hoeffding, 1963), so a
    few outliers in a small slice prove little. ``floor`` is the least variance.
    """
    mass = before[0] + after[0]
    mean = ratio(before[1] + after[1], mass)
    variance = np.maximum(ratio(before[2] + after[2], mass) - mean**2, floor)
    room = np.maximum(top - mean, np.sqrt(floor))
    share, width = variance / (variance + room**2), room + variance / room
    first, second = (ratio(side[1], side[0]) - mean for side in (before, after))
    gain = before[0] * divergence(share + first / width, share)
    return np.where(second > first, gain + after[0] * divergence(share + second / width, share), 0)


def shift_of_shares(masses: Floats) -> Floats:
    """Return the log-likelihood ratio that each row's share of row 0 differs in two columns."""
    pooled = masses.sum(axis=1, keepdims=True) / masses[0].sum()
    return np.asarray(divergence(masses / masses[0], pooled) @ masses[0])


def moments(values: Floats, mass: Floats) -> Floats:
    """Return the columns whose sums :func:`evidence` takes."""
    return np.column_stack([mass, mass * values, mass * values**2])


def tail(gain: Any, tests: Any) -> Any:
    """Turn a log-likelihood ratio into a one-sided p-value, corrected for a number of tests."""
    return np.minimum(1, tests * special.ndtr(-np.sqrt(2 * np.maximum(gain, 0))))


def sampling(centred: Floats, weight: Floats) -> float:
    """Return the weight that counts as one observation, which is mostly that of rare values."""
    if weight.min() == weight.max():
        return float(weight[0])
    spread = weight * centred**2
    return float(np.average(weight, weights=spread if spread.any() else weight))


def lopsidedness(groups: Codes, before: Indices, after: Indices) -> float:
    """Return the factor on the variance of a difference, were a group's runs all alike.

    It is 1 for runs on their own, and for a request that is as common on both sides.
    """
    count = int(groups.max()) + 1
    sides = (np.bincount(groups[rows], minlength=count) / len(rows) for rows in (after, before))
    return float(np.sum(np.subtract(*sides) ** 2) / (1 / len(before) + 1 / len(after)))


def clustering(groups: Codes, left: Floats, before: Indices, after: Indices) -> float:
    """Return the factor by which related runs add to the variance of a difference.

    How alike they are is read from outside ``after``, where a real change would look like likeness.
    """
    lopsided = lopsidedness(groups, before, after)
    if lopsided <= 1.01:
        return 1.0
    groups, left = np.delete(groups, after), np.delete(left, after)
    left = left - left.mean()
    size, total, squares = (np.bincount(groups, each) for each in (None, left, left**2))
    many = size > 1
    shared = np.sum((total**2 - squares)[many] / (size[many] - 1))
    repeats = size[many].sum()
    alike = ratio(shared, squares[many].sum())
    alike = (repeats * alike + _ALIKE * _ALIKE_WEIGHT) / (repeats + _ALIKE_WEIGHT)
    return float(1 + np.clip(alike, 0, 1) * (lopsided - 1))


def wandering(sides: Sequence[Any]) -> float:
    """Return how much more than chance two sides move, each about its own mean, over stretches
    as long as the shorter one. A side is its values in order, and their masses."""
    lengths = [len(values) for values, _ in sides]
    stretch = max(min(*lengths, sum(lengths) // 12), sum(lengths) // 200, 10)
    scores, within = [np.zeros(0)], 0.0
    for values, mass in sides:
        count = max(1, len(values) // stretch)
        starts = np.arange(count) * len(values) // count
        size, total = (np.add.reduceat(each, starts) for each in (mass, mass * values))
        within += dot(mass * values, values) - dot(total, total / size)
        if count > 1:
            scores.append(
                size * (total / size - total.sum() / size.sum()) ** 2 * count / (count - 1)
            )
    # The wildest stretches are left out, as they may be other incidents.
    calm = np.sort(np.concatenate(scores))[: sum(map(len, scores)) * 7 // 8]
    values, mass = np.concatenate(sides, axis=1)
    spread = _UNTRIMMED * calm.sum()
    if len(calm) < 5 or ratio(spread * mass.sum(), within) < special.chdtri(len(calm), 0.02):
        return 1.0
    # Evidence is measured against the variance of both sides together, so this is too.
    together = dot(mass * values, values) - dot(mass, values) ** 2 / mass.sum()
    return float(max(1, ratio(spread / len(calm) * mass.sum(), together)))


def despite(gain: float, factor: float) -> float:
    """Discount evidence by a factor that was estimated from only a few stretches (Student's t)."""
    if factor <= 1:
        return gain
    freedom = _STRETCHES * (factor / (factor - 1)) ** 2
    return float(freedom / 2 * np.log1p(2 * gain / factor / freedom))
