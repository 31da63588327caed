"""What the tools' own calls show."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.diagnosis.causes.reading import ids_of
from agentlab.diagnosis.causes.runs import Floats, Runs
from agentlab.diagnosis.causes.search import Cause
from agentlab.diagnosis.measures import TOOL_CALL, Metric
from agentlab.store.engine import rows_of
from agentlab.store.scope import Scope

_SAMPLE = 2000  # runs of each side
_CALLS = f"""
    select trace_id, coalesce(name, kind) as tool, avg(steps.duration_ms) as latency,
        max(status = 'error')::double as error_rate
    from steps where {TOOL_CALL} group by all
"""


def by_call(scope: Scope, runs: Runs, ids: pa.Table) -> tuple[Runs, dict[str, Floats]]:
    """Return a row for each tool that each run called, with its ``latency`` and ``error_rate``."""
    calls = scope.query(_CALLS)
    names = pa.array(next((d.values for d in runs.dimensions if d.kind == "tool"), []), pa.string())
    row = rows_of(calls["trace_id"], ids)
    code = pc.index_in(calls["tool"], names).fill_null(-1).to_numpy()
    known = np.flatnonzero((row >= 0) & (code >= 0))
    order = known[np.argsort(row[known] * len(names) + code[known])]
    rows = runs.take(row[order])
    dimensions = tuple(
        replace(d, kind="call", codes=code[order], holds=None, given=True)
        if d.kind == "tool"
        else d
        for d in rows.dimensions
    )
    values = {name: calls[name].to_numpy()[order] for name in ("latency", "error_rate")}
    return replace(rows, dimensions=dimensions), values


def blame_tool(scope: Scope, metric: Metric, cause: Cause) -> Cause:
    """Name a cause by a tool with much the same runs, if its calls account for the change."""
    dimensions, names = cause.runs.dimensions, (cause.terms, *cause.also)
    tools = {n: term for n in names for term in n if dimensions[term[0]].kind == "tool"}
    column = {"latency": "latency", "error_rate": "error_rate", "failure_rate": "error_rate"}
    if not tools or metric.name not in column:
        return cause
    sides = [s.take(slice(None, None, len(s) // _SAMPLE + 1)) for s in (cause.past, cause.runs)]
    ids = ids_of(scope, sample := sides[0] + sides[1])
    calls, values = by_call(scope.among(ids), sample, ids)
    calls = calls.measuring(values[column[metric.name]])
    late = calls.among(sides[1].seq)
    for terms, tool in tools.items():
        own = calls.within((tool,))
        if (calls.mean(own & late) - calls.mean(own & ~late)) / cause.excess > 0.5:
            return replace(cause, terms=terms, also=tuple(n for n in names if n != terms))
    return cause
