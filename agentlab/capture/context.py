"""Keeping one run in one trace across threads and services. Tasks need no help."""

import contextvars
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from opentelemetry import baggage, context, propagate, trace

_Given = ParamSpec("_Given")
_Result = TypeVar("_Result")

#: The baggage and the attribute by which a called service samples as its caller does.
DRAW = "agentlab.draw"
_CONVERSATION = ("gen_ai.conversation.id", "session.id")

#: The spans of this process that have not ended, by id.
open_spans: dict[int, Any] = {}


def carry(function: Callable[_Given, _Result]) -> Callable[_Given, _Result]:
    """Return a function that belongs to the current step, on whichever thread it runs.

    Examples
    --------
    >>> orders = list(pool.map(carry(get_order), order_ids))
    """
    here = contextvars.copy_context()

    @wraps(function)
    def carried(*args: _Given.args, **kwargs: _Given.kwargs) -> _Result:
        return here.copy().run(function, *args, **kwargs)

    return carried


def headers() -> dict[str, str]:
    """Return the W3C headers by which another service continues the current run.

    Examples
    --------
    >>> requests.post(url, json=question, headers=headers())
    """
    current, carrier = context.get_current(), dict[str, str]()
    if (conversation := _conversation(trace.get_current_span())) is not None:
        current = baggage.set_baggage(DRAW, draw(conversation), current)
    propagate.inject(carrier, current)
    return carrier


@contextmanager
def continued(headers: Mapping[str, str]) -> Iterator[None]:
    """Make the steps inside belong to the run that sent these HTTP headers.

    Examples
    --------
    >>> with continued(request.headers):
    ...     reply = check_stock(item)
    """
    token = context.attach(propagate.extract({k.lower(): v for k, v in headers.items()}))
    try:
        yield
    finally:
        context.detach(token)


def draw(key: object) -> str:
    """Return 16 hex digits that look random, and are the same for a key in every process."""
    return hashlib.blake2b(str(key).encode(errors="replace"), digest_size=8).hexdigest()


def _conversation(span: Any) -> object:
    """Find the conversation's id on the outermost of a span's ancestors that has one."""
    found = None
    while hasattr(span, "attributes"):
        found = next(filter(None, map(span.attributes.get, _CONVERSATION)), found)
        span = span.parent and open_spans.get(span.parent.span_id)
    return found
