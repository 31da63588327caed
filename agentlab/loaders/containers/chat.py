"""Chat logs: one record for each run, with its messages in any provider's shape."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders.about import describe, is_content, joined
from agentlab.loaders.containers.transcript import read_transcript
from agentlab.loaders.messages import is_message, read_messages
from agentlab.loaders.model import Container, Found, Row, Run
from agentlab.loaders.records import digest
from agentlab.loaders.steps.llm import preamble, read_response
from agentlab.loaders.text import as_text, parsed
from agentlab.loaders.usage import read_usage
from agentlab.loaders.values import (
    OUTCOME_FIELDS,
    amount,
    field_name,
    is_outcome_word,
    microseconds,
)

_MESSAGE_KEYS = (
    *("messages", "traj", "trajectory", "conversation", "conversations", "history"),
    *("chat_history", "transcript", "dialogue", "turns", "items", "contents"),
)
_ID_KEYS = ("id", "trace_id", "run_id")
_TIME_KEYS = ("timestamp", "start_time", "started_at", "created_at", "created")
_END_KEYS = ("end_time", "ended_at")
_COUNT_KEYS = (
    *("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"),
    *("reasoning_tokens", "prompt_tokens", "completion_tokens", "total_tokens"),
)
#: Words in the name of a metadata field that tell the right answer, or how close the run came.
_GOLD_WORDS = {
    *("gold", "golden", "truth", "gt", "expected", "ideal", "reference", "target", "solution"),
    *("answer", "answers", "correct", "label", "score", "grade", "reward", "patch"),
}


class _Record:
    """A run's fields, under any spelling of their names. What is not taken describes the run."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.fields = {field_name(name): (name, value) for name, value in record.items()}

    def take(self, *names: str, when: Callable[[Any], bool] | None = None) -> Any:
        """Remove and return the first of these fields that has a value, of the kind wanted."""
        for name in names:
            value = self.fields.get(name, (name, None))[1]
            if value is not None and value != "" and (when is None or when(value)):
                del self.fields[name]
                return value
        return None


def _is_nested(value: Any) -> bool:
    return type(parsed(value)) in (dict, list)


def _is_prose(value: Any) -> bool:
    """A ``system`` of one word names a system, and instructs no model."""
    return type(value) is list or not re.fullmatch(r"[\w.-]*", str(value), re.ASCII)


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
    tools = record.take("tools", "functions", when=_is_nested)
    system = record.take("system", "system_prompt", "instructions", when=_is_prose)
    rows = read_transcript(items, preamble(tools, system))
    if not rows:
        raise AgentlabError("the run has no messages")
    head, name = rows[0], record.take(*_ID_KEYS)
    _set_times(head, record)
    _set_totals(rows, record, totals)
    if not any(row.kind == "user" for row in rows):
        head.query = as_text(record.take("question", "query"))
    problems = _describe(head, record)
    yield _identified(rows, name)
    yield from problems


def _describe(head: Row, record: _Record) -> list[Exception]:
    """Benchmarks keep their gold answers in nested fields, so few of those are read."""
    tags, metadata = (parsed(record.take(key, when=_is_nested)) for key in ("tags", "metadata"))
    problems = describe(head, record.fields.values())
    problems += describe(head, tags.items() if type(tags) is dict else [("tags", joined(tags))])
    if type(metadata) is dict:
        plain = ((name, value) for name, value in metadata.items() if not _may_be_gold(name, value))
        problems += describe(head, plain)
    return problems


def _may_be_gold(name: str, value: Any) -> bool:
    name = field_name(name)
    if name == "label" and is_outcome_word(value):
        return False
    if name in OUTCOME_FIELDS:  # the outcome is consumed, but "correct" may hold an answer
        return name == "correct" and type(value) is str and not is_outcome_word(value)
    return is_content(value) or not _GOLD_WORDS.isdisjoint(name.split("_"))


def _items(record: _Record, totals: Row) -> list[Any]:
    """Return the run's messages, with the reply of a logged request and response at their end."""
    key = _messages_key(record) or "input"
    items = parsed(record.take(key))
    if key == "input" and type(items) is not list:
        items = [] if items is None else [{"role": "user", "content": items}]
    if type(items) is not list:
        raise AgentlabError("the run's messages are not a list")
    last = read_messages(items[-1:], "user")
    if last and last[-1].role == "assistant":
        return items
    for name in ("response", "choices", "output"):
        value = record.take(name)
        if type(value) is str:
            return [*items, {"role": "assistant", "content": value}]
        reply = read_response(totals, value if name == "response" else {name: value})
        items = [*items, *filter(is_message, reply if type(reply) is list else [reply])]
    return items


def _set_times(head: Row, record: _Record) -> None:
    start, end = (microseconds(record.take(*keys)) for keys in (_TIME_KEYS, _END_KEYS))
    head.start_time = start or head.start_time
    duration = amount(record.take("duration_ms", "latency_ms"))
    if duration is None and start and end:
        duration = amount((end - start) / 1000)
    if duration is not None:
        head.duration_ms = duration


def _set_totals(rows: list[Row], record: _Record, totals: Row) -> None:
    """Put the run's own figures on its last model call, unless its calls have theirs."""
    calls = [row for row in rows if row.kind == "llm"]
    last = (calls or rows)[-1]
    counts = {key: value for key in _COUNT_KEYS if (value := record.take(key)) is not None}
    read_usage(totals, counts or parsed(record.take("usage", when=_is_nested)))
    totals.cost = amount(record.take("cost", "cost_usd"))
    for column in (*_COUNT_KEYS[:5], "cost", "finish_reason"):
        if all(getattr(row, column) is None for row in calls):
            setattr(last, column, getattr(totals, column))
    model = as_text(record.take("model")) or totals.model
    for row in calls:
        row.model = row.model or model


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
