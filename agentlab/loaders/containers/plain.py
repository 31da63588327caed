"""Spans whose ids sit under ``context``: OpenTelemetry's console exporter, and Phoenix."""

from typing import Any

from agentlab.loaders.containers.otlp import hex_id
from agentlab.loaders.model import Container, Event, Span
from agentlab.loaders.records import first, flattened, present
from agentlab.loaders.text import as_text, from_repr
from agentlab.loaders.values import microseconds

_FAILED = {"OK": False, "ERROR": True}
#: Phoenix nests attributes by their dots, but these hold the app's own JSON.
_OPAQUE = ("metadata", "parameters", "json_schema", ".value", "arguments", "content", "result")
_INDEXED = ("llm.", "retrieval.", "embedding.", "reranker.")


def plain_span(record: dict[str, Any], attributes: dict[str, Any]) -> Span:
    """Read a span with snake_case keys, in any of their usual arrangements."""
    ids = record.get("context") or record
    status = record.get("status") or record
    code = str(first(status, ("status_code", "code"))).rpartition("_")[2]
    return Span(
        hex_id(as_text(ids["trace_id"]) or ""),
        hex_id(as_text(ids["span_id"]) or ""),
        hex_id(as_text(first(record, ("parent_id", "parent_span_id"))) or ""),
        as_text(record.get("name")),
        microseconds(first(record, ("start_time", "start_time_unix_nano"))),
        microseconds(first(record, ("end_time", "end_time_unix_nano"))),
        present(attributes),
        _FAILED.get(code),
        as_text(first(status, ("description", "status_message", "message"))),
        [_event(event) for event in from_repr(record.get("events")) or ()],
        present((record.get("resource") or {}).get("attributes") or {}),
        entry=str(record.get("kind")).endswith(("SERVER", "CONSUMER")),
    )


def _event(event: dict[str, Any]) -> Event:
    time = microseconds(first(event, ("timestamp", "time_unix_nano", "time")))
    return Event(str(event.get("name")), time, present(event.get("attributes") or {}))


def _read_nested(record: dict[str, Any]) -> list[Span]:
    attributes = record.get("attributes") or {}
    if "span_kind" in record:
        attributes = _from_phoenix(record, attributes)
    return [plain_span(record, attributes)]


def _read_frame_row(row: dict[str, Any]) -> list[Span]:
    cells = {
        name.removeprefix("attributes."): value
        for name, value in row.items()
        if name.startswith("attributes.")
    }
    context = {"trace_id": row.get("context.trace_id"), "span_id": row["context.span_id"]}
    return [plain_span({**row, "context": context}, _from_phoenix(row, cells))]


def _from_phoenix(record: dict[str, Any], cells: dict[str, Any]) -> dict[str, Any]:
    attributes = {"openinference.span.kind": record.get("span_kind")}
    for name, value in cells.items():
        # A CSV file holds lists and maps as Python reprs.
        if type(value) is str and value.startswith(("['", "[{'", "{'")) and ".value" not in name:
            value = from_repr(value)
        attributes.update(flattened(value, name, _is_whole))
    return attributes


def _is_whole(name: str, value: Any) -> bool:
    return name.endswith(_OPAQUE) or (type(value) is list and not name.startswith(_INDEXED))


def _is_nested(record: dict[str, Any]) -> bool:
    return type(context := record.get("context")) is dict and "span_id" in context


CONSOLE = Container("console", _is_nested, _read_nested)
PHOENIX = Container("phoenix", lambda record: "context.span_id" in record, _read_frame_row)
