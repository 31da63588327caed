"""The SDK's spans, as the loaders read them."""

from typing import Any, NamedTuple

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import StatusCode

from agentlab.loaders.containers.otlp import ENTRY_KINDS, FAILED, from_nanoseconds
from agentlab.loaders.model import DROPPED, Event, Span
from agentlab.loaders.text import decode, encode

ABANDONED = "Abandoned: the span never ended"


class Record(NamedTuple):
    """A span, and a copy of its content that may be changed."""

    original: ReadableSpan
    span: Span


def record(original: ReadableSpan) -> Record:
    """Copy a span. One that has not ended is taken to have failed."""
    status, ids, ended = original.status, original.context, original.end_time
    events = [(one.name, one.timestamp, dict(one.attributes or {})) for one in original.events]
    # A trip through JSON makes tuples lists, and replaces lone surrogates.
    maps = (dict(original.attributes or {}), dict(original.resource.attributes))
    name, message, events, attributes, resource = decode(
        encode([original.name, status.description, events, *maps])
    )
    if original.dropped_attributes:
        attributes[DROPPED] = original.dropped_attributes
    span = Span(
        f"{ids.trace_id:032x}",
        f"{ids.span_id:016x}",
        f"{original.parent.span_id:016x}" if original.parent else "",
        name,
        from_nanoseconds(original.start_time or 0),
        from_nanoseconds(ended or 0),
        _present(attributes),
        FAILED.get((status.status_code if ended else StatusCode.ERROR).value),
        message if ended else ABANDONED,
        [Event(what, from_nanoseconds(at), _present(more)) for what, at, more in events],
        _present(resource),
        entry=original.kind.value + 1 in ENTRY_KINDS,  # OTLP numbers kinds from 1
    )
    return Record(original, span)


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None and value != ""}
