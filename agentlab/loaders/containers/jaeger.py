"""Jaeger's JSON, as its UI downloads it and its API returns it."""

from collections.abc import Iterator
from typing import Any

from agentlab.loaders.containers.otlp import hex_id
from agentlab.loaders.model import DROPPED, Container, Event, Found, Span, each
from agentlab.loaders.records import present
from agentlab.loaders.values import count, microseconds


def tagged_span(span: Span, duration: Any) -> Span:
    """Complete a span whose status is among its tags, as in Jaeger and Zipkin."""
    tags = span.attributes
    code, error = tags.pop("otel.status_code", None), tags.pop("error", None)
    span.message = tags.pop("otel.status_description", None)
    if code == "ERROR" or error not in (None, False, "false"):
        span.failed = True
        span.message = span.message or (None if error in (True, "true") else error)
    elif code == "OK":
        span.failed = False
    if span.start is not None:
        span.end = span.start + (count(duration) or 0)
    if count(dropped := tags.pop("otel.dropped_attributes_count", None)):
        tags[DROPPED] = dropped
    span.entry = span.entry or tags.get("span.kind") in ("server", "consumer")
    span.attributes = present(tags)
    return span


def _read(trace: dict[str, Any]) -> Iterator[Found]:
    resources = {key: _resource(value) for key, value in (trace.get("processes") or {}).items()}
    return each(lambda span: _span(span, resources), trace["spans"])


def _span(record: dict[str, Any], resources: dict[str, dict[str, Any]]) -> Span:
    references = sorted(record.get("references") or (), key=lambda to: to["refType"] != "CHILD_OF")
    parents = (to["spanID"] for to in references if to["traceID"] == record["traceID"])
    span = Span(
        hex_id(record["traceID"]),
        hex_id(record["spanID"]),
        hex_id(next(parents, record.get("parentSpanID") or "")),
        record.get("operationName"),
        microseconds(record.get("startTime")),
        attributes=_tags(record.get("tags")),
        events=[_event(log) for log in record.get("logs") or ()],
        resource=resources.get(record.get("processID", "")) or _resource(record.get("process")),
    )
    return tagged_span(span, record.get("duration"))


def _tags(tags: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {tag["key"]: tag.get("value") for tag in tags or ()}


def _resource(process: dict[str, Any] | None) -> dict[str, Any]:
    process = process or {}
    return present({"service.name": process.get("serviceName"), **_tags(process.get("tags"))})


def _event(log: dict[str, Any]) -> Event:
    fields = present(_tags(log.get("fields")))
    return Event(str(fields.pop("event", "log")), microseconds(log.get("timestamp")), fields)


JAEGER = Container("jaeger", lambda record: "traceID" in record and "spans" in record, _read)
