"""What a dialect is, and the fields that it can name."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from agentlab.errors import AgentlabError
from agentlab.schema import KINDS


class Fields(msgspec.Struct, gc=False):
    """A span's attributes by their meaning. Text that holds JSON is as good as the value."""

    kind: Any = None  # a word in some dialect's kinds
    name: Any = None
    input: Any = None  # of any step: text, arguments, or a whole request
    output: Any = None
    error: Any = None
    error_type: Any = None
    level: Any = None  # ERROR marks a failure
    reason: Any = None

    model: Any = None
    provider: Any = None
    parameters: Any = None  # of the request; may hold the model and the tools
    system: Any = None
    tools: Any = None
    input_messages: Any = None
    output_messages: Any = None
    response_id: Any = None
    finish_reason: Any = None
    token_stream: Any = None
    first_token_seconds: Any = None
    first_token_ms: Any = None
    first_token_time: Any = None

    input_tokens: Any = None
    output_tokens: Any = None
    cached_tokens: Any = None
    cache_write_tokens: Any = None
    reasoning_tokens: Any = None
    total_tokens: Any = None
    usage: Any = None  # a provider's usage object
    cost: Any = None

    tool_name: Any = None
    call_id: Any = None
    documents: Any = None

    conversation_id: Any = None
    user_id: Any = None
    agent: Any = None
    version: Any = None
    scenario: Any = None
    weight: Any = None
    outcome: Any = None
    query: Any = None
    answer: Any = None
    history: Any = None  # a run's messages up to its end, read only if it failed
    labels: Any = None  # a list of words
    tags: Any = None  # a map that describes the trace, on whichever span
    metadata: Any = None  # a map that describes the span; on a root, the trace


FIELDS: tuple[str, ...] = Fields.__struct_fields__


@dataclass(frozen=True)
class Dialect:
    """The attribute names under which one kind of instrumentation records its spans.

    Parameters
    ----------
    name
        Registering the same name again replaces the dialect.
    attributes
        For each field, such as ``model`` or ``input``, its attribute names, best first. A name
        that ends in ``.*`` gathers the attributes below it into lists and maps.
    kinds
        The step kind for each value of the ``kind`` attribute, in any letter case.
    ignored
        Attributes not to store, such as copies of the history. A final ``*`` matches any ending.
    plumbing
        Beginnings of attribute names that are stored, but never become tags.

    Examples
    --------
    >>> acme = Dialect("acme", {"kind": "acme.op", "model": "acme.engine"}, kinds={"ask": "llm"})
    """

    name: str
    attributes: Mapping[str, str | Sequence[str]]
    kinds: Mapping[str, str] = field(default_factory=dict)
    ignored: Sequence[str] = ()
    plumbing: Sequence[str] = ()

    def __post_init__(self) -> None:
        _check("field", list(self.attributes), FIELDS)
        _check("kind", list(self.kinds.values()), KINDS)


def _check(what: str, given: list[str], allowed: tuple[str, ...]) -> None:
    for word in given:
        if word not in allowed:
            choices = difflib.get_close_matches(word, allowed, n=1) or allowed
            raise AgentlabError(f"A dialect has no {what} {word!r}; use {' or '.join(choices)}.")
