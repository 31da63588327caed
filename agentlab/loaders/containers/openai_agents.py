"""The traces and spans of the OpenAI Agents SDK, as their ``export()`` returns them."""

import re
from typing import Any

from agentlab.loaders.model import Container, Span
from agentlab.loaders.records import present
from agentlab.loaders.text import as_text, from_repr
from agentlab.loaders.values import microseconds

_KINDS = {"agent": "agent", "generation": "llm", "response": "llm", "function": "tool"}
_FIELDS = {key: key for key in ("input", "output", "model", "usage", "response_id")}
_FIELDS |= {"response": "output"}


def _read(record: dict[str, Any]) -> list[Span]:
    return [_trace(record) if record["object"] == "trace" else _span(record)]


def _trace(record: dict[str, Any]) -> Span:
    attributes = {
        "agentlab.conversation_id": record.get("group_id"),
        "agentlab.tags": {
            "workflow": record.get("workflow_name"),
            **(record.get("metadata") or {}),
        },
    }
    return Span(record["id"], "", attributes=present(attributes), fragment="trace")


def _span(record: dict[str, Any]) -> Span:
    data = present(record["span_data"])
    kind, name = _KINDS.get(data["type"], "other"), data.pop("name", data["type"])
    if kind == "tool" and "output" in data:
        data["output"] = from_repr(data["output"])
    elif data["type"] == "handoff" and "to_agent" in data:
        # To the model this was a tool call, under the name that the SDK gives it by default.
        kind, name = "tool", "transfer_to_" + re.sub(r"\W", "_", data["to_agent"]).lower()
        data["output"] = {"assistant": data["to_agent"]}
    if type(custom := data.get("data")) is dict and "usage" in custom:
        data["usage"] = custom["usage"]
    fields = _FIELDS | {"tools": "tools"} if kind == "llm" else _FIELDS
    attributes = {
        f"agentlab.{fields[key]}" if key in fields else f"span.{key}": value
        for key, value in data.items()
    }
    error = record.get("error") or {}
    details = (error.get("message"), (error.get("data") or {}).get("error"))
    return Span(
        record["trace_id"],
        record["id"],
        record.get("parent_id"),
        name,
        microseconds(record.get("started_at")),
        microseconds(record.get("ended_at")),
        {"agentlab.kind": kind, **attributes},
        bool(error),
        ": ".join(filter(None, map(as_text, details))),
    )


OPENAI_AGENTS = Container(
    "openai-agents", lambda record: record.get("object") in ("trace", "trace.span"), _read
)
