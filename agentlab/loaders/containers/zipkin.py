"""Zipkin's version 2 spans."""

from typing import Any

from agentlab.loaders.containers.jaeger import tagged_span
from agentlab.loaders.containers.otlp import hex_id
from agentlab.loaders.model import Container, Event, Span
from agentlab.loaders.records import present
from agentlab.loaders.text import parsed
from agentlab.loaders.values import microseconds


def _matches(record: dict[str, Any]) -> bool:
    own = "localEndpoint" in record or type(record.get("timestamp")) is int
    return own and "traceId" in record and "id" in record and "messages" not in record


def _read(record: dict[str, Any]) -> list[Span]:
    service = (record.get("localEndpoint") or {}).get("serviceName")
    span = Span(
        hex_id(record["traceId"]),
        hex_id(record["id"]),
        hex_id(record.get("parentId") or ""),
        record.get("name"),
        microseconds(record.get("timestamp")),
        attributes=dict(record.get("tags") or {}),
        events=[_event(note) for note in record.get("annotations") or ()],
        resource=present({"service.name": service}),
        entry=record.get("kind") in ("SERVER", "CONSUMER"),
    )
    if record.get("shared"):  # the server's half of a call, under its client's id
        span.span_id, span.parent_id = f"{span.span_id}-{service or 'server'}", span.span_id
    return [tagged_span(span, record.get("duration"))]


def _event(note: dict[str, Any]) -> Event:
    """Python writes an event as ``{name: {...}}``, and the Collector as ``name|{...}|0``."""
    time, text = microseconds(note.get("timestamp")), str(note.get("value"))
    name, _, rest = text.partition("|")
    for event in (parsed(text), parsed(f"{{{text}}}"), {name: parsed(rest.rpartition("|")[0])}):
        if type(event) is dict and len(event) == 1:
            ((name, attributes),) = event.items()
            if type(attributes) is dict:
                return Event(name, time, attributes)
    return Event(text, time, {})


ZIPKIN = Container("zipkin", _matches, _read)
