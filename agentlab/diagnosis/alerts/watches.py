"""What is watched, and how much each must change to matter."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.causes.calls import by_call
from agentlab.diagnosis.causes.explaining import explain, without_labels
from agentlab.diagnosis.causes.runs import DAY, Floats, Mask, Runs
from agentlab.diagnosis.causes.search import Cause
from agentlab.diagnosis.causes.series import FEW, Question, newcomers
from agentlab.diagnosis.causes.words import title_of
from agentlab.diagnosis.measures import METRICS, Metric, metric_named
from agentlab.features.codes import describe
from agentlab.features.scores import SIGNALS
from agentlab.judge.rates import interval
from agentlab.judge.verdicts import outcome_source
from agentlab.patterns.saved import workspace_patterns
from agentlab.store.engine import rows_of
from agentlab.store.scope import Scope

Severity = Literal["P0", "P1", "P2"]

#: Everything that ``alerts(watch=...)`` can name.
WATCHED = (
    *("failure_rate", "reach", "error_rate", "cost", "latency", "tokens"),
    *("tool_use", "findings", "signals", "patterns", "leaks", "rules"),
)
# The chance of a false alarm in one look: for each main metric, and for each of the many others.
_MAIN, _OTHER = 0.01, 0.001
_ODDS = 1.5  # the least factor on the odds of a share
_BEHAVIOUR, _SCORE = 0.2, 0.1  # the least changes in how often a tool is called, and in a score
_MOST_TOOLS = 30


@dataclass(frozen=True)
class Watch:
    """A metric over some runs. ``least`` is in points, or a factor for an amount."""

    metric: Metric
    runs: Runs
    severity: Severity
    least: float
    level: float = _OTHER
    calls: bool = False  # whether a row is a run's calls of one tool
    members: Mask | None = None  # of the pattern, if the metric is its failures

    def causes(self, days: float) -> list[Cause]:
        """Return the changes that are both beyond chance and large enough."""
        runs, metric = self.runs, self.metric
        if len(runs) < 2 * FEW or runs.time[0] == runs.time[-1]:
            return []
        # Scanned periods fit a short incident loosely, so a diluted change is looked into too.
        least = (np.log(self.least) if metric.skewed else self.least) / 4
        question = Question(
            metric, metric.worse, self.level, days, None, least, self.severity > "P1"
        )
        most = 12 + int(np.ptp(runs.time) / DAY)
        found = explain(runs, question, most, mix=self.level == _MAIN and not self.calls)
        causes = []
        for cause, moved in found.causes if found else ():
            before, after = cause.expected, cause.runs.mean()
            if found and cause.kind == "mix":
                before = runs.mean(slice(*found.window[:2]))
                after = before + moved
            # It must be plain to see, and not only after allowing for the mix and the hour.
            plain = cause.kind == "mix" or self._matters(cause.past.mean(), after)
            if plain and self._matters(before, after):
                causes.append(cause)
        return causes

    def _matters(self, before: float, after: float) -> bool:
        if self.metric.skewed:
            return after > self.least * before
        if self.metric.worse < 0:
            before, after = 1 - before, 1 - after
        odds = self.metric.unit == "score" or after * (1 - before) >= _ODDS * before * (1 - after)
        return odds and after - before >= self.least


def needed(watch: Collection[str]) -> list[Metric]:
    """List the metrics that must be read."""
    names = [name for name in METRICS if name in watch]
    names += ["failure_rate"] * ("patterns" in watch) + [*SIGNALS, "risk"] * ("signals" in watch)
    return [METRICS[name] for name in dict.fromkeys(names)]


def watches(
    scope: Scope, runs: Runs, ids: pa.Table, values: dict[str, Floats], watch: Collection[str]
) -> Iterator[Watch]:
    """Yield what to watch of some runs with times, in the order in which it best names a cause."""
    settings, source = scope.snapshot.settings, outcome_source(scope)
    points, factor = settings.alert_points, settings.alert_factor
    # Which model a run gets is the agent's doing, so it excuses nothing.
    dimensions = (replace(d, given=False) if d.kind == "model" else d for d in runs.dimensions)
    runs = replace(runs, dimensions=tuple(dimensions))
    work = _allowing_for_launches(runs)
    of_steps = "error_rate" in watch or "latency" in watch
    calls, of_calls = by_call(scope, runs, ids) if of_steps else (runs, {})

    def of_runs(name: str, severity: Severity, least: float, level: float = _OTHER) -> Watch:
        rows = (runs if severity < "P2" else work).measuring(values[name])
        metric = replace(METRICS[name], title=title_of(METRICS[name], source))
        return Watch(metric, without_labels(rows, slice(len(rows) // 4)), severity, least, level)

    def of_tools(name: str, title: str, severity: Severity, least: float) -> Watch:
        metric = replace(METRICS[name], title=title)
        return Watch(metric, calls.measuring(of_calls[name]), severity, least, _MAIN, calls=True)

    if "failure_rate" in watch:
        yield of_runs("failure_rate", "P1", points, 2 * _MAIN)
    if "reach" in watch:
        yield of_runs("reach", "P1", points)
    if "error_rate" in watch:
        yield of_tools("error_rate", "Share of calls that fail", "P1", points)
        yield of_runs("error_rate", "P1", points)
    if "cost" in watch:
        yield of_runs("cost", "P2", factor, _MAIN)
    if "latency" in watch:
        yield of_tools("latency", "Latency of calls", "P2", factor)
        yield of_runs("latency", "P2", factor, _MAIN)
    if "tool_use" in watch:
        yield from _tool_use(work)
    if "findings" in watch:
        yield from _findings(scope, runs, ids, work)
    if "patterns" in watch:
        yield from _failing_patterns(scope, runs, ids, values["failure_rate"])
    if "tokens" in watch:
        yield of_runs("tokens", "P2", factor)
    for name in SIGNALS if "signals" in watch else ():
        least = factor if METRICS[name].skewed else _SCORE
        yield of_runs(name, "P1" if name == "intent_fidelity" else "P2", least)


def _tools(runs: Runs) -> Iterator[tuple[str, Mask, bool]]:
    """Yield each tool's name, its runs, and whether it is new."""
    for dimension in runs.dimensions:
        for code, name in enumerate(dimension.values if dimension.kind == "tool" else ()):
            has = dimension.has(code)
            yield name, has, bool(newcomers(runs, has.astype(np.int32), 2)[1])


