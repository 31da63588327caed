"""What failed runs have that healthy runs do not."""

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.breakdown import CALLS
from agentlab.features.roles import tool_roles
from agentlab.patterns.model import Fit
from agentlab.store.engine import query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

FALSE_DISCOVERIES = 0.05

_MOST_VALUES = 40
_ID_LIKE = r"(?i)(^|[\W_])(u?uid|id|key|hash)$|[a-z](?-i:Id|ID)$"

_DIMENSIONS = f"""
    with known as (
        select trace_id, tag.key as subject, tag.value from (
            select trace_id, unnest(map_entries(map_concat(tags,
                map {{'agent': agent, 'version': version, 'scenario': scenario}}))) as tag
            from traces)
        where tag.value is not null
    )
    from known where subject in (
        select subject from known where not regexp_matches(subject, '{_ID_LIKE}') group by 1
        having count(distinct value) <= least({_MOST_VALUES}, count(*) / 4)
            and (subject ilike '%version%' or count(try_cast(value as double)) < count(*)))
"""

# The variance of a difference in shares, with each request's runs taken as one observation.
_SHARES = """
    with weighed as (
        select *, weight / sum(weight) over (partition by failed) as part,
            if(failed, part, 0) as f, if(failed, 0, part) as h
        from runs
    ), requests as (select peer_group, sum(f) as f, sum(h) as h from weighed group by 1),
    totals as (select sum(f * f) as ff, sum(h * h) as hh, sum(f * h) as fh from requests),
    cells as (
        select kind, subject, value, peer_group, sum(f) as xf, sum(h) as xh, xf - xh as x,
            count(*) filter (failed) as failures, count(*) filter (not failed) as healthy
        from facts join weighed using (trace_id) group by all
    )
    select kind, subject, value, sum(failures)::bigint as failures, sum(healthy)::bigint as healthy,
        sum(xf) as of_failed, sum(xh) as of_healthy,
        sum(x * x) - 2 * of_failed * sum(x * f) + 2 * of_healthy * sum(x * h)
            + of_failed ^ 2 * ff + of_healthy ^ 2 * hh - 2 * of_failed * of_healthy * fh as variance
    from cells join requests using (peer_group), totals
    group by kind, subject, value, ff, hh, fh order by kind, subject, value
"""


def facts_of(scope: Scope) -> pa.Table:
    """List what is true of each run, as ``trace_id``, ``kind``, ``subject`` and ``value``.

    The kinds are ``finding`` (a code), ``action`` and ``tool`` (a tool that writes, or another),
    ``repeat`` (a writing tool called more than once) and ``dimension`` (a field and its value).
    """
    return scope.query(
        f"""
        with used as (select trace_id, name, times, role from ({CALLS}) join roles using (name))
        select distinct trace_id, 'finding' as kind, code as subject, '' as value from found
        union all select trace_id, if(role = 'write', 'action', 'tool'), name, '' from used
        union all select trace_id, 'repeat', name, '' from used where times > 1 and role = 'write'
        union all select trace_id, 'dimension', subject, value from ({_DIMENSIONS})
        """,
        found=judge.findings(scope),
        roles=tool_roles(scope),
    )


def pattern_facts(scope: Scope, fit: Fit) -> pa.Table:
    """List each run's broad pattern as a fact of kind ``pattern``: its name and its id."""
    return query(
        "select trace_id, 'pattern' as kind, name as subject, pattern_id::text as value "
        "from members join named using (pattern_id)",
        members=scope.restrict(fit.assignments("broad")),
        named=fit.named("broad"),
    )


def contrast(facts: pa.Table, outcomes: pa.Table) -> pd.DataFrame:
    """Compare how often each fact holds in failed and in healthy runs, largest gap first.

    ``clear`` marks gaps that survive a correction for the number of facts of their kind. The
    table is empty unless there are runs of both sorts.
    """
    from scipy import stats

    runs = outcomes.filter(outcomes["failed"].is_valid())
    failed = int(runs["failed"].to_numpy().sum())
    healthy = runs.num_rows - failed
    usable = facts if failed and healthy else facts.slice(0, 0)
    table = to_frame(query(_SHARES, facts=usable, runs=runs))
    gap = table.of_failed - table.of_healthy
    # With few runs the variance by request is itself unsure, so the plain one is its floor.
    pooled = (table.failures + table.healthy) / max(runs.num_rows, 1)
    floor = pooled * (1 - pooled) * (1 / max(failed, 1) + 1 / max(healthy, 1))
    spread = np.sqrt(np.maximum(np.maximum(table.pop("variance"), floor), 1e-12))
    p_values = pd.Series(2 * stats.norm.sf(np.abs(gap) / spread))
    p_values = p_values.groupby(table.kind).transform(stats.false_discovery_control)
    table = table.assign(gap=gap, p_value=p_values, clear=p_values < FALSE_DISCOVERIES)
    return table.sort_values("gap", key=np.abs, ascending=False, kind="stable", ignore_index=True)


def beyond_timing(
    scope: Scope, facts: pa.Table, runs: pa.Table, gaps: pd.DataFrame
) -> pd.DataFrame:
    """Unmark the fields' values that fail no more than other runs of the same days.

    A version that came out in a bad week would otherwise take the blame for it.
    """
    excess = scope.query(
        """
        with dated as (
            select trace_id, failed, avg(failed::int) over (partition by start_time::date) as usual
            from runs join traces using (trace_id)
            where failed is not null and start_time is not null)
        select kind, subject, value,
            abs(sum(failed::int - usual)) <= 2 * sqrt(sum(usual * (1 - usual))) as timing
        from facts join dated using (trace_id) where kind = 'dimension' group by all
        """,
        facts=facts,
        runs=runs,
    )
    explained = gaps.merge(to_frame(excess), "left").timing.isin([True])
    return gaps.assign(clear=gaps.clear & ~explained)
