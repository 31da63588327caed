"""Steps that are already flat, keyed by the names of the stored columns."""

from collections.abc import Callable, Iterator
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders.about import ALIASES, describe
from agentlab.loaders.messages import read_messages
from agentlab.loaders.model import Container, Found, Row
from agentlab.loaders.records import digest
from agentlab.loaders.steps.llm import finish_reason, token_stream
from agentlab.loaders.text import as_text, parsed
from agentlab.loaders.tools import read_sources, set_result
from agentlab.loaders.values import amount, count, microseconds
from agentlab.schema import KINDS

_TEXTS = (
    *("parent_id", "name", "error", "input", "output", "model", "provider", "response_id"),
    *("call_id", "reason", "query", "answer"),
)
_COUNTS = (
    *("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"),
    *("reasoning_tokens", "message_index", "ordinal"),
)
_READERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_TEXTS, as_text),
    **dict.fromkeys(_COUNTS, count),
    **dict.fromkeys(("duration_ms", "cost", "first_token_ms"), amount),
    "start_time": microseconds,
    "finish_reason": finish_reason,
    "sources": read_sources,
    "token_stream": token_stream,
    "calls": lambda calls: read_messages({"tool_calls": calls}, "assistant")[0].calls,
    "attributes": lambda pairs: [(str(k), as_text(v)) for k, v in _map(pairs).items()] or None,
}
#: Columns of ``steps()`` that are worked out again.
_DERIVED = ("prompt", "fragment", "digest", "depth", "in_tool", "inherited")


def _map(value: Any) -> dict[str, Any]:
    return dict(parsed(value) or ())


def _read(record: dict[str, Any]) -> Iterator[Found]:
    rest = {"ordinal": record.get("position")} | record
    ids = [as_text(rest.pop(key)) for key in ("trace_id", "step_id")]
    if not ids[0] or not ids[1]:
        raise AgentlabError("a step has no trace_id or no step_id")
    row = Row(ids[0], ids[1], kind=str(rest.pop("kind")).lower(), digest=digest(record))
    for column, read in _READERS.items():
        if (value := rest.pop(column, None)) is not None:
            setattr(row, column, read(value))
    row.status = str(rest.pop("status", None) or ("error" if row.error else "ok")).lower()
    if row.kind not in KINDS or row.status not in ("ok", "error", "skipped"):
        raise AgentlabError(
            f"a step's kind must be one of {', '.join(KINDS)}, and its status ok, error or skipped"
        )
    if row.kind == "tool":
        set_result(row, row.output)
    problems = describe(row, [(key, rest.pop(key, None)) for key in ALIASES])
    problems += describe(row, _map(rest.pop("tags", None)).items())
    others = {key: value for key, value in rest.items() if key not in (*_DERIVED, "position")}
    extra = [(key, as_text(value)) for key, value in others.items() if value is not None]
    row.attributes = list(dict(extra + (row.attributes or [])).items()) or None
    yield row
    yield from problems


FLAT = Container("steps", lambda record: record.keys() >= {"trace_id", "step_id", "kind"}, _read)
