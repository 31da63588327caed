"""The attributes of Langfuse's SDK."""

from agentlab.loaders.dialects.base import Dialect

_OBSERVATION = "langfuse.observation."

LANGFUSE = Dialect(
    "langfuse",
    {
        "kind": _OBSERVATION + "type",
        "input": (_OBSERVATION + "input", "langfuse.trace.input"),
        "output": (_OBSERVATION + "output", "langfuse.trace.output"),
        "error": _OBSERVATION + "status_message",
        "level": _OBSERVATION + "level",
        "model": _OBSERVATION + "model.name",
        "parameters": _OBSERVATION + "model.parameters",
        "first_token_time": _OBSERVATION + "completion_start_time",
        "usage": _OBSERVATION + "usage_details",
        "cost": _OBSERVATION + "cost_details",
        "conversation_id": "langfuse.session.id",
        "user_id": "langfuse.user.id",
        "version": ("langfuse.version", "langfuse.release"),
        "labels": "langfuse.trace.tags",
        "tags": ("langfuse.trace.metadata.*", "langfuse.trace.metadata"),
        "metadata": (_OBSERVATION + "metadata.*", _OBSERVATION + "metadata"),
    },
    kinds={"generation": "llm", "event": "other"},
    plumbing=("langfuse.",),
)
