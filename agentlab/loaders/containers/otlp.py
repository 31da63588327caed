"""OTLP as JSON: the standard form, Tempo's, and protobuf's own rendering."""

import base64
import binascii
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from agentlab.loaders.model import DROPPED, Container, Event, Found, Log, Span, each, guarded
from agentlab.loaders.steps.llm import DETAIL_EVENTS, PROMPT_EVENTS, REPLY_EVENT
from agentlab.loaders.text import parsed
from agentlab.loaders.values import microseconds

FAILED = {
    **dict.fromkeys((1, "1", "STATUS_CODE_OK", "OK", "Ok"), False),
    **dict.fromkeys((2, "2", "STATUS_CODE_ERROR", "ERROR", "Error"), True),
}
ENTRY_KINDS = {2, 5, "SPAN_KIND_SERVER", "SPAN_KIND_CONSUMER"}
_HEX = re.compile(r"(?:0[xX])?([0-9a-fA-F]+)")
_LEGACY_NAMES = {
    "batches": "resourceSpans",
    "instrumentationLibrarySpans": "scopeSpans",
    "instrumentationLibraryLogs": "scopeLogs",
}
_SIGNALS = {"resourceSpans", "resourceLogs", "resourceMetrics", "batches"}
_SIGNALS |= {"resource_spans", "resource_logs", "resource_metrics"}


_Time = int | float  # decimal text is read as a number too


class _Part(msgspec.Struct, gc=False, rename="camel"):
    """Typed decoding is three times as fast as building dicts."""


class _Value(_Part):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Map | None" = None
    bytes_value: str | None = None


class _Attribute(_Part):
    key: str
    value: _Value = msgspec.field(default_factory=_Value)


class _Array(_Part):
    values: tuple[_Value, ...] = ()


class _Map(_Part):
    values: tuple[_Attribute, ...] = ()


class _Event(_Part):
    name: str = ""
    time_unix_nano: _Time = 0
    attributes: tuple[_Attribute, ...] = ()


class _Status(_Part):
    code: int | str = 0
    message: str | None = None


class _Span(_Part):
    trace_id: str
    span_id: str
    parent_span_id: str = ""
    name: str = ""
    kind: int | str = 0
    start_time_unix_nano: _Time = 0
    end_time_unix_nano: _Time = 0
    attributes: tuple[_Attribute, ...] = ()
    dropped_attributes_count: int = 0
    events: tuple[_Event, ...] = ()
    status: _Status | None = None


class _Log(_Part):
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""
    time_unix_nano: _Time = 0
    observed_time_unix_nano: _Time = 0
    attributes: tuple[_Attribute, ...] = ()
    body: _Value = msgspec.field(default_factory=_Value)


class _Resource(_Part):
    attributes: tuple[_Attribute, ...] = ()


class _Scope(_Part):
    spans: tuple[_Span, ...] = ()


class _ResourceSpans(_Part):
    scope_spans: tuple[_Scope, ...]
    resource: _Resource = msgspec.field(default_factory=_Resource)


class _Request(_Part, forbid_unknown_fields=True):
    resource_spans: tuple[_ResourceSpans, ...]


_decode_request = msgspec.json.Decoder(_Request, strict=False).decode
_STANDARD = re.compile(rb'\s*\{\s*"resourceSpans"')


def read_standard(data: bytes | memoryview) -> Iterator[Found] | None:
    """Read a well-formed trace request straight from its bytes. Return None for anything else."""
    if not _STANDARD.match(data):
        return None
    try:
        return _spans(_decode_request(data))
    except (ValueError, RecursionError):
        return None


def _spans(request: _Request) -> Iterator[Found]:
    for group in request.resource_spans:
        read = partial(_span, _attributes(group.resource.attributes))
        for scope in group.scope_spans:
            yield from each(read, scope.spans)


def _read(record: dict[str, Any]) -> Iterator[Found]:
    """Check each span by itself, which also serves requests with a bad span in them."""
    request = _renamed(record)
    for group in request.get("resourceSpans", ()):
        yield from guarded(_group_spans(group))
    for group in request.get("resourceLogs", ()):
        for scope in _renamed(group).get("scopeLogs", ()):
            yield from filter(None, each(_log, _renamed(scope).get("logRecords", ())))


def _group_spans(group: dict[str, Any]) -> Iterator[Found]:
    group = _renamed(group)
    resource = msgspec.convert(_standard(group.get("resource", {})), _Resource, strict=False)
    read = partial(_loose_span, _attributes(resource.attributes))
    for scope in group.get("scopeSpans", ()):
        yield from each(read, scope.get("spans") or ())


