"""Chat messages in every provider's and framework's shape, read into one."""

from typing import Any

import msgspec

from agentlab.loaders.model import Call, Message
from agentlab.loaders.records import first
from agentlab.loaders.text import as_text, decode, parsed
from agentlab.loaders.values import lookup

_ROLE_WORDS = {
    "user": "user human customer client humanmessage 用户 客户",
    "assistant": "assistant ai model bot gpt agent chatbot aimessage aimessagechunk 助手 客服",
    "system": "system developer systemmessage",
    "tool": "tool function observation ipython environment toolmessage function_response",
}
_ROLES = lookup(_ROLE_WORDS)
_SPEAKER_KEYS = ("role", "from", "speaker", "sender", "author", "source", "agent")
_CONTENT_KEYS = ("content", "parts", "contents", "text", "value", "message", "refusal")
_RESULT_KEYS = ("response", "result", "content", "output")
_CALL_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "action")

_TEXTS = {"text", "input_text", "output_text", "summary_text", "refusal"}
_THOUGHTS = {"thinking", "reasoning", "reasoning_text", "redacted_thinking"}
_CALLS = {"tool_call", "tool_use", "function_call", "tool-call", "functionCall", "toolUse"}
_CALLS |= {"server_tool_use", "mcp_tool_use", "custom_tool_call", "computer_call"}
_RESULTS = {"tool_call_response", "tool_result", "function_call_output", "tool-result"}
_RESULTS |= {"function_response", "functionResponse", "toolResult", "mcp_tool_result"}
_RESULTS |= {"custom_tool_call_output", "computer_call_output", "web_search_tool_result"}
#: Tools that the Responses API runs itself: one item holds the call and its result.
_HOSTED = {"web_search_call", "file_search_call", "code_interpreter_call", "mcp_call"}
_ITEMS = _THOUGHTS | _CALLS | _RESULTS | _HOSTED
#: AutoGen's messages whose content lists calls or results.
_EVENTS = {"ToolCallRequestEvent": "tool_call", "ToolCallExecutionEvent": "tool_result"}

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def is_message(value: Any) -> bool:
    """Tell whether a value is certainly a chat message."""
    if type(value) is not dict:
        return False
    value = _unwrapped(value)
    if "role" in value:
        return "tool_calls" in value or any(key in value for key in _CONTENT_KEYS)
    kind = value.get("type")
    return type(kind) is str and (kind in _ITEMS or (kind.lower() in _ROLES and "content" in value))


def read_messages(value: Any, role: str) -> list[Message]:
    """Read one message or a list of them. ``role`` is for those that name none."""
    if type(value) is not list:
        value = [] if value is None else [value]
    messages: list[Message] = []
    for item in value:
        if type(item) is dict:
            _read_message(item, role, messages)
        elif type(item) is not list:
            messages.append(Message(role, as_text(item)))
        elif len(item) == 2 and type(item[0]) is str and item[0] in _ROLES:
            messages.append(Message(_ROLES[item[0]], content_text(item[1])))
        else:
            messages += read_messages(item, role)
    return messages


class Histories:
    """Reads JSON lists of messages. Models are resent them, so each is read only once."""

    def __init__(self) -> None:
        self._known: dict[bytes, list[Message]] = {}
        self._latest: dict[str, tuple[str, list[Message]]] = {}  # how each trace's next may start

    def read(self, text: str, trace_id: str) -> list[Message] | None:
        """Return the messages in a text, or None if it is not a JSON list."""
        start, messages = self._latest.get(trace_id, ("[", []))
        if not text.startswith(start):
            start, messages = "[", []
        try:
            items = _split("[" + text[len(start) :])
        except (ValueError, RecursionError):
            return None
        messages = messages.copy()
        for item in map(bytes, items):
            if (known := self._known.get(item)) is None:
                known = self._known[item] = read_messages([decode(item)], "user")
            messages += known
        if items and text[-1] == "]":
            self._latest[trace_id] = text[:-1] + ",", messages
        return messages.copy()


def _unwrapped(item: dict[str, Any]) -> dict[str, Any]:
    """Take off LangChain's two envelopes, and that of a choice."""
    if "lc" in item and type(inner := item.get("kwargs")) is dict:
        return {"type": str(item["id"][-1]).lower(), **inner}
    if "type" in item and type(inner := item.get("data")) is dict:
        return {"type": item["type"], **inner}
    if "role" not in item and type(inner := item.get("message")) is dict:
        return _unwrapped(inner)
    return item


