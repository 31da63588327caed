"""A model call: its prompt, its reply and its usage."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from agentlab.loaders.dialects.base import Fields
from agentlab.loaders.messages import (
    Histories,
    content_text,
    is_message,
    read_messages,
    tools_message,
)
from agentlab.loaders.model import DROPPED, Event, Message, Row, Span
from agentlab.loaders.records import first
from agentlab.loaders.text import as_text, looks_like_json, parsed
from agentlab.loaders.tools import arguments
from agentlab.loaders.usage import read_usage
from agentlab.loaders.values import lookup, microseconds, number

_PROMPT_KEYS = ("messages", "input", "contents", "prompt", "prompts")
_SYSTEM_KEYS = ("system", "instructions", "system_instruction")
_REPLY_KEYS = ("choices", "generations", "candidates", "output")
_FINISH_KEYS = ("finish_reason", "stop_reason", "finishReason", "stopReason")
_USAGE_KEYS = ("usage", "usage_metadata", "usageMetadata", "token_usage", "models_usage")
_RESPONSE_KEYS = {
    *_FINISH_KEYS,
    *_USAGE_KEYS,
    *_REPLY_KEYS[:3],
    "object",
    "role",
    "generation_info",
}
#: The Agents SDK gives every streamed chat completion this id.
_PLACEHOLDER_ID = "__fake_id__"
_FINISH_WORDS = {
    "stop": "end_turn stop_sequence complete completed",
    "tool_calls": "tool_call tool_use function_call tool-calls",
    "length": "max_tokens max_output_tokens",
    "content_filter": "safety refusal content-filter",
}
_FINISHES = lookup(_FINISH_WORDS)

#: Events that hold one message each, in the older GenAI conventions.
PROMPT_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
REPLY_EVENT = "gen_ai.choice"
#: Events that hold what is otherwise an attribute.
DETAIL_EVENTS = (
    "gen_ai.client.inference.operation.details",
    "gen_ai.content.prompt",
    "gen_ai.content.completion",
)
_FIRST_TOKEN_EVENTS = {"llm.content.completion.chunk", "gen_ai.content.completion.chunk"}
_FIRST_TOKEN_EVENTS |= {"new_token", "First Token Stream Event"}


def read_llm(row: Row, span: Span, fields: Fields, histories: Histories) -> None:
    """Fill a row from the span of a model call."""
    if span.events:
        _read_events(span, fields)
    _read_request(row, span, fields, histories)
    row.response_id = as_text(fields.response_id)
    row.finish_reason = finish_reason(fields.finish_reason)
    if fields.token_stream is not None:
        row.token_stream = token_stream(fields.token_stream)
    replies = None if fields.output_messages is None else parsed(fields.output_messages)
    if row.finish_reason is None and type(replies) is list and replies and type(replies[0]) is dict:
        read_details(row, replies[0])
    if fields.output is not None:
        whole = read_response(row, parsed(fields.output))
        replies = whole if replies is None else replies
    _set_reply(row, read_messages(replies, "assistant"))
    row.first_token_ms = _first_token_ms(span, fields)


def _read_events(span: Span, fields: Fields) -> None:
    prompt = [
        _event_message(event, PROMPT_EVENTS[event.name])
        for event in span.events
        if event.name in PROMPT_EVENTS
    ]
    replies = [_event_message(e, "assistant") for e in span.events if e.name == REPLY_EVENT]
    fields.input_messages = fields.input_messages or prompt or None
    fields.output_messages = fields.output_messages or replies[:1] or None
    times = (event.time for event in span.events if event.name in _FIRST_TOKEN_EVENTS)
    fields.first_token_time = fields.first_token_time or next(times, None)


def _event_message(event: Event, role: str) -> dict[str, Any]:
    body = parsed(event.attributes.get("gen_ai.event.content")) or event.attributes
    inner = parsed(body.get("message"))
    if type(inner) is dict:
        return {"role": role, **body, "message": None, **inner}
    return {"role": role, **body}


def _read_request(row: Row, span: Span, fields: Fields, histories: Histories) -> None:
    sent = fields.input_messages
    # Past the SDK's limit on attributes, only the raw request still has every message.
    if fields.input is not None and (sent is None or DROPPED in span.attributes):
        sent = arguments(fields.input)
    is_list = type(sent) is str and sent[:1] == "["
    messages = histories.read(sent, span.trace_id) if is_list else None
    if messages is None:
        sent = parsed(sent)
        if type(sent) is dict and not is_message(sent):
            sent = _open_request(row, sent, fields)
        if type(sent) is str and looks_like_json(sent):  # cut off, or of an unknown shape
            row.input, sent = sent, None
        messages = read_messages(sent, "user")
    if fields.parameters is not None and type(options := parsed(fields.parameters)) is dict:
        _open_request(row, options, fields)
    if fields.tools is None and messages and messages[-1].role == "tool":
        messages = _without_definitions(messages, fields)
    if messages and not _lost_its_end(span, fields):
        row.query, row.input = newest(messages)
    row.prompt = [*preamble(fields.tools, fields.system), *messages] or None


def _lost_its_end(span: Span, fields: Fields) -> bool:
    """Tell whether the SDK's limit took the latest messages, so that an old one looks new.

    The kind is recorded before the prompt and the reply after it, which shows the end that went.
    """
    has_rest = fields.input or fields.output or fields.output_messages
    return DROPPED in span.attributes and fields.kind is not None and not has_rest


def _open_request(row: Row, request: dict[str, Any], fields: Fields) -> Any:
    """Note a request's model, tools and instructions, and return its messages."""
    config = request.get("config")
    options = request | config if type(config) is dict else request
    row.model = row.model or as_text(options.get("model") or options.get("model_name"))
    fields.tools = fields.tools or options.get("tools") or options.get("functions")
    fields.system = fields.system or first(options, _SYSTEM_KEYS)
    sent = first(request, _PROMPT_KEYS)
    return as_text(request or None) if sent is None else sent