def _loose_span(resource: dict[str, Any], record: Any) -> Span:
    try:
        span = msgspec.convert(record, _Span, strict=False)
    except msgspec.ValidationError:
        span = msgspec.convert(_standard(record), _Span, strict=False)
    return _span(resource, span)


def _renamed(value: dict[str, Any]) -> dict[str, Any]:
    """Rename older and snake_case keys, and drop nulls. OTLP keeps no data in its keys."""
    return {_key(key): item for key, item in value.items() if item is not None}


def _standard(value: Any) -> Any:
    if type(value) is dict:
        return {key: _standard(item) for key, item in _renamed(value).items()}
    return [_standard(item) for item in value] if type(value) is list else value


def _key(key: str) -> str:
    if "_" not in key:
        return _LEGACY_NAMES.get(key, key)
    head, *words = key.split("_")
    return _key(head + "".join(map(str.title, words)))


def _span(resource: dict[str, Any], span: _Span) -> Span:
    attributes = _attributes(span.attributes)
    if span.dropped_attributes_count:
        attributes[DROPPED] = span.dropped_attributes_count
    status = span.status
    return Span(
        hex_id(span.trace_id),
        hex_id(span.span_id),
        hex_id(span.parent_span_id),
        span.name,
        from_nanoseconds(span.start_time_unix_nano),
        from_nanoseconds(span.end_time_unix_nano),
        attributes,
        FAILED.get(status.code) if status else None,
        status.message if status else None,
        [_event(event) for event in span.events] if span.events else (),
        resource,
        None,
        span.kind in ENTRY_KINDS,
    )


def _event(event: _Event) -> Event:
    return Event(event.name, from_nanoseconds(event.time_unix_nano), _attributes(event.attributes))


def _log(record: Any) -> Log | Span | None:
    """Only log records that hold a span's content are of use."""
    log = msgspec.convert(_standard(record), _Log, strict=False)
    attributes = _attributes(log.attributes)
    name = log.event_name or attributes.pop("event.name", "")
    trace_id, span_id = hex_id(log.trace_id), hex_id(log.span_id)
    if name in DETAIL_EVENTS:
        return Span(
            trace_id, span_id, attributes={"agentlab.kind": "llm", **attributes}, fragment=name
        )
    if name not in PROMPT_EVENTS and name != REPLY_EVENT:
        return None
    body = parsed(_value(log.body))
    time = from_nanoseconds(log.time_unix_nano) or from_nanoseconds(log.observed_time_unix_nano)
    return Log(
        trace_id, span_id, Event(name, time, body if type(body) is dict else {"content": body})
    )


def from_nanoseconds(nanoseconds: _Time) -> int | None:
    """Read a time as microseconds, even from a producer that used another unit."""
    if type(nanoseconds) is int and 10**17 <= nanoseconds < 10**19:
        return nanoseconds // 1000
    return microseconds(nanoseconds)


def hex_id(text: str) -> str:
    """Spell an id in lower-case hex. Base64 is told by its padding, since hex is base64 too."""
    if text == text.lower() and text[-1:] != "=" and text[:2] not in ("0x", "00"):
        return text
    if text[-1:] == "=":
        try:
            text = base64.urlsafe_b64decode(text).hex()
        except binascii.Error:
            return text
    elif match := _HEX.fullmatch(text):
        text = match[1].lower()
    return text if text.strip("0") else ""


def _attributes(attributes: tuple[_Attribute, ...]) -> dict[str, Any]:
    return {
        item.key: value
        for item in attributes
        if (value := item.value.string_value or _value(item.value)) is not None
    }


def _value(value: _Value) -> Any:
    if value.int_value is not None:
        return value.int_value
    if value.array_value is not None:
        return [_value(item) for item in value.array_value.values]
    if value.double_value is not None:
        return value.double_value
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values)
    return value.string_value or value.bytes_value or value.bool_value


def _is_bare_span(record: dict[str, Any]) -> bool:
    timed = "startTimeUnixNano" in record or "start_time_unix_nano" in record
    return timed and type(record.get("attributes") or []) is list


OTLP = Container("otlp", lambda record: not _SIGNALS.isdisjoint(record), _read)
#: Spans without their request, as Phoenix's ``spans/otlpv1`` endpoint lists them.
BARE_SPAN = Container("otlp-span", _is_bare_span, lambda record: [_loose_span({}, record)])
