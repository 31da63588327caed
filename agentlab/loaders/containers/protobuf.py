"""OTLP as protobuf: one request, or several with a length before each, as a Collector writes."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders import limits
from agentlab.loaders.containers.otlp import OTLP
from agentlab.loaders.framing import Record, too_large
from agentlab.loaders.model import Found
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
        spans = [span for scope in traces.scope_spans for span in scope.spans]
        if not spans or any(span.trace_id for span in spans):
            return OTLP.read({"resourceSpans": [_plain(traces)]})
    with suppress(DecodeError):
        logs = ResourceLogs.FromString(bytes(data))
        records = (record for scope in logs.scope_logs for record in scope.log_records)
        if any(record.time_unix_nano or record.observed_time_unix_nano for record in records):
            return OTLP.read({"resourceLogs": [_plain(logs)]})
    return [AgentlabError("the protobuf data is damaged, or nested more than 100 levels deep")]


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
