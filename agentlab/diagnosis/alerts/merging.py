"""From every change that was seen to one alert for each cause."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd

from agentlab.diagnosis.alerts.alert import Alert, table_of
from agentlab.diagnosis.alerts.events import leaks, own_rules
from agentlab.diagnosis.alerts.watches import Watch, needed, watches
from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.reading import condition_of, ids_of, read_runs
from agentlab.diagnosis.causes.runs import Floats, Indices, Runs, Slice
from agentlab.diagnosis.causes.search import Cause
from agentlab.diagnosis.causes.series import scores_of
from agentlab.diagnosis.causes.words import in_words, movement
from agentlab.diagnosis.fixes import LEAK
from agentlab.loaders.workers import threaded_map
from agentlab.store.scope import Scope

#: P0 is for a cause that by itself fails this share of all runs, and takes success under 80%.
_WIDE, _FAILING = 0.1, 0.2
_APART = 12  # a log-likelihood ratio
_HOUR = 3600


@dataclass(frozen=True)
class Raised:
    """Alerts, gravest first, with their table and the runs that were watched."""

    alerts: list[Alert]
    table: pd.DataFrame
    runs: Runs


@dataclass
class _Seen:
    """A change, and its rows among all the runs."""

    watch: Watch
    cause: Cause
    rows: Indices

    def excess(self) -> Floats:
        """Return how much worse than usual each of its runs is."""
        cause = self.cause
        usual = self.watch.runs.mean() if cause.kind == "mix" else cause.expected
        return self.watch.metric.worse * cause.runs.weight * (cause.runs.value - usual)


def find_alerts(scope: Scope, watch: Collection[str], since: datetime | None = None) -> Raised:
    """Watch a scope's runs, and return the alerts that had not ended by a time."""
    runs, values = read_runs(scope, needed(watch))
    ids, timed = ids_of(scope, runs), slice(int(np.isfinite(runs.time).sum()))
    places, days = pd.Index(runs.seq), scope.snapshot.settings.baseline_days
    led: list[tuple[Alert, _Seen]] = []
    of_timed = {name: column[timed] for name, column in values.items()}
    watched = watches(scope, runs.take(timed), ids[timed], of_timed, watch) if timed.stop else ()
    for each, causes in threaded_map(lambda one: (one, one.causes(days)), watched):
        for cause in causes:
            seen = _Seen(each, cause, places.get_indexer(pd.Index(cause.runs.seq)))
            if not _absorbed(runs, seen, led):
                led.append((_alert(runs, seen, values.get("risk")), seen))
    alerts = [alert for alert, _ in led]
    for leak in leaks(scope, runs, ids) if "leaks" in watch else ():
        _add_leak(leak, alerts)
    alerts += own_rules(scope, runs, ids) if "rules" in watch else ()
    alerts = [alert for alert in alerts if not (since and alert.end < since.timestamp())]
    alerts.sort(key=lambda alert: (alert.severity, np.nan_to_num(alert.start)))
    return Raised(alerts, table_of(scope, runs, ids, alerts), runs)


def _absorbed(runs: Runs, seen: _Seen, led: list[tuple[Alert, _Seen]]) -> bool:
    """Count a change as a symptom if the alerts that began with it hold most of its excess."""
    excess = seen.excess()
    holding = [(excess @ alert.inside[seen.rows] / excess.sum(), alert, s) for alert, s in led]
    holding = [h for h in holding if h[0] > 0.1 and not _began_apart(h[2], seen)]
    covered = np.any(
        [np.zeros(len(runs), bool), *(alert.inside for _, alert, _ in holding)], axis=0
    )
    if excess @ covered[seen.rows] < excess.sum() / 2:
        return False
    _, alert, lead = max(holding, key=lambda held: held[0])
    metric = seen.watch.metric
    if metric.name not in (alert.metric, *alert.symptoms):
        alert.symptoms.append(metric.name)
        if seen.watch.members is not None:
            alert.notes.append(f'New pattern: "{metric.title}".')
    alert.severity = min(alert.severity, seen.watch.severity)
    if seen.watch.calls and seen.cause.terms in lead.cause.also and "tool" not in alert.slice:
        # The tool's own calls changed, so it names these runs best.
        named = _alert(runs, lead, None, seen.cause.terms)
        alert.slice, alert.what, alert.condition = named.slice, named.what, named.condition
    return True


