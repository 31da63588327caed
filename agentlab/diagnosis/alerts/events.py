"""Alerts that need no baseline: a leak between users, and the user's own rules."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.alerts.alert import Alert
from agentlab.diagnosis.alerts.watches import Severity
from agentlab.diagnosis.causes.runs import DAY, Floats, Indices, Mask, Runs
from agentlab.diagnosis.fixes import LEAK
from agentlab.diagnosis.measures import measured, metric_named, select
from agentlab.diagnosis.metrics import COLUMNS, metrics, period_length
from agentlab.errors import AgentlabError
from agentlab.features.codes import describe
from agentlab.settings import AlertRule
from agentlab.store.engine import rows_of
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_MOST_PERIODS = 20_000
_COUNTS = ("traces", "volume")
_SUMS = (*_COUNTS, "cost", "input_tokens", "output_tokens", "cached_tokens", "failures")
#: The metric by which the worst runs are chosen, for the columns of ``metrics()`` that start so.
_RANKED_BY = {"failure": "failure_rate", "latency": "latency", "cost": "cost", "reach": "reach"}
_RANKED_BY |= {name: name for name in ("error_rate", "input_tokens", "output_tokens")}


def leaks(scope: Scope, runs: Runs, ids: pa.Table) -> Iterator[Alert]:
    """Yield an alert for each spell of runs that showed one user another's data."""
    found = judge.findings(scope).filter((pc.field("code") == LEAK) & pc.field("decisive"))
    rows, tools = rows_of(found["trace_id"], ids), found["name"].to_pandas()
    what = describe(LEAK).title
    condition = f"trace_id in (select trace_id from findings where code = '{LEAK}' and decisive)"
    for alert in _spells(runs, rows, "P0", LEAK, what, condition):
        alert.slice = dict(zip(["tool"], tools[alert.inside[rows]].mode(), strict=False))
        yield alert


def own_rules(scope: Scope, runs: Runs, ids: pa.Table) -> Iterator[Alert]:
    """Yield the alerts of the rules in the settings."""
    for name, rule in scope.snapshot.settings.alert_rules.items():
        try:
            chosen = scope.beside(scope.filter.where(rule.where or "true"))
            inside = runs.among(chosen.numbers())
            if rule.metric:
                yield from _breaches(chosen, runs, ids, inside, name, rule)
            else:
                rows, what = np.flatnonzero(inside), f"Rule {name}"
                yield from _spells(runs, rows, rule.severity, f"rule.{name}", what, rule.where)
        except AgentlabError as error:
            raise AgentlabError(f"The alert rule {name} cannot be used. {error}") from None


def _spells(
    runs: Runs, rows: Indices, severity: Severity, metric: str, what: str, condition: str
) -> Iterator[Alert]:
    """One run is enough. Those that follow within a day of each other make one alert."""
    rows = np.unique(rows)
    times = np.nan_to_num(runs.time[rows], nan=1e18)
    for spell in np.split(rows, np.flatnonzero(np.diff(times) > DAY) + 1) if len(rows) else ():
        inside, (start, last) = np.zeros(len(runs), bool), runs.time[spell[[0, -1]]]
        inside[spell] = True
        end = last if np.any(runs.time > last + DAY) else np.inf
        words = f"{what}: {len(spell):,} run{'s' * (len(spell) > 1)}"
        yield Alert(severity, metric, {}, words, start, end, inside, inside * 1.0, condition)


def _breaches(
    scope: Scope, runs: Runs, ids: pa.Table, chosen: Mask, name: str, rule: AlertRule
) -> Iterator[Alert]:
    table = _periods(scope, rule)
    above = table.value > (np.inf if rule.above is None else rule.above)
    below = table.value < (-np.inf if rule.below is None else rule.below)
    if rule.metric in _SUMS:  # the first and last periods are only partly recorded
        below &= ~table.index.isin([*table.index[:1], *table.index[-1:]])
    table = table.assign(above=above, past=above | below)
    if rule.metric not in _COUNTS:
        table = table[(table.traces >= rule.min_runs) & table.value.notna()]
    # One good period between bad ones does not end a spell.
    within = table.past | table.past.shift(1, fill_value=False)
    spells = [rows for _, rows in table[table.past].groupby((~within).cumsum()[table.past])]
    spells = [rows for rows in spells if len(rows) >= rule.periods]
    badness = _badness(scope, ids, rule.metric) if spells else runs.weight
    for rows in spells:
        start, end, high = rows.start.iloc[0], rows.end.iloc[-1], rows.above.iloc[0]
        worst, limit = (rows.value.max(), rule.above) if high else (rows.value.min(), rule.below)
        what = (
            f"Rule {name}: {rule.metric} reached {worst:,.6g}, {'above' if high else 'below'} "
            f"the limit of {limit:,.6g}"
        )
        inside = chosen & (runs.time >= start) & (runs.time < end)
        end = np.inf if end == table.end.iloc[-1] else end
        about = (what, start, end, inside, badness, rule.where or "true")
        yield Alert(rule.severity, f"rule.{name}", {}, *about, after=worst)


def _periods(scope: Scope, rule: AlertRule) -> pd.DataFrame:
    """Return each period's ``start``, ``end``, ``traces`` and ``value``, up to the newest run."""
    length = period_length(rule.every)
    table = to_frame(
        scope.whole.query(
            f"""
            select period, epoch(period) as start, epoch(period + {length}) as "end" from (
                select unnest(generate_series(time_bucket({length}, greatest(min(start_time),
                    max(start_time) - {_MOST_PERIODS} * {length})), max(start_time), {length}))
                    as period from traces)"""
        )
    )
    recent = scope.beside(scope.filter.between(table.period.min() if len(table) else None, None))
    if rule.metric in COLUMNS and rule.metric not in ("calls", "source", "expired"):
        found = metrics(recent, [], rule.every)
        found = found.assign(value=found[rule.metric].astype(float))
    else:
        value = f"({metric_named(rule.metric).sql})::double"
        columns = (
            f"time_bucket({length}, start_time) as period, count({value}) as traces, "
            f"weighted_avg({value}, weight) as value"
        )
        found = to_frame(select(recent, columns, rest="group by 1"))
    table = table.merge(found[["period", "traces", "value"]], "left", on="period")
    return table.fillna({"traces": 0} | ({"value": 0} if rule.metric in _COUNTS else {}))


def _badness(scope: Scope, ids: pa.Table, column: str) -> Floats:
    name = next((m for start, m in _RANKED_BY.items() if column.startswith(start)), None)
    metric = metric_named(name or ("latency" if column in COLUMNS else column))
    table, badness = select(scope, "trace_id" + measured([metric], "=")), np.full(len(ids), np.nan)
    badness[rows_of(table["trace_id"], ids)] = metric.worse * table[1].to_numpy()
    return badness
