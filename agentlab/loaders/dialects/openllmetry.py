"""What OpenLLMetry (Traceloop) adds to the GenAI conventions."""

from agentlab.loaders.dialects.base import Dialect

OPENLLMETRY = Dialect(
    "openllmetry",
    {
        "kind": ("traceloop.span.kind", "llm.request.type"),
        "name": "traceloop.entity.name",
        "input": "traceloop.entity.input",
        "output": "traceloop.entity.output",
        "tools": "llm.request.functions.*",
        "finish_reason": "llm.response.finish_reason",
        "reasoning_tokens": "llm.usage.reasoning_tokens",
        "total_tokens": "llm.usage.total_tokens",
        "tags": "traceloop.association.properties.*",
    },
    kinds={"completion": "llm", "workflow": "other", "task": "other", "rerank": "other"},
    plumbing=("traceloop.",),
)
