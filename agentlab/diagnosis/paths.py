"""The routes that runs take through their tools, and where along them quality drops."""

from typing import Any

import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.features.codes import describe
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.engine import literal, query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

START, END = "(request)", "(end)"

_LAST_COLUMN = 12


def path_graph(scope: Scope) -> Any:
    """Return a networkx graph of tools. Each edge has ``runs``, ``judged``, ``failures`` and
    ``failure_rate``, over the runs that take it at least once."""
    import networkx

    edges = scope.query(
        f"""
        with routes as (
            select trace_id, list_concat([{literal(START)}],
                if(path = '', [], string_split(path, {literal(PATH_SEPARATOR)})), [{literal(END)}]
            ) as stops from traces
        ), taken as (
            select distinct trace_id, unnest(stops[:-2]) as source, unnest(stops[2:]) as target
            from routes)
        select source, target, count(*) as runs, count(failed) as judged,
            count(*) filter (failed) as failures, weighted_avg(failed::int, weight) as failure_rate
        from taken join outcomes using (trace_id) group by all order by runs desc, source, target
        """,
        outcomes=judge.outcomes(scope).table,
    )
    return networkx.from_pandas_edgelist(
        edges.to_pandas(), edge_attr=True, create_using=networkx.DiGraph
    )


def quality_decay(steps: pa.Table) -> pd.DataFrame:
    """Average rows of :func:`step_quality` for each ``name`` at each ``step``."""
    means = query(
        "select step, name, count(*) as steps, avg(quality) as quality, avg(decay) as decay "
        "from rated group by all order by step, steps desc, name",
        rated=steps,
    )
    return to_frame(means)


def step_quality(scope: Scope) -> pa.Table:
    """Return the ``name``, ``quality`` and quality ``decay`` index of each ``step``, from 1.

    A step's quality is 1, times its best source's score if it retrieves, and times one minus the
    blame of each finding at it. Its index is (mean quality before it - its own) / that mean.
    Replies and tool calls count as steps; the twelfth stands for all later ones.
    """
    found, checks = judge.findings(scope), scope.snapshot.settings.checks
    codes = found["code"].unique().cast(pa.string())
    blames = pa.array([describe(code, checks).blame for code in codes.to_pylist()], pa.float64())
    return scope.query(
        f"""
        with faults as (
            select trace_id, step_id, product(1 - blame) as unharmed
            from (select distinct trace_id, step_id, code from found) join blames using (code)
            group by all
        ), rated as (
            select trace_id, position,
                if(kind = 'llm', '(reply)', coalesce(name, kind)) as name,
                list_max([source.score for source in sources]) as best,
                coalesce(unharmed, 1) * if(best between 0 and 1, best, 1) as quality
            from steps left join faults using (trace_id, step_id)
            where not in_tool and (kind in ('tool', 'retrieval')
                or kind = 'llm' and (output is not null or unharmed is not null))
        ), indexed as (
            select trace_id, name, quality, least(row_number() over run, {_LAST_COLUMN}) as step,
                greatest(coalesce(avg(quality) over (
                    run rows between unbounded preceding and 1 preceding), 1), 0.05) as upstream
            from rated window run as (partition by trace_id order by position)
        )
        select * exclude (upstream), greatest((upstream - quality) / upstream, -1) as decay
        from indexed
        """,
        found=found,
        blames=pa.table({"code": codes, "blame": blames}),
    )
