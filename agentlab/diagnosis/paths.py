"""The routes that runs take through their tools, and where along them quality drops."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.judge.assessment import meanings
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
            select row_number() over () as route, count(*) as runs, count(failed) as judged,
                count(*) filter (failed) as failures,
                sum(weight * failed::int) as bad, sum(weight) filter (failed is not null) as mass,
                list_concat([{literal(START)}],
                    if(path = '', [], string_split(path, {literal(PATH_SEPARATOR)})),
                    [{literal(END)}]) as stops
            from traces join outcomes using (trace_id, weight) group by path
        ), taken as (
            select distinct route, unnest(stops[:-2]) as source, unnest(stops[2:]) as target
            from routes)
        select source, target, sum(runs)::bigint as runs, sum(judged)::bigint as judged,
            sum(failures)::bigint as failures, sum(bad) / sum(mass) as failure_rate
        from taken join routes using (route) group by all order by 3 desc, source, target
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


def step_quality(scope: Scope, runs: pa.Table) -> pa.Table:
    """Return the ``name``, ``quality`` and quality ``decay`` index of each ``step``, from 1.

    Each step has the ``row`` that its trace has in ``runs``.
    A step's quality is 1, times its best source's score if it retrieves, and times one minus the
    blame of each finding at it. Its index is (mean quality before it - its own) / that mean.
    Replies and tool calls count as steps; the twelfth stands for all later ones.
    """
    found = judge.findings(scope).select(["trace_id", "step_id", "code"])
    steps = scope.query(
        """
        with faults as (
            select trace_id, step_id, product(1 - blame) as unharmed
            from (select distinct * from found) join meanings using (code) group by all)
        select row, if(kind = 'llm', '(reply)', coalesce(name, kind)) as name,
            coalesce(unharmed, 1) * if(best between 0 and 1, best, 1) as quality
        from (select *, list_max([source.score for source in sources]) as best from steps)
        join runs using (trace_id) left join faults using (trace_id, step_id)
        where not in_tool and (kind in ('tool', 'retrieval')
            or kind = 'llm' and (output is not null or unharmed is not null))
        order by row, position
        """,
        found=found,
        runs=runs.select(["trace_id", "row"]),
        meanings=meanings(found, scope.snapshot.settings.checks),
    )
    row, quality = (steps[name].to_numpy() for name in ("row", "quality"))
    first = np.searchsorted(row, row)
    before, lost = np.arange(len(row)) - first, np.r_[0, np.cumsum(1 - quality)][:-1]
    upstream = np.maximum(1 - (lost - lost[first]) / np.maximum(before, 1), 0.05)
    step, decay = np.minimum(before + 1, _LAST_COLUMN), np.maximum(1 - quality / upstream, -1)
    name = steps["name"].combine_chunks().dictionary_encode()
    return pa.table({"row": row, "name": name, "quality": quality, "step": step, "decay": decay})