def _read_message(item: dict[str, Any], role: str, messages: list[Message]) -> None:
    """Append a message, after the tool results that it carries."""
    if (known := _ROLES.get(item.get("role", ""))) is not None:
        message = Message(known)
    else:
        item = _unwrapped(item)
        item = _as_parts(item)
        message = _speaker(item, role)
    before = len(messages)
    content = item.get("content") or item.get("parts") or first(item, _CONTENT_KEYS)
    if message.role == "user" and item.get("tool_call_id"):
        message.role = "tool"
    elif type(content) is str and content.startswith('[{"type":') and message.role != "tool":
        content = _blocks(content)
    if type(content) is str:
        message.text = content or None
    elif content is not None:
        _read_content(content, message, messages)
    if len(item) > 2 or content is None:
        _read_extras(item, message)
    if len(messages) == before or message.text or message.calls:
        # A hosted tool's result follows the call in the same message.
        messages.insert(before if message.calls else len(messages), message)


def _as_parts(item: dict[str, Any]) -> dict[str, Any]:
    """Rewrite an item that stands for calls, results or thoughts as a message with such parts."""
    kind, speaker = item.get("type"), item.get("role") or item.get("from")
    content = first(item, _CONTENT_KEYS)
    if kind in _ITEMS:
        return {"role": "assistant", "parts": [item]}
    if kind in _EVENTS:
        parts = [{**part, "type": _EVENTS[kind]} for part in content]
        return {"role": "assistant", "name": item.get("source"), "parts": parts}
    if speaker in _THOUGHTS:
        return {"role": "assistant", "reasoning": content}
    if speaker in _CALLS:
        return {"role": "assistant", "tool_calls": content}
    return item


def _blocks(text: str) -> Any:
    """Flat attributes hold a message's content blocks as JSON text."""
    blocks = parsed(text)
    return blocks if type(blocks) is list and str(blocks[0]["type"]) in _TEXTS | _ITEMS else text


def _speaker(item: dict[str, Any], default: str) -> Message:
    """A role that is not one of the usual words is the name of an agent."""
    speaker = as_text(first(item, _SPEAKER_KEYS))
    role = _ROLES.get(str(speaker or item.get("type")).strip().lower())
    if role is None and item.get("tool_call_id"):
        role = "tool"
    if role is None and (speaker := speaker or as_text(item.get("name"))):
        return Message("assistant", name=speaker)
    return Message(role or ("assistant" if item.get("tool_calls") else default))


def _read_extras(item: dict[str, Any], message: Message) -> None:
    message.name = as_text(item.get("name")) or message.name
    if message.role == "tool":
        message.text = _unquoted(message.text)
        message.call_id = as_text(first(item, _CALL_ID_KEYS) or _only(item.get("tool_call_ids")))
        message.error = _stated_error(item, message.text)
    elif message.role == "assistant":
        extra = item.get("additional_kwargs") or item
        calls = parsed(item.get("tool_calls") or extra.get("tool_calls"))
        if single := extra.get("function_call"):
            calls = calls or [single]
        # LangChain lists Anthropic's calls both here and among the content blocks.
        if calls:
            message.calls = [
                read_call(call) for call in ([calls] if type(calls) is dict else calls)
            ]
        thought = extra.get("reasoning_content") or item.get("reasoning") or item.get("thought")
        message.reason = message.reason or content_text(thought)
        message.text = message.text or as_text(item.get("refusal"))
        message.error = as_text(item.get("error") or None)


def _only(items: Any) -> Any:
    return items[0] if type(items) is list and len(items) == 1 else None


def _read_content(content: Any, message: Message, results: list[Message]) -> None:
    parts = content if type(content) is list else [content]
    if message.role == "tool" and not _are_parts(parts):
        message.text = as_text(content)
        return
    for part in parts:
        if type(part) is not dict:
            text = as_text(part)
        elif part.get("type") == "text":
            text = as_text(part.get("content") or part.get("text"))
        else:
            text = _read_part(part, message, results)
        if text:
            message.text = f"{message.text}\n{text}" if message.text else text


