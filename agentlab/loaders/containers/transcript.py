"""The steps of a list of messages, with each tool call joined to its result."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders.containers import habits
from agentlab.loaders.messages import read_messages
from agentlab.loaders.model import Message, Row
from agentlab.loaders.steps.llm import add_reply, read_details
from agentlab.loaders.tools import set_result
from agentlab.loaders.values import amount, microseconds

#: Items of the Responses API that continue the model call before them.
_CONTINUED = ("function_call", "custom_tool_call", "computer_call")
_SYSTEM_MESSAGES = 16


def read_transcript(items: list[Any], prompt: Sequence[Message]) -> list[Row]:
    """Return the steps of a run, in order and still without a trace id."""
    details = [_details(index, item) for index, item in enumerate(items)]
    transcript = _Transcript(list(prompt))
    for index, messages in enumerate(_messages(items, details)):
        transcript.add(index, messages, details[index])
    for ordinal, row in enumerate(transcript.rows):
        row.ordinal = ordinal
    return transcript.rows


def _details(index: int, item: Any) -> dict[str, Any]:
    """Return a message's own fields, with those of the envelope that a log put around it."""
    if type(item) is dict:
        return item | inner if type(inner := item.get("message")) is dict else item
    if type(item) is list:
        return {}
    raise AgentlabError(f"message {index} is not an object with a role and content")


def _messages(items: list[Any], details: list[dict[str, Any]]) -> list[list[Message]]:
    """Return the messages in each item."""
    groups = [
        [part for message in read_messages([item], "") for part in habits.untagged(message)]
        for item in items
    ]
    every = [message for group in groups for message in group]
    if every and not any(message.role for message in every):
        raise AgentlabError("no message says who wrote it; give each a role")
    for message in every:
        message.role = message.role or "user"
    habits.recast_agents(every)
    for group, following, item in zip(groups, [*groups[1:], []], details, strict=False):
        if type(command := item.get("action")) is str and command.strip() and group:
            reply = group[-1]
            if reply.role == "assistant" and not reply.calls and "thought" in item:
                habits.read_command(reply, command.strip(), following[0] if following else None)
    return groups


class _Transcript:
    def __init__(self, prompt: list[Message]) -> None:
        self.rows: list[Row] = []
        self._prompt = prompt
        self._reply: Row | None = None  # the model call that the next item may continue
        self._item: dict[str, Any] = {}  # the latest item of that call
        self._latest: list[Row] = []  # the last model call's tool calls that await a result
        self._earlier: dict[str | None, Row] = {}  # older ones, which only an id can claim
        self._index = self._made = 0

    def add(self, index: int, messages: list[Message], details: dict[str, Any]) -> None:
        self._index, self._made = index, 0
        for message in messages:
            if message.role == "assistant":
                row = self._add_reply(message, details)
            elif message.role == "system":
                # A reminder at every turn must not make prompts grow without end.
                self._prompt = [*self._prompt[:_SYSTEM_MESSAGES], message]
                continue
            else:
                self._reply = None
                row = (
                    self._add_result(message) if message.role == "tool" else self._add_user(message)
                )
            if len(details) > 2:
                _set_times(row, details)

    def _step(self, kind: str, name: str | None) -> Row:
        step_id = f"m{self._index}.{self._made}" if self._made else f"m{self._index}"
        self._made += 1
        self.rows.append(Row("", step_id, None, kind, name, "ok", message_index=self._index))
        return self.rows[-1]

    def _add_user(self, message: Message) -> Row:
        row = self._step("user", message.name)
        row.input = message.text
        return row

    def _add_reply(self, message: Message, item: dict[str, Any]) -> Row:
        row = self._reply
        if row is None or not _continues(self._item, item):
            row = self._reply = self._step("llm", message.name)
            row.prompt = self._prompt or None
            self._earlier.update((call.call_id, call) for call in self._latest if call.call_id)
            self._latest = []
        self._item = item
        add_reply(row, message)
        if message.error:
            row.status, row.error = "error", message.error
        if len(item) > 2:
            read_details(row, item)
            row.cost = amount(item.get("cost"))
        for call_id, name, arguments in message.calls or ():
            call = self._step("tool", name)
            call.status, call.call_id, call.input = "skipped", call_id, arguments
            self._latest.append(call)
        return row

    def _add_result(self, message: Message) -> Row:
        row = self._call_for(message) or self._step("tool", message.name)
        row.name, row.call_id = row.name or message.name, row.call_id or message.call_id
        row.status, row.error = ("error", message.error) if message.error else ("ok", None)
        set_result(row, message.text)
        return row

    def _call_for(self, result: Message) -> Row | None:
        """Ids may be missing or reused, so the latest calls come first, and order settles ties."""
        waiting = self._latest
        same = [
            n for n, call in enumerate(waiting) if result.call_id and call.call_id == result.call_id
        ]
        if not same and result.call_id in self._earlier:
            return self._earlier.pop(result.call_id)
        candidates = same or range(len(waiting))
        named = (n for n in candidates if waiting[n].name == result.name)
        return waiting.pop(next(named, candidates[0])) if candidates else None


def _continues(before: dict[str, Any], item: dict[str, Any]) -> bool:
    """Tell whether two items in a row are parts of one reply."""
    if item.get("type") in _CONTINUED or before.get("type") == "reasoning":
        return True
    return "usage" in item and item.get("id") is not None and item["id"] == before.get("id")


def _set_times(row: Row, item: dict[str, Any]) -> None:
    if row.start_time is None and (time := item.get("timestamp") or item.get("created_at")):
        with suppress(AgentlabError):  # such as a time of day with no date
            row.start_time = microseconds(time)
    if row.duration_ms is None:
        row.duration_ms = amount(item.get("duration_ms"))
