"""A change in a metric, shared out among its causes."""

from dataclasses import dataclass, replace

import numpy as np

from agentlab.diagnosis.causes.mix import mix_shifts
from agentlab.diagnosis.causes.runs import DAY, Dimension, Runs
from agentlab.diagnosis.causes.search import Cause, search
from agentlab.diagnosis.causes.series import Question, Window

_TELLTALE = 0.9  # of a metric's variance


@dataclass(frozen=True)
class Explanation:
    """The causes, each with how far it moved the metric, and the two sides that were compared."""

    causes: list[tuple[Cause, float]]
    window: Window


def explain(runs: Runs, question: Question, most: int = 12, mix: bool = True) -> Explanation | None:
    """Find shifts in the mix, then changes in slices that those do not account for."""
    split, count = question.split, len(runs)
    if split is None:
        overall = search(runs.bare(), question, 1) if mix else []
        # The mix always varies with the hour.
        day = min(DAY, (runs.time[-1] - runs.time[0]) / 4)
        window = _window(runs, overall) if overall and np.ptp(overall[0].runs.time) > day else None
    else:
        window = Window(0, split, count)
    mixes = mix_shifts(runs, question, window) if window else []
    if not runs.in_sequence(split):
        mixes = [(replace(cause, start=np.nan), moved) for cause, moved in mixes]
    strata = tuple(runs.within(cause.terms).astype(np.int32) for cause, _ in mixes)
    rates = _distinct(search(replace(runs, strata=runs.strata + strata), question, most))
    if not (mixes or rates):
        return None
    if split is None or window is None:
        window = _window(runs, [*rates, *(cause for cause, _ in mixes)])
    total = runs.weight[window.start : window.end].sum()
    moved = [(c, c.excess * c.runs.weight.sum() / total) for c in rates]
    base, start, end = window
    left = runs.mean(slice(start, end)) - runs.mean(slice(base, start)) - sum(m for _, m in moved)
    mixes = [(cause, amount) for cause, amount in mixes if left / amount > 0.5 or not rates]
    return Explanation(sorted(mixes + moved, key=lambda each: -question.sign * each[1]), window)


def without_labels(runs: Runs, known: slice) -> Runs:
    """Blank out the tags that give a metric away among some rows: they only restate it."""
    values = runs.value[known]

    def restates(tag: Dimension) -> bool:
        codes = tag.codes[known]
        means = np.bincount(codes, values) / np.maximum(np.bincount(codes), 1)
        return bool(np.var(means[codes]) > _TELLTALE * values.var() > 0)

    return runs.without(lambda d: d.kind == "tag" and len(values) > 0 and restates(d))


def _window(runs: Runs, causes: list[Cause]) -> Window:
    """Span all the causes. The baseline is that of the first."""
    first = min(causes, key=lambda cause: cause.start)
    times = [first.past.time[0], first.start, max(cause.end for cause in causes)]
    base, start, end = map(int, np.searchsorted(runs.time, times))
    start = max(start, base + 1)
    return Window(base, start, max(end, start + 1))


def _distinct(causes: list[Cause]) -> list[Cause]:
    """Join the stages of a change that came on gradually, or that let up for a moment."""
    kept: list[Cause] = []
    for cause in sorted(causes, key=lambda cause: cause.start):
        for place, earlier in enumerate(kept):
            pause = cause.start - earlier.end
            length = cause.runs.time[-1] - earlier.start
            if cause.terms == earlier.terms and not pause > length / 10:
                later = cause.runs.take(~cause.runs.among(earlier.runs.seq))
                kept[place] = replace(
                    earlier,
                    end=max(earlier.end, cause.end),
                    p_value=min(earlier.p_value, cause.p_value),
                    runs=replace(earlier.runs, strata=()) + later,
                )
                break
        else:
            kept.append(cause)
    return kept
