"""Failure rates of groups of runs, each with its counts and its interval."""

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab.features.roles import tool_roles
from agentlab.judge import Outcomes
from agentlab.judge.rates import interval
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.engine import literal, query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

RATE_COLUMNS = (
    "traces",
    "share",
    "judged",
    "failures",
    "failure_rate",
    "failure_low",
    "failure_high",
)

#: One row for each tool that a trace called, with how often.
CALLS = f"""
    select trace_id, name, count(*) as times from (
        select trace_id, unnest(string_split(path, {literal(PATH_SEPARATOR)})) as name
        from traces where path != '')
    group by all
"""


def rate_of(outcomes: pa.Table) -> dict[str, float]:
    """Summarise rows of ``judge.outcomes``. With no judged run, the rate is unknown."""
    judged = outcomes.filter(outcomes["failed"].is_valid())
    failed, weight, group = (judged[name].to_numpy() for name in ("failed", "weight", "peer_group"))
    rate = interval(failed, weight, group) if judged.num_rows else (np.nan,) * 3
    counts = {"traces": outcomes.num_rows, "judged": judged.num_rows, "failures": int(failed.sum())}
    return counts | dict(zip(RATE_COLUMNS[-3:], rate, strict=True))


def rates_by(outcomes: pa.Table, groups: pa.Table) -> pd.DataFrame:
    """Return the RATE_COLUMNS of each group. ``groups`` has ``trace_id`` and the groups' keys.

    Groups may overlap. A share is of all the outcomes' runs, by their sampling weights.
    """
    keys = [name for name in groups.column_names if name != "trace_id"]
    order = ", ".join(f'"{key}"' for key in keys)
    rows = query(
        f"select *, dense_rank() over (order by {order}) as nth "
        "from groups join outcomes using (trace_id) order by nth",
        groups=groups,
        outcomes=outcomes,
    )
    _, starts, sizes = np.unique(rows["nth"].to_numpy(), return_index=True, return_counts=True)
    total = outcomes["weight"].to_numpy().sum()
    rates = [
        rate_of(part) | {"share": part["weight"].to_numpy().sum() / total}
        for part in map(rows.slice, starts, sizes)
    ]
    table = pd.DataFrame(rates, columns=RATE_COLUMNS)
    return pd.concat([to_frame(rows.select(keys).take(starts)), table], axis="columns")


def pattern_table(names: pa.Table, members: pa.Table, outcomes: Outcomes) -> pd.DataFrame:
    """Join the names of the patterns that have runs among these outcomes to their rates."""
    rates = rates_by(outcomes.table, members.select(["trace_id", "pattern_id"]).drop_null())
    table = to_frame(names).merge(rates, on="pattern_id").assign(source=outcomes.source)
    first = ["pattern_id", "name", *RATE_COLUMNS]
    return table[first + [column for column in table if column not in first]]


def by_action(scope: Scope, outcomes: pa.Table) -> pd.DataFrame:
    """Rate the runs that try each writing tool, which overlap, and those that change nothing.

    ``kind`` is ``write`` (with the ``tool``), ``handoff``, ``read`` or ``none``.
    """
    groups = scope.query(
        f"""
        with used as (select trace_id, name, role from ({CALLS}) join roles using (name))
        select trace_id, role as kind, name as tool from used where role = 'write'
        union all
        select trace_id, case when bool_or(role = 'handoff') then 'handoff'
            when count(role) > 0 then 'read' else 'none' end, null
        from traces left join used using (trace_id)
        group by 1 having count(*) filter (role = 'write') = 0
        """,
        roles=tool_roles(scope),
    )
    table = rates_by(outcomes, groups)
    return table.sort_values(
        ["failures", "traces"], ascending=False, kind="stable", ignore_index=True
    )


def by_period(scope: Scope, outcomes: pa.Table) -> pd.DataFrame:
    """Rate each hour, day or week (UTC), whichever gives the workspace a readable number."""
    days = scope.whole.query(
        "select coalesce(epoch(max(start_time) - min(start_time)), 0) / 86400 from traces"
    )[0][0].as_py()
    unit = "hour" if days < 3 else "day" if days < 100 else "week"
    groups = scope.query(
        f"select trace_id, date_trunc('{unit}', start_time) as period from traces "
        "where start_time is not null"
    )
    return rates_by(outcomes, groups).assign(unit=unit)