def _began_apart(one: _Seen, other: _Seen) -> bool:
    """Tell whether the later of two changes had clearly not begun with the earlier."""
    early, late = sorted((one, other), key=lambda seen: seen.cause.start)
    rows, cause = late.watch.runs, late.cause
    gap = rows.within(cause.terms) & (rows.time >= early.cause.start) & (rows.time < cause.start)
    if cause.start - early.cause.start < 3 * _HOUR or not gap.any():
        return False
    sides = rows.take(gap), cause.runs
    scores = scores_of(
        np.r_[sides[0].value, sides[1].value], late.watch.metric, late.watch.metric.worse
    )
    parts = np.split(scores, [len(sides[0])])
    sums = [st.moments(part, np.ones(len(part))).sum(axis=0) for part in parts]
    worse = abs(cause.runs.mean() - sides[0].mean()) > abs(cause.excess) / 2
    return bool(worse and st.evidence(sums[0], sums[1], scores.max(), 1e-4) > _APART)


def _alert(runs: Runs, seen: _Seen, risk: Floats | None, terms: Slice | None = None) -> Alert:
    watch, cause, metric = seen.watch, seen.cause, seen.watch.metric
    terms = cause.terms if terms is None else terms
    during = (runs.time >= cause.start) & (runs.time < cause.end)
    named, condition = runs.named(terms), condition_of(runs, terms)
    before, after, inside = cause.past.mean(), cause.runs.mean(), runs.within(terms) & during
    what = f"{metric.title} {movement(metric, before, after)} in {in_words(named)}"
    if watch.members is not None:
        inside = np.r_[watch.members, np.zeros(len(runs) - len(watch.members), bool)]
        failed, judged = np.sum(watch.runs.value == 1), inside & runs.among(watch.runs.seq)
        what = f'A new pattern, "{metric.title}", fails in {failed:,} of {judged.sum():,} runs'
        named, condition = {"pattern_id": metric.sql}, f"pattern_id = {metric.sql}"
        before, after = np.nan, failed / judged.sum()
    elif cause.kind == "mix":
        what = (
            f"{metric.title} got worse as more or fewer runs have {in_words(named)}, "
            f"where it is {metric.show(after)}"
        )
    elif cause.kind == "new":
        what = (
            f"{metric.title} is {metric.show(after)} in {in_words(named)}, which is new, against "
            f"{metric.show(before)} in the runs most like it"
        )
    severity = "P2" if cause.kind == "mix" else watch.severity
    if metric.name == "failure_rate" and _widespread(watch.runs, cause):
        severity = "P0"
    about = (
        what,
        cause.start,
        cause.end,
        inside,
        _badness(runs, seen, risk),
        condition,
        before,
        after,
        cause.p_value,
    )
    return Alert(severity, metric.name, named, *about)


def _badness(runs: Runs, seen: _Seen, risk: Floats | None) -> Floats:
    """Among runs that are equally bad, those on the commonest bad path best show the cause."""
    metric, badness = seen.watch.metric, np.full(len(runs), np.nan)
    badness[seen.rows] = metric.worse * seen.cause.runs.value
    if metric.unit == "share":
        bad = seen.rows[badness[seen.rows] == np.nanmax(badness)]
        for paths in (d.codes[bad] for d in runs.dimensions if d.kind == "tool"):
            badness[bad] += np.bincount(paths)[paths] / len(bad) / 4
        badness[bad] += 0 if risk is None else np.nan_to_num(risk[bad]) / 20
    return badness


def _widespread(runs: Runs, cause: Cause) -> bool:
    during = (runs.time >= cause.start) & (runs.time < cause.end)
    added = cause.excess * cause.runs.weight.sum() / runs.weight[during].sum()
    return bool(added >= _WIDE and runs.mean(during) > _FAILING)


def _add_leak(leak: Alert, alerts: list[Alert]) -> None:
    """A leak makes its cause's alert a P0, or else has its own."""
    for alert in alerts:
        if LEAK in (alert.metric, *alert.symptoms) and alert.inside[leak.inside].mean() >= 0.5:
            alert.severity = "P0"
            alert.badness = alert.badness + leak.inside
            return
    alerts.append(leak)
