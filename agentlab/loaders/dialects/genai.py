"""OpenTelemetry's GenAI conventions, current and older, with pydantic-ai's additions."""

from agentlab.loaders.dialects.base import Dialect

_USAGE = "gen_ai.usage."

GENAI = Dialect(
    "genai",
    {
        "kind": "gen_ai.operation.name",
        "input": ("gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "tool_arguments"),
        "output": ("gen_ai.tool.call.result", "tool_response", "final_result"),
        "model": ("gen_ai.response.model", "gen_ai.request.model"),
        "provider": ("gen_ai.provider.name", "gen_ai.system"),
        "system": "gen_ai.system_instructions",
        "tools": "gen_ai.tool.definitions",
        "input_messages": ("gen_ai.input.messages", "gen_ai.prompt.*", "gen_ai.prompt"),
        "output_messages": ("gen_ai.output.messages", "gen_ai.completion.*", "gen_ai.completion"),
        "response_id": "gen_ai.response.id",
        "finish_reason": ("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"),
        "token_stream": "gen_ai.response.logprobs",
        "first_token_seconds": (
            "gen_ai.response.time_to_first_chunk",
            "gen_ai.server.time_to_first_token",
        ),
        "input_tokens": (_USAGE + "input_tokens", _USAGE + "prompt_tokens"),
        "output_tokens": (_USAGE + "output_tokens", _USAGE + "completion_tokens"),
        "cached_tokens": (
            _USAGE + "cache_read.input_tokens",
            _USAGE + "cache_read_input_tokens",
            _USAGE + "details.cache_read_tokens",
            _USAGE + "details.cache_read_input_tokens",
            _USAGE + "input_tokens.cached",
        ),
        "cache_write_tokens": (
            _USAGE + "cache_creation.input_tokens",
            _USAGE + "cache_write.input_tokens",
            _USAGE + "cache_creation_input_tokens",
            _USAGE + "cache_write_input_tokens",
            _USAGE + "details.cache_write_tokens",
        ),
        "reasoning_tokens": (
            _USAGE + "reasoning.output_tokens",
            _USAGE + "reasoning_tokens",
            _USAGE + "details.reasoning_tokens",
        ),
        "total_tokens": _USAGE + "total_tokens",
        "cost": ("operation.cost", _USAGE + "cost"),
        "tool_name": "gen_ai.tool.name",
        "call_id": "gen_ai.tool.call.id",
        "documents": "gen_ai.retrieval.documents",
        "conversation_id": "gen_ai.conversation.id",
        "agent": "gen_ai.agent.name",
        "version": "gen_ai.agent.version",
        "history": "pydantic_ai.all_messages",
    },
    kinds={
        **dict.fromkeys(("chat", "text_completion", "generate_content"), "llm"),
        **dict.fromkeys(("embeddings", "create_agent", "invoke_workflow"), "other"),
        "execute_tool": "tool",
        "invoke_agent": "agent",
    },
    ignored=("all_messages_events", "model_request_parameters", "logfire.json_schema"),
    plumbing=("gen_ai.", "pydantic_ai.", "logfire.", "openai.", "model_name"),
)
