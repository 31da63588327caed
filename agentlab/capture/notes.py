"""What an agent can say about the step or the run that it is in. None of this ever raises."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from opentelemetry import trace

#: The attribute that holds each id.
IDS = {
    "conversation_id": "gen_ai.conversation.id",
    "session_id": "gen_ai.conversation.id",
    "user_id": "user.id",
}
TOKENS = "agentlab.token_stream"
TOKENS_SPAN = "agentlab tokens"

_TAGS = "agentlab.tags"
_LONGEST = 1_000_000  # characters of one value

tracer = trace.get_tracer("agentlab")


def reason(text: str) -> None:
    """Record why the agent takes the current step.

    Examples
    --------
    >>> reason("The customer gave an order number, so look it up first.")
    """
    trace.get_current_span().set_attribute("agent.decision_basis", as_text(text))


def outcome(value: str | bool | float) -> None:
    """Record how the run ended: "success", "partial" or "failure", a boolean, or a reward up to 1.

    Examples
    --------
    >>> outcome("failure")
    """
    trace.get_current_span().set_attribute("agent.outcome", as_text(value))


def tag(**tags: Any) -> None:
    """Describe the run, from any of its steps.

    ``conversation_id``, ``user_id``, ``version`` and ``scenario`` fill their own columns.

    Examples
    --------
    >>> tag(version="v2", channel="web")
    """
    span = trace.get_current_span()
    span.set_attributes(ids_among(tags))
    if others := {name: value for name, value in tags.items() if name not in IDS}:
        with suppress(ValueError, TypeError):
            others = json.loads((getattr(span, "attributes", None) or {}).get(_TAGS, "{}")) | others
        span.set_attribute(_TAGS, as_text(others))


def tokens(stream: Any, logprobs: Sequence[float] | None = None) -> None:
    """Record the tokens of the model call that has just ended.

    Parameters
    ----------
    stream
        A list of texts or of (text, log probability) pairs, or an OpenAI choice's ``logprobs``.
    logprobs
        The log probability of each text.

    Examples
    --------
    >>> tokens(["Ship", "ped", "."], [-0.1, -0.01, -0.6])
    """
    if trace.get_current_span().is_recording():
        given = stream if logprobs is None else {"tokens": stream, "token_logprobs": logprobs}
        # The call's own span has ended, so these join it on their way out.
        tracer.start_span(TOKENS_SPAN, attributes={TOKENS: as_text(given)}).end()


def ids_among(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the attributes for those values that name the conversation or the user."""
    return {
        attribute: as_text(value).strip('"')
        for name, attribute in IDS.items()
        if (value := values.get(name)) is not None
    }


def as_text(value: Any) -> str:
    """Copy a value as it is now, as text or JSON."""
    if type(value) is str:
        return value[:_LONGEST]
    with suppress(Exception):
        return _encode(value).decode()[:_LONGEST]
    with suppress(Exception):  # it is slower, but takes lone surrogates and odd keys
        return json.dumps(value, default=_plain, skipkeys=True)[:_LONGEST]
    return f"<{type(value).__name__}>"


def _plain(value: Any) -> Any:
    """An unknown object gives only its type, since its repr may be slow or hold a password."""
    for method in ("model_dump", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    if isinstance(value, Mapping):
        return dict(value)
    return "".join(value) if isinstance(value, str) else f"<{type(value).__name__}>"


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
