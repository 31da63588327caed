"""Langfuse's traces and observations: from its UI, its API, or its Python client."""

from collections.abc import Iterator
from typing import Any

from agentlab.loaders.about import outcomes_among
from agentlab.loaders.model import Container, Found, Span, each
from agentlab.loaders.records import first, flattened, present
from agentlab.loaders.steps.wrappers import answer_in, query_in
from agentlab.loaders.text import as_text, parsed
from agentlab.loaders.values import field_name, microseconds

_COPIED = ("input", "output", "level", "status_message", "completion_start_time")


def _matches(record: dict[str, Any]) -> bool:
    if "observations" in record:
        return "trace" in record or ("id" in record and "messages" not in record)
    if type(trace := record.get("trace")) is dict:
        return "observations" in trace
    started = "startTime" in record or "start_time" in record
    placed = "traceId" in record or "parent_observation_id" in record
    return started and placed and "id" in record and "type" in record


def _read(record: dict[str, Any]) -> Iterator[Found]:
    if "observations" not in record and "trace" not in record:
        yield _span(record, {}, {})
        return
    trace = _snake_case(record.get("trace") or record)
    # A download lists the observations twice, and a list of traces gives only their ids.
    listed = record.get("observations") or trace.get("observations") or ()
    observations = [item for item in listed if type(item) is not str]
    whole = {**trace, "type": "AGENT", "start_time": trace.get("timestamp")}
    ends = {
        "agentlab.query": query_in(trace.get("input")),
        "agentlab.answer": answer_in(trace.get("output")),
        "langfuse.scores": dict(_scores(trace)) or None,
    }
    yield from each(lambda item: _span(item, trace, ends), observations or [whole])
    yield _about(trace)


def _snake_case(record: dict[str, Any]) -> dict[str, Any]:
    return {field_name(name): value for name, value in present(record).items()}


def _scores(trace: dict[str, Any]) -> Iterator[tuple[Any, Any]]:
    for score in trace.get("scores") or ():
        if type(score) is dict:
            yield str(score.get("name")), first(score, ("stringValue", "string_value", "value"))


def _about(trace: dict[str, Any]) -> Span:
    metadata = parsed(trace.get("metadata"))
    tags = {"environment": trace.get("environment"), **(metadata if type(metadata) is dict else {})}
    attributes = {
        **_ids(trace),
        "langfuse.trace.tags": trace.get("tags") or None,
        "langfuse.trace.metadata": tags | outcomes_among(_scores(trace)),
    }
    return Span(trace["id"], "", attributes=present(attributes), fragment="trace")


def _ids(record: dict[str, Any]) -> dict[str, Any]:
    return {
        "langfuse.session.id": record.get("session_id"),
        "langfuse.user.id": record.get("user_id"),
        "langfuse.version": first(record, ("version", "release")),
    }


def _span(observation: dict[str, Any], trace: dict[str, Any], ends: dict[str, Any]) -> Span:
    record = _snake_case(observation)
    parent = record.get("parent_observation_id")
    metadata = parsed(record.get("metadata"))
    metadata = dict(metadata) if type(metadata) is dict else present({"text": metadata})
    # What came in through OpenTelemetry keeps its original attributes here.
    original, resource, _ = (
        parsed(metadata.pop(key, None)) for key in ("attributes", "resourceAttributes", "scope")
    )
    own = {
        **{key: record.get(key) for key in _COPIED},
        "type": _type(record),
        "model.name": first(record, ("model", "provided_model_name")),
        "model.parameters": record.get("model_parameters") or None,
        "usage_details": _figures(record.get("usage_details")) or _figures(record.get("usage")),
        "cost_details": _figures(record.get("cost_details"))
        or _figures({"total": first(record, ("total_cost", "calculated_total_cost"))}),
        "metadata": metadata or None,
    }
    attributes = {f"langfuse.observation.{key}": value for key, value in own.items()}
    attributes |= _ids(record) | ({} if parent else ends)
    return Span(
        record.get("trace_id") or trace["id"],
        record["id"],
        parent,
        as_text(record.get("name")),
        microseconds(record.get("start_time")),
        microseconds(record.get("end_time") or record.get("start_time")),
        present(original if type(original) is dict else {}) | present(attributes),
        resource=present(resource) if type(resource) is dict else {},
    )


def _type(record: dict[str, Any]) -> Any:
    """Older traces type a tool as a plain span, but its output is still a tool's message."""
    output = record.get("output")
    if record["type"] == "SPAN" and "tool_call_id" in (as_text(output) or ""):
        output = parsed(output)
        if type(output) is dict and output.get("tool_call_id") and output.get("type") == "tool":
            return "TOOL"
    return record["type"]


def _figures(value: Any) -> Any:
    """The server writes zeros where nothing was recorded."""
    value = parsed(value)
    recorded = any(type(part) in (int, float) and part for _, part in flattened(value))
    return value if recorded else None


LANGFUSE = Container("langfuse", _matches, _read)
