"""Runs as the front end wants them: rows of a list, and whole runs to replay."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.alignment import align, parting
from agentlab.diagnosis.critical import Span, critical_path, parallel
from agentlab.errors import AgentlabError
from agentlab.features.roles import tool_roles
from agentlab.judge.assessment import meanings
from agentlab.store.engine import literal, query
from agentlab.store.scope import Scope

Json = dict[str, Any]
_T = TypeVar("_T")

_PREVIEW = 240
_MOST_TEXT = 200_000
_FEW_STEPS = 500
# The characters that each text of a run may take, by how many steps the run has.
_ROOM = f"greatest(1000, least({_MOST_TEXT}, 8_000_000 // size))"
_MOST_TURNS = 100


def _clipped(column: str, most: int = _PREVIEW) -> str:
    return f"left({column}, {most}) || if(length({column}) > {most}, '…', '')"


_ROWS = f"""
    with worst as (
        select trace_id, first(title order by decisive desc, blame desc, code) as finding,
            count(*) as findings
        from found group by 1)
    select trace_id, {{query}} as query, {{answer}} as answer,
        {_clipped("path")} as path, epoch_ms(t.start_time) as time, duration_ms, steps, cost,
        input_tokens, output_tokens, verdict, verdict_source, risk, finding, findings, note,
        faulty_step {{more}}
    from traces t join judged using (trace_id) left join worst using (trace_id)
    left join labels using (trace_id)
"""
_ABOUT = ", risk_reason, conversation_id, user_id, agent, version, scenario, tags, peer_group"

_STEPS = """
    with s as (
        select *, count(*) over (partition by trace_id) as size, {room}::int as room,
            (epoch_us(start_time) - min(epoch_us(start_time)) over (partition by trace_id)) / 1000
                as start_ms
        from steps)
    select s.* exclude (prompt, size, room, start_time)
        replace (left(input, room) as input, left(output, room) as output),
        p.position as parent, if(s.kind = 'tool', role, null) as role,
        nullif(greatest(length(input) - room, 0), 0) as input_cut,
        nullif(greatest(length(output) - room, 0), 0) as output_cut
    from s left join (select trace_id, step_id, position, depth from s) p
        on p.trace_id = s.trace_id and p.step_id = s.parent_id and p.depth < s.depth
    left join (select name, role from roles) r on r.name = s.name
"""
# What the tree shows of a step.
_OUTLINE = """
    trace_id, step_id, position, parent, kind, name, status, in_tool, inherited, error, output,
    if(kind = 'llm', null, input) as input, calls, start_ms, duration_ms, input_tokens,
    output_tokens
