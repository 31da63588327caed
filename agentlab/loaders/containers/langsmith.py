"""LangSmith's runs: whole, or as the post and the later patch that its SDK uploads."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from agentlab.loaders.model import Container, Event, Found, Span, each
from agentlab.loaders.records import present
from agentlab.loaders.text import as_text, from_repr, parsed
from agentlab.loaders.values import microseconds

_KINDS = {"llm": "llm", "tool": "tool", "retriever": "retrieval"}
_USAGE_KEYS = (
    *("prompt_tokens", "completion_tokens", "total_tokens"),
    *("prompt_token_details", "completion_token_details"),
)


def _matches(record: dict[str, Any]) -> bool:
    if "id" in record:
        return "dotted_order" in record or ("run_type" in record and "start_time" in record)
    return bool(record) and record.keys() <= {"post", "patch"}


def _read(record: dict[str, Any]) -> Iterator[Found]:
    if "id" in record:
        return each(_span, _with_descendants(record))
    patches = [{**run, "operation": "patch"} for run in record.get("patch") or ()]
    return each(_span, [*(record.get("post") or ()), *patches])


def _with_descendants(run: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield run
    for child in run.get("child_runs") or ():
        yield from _with_descendants({"trace_id": _trace_id(run), **present(child)})


def _trace_id(run: dict[str, Any]) -> str:
    root = (run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    return str(run.get("trace_id") or root or ("" if run.get("parent_run_id") else run["id"]))


def _span(run: dict[str, Any]) -> Span:
    is_patch = run.get("operation") == "patch" or not run.get("run_type")
    error = as_text(run.get("error"))
    return Span(
        _trace_id(run),
        str(run["id"]),
        as_text(run.get("parent_run_id")),
        as_text(run.get("name")),
        microseconds(run.get("start_time") or _start(run)),
        microseconds(run.get("end_time")),
        _attributes(run),
        bool(error) or run.get("status") == "error",
        error,
        [
            Event("new_token", microseconds(event.get("time")), event.get("kwargs") or {})
            for event in parsed(run.get("events")) or ()
            if event.get("name") == "new_token"
        ],
        fragment="patch" if is_patch else None,
        pending=not run.get("end_time"),
    )


def _start(run: dict[str, Any]) -> datetime | None:
    """A patch may lack the start, but the last link of its dotted order begins with it."""
    time = (run.get("dotted_order") or "").rpartition(".")[2].partition("Z")[0]
    return datetime.strptime(time, "%Y%m%dT%H%M%S%f") if time else None


def _attributes(run: dict[str, Any]) -> dict[str, Any]:
    inputs, outputs, extra = (parsed(run.get(key)) or {} for key in ("inputs", "outputs", "extra"))
    metadata = dict(extra.get("metadata") or {})
    kind = _kind(run.get("run_type"), outputs)
    if kind == "tool":
        inputs = from_repr(_only(inputs, "input"))
    totals = {key: run[key] for key in _USAGE_KEYS if run.get(key)}
    return present(
        {
            "agentlab.kind": kind,
            "agentlab.input": inputs if kind == "tool" and run.get("inputs") else inputs or None,
            "agentlab.output": _only(outputs, "output") if outputs else None,
            "agentlab.model": metadata.get("ls_model_name") if kind == "llm" else None,
            "agentlab.provider": metadata.get("ls_provider") if kind == "llm" else None,
            "agentlab.usage": metadata.pop("usage_metadata", None) or totals or None,
            "agentlab.cost": run.get("total_cost") or None,
            "agentlab.first_token_time": run.get("first_token_time"),
            "agentlab.call_id": extra.get("tool_call_id"),
            "agentlab.conversation_id": run.get("thread_id"),
            "agentlab.labels": None if run.get("parent_run_id") else run.get("tags") or None,
            "invocation_params": extra.get("invocation_params"),
            "metadata": metadata or None,
            "feedback_stats": run.get("feedback_stats") or None,
        }
    )


def _only(value: Any, key: str) -> Any:
    """The SDK wraps whatever is not a map in a map of one key."""
    return value[key] if type(value) is dict and value.keys() == {key} else value


def _kind(run_type: str | None, outputs: Any) -> str:
    """A patch may not say what it ends, but its outputs show it."""
    if run_type or type(outputs) is not dict:
        return _KINDS.get(str(run_type).lower(), "other")
    if "generations" in outputs or "choices" in outputs:
        return "llm"
    if outputs.keys() == {"documents"}:
        return "retrieval"
    result = outputs.get("output")
    return "tool" if type(result) is dict and "tool_call_id" in result else "other"


LANGSMITH = Container("langsmith", _matches, _read)
