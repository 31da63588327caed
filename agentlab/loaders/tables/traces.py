"""Tables with one row for each run, or for each step."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xxhash import xxh3_64_hexdigest

from agentlab.errors import AgentlabError
from agentlab.loaders import values
from agentlab.loaders.dialects.base import Fields as SpanFields
from agentlab.loaders.model import Row
from agentlab.loaders.steps.wrappers import read_wrapper
from agentlab.loaders.tables import cells, names
from agentlab.loaders.tables.files import Table, open_table
from agentlab.loaders.tables.rows import Record, typed_rows
from agentlab.loaders.text import encode, parsed

if TYPE_CHECKING:
    import pandas as pd

_PHOENIX = "context.span_id"
_KIND_WORDS = {
    "user": "user human customer 用户 客户",
    "llm": "llm generation model chat completion assistant ai bot 模型 助手 客服",
    "tool": "tool toolcall tooluse function functioncall action 工具 工具调用",
    "retrieval": "retrieval retriever retrieve rag 检索",
    "plan": "plan planning planner 规划",
    "agent": "agent 智能体",
    "other": "other chain span event system embedding reranker guardrail evaluator prompt parser",
}
_KINDS = {word: kind for kind, words in _KIND_WORDS.items() for word in words.split()}
_STATUS_WORDS = {
    "ok": "unset default debug warning completed complete done",
    "error": "exception timeout timedout err 错误 超时",
    "skipped": "skipped skip cancelled canceled pending 跳过",
}
_STATUSES = {word: status for status, words in _STATUS_WORDS.items() for word in words.split()}
# What traces() and steps() work out, which would otherwise come back as tags or attributes.
_DERIVED = {"request", "path", "steps", "llm_calls", "tool_calls", "errors"}
_DERIVED |= {"depth", "in_tool", "inherited", "prompt"}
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
        raise AgentlabError(
            f"No column is known to hold the users' queries; the table has "
            f'{names.listed(table.header)}. Name it, as in fields={{"query": "my column"}}.'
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
    """Return the columns as those of runs and as those of steps, where they are enough."""
    runs = names.match(header, names.RUNS, dict(chosen))
    steps = names.match(header, names.STEPS, dict(chosen))
    is_runs = not runs.keys().isdisjoint(("query", "messages"))
    marks = ("step_id", "parent_id", "position", "kind", "tool")
    is_steps = "trace_id" in steps and "messages" not in runs and not steps.keys().isdisjoint(marks)
    return runs if is_runs else {}, steps if is_steps else {}


def _rate(header: Sequence[str], chosen: Mapping[str, str]) -> int:
    if _PHOENIX in header:
        return len(header)
    return max(map(len, _layouts(tuple(header), tuple(chosen.items()))))


def _columns(table: Table, chosen: Mapping[str, str]) -> dict[str, int]:
    """Choose between reading the rows as runs and as steps."""
    runs, steps = _layouts(tuple(table.header), tuple(chosen.items()))
    if not runs or not steps or not chosen.keys() <= names.RUNS.keys():
        return steps or runs
    return steps if "query" not in chosen and _has_steps(table, runs, steps) else runs


def _has_steps(table: Table, runs: Mapping[str, int], steps: Mapping[str, int]) -> bool:
    """A "type", a "turn" or a "tool" may describe a whole run, so the values must tell."""
    if "parent_id" in steps or ("step_id" in steps and table.header[steps["step_id"]] != "id"):
        return True
    if "kind" not in steps:
        is_dialogue = names.squash(table.header[runs["query"]]) not in ("input", "inputs")
        return not is_dialogue and not steps.keys().isdisjoint(("position", "tool"))
    sample = islice(table.read([steps["kind"]]), _SAMPLE_ROWS)
    kinds = [names.squash(str(row[0])) for _, row in sample if not isinstance(row, Exception)]
    known = sum(kind in _KINDS for kind in kinds) > len(kinds) / 2
    return known and ("query" not in steps or "input" in steps)


def _converted(
    table: Table, columns: Mapping[str, int], counts: Counter[str] | None
) -> Iterator[tuple[int, Record | Exception]]:
    is_steps = not columns.keys() <= names.RUNS.keys()
    is_ours = {"path", "llm_calls"} <= {*table.header} or {"position", "depth"} <= {*table.header}
    if {"bookmarked", "sessionid"} <= set(map(names.squash, table.header)):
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
            _set_times(known)
            yield line, others | (_step(known, counts) if is_steps else _run(known))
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
    row = Row("", "")
    given, made = cells.nested(query), cells.nested(answer)
    read_wrapper(row, SpanFields(input=given, output=made), outermost=True)
    return row.query or query, row.answer or answer


def _step(known: Record, counts: Counter[str] | None) -> Record:
    if "trace_id" not in known:
        raise AgentlabError("the step has no trace id")
    position = known.pop("position", None)
    if counts is not None:
        counts[known["trace_id"]] += 1
        known["ordinal"] = counts[known["trace_id"]] - 1
    if position is not None:
        known["ordinal"] = position
    if "step_id" not in known:
        known["step_id"] = _step_id(known, position, counts)
    if tool := known.pop("tool", None):
        known["name"] = tool
    guess = "tool" if tool else "llm" if "model" in known else "other"
    kind = known["kind"] = _KINDS.get(names.squash(known.get("kind", "")), guess)
    if content := known.pop("content", None):
        known.setdefault("input" if kind == "user" else "output", content)
    if "status" in known:
        known["status"] = _status(known["status"])
    return known


def _step_id(known: Record, position: int | None, counts: Counter[str] | None) -> str:
    if counts is not None:
        return str(counts[known["trace_id"]] - 1)
    if position is None and "start_time" not in known:
        raise AgentlabError(
            "a step in JSON needs a step_id, a position or a time; to go by the order of the "
            "lines, load pandas.read_json(file, lines=True)"
        )
    return xxh3_64_hexdigest(encode(known))


def _status(cell: str) -> str:
    word = names.squash(cell).removeprefix("statuscode")
    if word.isdigit() and len(word) == 3:  # an HTTP status
        return "error" if word >= "400" else "ok"
    if word not in _STATUSES and not values.is_outcome_word(word):
        raise AgentlabError(f"the status {cell[:40]!r} is not ok, error or skipped")
    return _STATUSES.get(word) or ("error" if values.outcome(word) == "failure" else "ok")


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