def _without_definitions(messages: list[Message], fields: Fields) -> list[Message]:
    """Langfuse's LangChain handler appends the tools on offer as if they were tool results."""
    tools = []
    while messages and messages[-1].role == "tool" and messages[-1].call_id is None:
        tool = parsed(messages[-1].text)
        if type(tool) is not dict or not ("function" in tool or "input_schema" in tool):
            break
        tools.append(tool)
        messages.pop()
    fields.tools = tools[::-1]
    return messages


def preamble(tools: Any, system: Any) -> Sequence[Message]:
    """Return the messages for a request's tool definitions and separate instructions."""
    if tools is None and system is None:
        return ()
    return _preamble(as_text(tools), as_text(system))


@lru_cache(maxsize=64)
def _preamble(tools: str | None, system: str | None) -> Sequence[Message]:
    instructions = parsed(system)
    if type(instructions) is list and all(type(line) is str for line in instructions):
        instructions = "\n".join(instructions)
    text = content_text(instructions)
    return [
        message for message in (tools_message(tools), text and Message("system", text)) if message
    ]


def newest(messages: list[Message]) -> tuple[str | None, str | None]:
    """Return the user's latest message and all new text, of what follows the last reply."""
    query = text = None
    for message in reversed(messages):
        if message.role == "assistant":
            break
        if message.text and message.role != "system":
            text = message.text if text is None else f"{message.text}\n{text}"
            if query is None and message.role == "user":
                query = message.text
    return query, text