"""

_TURNS = f"""
    with turns as (
        select trace_id, conversation_id, {_clipped("query")} as query,
            {_clipped("answer")} as answer, count(*) over talk as turns,
            row_number() over (talk order by start_time, first_seq) as turn
        from located semi join talks using (conversation_id)
        window talk as (partition by conversation_id))
    select me.trace_id as run, t.* exclude (conversation_id)
    from (from turns semi join talks using (trace_id)) me join turns t using (conversation_id)
    where abs(t.turn - me.turn) <= {_MOST_TURNS // 2} and t.turns > 1 order by t.turn
"""


class Ask(Protocol):
    """Puts a question to the traces that a widget was opened on."""

    def __call__(self, question: Callable[[Scope], _T], /) -> _T: ...


def ids_table(ids: Collection[str]) -> pa.Table:
    """Make the table that ``Scope.among`` takes."""
    return pa.table({"trace_id": pa.array(list(ids), pa.string())})


def batches(runs: pa.Table, steps: int) -> list[pa.Table]:
    """Cut a table of runs into parts of about so many of their ``steps``."""
    number = np.cumsum(runs["steps"].to_numpy()) // steps
    _, starts, sizes = np.unique(number, return_index=True, return_counts=True)
    return list(map(runs.slice, starts, sizes))


def records(table: pa.Table) -> list[Json]:
    """Return a table's rows without their nulls."""
    rows: list[Json] = [{} for _ in range(table.num_rows)]
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count < len(column):
            for row, value in zip(rows, column.to_pylist(), strict=True):
                if value is not None:
                    row[name] = value
    return rows


def has_id(scope: Scope, trace_id: str) -> bool:
    """Tell whether a scope has a trace."""
    return scope.among(scope.restrict(ids_table([trace_id]))).count() > 0


def check_id(scope: Scope, trace_id: str) -> None:
    """Refuse an id that names no trace of a scope, and offer any that begin with it."""
    if has_id(scope, trace_id):
        return
    if has_id(scope.whole, trace_id):
        raise AgentlabError(f"Trace {trace_id!r} is not in this selection; ask the workspace.")
    close = scope.query(
        f"select trace_id from traces where starts_with(lower(trace_id), "
        f"lower({literal(trace_id.strip())})) order by 1 limit 3"
    )[0].to_pylist()
    remedy = f"did you mean {' or '.join(map(repr, close))}?" if close else "see traces().trace_id."
    raise AgentlabError(f"There is no trace {trace_id!r}; {remedy}")


def list_rows(scope: Scope, ids: Sequence[str]) -> list[Json]:
    """Return a line about each of some runs, in their order. One that is gone has only its id."""
    few = scope.among(ids_table(ids))
    rows = {row["trace_id"]: row for row in _rows(few, _titled(few))}
    return [rows.get(id_, {"trace_id": id_}) for id_ in ids]


def whole_runs(scope: Scope, few: Scope, brief: bool = False) -> dict[str, Json]:
    """Return a few runs with ``steps``, ``findings``, ``suspects``, and the scope's ``turns``.

    If ``brief``, a run of many steps has only its outline and no suspects, and says so.
    """
    found = _titled(few)
    runs = {row["trace_id"]: row for row in _rows(few, found, whole=True)}
    brief = brief and any(run["steps"] > _FEW_STEPS for run in runs.values())
    sql = (
        f"select {_OUTLINE} from ({_STEPS.format(room=60)})" if brief else _STEPS.format(room=_ROOM)
    )
    steps = by_trace(few.query(f"from ({sql}) order by trace_id, position", roles=tool_roles(few)))
    findings, suspects = by_trace(found), {} if brief else by_trace(judge.suspects(few))
    talks = any("conversation_id" in run for run in runs.values())
    parts = {"steps": steps, "findings": findings, "suspects": suspects}
    parts["turns"] = by_trace(_judged(few, turns(scope, few)), "run") if talks else {}
    for id_, run in runs.items():
        run |= {name: part.get(id_, []) for name, part in parts.items()} | {"brief": brief}
        _add_timing(run["steps"])
    return runs


def turns(scope: Scope, few: Scope) -> pa.Table:
    """List a scope's turns of the conversation of each ``run`` among a few."""
    return scope.query(_TURNS, talks=few.query("select trace_id, conversation_id from traces"))


def compared(ours: Json, theirs: Json) -> Json:
    """Match the steps of two whole runs, and say where they part."""
    same = ours["peer_group"] == theirs["peer_group"]
    pairs = align(ours["steps"], theirs["steps"])
    return {"pairs": pairs, "same_request": same, "parting": parting(pairs, same)}


def by_trace(table: pa.Table, key: str = "trace_id") -> dict[str, list[Json]]:
    """Group a table's rows by a column, which they lose."""
    grouped = defaultdict(list)
    for row in records(table):
        grouped[row.pop(key)].append(row)
    return grouped


def _titled(few: Scope) -> pa.Table:
    found = judge.findings(few)
    return query(
        "select found.*, title, blame from found join meanings using (code) "
        "order by decisive desc, blame desc, code, evidence",
        found=found,
        meanings=meanings(found, few.snapshot.settings.checks),
    )


def _rows(few: Scope, found: pa.Table, whole: bool = False) -> list[Json]:
    texts = {
        name: _clipped(name, _MOST_TEXT if whole else _PREVIEW) for name in ("query", "answer")
    }
    sql = _ROWS.format(more=_ABOUT * whole, **texts)
    return records(few.query(sql, found=found, judged=judge.signals(few)))


def _judged(few: Scope, turns: pa.Table) -> pa.Table:
    return query(
        "select turns.*, verdict from turns join judged using (trace_id) order by turn",
        turns=turns,
        judged=judge.signals(few.among(turns)),
    )


def _add_timing(steps: list[Json]) -> None:
    spans = {
        row: Span(step["start_ms"], step["start_ms"] + step["duration_ms"], step.get("parent"))
        for row, step in enumerate(steps)
        if "start_ms" in step and "duration_ms" in step
    }
    for row, stretches in critical_path(spans).items():
        steps[row]["critical"] = stretches
    for group in parallel(spans):
        for row in group:
            steps[row]["parallel"] = group[0]
