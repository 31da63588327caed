"""One metric over some runs, made ready for testing whether a slice of it rose."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.runs import DAY, Codes, Floats, Indices, Mask, Runs, Slice
from agentlab.diagnosis.measures import Metric

#: A slice with fewer earlier runs, and a share that has since leapt, is new.
FEW = 10
LEAP = 5

_OUTLIER = 4  # standard deviations
_RECOVERY = 7.0  # the least log-likelihood ratio for saying that a change has ended
_AT_RELEASE = (
    5.0  # the log-odds that trouble in a new slice began with it, and not at one later run
)
_WORK = ("scenario", "agent")


class Window(NamedTuple):
    """Rows ``start`` to ``end`` are compared with the baseline, rows ``base`` to ``start``."""

    base: int
    start: int
    end: int


@dataclass(frozen=True)
class Question:
    """What is being looked for.

    Attributes
    ----------
    sign
        1 for a rise in the metric, -1 for a fall.
    split
        The number of rows that are the baseline. Without it, the baseline moves with the window.
    level
        The largest corrected p-value that counts.
    least
        Smaller changes are not looked into: points, or the logarithm of a factor.
    excuse_new_work
        Whether a new scenario or agent may differ from the others without that being a change.
    """

    metric: Metric
    sign: int
    level: float
    baseline_days: float
    split: int | None = None
    least: float = 0.0
    excuse_new_work: bool = False


class Series:
    """Each run's ``score`` (the metric, on a scale where effects add up and the change sought is
    a rise), and what is ``left`` of it after allowing for the run's kind and time."""

    def __init__(self, runs: Runs, question: Question) -> None:
        self.runs, self.question = runs, question
        self.binary = question.metric.unit == "share"
        self.sequential = runs.in_sequence(question.split)
        self.floor = 1e-9 if self.binary else 1e-4
        self.score = scores_of(runs.value, question.metric, question.sign)
        self.mass = runs.weight / st.sampling(self.score - self.score.mean(), runs.weight)
        self.expected, self.left = self.fitted(slice(question.split))

    def fitted(self, known: slice) -> tuple[Floats, Floats]:
        """Learn from some rows what to expect of all. Return that, and what is left."""
        expected = st.expectation(self._factors, self.score, self.mass, known)
        left = self.score - expected
        limit = _OUTLIER * max(left.std(), self.floor**0.5)
        return expected, left if self.binary else np.clip(left, -limit, limit)

    def base_of(self, start: Indices | int) -> Indices:
        """Return where the baseline begins: some days back, or further if those hold few runs."""
        time, start = self.runs.time, np.asarray(start)
        if self.question.split is not None:
            return np.zeros_like(start)
        back = np.searchsorted(time, time[start] - self.question.baseline_days * DAY)
        return np.asarray(np.maximum(0, np.minimum(back, start - min(len(time) // 4, 2000))))

    @cached_property
    def earliest(self) -> int:
        """The first row at which a change can begin."""
        return _settled(self.runs) if self.question.split is None else self.question.split

    def sides(self, terms: Slice, window: Window) -> tuple[Indices, Indices, bool]:
        """Return a slice's rows before and in a window, and whether the slice is new.

        A new slice has no past, so it is compared with that of the nearest slice around it.
        """
        base, start, end = window
        inside = self.runs.within(terms)
        before, after = np.flatnonzero(inside[base:start]), np.flatnonzero(inside[start:end])
        new = len(before) < min(FEW, len(after) * (start - base) / (end - start) / LEAP)
        if new:
            wider = [(), *((term,) for term in terms)]
            pasts = [np.flatnonzero(self.runs.within(each)[base:start]) for each in wider]
            before = min((rows for rows in pasts if len(rows) >= FEW), key=len, default=pasts[0])
        return before + base, after + start, new

    def test(self, before: Indices, after: Indices) -> tuple[float, float]:
        """Return the evidence that some rows rose above others, and the factor by which related
        runs add to its variance."""
        if not (len(before) and len(after)):
            return 0.0, 1.0
        weight, both = self.runs.weight, np.r_[before, after]
        mean = np.average(self.left[both], weights=weight[both])
        sides = [(self.left[rows] - mean, weight[rows]) for rows in (before, after)]
        sums = [st.moments(*side).sum(axis=0) for side in sides]
        units = [st.sampling(*side) for side in sides]
        unit = np.average(units, weights=[1 / side[0] for side in sums])
        gain = st.evidence(sums[0], sums[1], self.left[both].max() - mean, self.floor) / unit
        if np.ptp(weight) > 0:
            gain = min(gain, self._as_sampled(before, after))
        groups = (self.runs.conversation, self.runs.request)
        related = max(st.clustering(each, self.left, before, after) for each in groups)
        return st.despite(gain / related, self._wandering(before, after) / related), related

    def _as_sampled(self, before: Indices, after: Indices) -> float:
        """Weigh rows against the sampling of their time: where few successes are kept, a string
        of failures is no surprise."""
        weight, near = self.runs.weight, slice(max(0, after[0] - 500), after[-1] + 500)
        usual = np.average(self.left[before], weights=weight[before])
        variance = np.average((self.left[before] - usual) ** 2, weights=weight[before])
        variance *= weight[near].mean() * st.sampling(self.left[near], weight[near])
        scores = weight[after] * (self.left[after] - usual)
        seen = st.moments(scores, np.ones(len(after))).sum(axis=0)
        known = np.array([1, 0, variance]) * 1e9
        return float(st.evidence(known, seen, scores.max(), self.floor * weight.mean() ** 2))

    def _wandering(self, before: Indices, after: Indices) -> float:
        """Return how much more than chance a slice, or the traffic around it, moves over time."""
        if not self.sequential:
            return 1.0
        own = st.wandering([(self.left[rows], self.mass[rows]) for rows in (before, after)])
        cuts = [0, after[0], after[-1] + 1, len(self.runs)]
        parts = [(self.left[a:b], self.mass[a:b]) for a, b in pairwise(cuts)]
        around = st.wandering([np.hstack([parts[0], parts[2]]), parts[1]])
        return max(own, 1 + (around - 1) * len(after) / len(parts[1][0]))

    def dated(self, terms: Slice, window: Window) -> Window:
        """Move a window's ends to the runs at which a slice changed, and changed back."""
        birth = max((int(self.runs.within((term,)).argmax()) for term in terms), default=0)
        if released := max(self.earliest, window.base) <= birth < window.end:
            window = Window(int(self.base_of(birth)), birth, window.end)
        before, after, new = self.sides(terms, window)
        if not (len(before) and len(after)):
            return window
        own = np.flatnonzero(self.runs.within(terms))
        rows = np.r_[before, own[own >= window.start]]
        first = own[0] if new else -1
        start = self._start(rows[rows < window.end], first)
        end = self._end(rows[rows < start], rows[rows >= start])
        start = self._start(rows[rows < end], first)
        if released and start <= first:  # it was never well, so its trouble came with the release
            start = birth
        start = min(max(start, self.earliest), end - 1)
        return Window(int(self.base_of(start)), start, end)

    def _steps(self, rows: Indices, sign: int) -> Floats:
        """Return the evidence of a step just before each of some rows."""
        left = self.left[rows]
        columns = st.moments(left, self.mass[rows])
        early = (np.cumsum(columns, axis=0) - columns).T
        sides = (early, columns.sum(axis=0)[:, None] - early)[::sign]
        if self.binary:
            return np.asarray(st.evidence(sides[0], sides[1], left.max(), self.floor))
        # Caution is for deciding whether there is a step. The normal likelihood places it better.
        (low, low_sum, _), (high, high_sum, _) = sides
        mass, total, squares = columns.sum(axis=0)
        step = np.maximum(0, st.ratio(high_sum, high) - st.ratio(low_sum, low))
        share = step**2 * low * high / mass / (squares - total**2 / mass + self.floor * mass)
        return np.asarray(-mass / 2 * np.log1p(-share))

    def _start(self, rows: Indices, favoured: int) -> int:
        """Take the median of the likely starts, which is nearer on average than the likeliest."""
        gains = np.where(rows >= min(self.earliest, rows[-1]), self._steps(rows, 1), -np.inf)
        gains[rows == favoured] += _AT_RELEASE
        chance = np.cumsum(np.exp(gains - gains.max()))
        return int(rows[np.searchsorted(chance, chance[-1] / 2)])

    def _end(self, before: Indices, rows: Indices) -> int:
        gains = self._steps(rows, -1)
        cut = int(gains.argmax())
        if self.question.split is None and len(before) and cut and gains[cut] > _RECOVERY:
            parts = (before, rows[:cut], rows[cut:])
            usual, high, later = (np.average(self.left[p], weights=self.mass[p]) for p in parts)
            if later - usual < (high - usual) / 3:
                return int(rows[cut])
        return len(self.runs)

    @cached_property
    def _factors(self) -> list[tuple[Codes, Mask]]:
        runs, question = self.runs, self.question
        factors = []
        for dimension in runs.dimensions:
            if dimension.given:
                free = np.ones(len(dimension.values) + 1, bool)
                excused = question.excuse_new_work and dimension.name in _WORK
                if question.split is None and not excused:
                    # Allowing for the effect of a newcomer would hide a bad release.
                    free = ~newcomers(runs, dimension.codes, len(free))
                # A model that was replaced would take the credit for the time before.
                if dimension.kind != "model" or free.all():
                    factors.append((dimension.codes, free))
        strata = [*runs.strata, *(_cycles(runs.time) if question.split is None else ())]
        return factors + [(codes, np.ones(codes.max() + 1, bool)) for codes in strata]


def _cycles(time: Floats) -> Iterator[Codes]:
    """Yield the hour of the day and whether it is a weekend, once each has come round again."""
    hours = (time.astype(np.int64) // 3600).astype(np.int32)
    if time[-1] - time[0] > 2 * DAY:
        yield hours % 24
    weekend = (hours + 3 * 24) % (7 * 24) >= 5 * 24  # 1970 began on a Thursday
    if weekend.any() and np.ptp(hours[weekend]) > 7 * 24:
        yield weekend.astype(np.int32)


def newcomers(runs: Runs, codes: Codes, size: int) -> Mask:
    """Mark the values that came too late to have been there all along."""
    first = np.full(size, len(codes))
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    share = st.ratio(np.bincount(codes, minlength=size), len(codes) - first)
    return np.asarray((first >= _settled(runs)) & (first * share > LEAP))


def _settled(runs: Runs) -> int:
    """Return the first row with enough of a past."""
    two_days = int(np.searchsorted(runs.time, runs.time[0] + 2 * DAY))
    return max(FEW, min(len(runs) // 10, two_days))


def scores_of(values: Floats, metric: Metric, sign: int) -> Floats:
    """Put values on a scale where effects add up, and a change of this sign is a rise."""
    if metric.skewed:
        positive = values[values > 0]
        small = 0.05 * np.median(positive[:: len(positive) // 9999 + 1]) if len(positive) else 1
        whole = len(positive) < len(values) and metric.unit == "count"
        return np.asarray(sign * np.log(np.maximum(values, 0) + (1 if whole else small)))
    return values if sign > 0 else 1 - values
