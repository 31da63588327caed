"""Why a metric changed: the two sides, the slices that explain it, and the words for that."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from agentlab.diagnosis.causes.calls import blame_tool
from agentlab.diagnosis.causes.explaining import Explanation, explain, without_labels
from agentlab.diagnosis.causes.reading import condition_of, read_runs
from agentlab.diagnosis.causes.runs import Runs
from agentlab.diagnosis.causes.search import Cause
from agentlab.diagnosis.causes.series import FEW, Question
from agentlab.diagnosis.causes.words import TIME, in_words, moment, movement, timestamp, title_of
from agentlab.diagnosis.measures import Metric
from agentlab.judge.verdicts import Source, outcome_source
from agentlab.store.scope import Scope

Status = Literal["changed", "unchanged", "too_few", "no_times"]

#: The chance of naming something when nothing has changed: for the worse, and for the better.
LEVELS = (0.015, 0.005)
_LEAST_EXPLAINED = 0.03
_COLUMNS: dict[str, Any] = {
    "slice": object,
    "explained": float,
    "p_value": float,
    "kind": str,
    "start_time": TIME,
    "end_time": TIME,
    **dict.fromkeys(("before", "after", "share_before", "share_after"), float),
    "runs_before": int,
    "runs": int,
    "also": object,
    "condition": str,
}


@dataclass(frozen=True)
class Investigation:
    """The causes of a change, largest first, each with the share of it that it explains."""

    metric: Metric
    status: Status
    baseline: Runs
    current: Runs
    causes: list[tuple[Cause, float]] = field(default_factory=list)
    source: Source = "label"

    @property
    def start_time(self) -> pd.Timestamp | None:
        """When the first cause began."""
        starts = [cause.start for cause, _ in self.causes if np.isfinite(cause.start)]
        return timestamp(min(starts)) if starts else None

    @property
    def title(self) -> str:
        """The metric's name in words."""
        return title_of(self.metric, self.source)

    def table(self) -> pd.DataFrame:
        """Return one row for each cause."""
        rows = [self._row(cause, explained) for cause, explained in self.causes]
        return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)

    def summary(self) -> str:
        """Say what was found."""
        before, after, show = self.baseline, self.current, self.metric.show
        if self.status == "no_times":
            return "These runs have no times, so no start can be found; give a baseline."
        if self.status == "too_few":
            counts = f"{len(before):,} in the baseline and {len(after):,} besides"
            counts = counts if len(before) else f"{len(after):,} runs, with no past to go by"
            return f"{self.title} is known for too few runs to tell whether it changed: {counts}."
        if not self.causes:
            past = f"{show(before.mean())} in {len(before):,} runs, then " * bool(len(before))
            return (
                f"{self.title} shows no detectable change, overall or in any slice: "
                f"{past}{show(after.mean())} in {len(after):,} runs."
            )
        since = f", from {moment(self.start_time)}" if self.start_time else ""
        cause, explained = self.causes[0]
        return (
            f"{self.title} {movement(self.metric, before.mean(), after.mean())}{since} "
            f"({len(before):,} and {len(after):,} runs). {explained:.0%} of that is in "
            f"{in_words(after.named(cause.terms))}, {self._how(cause)}."
        )

    def _how(self, cause: Cause) -> str:
        if cause.kind == "mix":
            return "whose share of the runs went from {:.0%} to {:.0%}".format(*self._shares(cause))
        before, after = cause.past.mean(), cause.runs.mean()
        if cause.kind == "new":
            show = self.metric.show
            return f"which is new: {show(after)}, against {show(before)} in the runs most like it"
        return f"where it {movement(self.metric, before, after)}"

    def _shares(self, cause: Cause) -> list[float]:
        sides = (self.baseline, self.current)
        return [float(np.average(s.within(cause.terms), weights=s.weight)) for s in sides]

    def _row(self, cause: Cause, explained: float) -> tuple[Any, ...]:
        runs = cause.runs
        return (
            *(runs.named(cause.terms), explained, cause.p_value, cause.kind),
            *(timestamp(cause.start), timestamp(cause.end), cause.past.mean(), runs.mean()),
            *(*self._shares(cause), len(cause.past), len(runs)),
            *([runs.named(terms) for terms in cause.also], condition_of(runs, cause.terms)),
        )


def root_cause(scope: Scope, metric: Metric, baseline: Scope | None) -> Investigation:
    """Explain how a scope's runs differ from a baseline, or from their own past."""
    source = outcome_source(scope)
    runs, values = read_runs(scope.whole if baseline else scope, [metric], source)
    runs, split = runs.measuring(values[metric.name]), None
    if baseline:
        runs, split = _baseline_first(runs, baseline, scope)
    found = investigate(runs, metric, split, scope.snapshot.settings.baseline_days)
    causes = [(blame_tool(scope, metric, cause), share) for cause, share in found.causes]
    return replace(found, causes=causes, source=source)


def investigate(runs: Runs, metric: Metric, split: int | None, days: float = 7) -> Investigation:
    """Investigate runs, of which the first ``split`` are the baseline, if that is given."""
    if split is None:
        timed = int(np.isfinite(runs.time).sum())
        if len(runs) and not (timed and runs.time[0] < runs.time[timed - 1]):
            return Investigation(metric, "no_times", runs.take(slice(0)), runs)
        runs = runs.take(slice(timed))
    sides = runs.take(slice(split or 0)), runs.take(slice(split or 0, None))
    if len(runs) < 2 * FEW if split is None else min(map(len, sides)) < FEW:
        return Investigation(metric, "too_few", *sides)
    runs = without_labels(runs, slice(split or len(runs) // 4))
    questions = [
        Question(metric, sign, level, days, split)
        for sign, level in zip((metric.worse, -metric.worse), LEVELS, strict=True)
    ]
    if split and metric.worse * (sides[1].mean() - sides[0].mean()) < 0:
        questions.reverse()
    for question in questions:
        if found := explain(runs, question):
            return _shared_out(runs, question, found)
    return Investigation(metric, "unchanged", *sides)


def _shared_out(runs: Runs, question: Question, found: Explanation) -> Investigation:
    base, start, end = found.window
    before, after = runs.take(slice(base, start)), runs.take(slice(start, end))
    moved = np.maximum([question.sign * amount for _, amount in found.causes], 0)
    # Changes elsewhere may offset these, which then explain all that there is to explain.
    shares = moved / max(question.sign * (after.mean() - before.mean()), moved.sum(), 1e-300)
    causes = [
        (cause, float(share))
        for (cause, _), share in zip(found.causes, shares, strict=True)
        if share >= min(_LEAST_EXPLAINED, shares[0])
    ]
    return Investigation(question.metric, "changed", before, after, causes)


def _baseline_first(runs: Runs, baseline: Scope, asked: Scope) -> tuple[Runs, int]:
    """Give each run to one side. Those in both go to the side that the other one contains."""
    before, after = (runs.among(scope.numbers()) for scope in (baseline, asked))
    if (after & ~before).any():
        after &= ~before
        # What came before a baseline is not what happened since.
        times = runs.time[before]
        if before.any() and (later := after & (runs.time > times.max())).any():
            between = after & (runs.time >= times.min()) & ~later
            after = after if between.any() else after & ~(runs.time < times.min())
    else:
        before &= ~after
    order = np.r_[np.flatnonzero(before), np.flatnonzero(after)]
    return runs.take(order), int(before.sum())
