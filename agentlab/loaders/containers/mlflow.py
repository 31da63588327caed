"""MLflow's traces, as ``Trace.to_json`` writes them."""

from collections.abc import Iterator
from typing import Any

from agentlab.loaders.about import outcomes_among
from agentlab.loaders.containers.plain import plain_span
from agentlab.loaders.model import Container, Found, Span, each
from agentlab.loaders.records import first, present
from agentlab.loaders.text import decode


def _matches(record: dict[str, Any]) -> bool:
    return "info" in record and type(data := record.get("data")) is dict and "spans" in data


def _read(trace: dict[str, Any]) -> Iterator[Found]:
    info = trace["info"]
    feedback = (
        (item.get("assessment_name"), (item.get("feedback") or {}).get("value"))
        for item in info.get("assessments") or ()
    )
    metadata = first(info, ("trace_metadata", "request_metadata")) or {}
    about = present({**metadata, **(info.get("tags") or {}), **outcomes_among(feedback)})
    trace_id = first(info, ("trace_id", "request_id"))
    return each(lambda span: _span(span, trace_id, about), trace["data"]["spans"])


def _span(record: dict[str, Any], trace_id: str | None, about: dict[str, Any]) -> Span:
    attributes = {name: _value(text) for name, text in (record.get("attributes") or {}).items()}
    if "mlflow.chat.tools" in attributes:
        attributes.pop("tools", None)
    span = plain_span(record, attributes)
    span.trace_id, span.resource = trace_id or span.trace_id, about
    return span


def _value(text: Any) -> Any:
    """Every attribute is JSON text, even a plain word."""
    try:
        return decode(text) if type(text) is str else text
    except (ValueError, RecursionError):
        return text


MLFLOW = Container("mlflow", _matches, _read)
