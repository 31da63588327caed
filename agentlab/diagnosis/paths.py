"""The routes that runs take through their tools, and where along them quality drops."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.measures import select
from agentlab.judge.assessment import assessment_key, meanings
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.engine import literal, query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

START, END = "(request)", "(end)"

_LAST_COLUMN = 12
_ROUTES = f"""
    row_number() over () as route, count(*) as runs, count(failed) as judged,
    count(*) filter (failed) as failures, sum(weight * failed::int) as bad,
    sum(weight) filter (failed is not null) as mass,
    [{literal(START)}] || if(path = '', [], string_split(path, {literal(PATH_SEPARATOR)}))
        || [{literal(END)}] as stops
"""
# A doubt about nearly every run's logic comes from how the agent works or is logged, and would hide
# the real drops. An error is a drop however common it is.
_TELLING = """
    select trace_id, step_id, code from found anti join (
        select code from found where starts_with(code, 'logic.') group by 1
        having count(distinct trace_id) > greatest(20, 0.9 * {runs}) and not bool_or(decisive)
    ) using (code)
"""
_EDGES = """
    select source, target, sum(runs)::bigint as runs, sum(judged)::bigint as judged,
        sum(failures)::bigint as failures, sum(bad) / sum(mass) as failure_rate
    from (select distinct route, unnest(stops[:-2]) as source, unnest(stops[2:]) as target
        from routes)
    join routes using (route) group by all order by 3 desc, source, target
"""


def path_graph(scope: Scope) -> Any:
    """Return a networkx graph of tools. Each edge has ``runs``, ``judged``, ``failures`` and
    ``failure_rate``, over the runs that take it at least once."""
    import networkx

    edges = query(_EDGES, routes=select(scope, _ROUTES, rest="group by path"))
    return networkx.from_pandas_edgelist(
        edges.to_pandas(), edge_attr=True, create_using=networkx.DiGraph
    )


def quality_decay(steps: pa.Table) -> pd.DataFrame:
    """Average rows of :func:`step_quality` for each ``name`` at each ``step``."""
    means = query(
        "select step::int as step, name, count(*) as steps, avg(quality) as quality, "
        "avg(decay) as decay from rated group by all order by step, steps desc, name",
        rated=steps,
    )
    return to_frame(means)


def step_quality(scope: Scope) -> pa.Table:
    """Return the ``name``, ``quality`` and quality ``decay`` index of each ``step``, from 1.

    A step's quality is 1, times its best source's score if it retrieves, and times one minus the
    blame of each finding at it. Its index is (mean quality before it - its own) / that mean.
    Replies and tool calls count as steps; the twelfth stands for all later ones. They are those
    of the whole workspace, each with its trace's ``first_seq``.
    """
    result = scope.snapshot.cached(
        "step quality", assessment_key(scope), lambda: {"steps": _rated(scope.whole)}
    )
    return result["steps"]


def _rated(scope: Scope) -> pa.Table:
    found = query(_TELLING.format(runs=scope.count()), found=judge.findings(scope))
    steps = scope.query(
        """
        with faults as (
            select trace_id, step_id, product(1 - blame) as unharmed
            from (select distinct * from found) join meanings using (code) group by all)
        select first_seq, if(kind = 'llm', '(reply)', coalesce(name, kind)) as name,
            coalesce(unharmed, 1) * if(best between 0 and 1, best, 1) as quality
        from (select *, list_max([source.score for source in sources]) as best from steps)
        join (select trace_id, first_seq from located) using (trace_id)
        left join faults using (trace_id, step_id)
        where not in_tool and (kind in ('tool', 'retrieval')
            or kind = 'llm' and (output is not null or unharmed is not null))
        order by first_seq, position
        """,
        found=found,
        meanings=meanings(found, scope.snapshot.settings.checks),
    )
    run, quality = (steps[name].to_numpy() for name in ("first_seq", "quality"))
    first = np.searchsorted(run, run)
    before, lost = np.arange(len(run)) - first, np.r_[0, np.cumsum(1 - quality)][:-1]
    upstream = np.maximum(1 - (lost - lost[first]) / np.maximum(before, 1), 0.05)
    more = {
        "name": steps["name"].combine_chunks().dictionary_encode(),
        "step": np.minimum(before + 1, _LAST_COLUMN).astype(np.int8),
        "decay": np.maximum(1 - quality / upstream, -1),
    }
    return pa.table({"first_seq": run, "quality": quality, **more})
