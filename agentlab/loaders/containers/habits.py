"""Chat logs that write agents and tool calls as plain text or as the user's words."""

import re

from agentlab.loaders.messages import read_call
from agentlab.loaders.model import Message
from agentlab.loaders.text import from_repr

# The end tag is optional, so that a text full of start tags is still read in one pass.
_TAGGED = re.compile(r"<(think|tool_call|tool_response)>\s*(.*?)(?:</\1>|\Z)", re.DOTALL)


def recast_agents(messages: list[Message]) -> None:
    """A group chat, seen from one of its agents, gives the others the role of user."""
    users = [message for message in messages if message.role == "user" and message.name]
    agents = {message.name for message in messages if message.role == "assistant"}
    for message in users:
        if message.name in agents or (not agents and message.name != users[0].name):
            message.role = "assistant"


def untagged(message: Message) -> list[Message]:
    """Read the thoughts, calls and results that open models put between tags."""
    text = message.text or ""
    if "</t" not in text or message.role == "system":
        return [message]
    if message.role == "assistant":
        message.text = _TAGGED.sub(lambda match: _take(match, message), text).strip() or None
    elif text.lstrip().startswith("<tool_response>"):
        bodies = (match[2].strip() for match in _TAGGED.finditer(text))
        return [Message("tool", body, None, message.call_id, message.name) for body in bodies]
    return [message]


def _take(match: re.Match[str], reply: Message) -> str:
    """Move a thought or a call out of a reply's text. Return what stays in its place."""
    tag, body = match[1], match[2].strip()
    if tag == "think":
        reply.reason = reply.reason or body or None
    elif tag == "tool_call" and type(call := from_repr(body)) is dict and "name" in call:
        reply.calls = [*(reply.calls or ()), read_call(call)]
    else:
        return match[0]
    return ""


def read_command(reply: Message, command: str, following: Message | None) -> None:
    """A coding agent's ``action`` is a shell command, whose output comes back as the user's."""
    reply.calls = [(None, command.split()[0], command)]
    if following and following.role == "user":
        following.role = "tool"
