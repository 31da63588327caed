"""Chat logs: one record for each run, with its messages in any provider's shape."""

from collections.abc import Iterator
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders.about import describe, field_name
from agentlab.loaders.containers.transcript import read_transcript
from agentlab.loaders.messages import is_message
from agentlab.loaders.model import Container, Found, Row, Run
from agentlab.loaders.steps.interpreter import digest
from agentlab.loaders.steps.llm import preamble, read_response
from agentlab.loaders.text import as_text, parsed
from agentlab.loaders.usage import read_usage
from agentlab.loaders.values import microseconds, number

_MESSAGE_KEYS = ("messages", "traj", "trajectory", "conversation", "conversations", "history")
_MESSAGE_KEYS += ("chat_history", "transcript", "dialogue", "turns", "items", "contents")
_ID_KEYS = ("id", "trace_id", "run_id")
_TIME_KEYS = ("timestamp", "start_time", "started_at", "created_at", "created", "time")
_COUNT_KEYS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
_COUNT_KEYS += ("reasoning_tokens", "prompt_tokens", "completion_tokens", "total_tokens")


class _Record:
    """A run's fields, under any spelling of their names. What is not taken describes the run."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.fields = {field_name(name): (name, value) for name, value in record.items()}

    def take(self, *names: str) -> Any:
        """Remove and return the first of these fields that has a value."""
        for name in names:
            value = self.fields.pop(name, (name, None))[1]
            if value is not None and value != "":
                return value
        return None


def _matches(record: dict[str, Any]) -> bool:
    if "messages" in record:
        return True
    if type(request := record.get("request")) is dict:
        return "messages" in request or "input" in request
    return _messages_key(_Record(record)) is not None


def _messages_key(record: _Record) -> str | None:
    """Only ``messages`` is taken on trust; the other names have other uses too."""
    if "messages" in record.fields:
        return "messages"
    for key in (*_MESSAGE_KEYS, "input", "output"):
        value = parsed(record.fields.get(key, (key, None))[1])
        if type(value) is list and value and _is_turn(value[0], key):
            return "input" if key == "output" else key
    return None


def _is_turn(item: Any, key: str) -> bool:
    if is_message(item):
        return True
    said = type(item) is dict and not item.keys().isdisjoint(("content", "text", "value"))
    return said and key not in ("input", "output", "items")


def _read(whole: dict[str, Any]) -> Iterator[Found]:
    if "messages" not in whole and type(request := whole.get("request")) is dict:
        whole = {**request, **whole, "request": None}
    record = _Record(whole)
    totals = Row("", "")
    items = _items(record, totals)
    prompt = preamble(record.take("tools", "functions"), record.take("system", "instructions"))
    rows = read_transcript(items, prompt)
    if not rows:
        raise AgentlabError("the run has no messages")
    head, name = rows[0], record.take(*_ID_KEYS)
    head.start_time = microseconds(record.take(*_TIME_KEYS)) or head.start_time
    _set_totals(rows, record, totals)
    if not any(row.kind == "user" for row in rows):
        head.query = as_text(record.take("question", "query"))
    nested = [record.take(key) for key in ("metadata", "tags") if _is_nested(record, key)]
    problems = describe(head, record.fields.values())
    for part in nested:
        labels = {"tags": ", ".join(sorted(map(str, part)))} if type(part) is list else part
        problems += describe(head, labels.items())
    yield _identified(rows, name)
    yield from problems


def _is_nested(record: _Record, key: str) -> bool:
    return key in record.fields and type(record.fields[key][1]) in (dict, list)


def _items(record: _Record, totals: Row) -> list[Any]:
    """Return the run's messages, with the reply of a logged request and response at their end."""
    key = _messages_key(record) or "input"
    items = parsed(record.take(key))
    if key == "input" and type(items) is not list:
        items = [] if items is None else [{"role": "user", "content": items}]
    if type(items) is not list:
        raise AgentlabError("the run's messages are not a list")
    for name in ("response", "choices", "output"):
        if _is_nested(record, name):
            value = record.take(name)
            reply = read_response(totals, value if name == "response" else {name: value})
            replies = reply if type(reply) is list else [reply]
            items = [*items, *filter(is_message, replies)]
    return items


def _set_totals(rows: list[Row], record: _Record, totals: Row) -> None:
    """Put the run's own figures on its last model call, unless its calls have theirs."""
    calls = [row for row in rows if row.kind == "llm"]
    last = (calls or rows)[-1]
    counts = {key: value for key in _COUNT_KEYS if (value := record.take(key)) is not None}
    read_usage(totals, counts or record.take("usage"))
    totals.cost = number(record.take("cost"))
    for column in (*_COUNT_KEYS[:5], "cost", "finish_reason"):
        if all(getattr(row, column) is None for row in calls):
            setattr(last, column, getattr(totals, column))
    model = as_text(record.take("model")) or totals.model
    for row in calls:
        row.model = row.model or model
    duration = number(record.take("duration_ms"))
    if duration is not None and duration >= 0:
        rows[0].duration_ms = duration


def _identified(rows: list[Row], name: Any) -> Run:
    """An id made from content leaves the outcome out, so that relabelling keeps the id."""
    if rows[0].tags:
        rows[0].tags.sort()
    prompt = next((row.prompt for row in reversed(rows) if row.prompt), ())
    content = digest(([message.text for message in prompt], [_content(row) for row in rows]))
    if type(name) is float and name.is_integer():
        name = int(name)
    trace_id = as_text(name) or f"run-{content + (1 << 63):016x}"
    whole = digest((content, rows[0].outcome))
    for row in rows:
        row.trace_id, row.digest = trace_id, whole
    return Run(rows, name is None)


def _content(row: Row) -> tuple[Any, ...]:
    """Ids must outlive changes to the loader, so only what the source itself says goes in."""
    return (
        *(row.kind, row.name, row.input, row.output, row.error, row.start_time, row.duration_ms),
        *(row.model, row.input_tokens, row.output_tokens, row.cost, row.reason),
        *(row.conversation_id, row.user_id, row.agent, row.version, row.scenario, row.weight),
        *(row.tags, row.query),
    )


CHAT = Container("chat", _matches, _read)