def _allowing_for_launches(runs: Runs) -> Runs:
    """Where no scenario says so, a new tool marks a new kind of work, which may differ."""
    new = [has for _, has, is_new in _tools(runs) if is_new]
    if not new or any(dimension.name == "scenario" for dimension in runs.dimensions):
        return runs
    return replace(runs, strata=(np.any(new, axis=0).astype(np.int32),))


def _tool_use(runs: Runs) -> Iterator[Watch]:
    known = sorted((t for t in _tools(runs) if not t[2]), key=lambda tool: -tool[1].sum())
    rows = runs.without(lambda dimension: dimension.kind == "tool")
    for worse in (-1, 1):  # a step that was dropped says more than those that replaced it
        for name, has, _ in known[:_MOST_TOOLS]:
            metric = Metric("tool_use", f"Share of runs that call {name}", "", "share", worse)
            yield Watch(metric, rows.measuring(has.astype(float)), "P2", _BEHAVIOUR)


def _findings(scope: Scope, runs: Runs, ids: pa.Table, work: Runs) -> Iterator[Watch]:
    found, settings = judge.findings(scope), scope.snapshot.settings
    table = found.select(["code", "decisive"]).to_pandas()
    table["row"] = rows_of(found["trace_id"], ids)
    codes = table[table.row >= 0].groupby("code")
    for code in sorted(codes.groups, key=lambda code: -describe(str(code)).blame):
        rows, has = codes.get_group(code), np.zeros(len(runs))
        has[rows.row] = 1
        title = f'Share of runs with "{describe(str(code), settings.checks).title}"'
        metric = replace(metric_named(str(code)), title=title)
        if rows.decisive.mean() > 0.5:
            yield Watch(metric, runs.measuring(has), "P1", settings.alert_points)
        elif has.sum() >= FEW:
            yield Watch(metric, work.measuring(has), "P2", max(_SCORE, settings.alert_points))


def _failing_patterns(scope: Scope, runs: Runs, ids: pa.Table, failed: Floats) -> Iterator[Watch]:
    """A pattern is partly defined by its faults, so its failures are counted against all runs."""
    if len(runs) < 2 * FEW or not np.any(failed == 1):
        return
    fit = workspace_patterns(scope)
    members, usual = fit.assignments("fine"), runs.measuring(failed).mean(slice(len(runs) // 4))
    rows, codes = rows_of(members["trace_id"], ids), np.zeros(len(runs), np.int32)
    codes[rows[rows >= 0]] = members["pattern_id"].fill_null(0).to_numpy()[rows >= 0]
    new = np.flatnonzero(newcomers(runs, codes, codes.max() + 1))
    for pattern in fit.named("fine").to_pylist():
        if pattern["pattern_id"] in new:
            inside = codes == pattern["pattern_id"]
            rate = interval(failed[inside], runs.weight[inside], runs.conversation[inside])
            if rate.low > 2 * usual or rate.low > (1 + usual) / 2:
                metric = Metric("pattern", pattern["name"], str(pattern["pattern_id"]), "share")
                yield Watch(
                    metric, runs.bare().measuring(failed * inside), "P1", 0, _MAIN, members=inside
                )
