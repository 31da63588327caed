"""Finding the slices whose rate changed, one after another.

A scan of all slices and periods shows that something changed, by comparing each slice with its
own past. That is a safe test but a blunt one, so the slice is then chosen afresh, by how well it
tells the period's runs apart. Its runs are set aside, and the search goes on.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.locating import rank_slices, synonyms
from agentlab.diagnosis.causes.runs import Indices, Runs, Slice
from agentlab.diagnosis.causes.scan import Lead, scan
from agentlab.diagnosis.causes.series import FEW, Question, Series, Window

_TRIED = 8  # of the best slices
_FEWEST = 3  # conversations


@dataclass(frozen=True)
class Cause:
    """A slice in which a metric changed.

    Attributes
    ----------
    kind
        "rate" if its runs changed; "new" if it has no past and differs from the runs around it;
        "mix" if only its share of the traffic changed.
    start, end
        In seconds. The end is infinite while it lasts.
    past, runs
        The runs that were compared.
    expected
        The metric of ``runs`` had nothing changed.
    also
        Other names for much the same runs.
    """

    terms: Slice
    kind: Literal["rate", "new", "mix"]
    start: float
    end: float
    p_value: float
    past: Runs
    runs: Runs
    expected: float
    also: tuple[Slice, ...] = ()

    @property
    def excess(self) -> float:
        """How far the metric of its runs is from what was expected."""
        return self.runs.mean() - self.expected


def search(runs: Runs, question: Question, most: int) -> list[Cause]:
    """Return the causes of change among runs that all have a value."""
    causes: list[Cause] = []
    parts = [runs]
    while parts and len(causes) < most:
        runs = parts.pop()
        if len(runs) < max(FEW, question.split or 0) + _FEWEST or np.ptp(runs.value) == 0:
            continue
        if found := _find(Series(runs, question)):
            # Setting runs aside disturbs the slices that shared them, so later causes need more.
            question = question if causes else replace(question, level=question.level / 5)
            cause, rows = found
            causes.append(cause)
            # A change in most of the traffic is the new normal, within which more can go wrong.
            if question.split is None and 2 * len(rows) > rows[-1] - rows[0]:
                parts.append(cause.runs)
            runs = replace(runs, strata=(*runs.strata, runs.within(cause.terms).astype(np.int32)))
            parts.append(runs.take(np.delete(np.arange(len(runs)), rows)))
    return causes


def _find(series: Series) -> tuple[Cause, Indices] | None:
    for lead in scan(series):
        gain, related = _test(series, lead.terms, lead.window)
        if st.tail(gain, lead.tests) < series.question.level:
            (terms, *also), window = _locate(series, lead, gain, related)
            if own := _test(series, terms, window)[0]:
                p_value = float(st.tail(max(gain, own), lead.tests))
                return _cause(series, terms, window, p_value, tuple(also))
    return None


def _test(series: Series, terms: Slice, window: Window) -> tuple[float, float]:
    before, after, _ = series.sides(terms, window)
    enough = len(np.unique(series.runs.conversation[after[:5000]])) >= _FEWEST
    return series.test(before, after) if enough else (0, 1)


def _locate(series: Series, lead: Lead, gain: float, related: float) -> tuple[list[Slice], Window]:
    """Return the names of the best slice that passes a test of its own, and when it changed."""
    (terms, window, tests), question = lead, series.question
    for _ in range(2):
        ranked, tried = rank_slices(series, terms, window, related), window
        for candidate in [*ranked[:_TRIED], terms]:
            dated = series.dated(candidate, window) if question.split is None else window
            own = _test(series, candidate, dated)[0]
            if st.tail(own, tests) < question.level or own > 0.6 * gain:
                terms, window = candidate, dated
                break
        # A slice that was chosen in the wrong period is chosen again.
        moved = abs(window.start - tried.start) + abs(window.end - tried.end)
        if moved < (tried.end - tried.start) / 10:
            break
    return synonyms(series.runs, terms, window, ranked), window


def _cause(
    series: Series, terms: Slice, window: Window, p_value: float, also: tuple[Slice, ...]
) -> tuple[Cause, Indices]:
    before, after, new = series.sides(terms, window)
    runs, question = series.runs, series.question
    early, late = (np.average(series.expected[r], weights=runs.weight[r]) for r in (before, after))
    shift, usual = question.sign * (late - early), runs.mean(before)
    expected = usual * np.exp(shift) if question.metric.skewed else np.clip(usual + shift, 0, 1)
    start = runs.time[window.start]
    if question.split is not None:
        start = runs.time[series.dated(terms, window).start] if series.sequential else np.nan
    end = runs.time[window.end] if window.end < len(runs) else np.inf
    kind: Literal["new", "rate"] = "new" if new else "rate"
    sides = runs.take(before), runs.take(after)
    return Cause(terms, kind, start, end, p_value, *sides, expected, also), after
