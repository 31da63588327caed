"""OTLP as protobuf: one request, or several with a length before each, as a Collector writes."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders import limits
from agentlab.loaders.containers.otlp import ENTRY_KINDS, FAILED, OTLP, from_nanoseconds, hex_id
from agentlab.loaders.framing import Record, too_large
from agentlab.loaders.model import DROPPED, Event, Found, Span, each
from agentlab.loaders.streams import Stream

_GROUP = 0x0A  # the tag of a request's only field: one resource's spans or logs
_PREFIX_BYTES = 4


def is_protobuf(head: bytes) -> bool:
    """A group's tag is a newline, so what follows must not be text."""
    if head[:1] != b"\n":
        head = head[_PREFIX_BYTES:] if head[:1] < b"\x09" else b""
    start = _length(head)[1] if head[:1] == b"\n" else len(head)
    return head[start : start + 1] in (b"\n", b"\x12") and b"\x12" in head


def _length(head: bytes) -> tuple[int, int]:
    """Return a group's length, and where its content starts."""
    length = 0
    for index, byte in enumerate(head[1:6]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return length, index + 2
    return 0, len(head)


def groups(stream: Stream) -> Iterator[Record]:
    """Yield the groups of every request, so that a large or cut-off file loads in parts."""
    while head := stream.peek(10):
        if head[0] != _GROUP:
            head = head[len(stream.read(_PREFIX_BYTES)) :]
        length, start = _length(head)
        if length > limits.RECORD_BYTES:
            raise too_large()
        data = stream.read(start + length)
        if head[:1] != b"\n" or not length or len(data) < start + length:
            raise AgentlabError("the protobuf data is cut off or damaged")
        yield None, data[start:]


def read_group(data: bytes | memoryview) -> Iterable[Found]:
    """Read one group. Spans and logs share their framing, and either may parse as the other."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import ResourceLogs
    from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

    with suppress(DecodeError):
        traces = ResourceSpans.FromString(bytes(data))
        ids = [span.trace_id for scope in traces.scope_spans for span in scope.spans]
        if not ids or any(ids):
            return read_spans(traces)
    with suppress(DecodeError):
        logs = ResourceLogs.FromString(bytes(data))
        records = (record for scope in logs.scope_logs for record in scope.log_records)
        if any(record.time_unix_nano or record.observed_time_unix_nano for record in records):
            return read_logs(logs)
    return [AgentlabError("the protobuf data is damaged, or nested more than 100 levels deep")]


def read_logs(group: Any) -> Iterable[Found]:
    """Read a parsed ``ResourceLogs``."""
    return OTLP.read({"resourceLogs": [_plain(group)]})


def read_spans(group: Any) -> Iterable[Found]:
    """Read a parsed ``ResourceSpans``, to the same effect as its JSON."""
    read = partial(_span, _attributes(group.resource.attributes))
    return each(read, (span for scope in group.scope_spans for span in scope.spans))


def _span(resource: dict[str, Any], span: Any) -> Span:
    attributes, status, events = _attributes(span.attributes), span.status, span.events
    if dropped := span.dropped_attributes_count:
        attributes[DROPPED] = dropped
    return Span(
        hex_id(span.trace_id.hex()),
        hex_id(span.span_id.hex()),
        hex_id(span.parent_span_id.hex()),
        span.name,
        from_nanoseconds(span.start_time_unix_nano),
        from_nanoseconds(span.end_time_unix_nano),
        attributes,
        FAILED.get(status.code),
        status.message or None,
        [_event(event) for event in events] if events else (),
        resource,
        None,
        span.kind in ENTRY_KINDS,
    )


def _event(event: Any) -> Event:
    return Event(event.name, from_nanoseconds(event.time_unix_nano), _attributes(event.attributes))


def _attributes(attributes: Any) -> dict[str, Any]:
    return {
        item.key: value
        for item in attributes[:]  # a slice is made at once, where iterating is slow
        if (value := item.value.string_value or _value(item.value)) is not None
    }


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind in ("int_value", "double_value", "bool_value"):
        return getattr(value, kind)
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values[:]]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return value.string_value or base64.b64encode(value.bytes_value).decode() or None


def _plain(message: Any) -> dict[str, Any]:
    """Render a message as OTLP/JSON would, several times faster than ``MessageToDict``."""
    result = {}
    for field, value in message.ListFields():
        if field.message_type is not None:
            value = _plain(value) if hasattr(value, "ListFields") else list(map(_plain, value))
        elif type(value) is bytes:
            value = value.hex() if field.name.endswith("_id") else base64.b64encode(value).decode()
        result[field.json_name] = value
    return result
