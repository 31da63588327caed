"""The steps of a list of messages, with each tool call joined to its result."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders.messages import first, read_messages
from agentlab.loaders.model import Message, Row
from agentlab.loaders.steps.llm import add_reply, read_details
from agentlab.loaders.tools import set_result
from agentlab.loaders.values import amount, microseconds

#: Items of the Responses API that continue the model call before them.
_CONTINUED = ("function_call", "custom_tool_call", "computer_call")
_SYSTEM_MESSAGES = 16


def read_transcript(items: list[Any], prompt: Sequence[Message]) -> list[Row]:
    """Return the steps of a run, in order and still without a trace id."""
    for index, item in enumerate(items):
        if type(item) not in (dict, list):
            raise AgentlabError(f"message {index} is not an object with a role and content")
    messages = [read_messages([item], "user") for item in items]
    _recast_agents([message for group in messages for message in group])
    transcript = _Transcript(list(prompt))
    for index, item in enumerate(items):
        transcript.add(index, messages[index], item if type(item) is dict else {})
    for ordinal, row in enumerate(transcript.rows):
        row.ordinal = ordinal
    return transcript.rows


def _recast_agents(messages: list[Message]) -> None:
    """A group chat, seen from one of its agents, gives the others the role of user."""
    users = [message for message in messages if message.role == "user" and message.name]
    agents = {message.name for message in messages if message.role == "assistant"}
    for message in users:
        if message.name in agents or (not agents and message.name != users[0].name):
            message.role = "assistant"


class _Transcript:
    def __init__(self, prompt: list[Message]) -> None:
        self.rows: list[Row] = []
        self._prompt = prompt
        self._reply: Row | None = None  # the model call that the next item may continue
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
        only_thought = row is not None and row.reason and not row.output and not row.calls
        if row is None or not (item.get("type") in _CONTINUED or (only_thought and "type" in item)):
            row = self._reply = self._step("llm", message.name)
            row.prompt = self._prompt or None
            self._earlier.update((call.call_id, call) for call in self._latest if call.call_id)
            self._latest = []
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


def _set_times(row: Row, item: dict[str, Any]) -> None:
    if row.start_time is None:
        with suppress(AgentlabError):  # such as a time of day with no date
            row.start_time = microseconds(first(item, ("timestamp", "created_at")))
    if row.duration_ms is None:
        row.duration_ms = amount(item.get("duration_ms"))
