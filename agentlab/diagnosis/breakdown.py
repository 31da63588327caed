"""Failure rates of groups of runs, each with its counts and its interval."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.diagnosis.facts import Facts, named
from agentlab.features.roles import tool_roles
from agentlab.judge import Outcomes
from agentlab.judge.rates import interval, intervals
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

#: A failure rate and its interval.
RATE = ("failure_rate", "failure_low", "failure_high")

_IDLE = ["none", "read", "handoff"]


def rate_of(runs: pa.Table) -> dict[str, float]:
    """Summarise rows of ``judge.outcomes``. With no judged run, the rate is unknown."""
    failed, weight, group = _arrays(runs)
    judged, failures = int(np.sum(failed >= 0)), int(np.sum(failed == 1))
    rate = dict(zip(RATE, interval(failed, weight, group), strict=True))
    return {"traces": runs.num_rows, "judged": judged, "failures": failures, **rate}


def rates_by(runs: pa.Table, groups: Facts) -> pd.DataFrame:
    """Return :func:`rate_of` each group that has runs, and its ``share`` of them by weight."""
    failed, weight, group = _arrays(runs)
    row = groups.row
    table = to_frame(groups.about).assign(
        traces=groups.sums(),
        share=groups.sums(weight) / (weight.sum() or 1),
        judged=groups.sums(failed >= 0).astype(int),
        failures=groups.sums(failed == 1).astype(int),
    )
    table[list(RATE)] = intervals(failed[row], weight[row], group[row], groups.fact, len(table))
    return table[table.traces > 0].reset_index(drop=True)


def pattern_table(names: pa.Table, members: pa.Table, outcomes: Outcomes) -> pd.DataFrame:
    """Join the names of the patterns that have runs among these outcomes to their rates."""
    ids = members["pattern_id"].take(pc.index_in(outcomes.table["trace_id"], members["trace_id"]))
    rates = rates_by(outcomes.table, Facts.of("pattern_id", ids))
    table = to_frame(names).merge(rates, on="pattern_id").assign(source=outcomes.source)
    first = ["pattern_id", "name", *rates.columns[1:]]
    return table[first + [column for column in table if column not in first]]


def by_action(scope: Scope, runs: pa.Table, facts: Facts) -> pd.DataFrame:
    """Rate the runs that try each writing tool, which overlap, and those that change nothing.

    ``kind`` is ``write`` (with the ``tool``), ``handoff``, ``read`` or ``none``.
    """
    writes, tools, roles = facts.of_kind("action"), facts.of_kind("tool"), tool_roles(scope)
    hands = pc.is_in(facts.about["subject"], roles.filter(pc.field("role") == "handoff")["name"])
    most = np.zeros(len(runs), np.int32)  # the most that a run did, as a place in _IDLE
    for place, these in enumerate((tools, tools.only(hands), writes), 1):
        most[these.row] = place
    idle = np.flatnonzero(most < len(_IDLE))
    table = rates_by(runs, Facts.joined(named("idle", _IDLE, idle, most[idle]), writes))
    kind, subject = table.pop("kind"), table.pop("subject")
    table.insert(0, "kind", subject.where(kind == "idle", "write"))
    table.insert(1, "tool", subject.where(kind != "idle"))
    return table.drop(columns="value").sort_values(
        ["failures", "traces", "kind"], ascending=[False, False, True], ignore_index=True
    )


def period_unit(runs: pa.Table) -> str:
    """Choose hours, days or weeks, whichever gives some runs a readable number of periods."""
    first, last = pc.min_max(runs["start_time"]).as_py().values()
    days = (last - first).days if first else 0
    return "hour" if days < 3 else "day" if days < 100 else "week"


def by_period(runs: pa.Table, unit: str) -> pd.DataFrame:
    """Rate each period (UTC) in which some runs began."""
    times = runs["start_time"]
    periods = pc.floor_temporal(times.cast(pa.timestamp("us")), unit=unit).cast(times.type)
    table = rates_by(runs, Facts.of("period", periods))
    return table.sort_values("period", ignore_index=True).assign(unit=unit)


def _arrays(runs: pa.Table) -> list[np.ndarray]:
    failed = runs["failed"].cast(pa.float64())
    return [column.to_numpy() for column in (failed, runs["weight"], runs["peer_group"])]
