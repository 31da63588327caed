"""OpenInference, as Arize's instrumentors and Phoenix write it."""

from agentlab.loaders.dialects.base import Dialect

OPENINFERENCE = Dialect(
    "openinference",
    {
        "kind": "openinference.span.kind",
        "input": ("input.value", "reranker.query"),
        "output": "output.value",
        "model": ("llm.model_name", "embedding.model_name"),
        "provider": ("llm.provider", "llm.system"),
        "parameters": "llm.invocation_parameters",
        "tools": "llm.tools.*",
        "input_messages": ("llm.input_messages.*", "llm.prompts"),
        "output_messages": "llm.output_messages.*",
        "finish_reason": "llm.finish_reason",
        "input_tokens": "llm.token_count.prompt",
        "output_tokens": "llm.token_count.completion",
        "cached_tokens": "llm.token_count.prompt_details.cache_read",
        "cache_write_tokens": "llm.token_count.prompt_details.cache_write",
        "reasoning_tokens": "llm.token_count.completion_details.reasoning",
        "total_tokens": "llm.token_count.total",
        "cost": "llm.cost.total",
        "tool_name": "tool.name",
        "call_id": ("tool.id", "tool_call.id"),
        "documents": "retrieval.documents.*",
        "labels": "tag.tags",
    },
    kinds={
        **dict.fromkeys(("chain", "embedding", "reranker", "guardrail", "evaluator"), "other"),
        "prompt": "other",
        "retriever": "retrieval",
    },
    ignored=("input.mime_type", "output.mime_type", "embedding.embeddings.*"),
    plumbing=("llm.", "tool.", "openinference.", "embedding.", "reranker.", "graph."),
)