def read_response(row: Row, response: Any) -> Any:
    """Note what a provider's whole response says about the call, and return its messages."""
    while type(response) is list and len(response) == 1:
        response = response[0]
    if type(response) is not dict:
        is_chat = type(response) is list and any(map(is_message, response))
        return response if is_chat else as_text(response or None)
    read_details(row, response)
    if is_message(response):
        return response
    for key in _REPLY_KEYS:
        if (inner := response.get(key)) and (type(inner) is list or len(response) == 1):
            # Of several choices, the app uses the first.
            return read_response(row, inner if key == "output" else inner[:1])
    for key in ("message", "content"):
        if type(response.get(key)) is dict:
            return read_response(row, response[key])
    known = _is_response(response) or response.keys() <= {"text", "content", "parts", "type"}
    return response if known else as_text(response)


def _is_response(item: dict[str, Any]) -> bool:
    """A model's structured answer may have a ``model`` or a ``text`` too."""
    return not _RESPONSE_KEYS.isdisjoint(item)


def read_details(row: Row, item: dict[str, Any]) -> None:
    """Fill what a row lacks from a response, one of its choices, or a message."""
    for key in ("kwargs", "response_metadata", "generation_info", "llm_output"):
        if key in item and type(item[key]) is dict:
            read_details(row, item[key])
    if row.finish_reason is None:
        cut = item.get("incomplete_details")
        stated = cut.get("reason") if type(cut) is dict else first(item, _FINISH_KEYS)
        row.finish_reason = finish_reason(stated)
    if (model := item.get("model") or item.get("model_name")) and _is_response(item):
        row.model = as_text(model)
        if item.get("id") != _PLACEHOLDER_ID:
            row.response_id = row.response_id or as_text(item.get("id"))
    if row.cached_tokens is None or row.reasoning_tokens is None:
        read_usage(row, first(item, _USAGE_KEYS))
    if row.token_stream is None and item.get("logprobs"):
        row.token_stream = token_stream(item["logprobs"])


def finish_reason(value: Any) -> str | None:
    """Spell a finish reason one way, whoever recorded it."""
    value = parsed(value)
    if type(value) is list:
        value = value[0] if value else None
    if type(value) is not str or not value:
        return None
    word = value.lower()
    return _FINISHES.get(word, word)


def token_stream(logprobs: Any) -> list[tuple[str | None, float | None]] | None:
    """Read tokens and their log probabilities."""
    logprobs = parsed(logprobs)
    if type(logprobs) is dict:
        pairs = zip(
            logprobs.get("tokens") or (), logprobs.get("token_logprobs") or (), strict=False
        )
        logprobs = logprobs.get("content") or list(pairs)
    if type(logprobs) is not list:
        return None
    return [_token(entry) for entry in logprobs] or None


def _token(entry: Any) -> tuple[str | None, float | None]:
    if type(entry) is dict:
        entry = entry.get("token"), entry.get("logprob")
    if type(entry) in (list, tuple):  # redaction leaves a token empty, which is not unknown
        return entry[0] if entry[0] == "" else as_text(entry[0]), number(entry[1])
    return (entry, None) if type(entry) is str else (None, number(entry))


def _set_reply(row: Row, replies: list[Message]) -> None:
    """The Responses API gives thoughts, text and each call as items of their own."""
    for reply in replies:
        if reply.role != "tool":
            add_reply(row, reply)


def add_reply(row: Row, reply: Message) -> None:
    """Add an assistant's message to the row of a model call."""
    if reply.text:
        row.output = f"{row.output}\n{reply.text}" if row.output else reply.text
    if reply.calls:
        row.calls = row.calls + reply.calls if row.calls else reply.calls
    if reply.reason and not row.reason:
        row.reason = reply.reason


def _first_token_ms(span: Span, fields: Fields) -> float | None:
    if fields.first_token_seconds is not None and (seconds := number(fields.first_token_seconds)):
        return seconds * 1000
    if fields.first_token_time is not None and span.start:
        moment = microseconds(parsed(fields.first_token_time))
        return None if moment is None else (moment - span.start) / 1000
    return None if fields.first_token_ms is None else number(fields.first_token_ms)
