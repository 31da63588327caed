"""Agents, chains and other spans around the real work: this turn's query and answer, if shown."""

import re
from typing import Any

from agentlab.loaders.dialects.base import Fields
from agentlab.loaders.messages import is_message, read_messages
from agentlab.loaders.model import Message, Row
from agentlab.loaders.records import first
from agentlab.loaders.steps.llm import newest
from agentlab.loaders.text import as_text, looks_like_json, parsed
from agentlab.loaders.tools import arguments

_QUERY_KEYS = (
    *("query", "question", "user_query", "user_input", "user_message", "input"),
    *("message", "prompt", "user_prompt", "task", "text", "inputs"),
)
_ANSWER_KEYS = (
    *("answer", "final_answer", "final_output", "output", "response", "reply"),
    *("result", "text", "content", "outputs"),
)
_ANSWER_ENDINGS = ("_answer", "_reply", "_response")
_ID = re.compile(r"[A-Za-z_:-]*\d[A-Za-z0-9_:-]*")
#: What is recorded of a stream, a framework's result object, or nothing at all.
_REPR = re.compile(r"<[\w. ]+>|<[\w. <>]+ at 0x\w+>|[A-Z]\w+\(\w+=.*|None|null", re.DOTALL)
_DEEPEST_HISTORY = 4


def read_wrapper(row: Row, fields: Fields, *, outermost: bool) -> None:
    """Fill a row from a wrapper's span. Only an outermost one speaks for its trace."""
    given, made = fields.input, fields.output
    if given is not None:
        given = parsed(arguments(given))
        row.input = as_text(_without_history(given))
    if made is not None:
        made = parsed(made)
        row.output = as_text(_without_history(made))
    if not outermost:
        return
    row.query = _query(given)
    if row.status != "error":
        row.answer = _answer(made)
    elif row.query is None:  # a first model call that fails may not record what it was sent
        row.query = _query(parsed(fields.history))


def query_in(value: Any) -> str | None:
    """Return the user's new message, if a run's input shows it."""
    return _query(parsed(arguments(parsed(value))))


def answer_in(value: Any) -> str | None:
    """Return this turn's reply, if a run's output shows it."""
    return _answer(parsed(value))


def _messages(value: Any) -> list[Message] | None:
    if type(value) is list and value:
        last = value[-1]
        paired = type(last) is list and len(last) == 2 and last[0] in ("user", "human")
        if paired or is_message(last):
            return read_messages(value, "user")
    return read_messages(value, "user") if is_message(value) else None


def _without_history(value: Any, depth: int = 0) -> Any:
    """Keep only the latest of each list of messages, so that a conversation costs linear space."""
    if type(value) not in (dict, list) or depth > _DEEPEST_HISTORY:
        return value
    if messages := _messages(value):
        last = messages[-1]
        return newest(messages)[1] or last.text or [name for _, name, _ in last.calls or ()] or None
    if type(value) is list:
        return [_without_history(item, depth + 1) for item in value]
    if value.keys() == {"messages"}:
        return _without_history(value["messages"], depth + 1)
    return {key: _without_history(item, depth + 1) for key, item in value.items()}


def _query(value: Any, depth: int = 0) -> str | None:
    if type(value) is str:
        return None if _ID.fullmatch(value) else _speech(value)
    if messages := _messages(value):
        return newest(messages)[0]
    if type(value) is not dict or depth > _DEEPEST_HISTORY:
        return None
    if value.keys() == {"args", "kwargs"} and type(args := value["args"]) is list:
        only = args[0] if len(args) == 1 else None
        return _query(value["kwargs"], depth + 1) or _query(only, depth + 1)
    found = (_query(value.get(key), depth + 1) for key in ("messages", *_QUERY_KEYS))
    return next(filter(None, found), None)


def _answer(value: Any, depth: int = 0) -> str | None:
    if type(value) is str:
        return _speech(value)
    if messages := _messages(value):
        last = messages[-1]
        return last.text if last.role == "assistant" and not last.calls else None
    if type(value) is not dict or depth > _DEEPEST_HISTORY:
        return None
    stated = _answer(first(value, _ANSWER_KEYS), depth + 1)
    named = (text for key, text in value.items() if key.endswith(_ANSWER_ENDINGS))
    return stated or _answer(value.get("messages") or next(named, None), depth + 1)


def _speech(text: str) -> str | None:
    return None if _REPR.fullmatch(text) or looks_like_json(text) else text or None
