"""Tables with one row for each run, or for each step."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.errors import AgentlabError
from agentlab.loaders import values
from agentlab.loaders.steps.wrappers import answer_in, query_in
from agentlab.loaders.tables import cells, names
from agentlab.loaders.tables.files import Table, open_table
from agentlab.loaders.tables.rows import Record, typed_rows
from agentlab.loaders.tables.steps import kind_of, step
from agentlab.loaders.text import parsed

if TYPE_CHECKING:
    import pandas as pd

_PHOENIX = "context.span_id"
# What traces() and steps() work out, which would otherwise come back as tags or attributes.
_DERIVED = {"request", "path", "steps", "llm_calls", "tool_calls", "errors"}
_DERIVED |= {"depth", "in_tool", "inherited", "prompt"}
_RESULTS = set(names.VAGUE_IN_CHINESE)
_SAMPLE_ROWS = 200


def records(
    source: "Path | pd.DataFrame", fields: names.Fields = None
) -> Iterator[tuple[int, Record | Exception]]:
    """Read a table of runs or of steps.

    Parameters
    ----------
    source
        A DataFrame, or a CSV, Parquet or Excel file.
    fields
        Our name for each column that is not recognised, then the table's.

    Yields
    ------
    tuple
        A line number, and a run in the plain format, a flat step, or why the line is rejected.

    Raises
    ------
    AgentlabError
        If the whole table cannot be read, or its numbers or dates are ambiguous.
    """
    chosen = names.chosen(fields, names.RUNS, names.STEPS)
    table = open_table(source, lambda header: _rate(header, chosen))
    if _PHOENIX in table.header:
        yield from _untouched(table)
        return
    names.require(table.header, chosen)
    columns = _columns(table, chosen)
    if not columns:
        labels = names.match(table.header, names.LABELS, {})
        raise AgentlabError(
            f"No column is known to hold the users' queries; the table has "
            f'{names.listed(table.header)}. Name it, as in fields={{"query": "my column"}}.'
            + " If these are labels, use label()."
            * ("trace_id" in labels and len(labels) > 1)
        )
    yield from _converted(table, columns, Counter())


def adapt(record: Record, fields: names.Fields = None) -> Record | None:
    """Read one flat JSON record as a run or a step. Return None if it is neither."""
    chosen = names.chosen(fields, names.RUNS, names.STEPS)
    present = set(map(names.squash, record))
    if chosen and present.isdisjoint(map(names.squash, chosen.values())):
        return None
    row = list(record.values())
    table = Table(list(record), lambda wanted: iter([(1, [row[i] for i in wanted])]))
    columns = _columns(table, chosen)
    if not columns:
        return None
    if not chosen and "query" in columns and columns.keys().isdisjoint(("answer", "messages")):
        # Envelopes and log lines have a "message" or a "request" too.
        query = columns["query"]
        if not isinstance(row[query], str) or table.header[query].lower() in ("message", "request"):
            return None
    [(_, result)] = _converted(table, columns, None)
    if isinstance(result, Exception):
        raise result
    return result


@lru_cache(maxsize=256)
def _layouts(
    header: tuple[str, ...], chosen: tuple[tuple[str, str], ...]
) -> tuple[dict[str, int], dict[str, int]]:
    """Return the columns as those of runs and as those of steps, where they could be enough."""
    runs = names.match(header, names.RUNS, dict(chosen))
    steps = names.match(header, names.STEPS, dict(chosen))
    is_runs = not runs.keys().isdisjoint(("query", "messages"))
    is_steps = "trace_id" in steps and "messages" not in runs and steps.keys() - names.RUNS.keys()
    return runs if is_runs else {}, steps if is_steps else {}


def _rate(header: Sequence[str], chosen: Mapping[str, str]) -> int:
    if _PHOENIX in header:
        return len(header)
    return max(map(len, _layouts(tuple(header), tuple(chosen.items()))))


def _columns(table: Table, chosen: Mapping[str, str]) -> dict[str, int]:
    """Choose between reading the rows as runs and as steps."""
    runs, steps = _layouts(tuple(table.header), tuple(chosen.items()))
    if chosen.keys() - names.RUNS.keys():
        return steps or runs
    return steps if steps and "query" not in chosen and _has_steps(table, steps) else runs


def _has_steps(table: Table, steps: Mapping[str, int]) -> bool:
    """An "id", a "type", a "turn" or a "tool" may describe a whole run, so more must tell."""
    if "parent_id" in steps:
        return True
    if "step_id" in steps and names.squash(table.header[steps["step_id"]]) != "id":
        return True
    if "query" in steps and "input" not in steps:
        return False
    if "kind" not in steps:
        has_tools = "tool" in steps and not steps.keys().isdisjoint(("position", "input", "output"))
        return has_tools or steps.keys() >= {"position", "name"}
    sample = islice(table.read([steps["kind"]]), _SAMPLE_ROWS)
    kinds = [kind_of(str(row[0])) for _, row in sample if not isinstance(row, Exception)]
    return kinds.count(None) < len(kinds) / 2


def _converted(
    table: Table, columns: Mapping[str, int], counts: Counter[str] | None
) -> Iterator[tuple[int, Record | Exception]]:
    is_steps = not columns.keys() <= names.RUNS.keys()
    is_ours = {"path", "llm_calls"} <= {*table.header} or {"position", "depth"} <= {*table.header}
    is_langfuse = {"bookmarked", "sessionid"} <= set(map(names.squash, table.header))
    if is_langfuse:
        table, columns = _from_langfuse(table, columns)
    for line, row in typed_rows(table, columns):
        try:
            if isinstance(row, Exception):
                raise row
            known, others = row
            others = {
                name: value
                for name, cell in others.items()
                if not (is_ours and name in _DERIVED) and (value := _extra(cell)) is not None
            }
            for name in others.keys() & _RESULTS:
                if values.is_outcome_word(others[name]):
                    known.setdefault("outcome", others.pop(name))
            _set_times(known)
            yield line, others | (step(known, others, counts) if is_steps else _run(known))
        except AgentlabError as error:
            yield line, error


def _extra(cell: Any) -> Any:
    return cells.text(cell) if isinstance(cell, str | float) else cells.plain(cell)


def _set_times(known: Record) -> None:
    start, end = known.get("start_time"), known.pop("end_time", None)
    if (seconds := known.pop("duration_s", None)) is not None:
        known.setdefault("duration_ms", round(seconds * 1000, 6))
    if start and end and end >= start:
        known.setdefault("duration_ms", (end - start) / timedelta(milliseconds=1))
    if start:
        known["start_time"] = start.isoformat()


def _run(known: Record) -> Record:
    query, answer = known.pop("query", None), known.pop("answer", None)
    if "messages" not in known:
        if query is None and answer is None:
            raise AgentlabError("the row has no query, answer or messages")
        turns = zip(("user", "assistant"), _spoken(query, answer), strict=True)
        known["messages"] = [{"role": role, "content": text} for role, text in turns if text]
    elif not isinstance(known["messages"], list):
        raise AgentlabError("the messages are not a JSON list; if they are plain text, use query")
    renamed = {"trace_id": "id", "start_time": "timestamp"}
    return {renamed.get(name, name): value for name, value in known.items()}


def _spoken(query: str | None, answer: str | None) -> tuple[str | None, str | None]:
    """Take the words out of an input or an output that was logged as JSON."""
    if (query or " ")[0] not in "[{" and (answer or " ")[0] not in "[{":
        return query, answer
    return query_in(cells.nested(query)) or query, answer_in(cells.nested(answer)) or answer


def _untouched(table: Table) -> Iterator[tuple[int, Record | Exception]]:
    for line, row in table.read(range(len(table.header))):
        if isinstance(row, Exception):
            yield line, row
        else:
            pairs = zip(table.header, map(cells.plain, row), strict=True)
            yield line, {name: cell for name, cell in pairs if cell is not None and cell != ""}


def _from_langfuse(table: Table, columns: Mapping[str, int]) -> tuple[Table, Mapping[str, int]]:
    """Its latency is in seconds, and some versions write every cell as JSON."""

    def read(wanted: Sequence[int]) -> Iterator[Any]:
        for line, row in table.read(wanted):
            yield line, row if isinstance(row, Exception) else list(map(_unquoted, row))

    if "latency" in table.header:
        columns = {**columns, "duration_s": table.header.index("latency")}
    return table._replace(read=read), columns


def _unquoted(cell: Any) -> Any:
    return None if isinstance(cell, str) and cell in ("null", "[]", "{}") else parsed(cell)
