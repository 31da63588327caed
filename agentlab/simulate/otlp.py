"""What the simulator yields: OTLP/JSON spans, and the truth that is kept apart from them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

Json = dict[str, Any]
Attributes = Mapping[str, str | int | list[str]]


class Error(NamedTuple):
    """Why a span ended with an error status."""

    type: str
    message: str


class Truth(msgspec.Struct):
    """What really happened in one trace: a row of the truth file.

    Attributes
    ----------
    trace_id, conversation_id, start_time, scenario
        As on the trace's root span.
    outcome : str
        ``success``, ``partial`` or ``failure``.
    incident : int or None
        The number of the incident that touched the trace.
    faulty_step : str or None
        The id of the span where a run that did not succeed went wrong.
    noise : str or None
        What looks like a fault in a successful run, such as ``recovered_error``.
    """

    trace_id: str
    conversation_id: str
    start_time: datetime
    scenario: str
    outcome: str = "success"
    incident: int | None = None
    faulty_step: str | None = None
    noise: str | None = None


@dataclass(frozen=True, slots=True)
class Trace:
    """One turn of a conversation.

    Attributes
    ----------
    spans : list of dict
        OTLP/JSON spans in the order they ended, so the root is last.
    truth : Truth
        What really happened.
    """

    spans: list[Json]
    truth: Truth

    @property
    def request(self) -> Json:
        """An OTLP/JSON export request that holds this trace alone."""
        return export_request([self])


def export_request(traces: Iterable[Trace]) -> Json:
    """Wrap the spans of some traces as one export request."""
    spans = [span for trace in traces for span in trace.spans]
    resource = {"attributes": _key_values({"service.name": "shop-support"})}
    scope_spans = {"scope": {"name": "shop.agent"}, "spans": spans}
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [scope_spans]}]}


def span(
    operation: str,
    target: str,
    *,
    ids: tuple[str, str, str | None],
    times: tuple[int, int],
    attributes: Attributes,
    error: Error | None,
) -> Json:
    """Build a span from its (trace, span, parent) ids and its (start, end) in nanoseconds."""
    result: Json = {
        "traceId": ids[0],
        "spanId": ids[1],
        "name": f"{operation} {target}",
        "kind": 3 if operation in ("chat", "retrieval") else 1,  # client or internal
        "startTimeUnixNano": str(times[0]),
        "endTimeUnixNano": str(times[1]),
        "attributes": _key_values({"gen_ai.operation.name": operation, **attributes}),
        "status": {},
    }
    if ids[2]:
        result["parentSpanId"] = ids[2]
    if error:
        result["status"] = {"code": 2, "message": error.message}
        result["attributes"] += _key_values({"error.type": error.type})
    return result


def dumps(value: object) -> str:
    """Encode a value as the JSON text that the conventions nest inside attributes."""
    return msgspec.json.encode(value).decode()


def _key_values(attributes: Attributes) -> list[Json]:
    return [{"key": key, "value": _any_value(value)} for key, value in attributes.items()]


def _any_value(value: str | int | list[str]) -> Json:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"arrayValue": {"values": [_any_value(item) for item in value]}}