def _are_parts(parts: list[Any]) -> bool:
    """Tell content blocks from a tool's own data, which may have a ``type`` or ``text`` too."""
    return bool(parts) and all(
        type(part) is dict
        and (
            str(part.get("type")) in _RESULTS
            or (part.get("type") in ("text", "input_text") and ("text" in part or len(part) == 2))
            or (part.get("type") in ("image", "image_url", "input_image") and len(part) <= 4)
            or (len(part) == 1 and not _RESULTS.isdisjoint(part))
        )
        for part in parts
    )


def _read_part(part: dict[str, Any], message: Message, results: list[Message]) -> str | None:
    """Put a part where it belongs, and return it if it is text."""
    kind = part.get("type")
    if kind is None:  # Gemini and Bedrock name a part by its key
        kind = next((key for key in part if key in _ITEMS and part[key]), None)
        if kind is not None and type(part[kind]) is dict:
            part = part[kind]
        elif part.get("text") is not None:
            kind = "thinking" if part.get("thought") else "text"
    if kind in _CALLS:
        message.calls = [*(message.calls or ()), read_call(part)]
    elif kind in _RESULTS:
        results.append(_result(part))
    elif kind in _HOSTED:
        call = read_call({"name": kind.removesuffix("_call"), **part})
        message.calls = [*(message.calls or ()), call]
        results.append(_result({"output": part.get("results"), **part}))
    elif kind in _THOUGHTS:
        thought = content_text(first(part, ("thinking", "reasoning", "text", "content", "summary")))
        message.reason = "\n".join(filter(None, (message.reason, thought))) or None
    elif kind in _TEXTS:
        return as_text(first(part, _CONTENT_KEYS))
    elif medium := _medium(
        str(part.get("modality") or kind or (len(part) == 1 and next(iter(part))))
    ):
        return f"[{medium}]"
    else:
        return as_text(part)
    return None


def _medium(kind: str) -> str | None:
    media = ("image", "audio", "video", "file", "document", "blob", "inline")
    return next((medium for medium in media if medium in kind.split("_")), None)


def read_call(call: dict[str, Any]) -> Call:
    function = call.get("function")
    if type(function) is dict:
        name = function.get("name")
    else:
        function, name = call, call.get("name") or call.get("toolName") or function
    arguments = as_text(first(function, _ARGUMENT_KEYS))
    return as_text(first(call, _CALL_ID_KEYS)), as_text(name), arguments


def _result(part: dict[str, Any]) -> Message:
    text = _unquoted(content_text(first(part, _RESULT_KEYS)))
    call_id = as_text(first(part, _CALL_ID_KEYS))
    name = as_text(part.get("name") or part.get("toolName"))
    return Message("tool", text, None, call_id, name, None, _stated_error(part, text))


def _unquoted(text: str | None) -> str | None:
    """Apps pass every result through ``json.dumps``, even one that is text already."""
    return as_text(parsed(text)) if text and text[0] == '"' else text


def _stated_error(item: dict[str, Any], text: str | None) -> str | None:
    error = item.get("error")
    if error and error is not True:
        return as_text(error)
    failed = error or item.get("is_error") or item.get("isError")
    return (text or "error") if failed or item.get("status") in ("error", "failed") else None


def content_text(content: Any) -> str | None:
    """Return the text of content blocks, and any other value as it is or as JSON."""
    if type(content) is list and all(type(part) is dict for part in content):
        texts = all(str(part.get("type")) in _TEXTS or set(part) == {"text"} for part in content)
        if content and (texts or _are_parts(content)):
            message = Message("user")
            _read_content(content, message, [])
            return message.text or as_text(content)
    return as_text(content)


def tools_message(tools: Any) -> Message | None:
    """Write tool definitions of any shape as one message."""
    tools = parsed(tools)
    if type(tools) is not list:
        return None
    definitions: list[dict[str, Any]] = []
    for tool in map(parsed, tools):
        if type(tool) is dict:
            tool = parsed(tool.get("json_schema", tool))
        if type(tool) is dict:
            inner = tool.get("function") or tool.get("toolSpec") or tool
            definitions += map(_definition, inner.get("function_declarations") or [inner])
    return Message("tools", as_text(definitions)) if definitions else None


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    keys = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
    return {
        "name": tool.get("name") or tool.get("type"),
        "description": tool.get("description"),
        "parameters": parsed(first(tool, keys)),
    }
