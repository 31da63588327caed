"""What passes between containers, dialects and tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

#: What a record of the wrong shape raises in the code that reads it.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError)

#: The attribute that counts those which an SDK left out of a span at its limit.
DROPPED = "otel.dropped_attributes"

Call = tuple[str | None, str | None, str | None]  # id, name, arguments
Source = tuple[str | None, str | None, float | None]  # id, text, score
Pairs = list[tuple[str, str | None]]


class Event(NamedTuple):
    """Something that happened during a span. Its time is in microseconds since 1970."""

    name: str
    time: int | None
    attributes: dict[str, Any]


class Span(msgspec.Struct, gc=False):
    """One operation as a container recorded it, before a dialect gives it meaning.

    Attributes
    ----------
    trace_id, span_id, parent_id, name
        As the source spells them.
    start, end
        Microseconds since 1970, datetimes or ISO 8601 text.
    attributes
        In any registered dialect. ``agentlab.<field>`` sets a dialect's field directly.
    failed
        True or False if the source says so, else None.
    message
        What the source says about the status, such as an error's text.
    events
        Exceptions, messages and the like.
    resource
        Attributes that hold for the whole trace or service.
    fragment
        A name, if this only adds to a span recorded elsewhere. With an empty ``span_id`` it
        describes the trace.
    entry
        Whether a request enters the service here, so that it speaks for the trace as a root does.
    pending
        Whether a later fragment will say how it ended.
    """

    trace_id: str
    span_id: str
    parent_id: str | None = None
    name: str | None = None
    start: Any = None
    end: Any = None
    attributes: dict[str, Any] = {}
    failed: bool | None = None
    message: str | None = None
    events: Sequence[Event] = ()
    resource: dict[str, Any] = {}
    fragment: str | None = None
    entry: bool = False
    pending: bool = False


class Log(NamedTuple):
    """A log record that holds one message of a span."""

    trace_id: str
    span_id: str
    event: Event


class Message(msgspec.Struct, gc=False, eq=False):
    """A chat message. The first four fields are what MESSAGES stores."""

    role: str
    text: str | None = None
    calls: list[Call] | None = None
    call_id: str | None = None
    name: str | None = None
    reason: str | None = None
    error: str | None = None


class Row(msgspec.Struct, gc=False):
    """A row of SPANS in the making. The prompt holds messages until they are given ids."""

    trace_id: str
    step_id: str
    parent_id: str | None = None
    kind: str | None = None
    name: str | None = None
    status: str | None = None
    error: str | None = None
    input: str | None = None
    output: str | None = None
    start_time: int | None = None
    duration_ms: float | None = None
    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: float | None = None
    first_token_ms: float | None = None
    finish_reason: str | None = None
    response_id: str | None = None
    calls: list[Call] | None = None
    call_id: str | None = None
    prompt: list[Any] | None = None
    reason: str | None = None
    sources: list[Source] | None = None
    token_stream: list[tuple[str | None, float | None]] | None = None
    attributes: Pairs | None = None
    message_index: int | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    agent: str | None = None
    version: str | None = None
    scenario: str | None = None
    weight: float | None = None
    outcome: str | None = None
    tags: Pairs | None = None
    query: str | None = None
    answer: str | None = None
    ordinal: int | None = None
    fragment: str | None = None
    digest: int | None = None
    line: int | None = None


class Run(NamedTuple):
    """The steps of a run that was recorded whole, and whether its id came from its content."""

    rows: list[Row]
    anonymous: bool


#: What a container finds in a record. An exception stands for a part that it could not read.
Found = Span | Log | Row | Run | Exception


class Container(NamedTuple):
    """A kind of JSON record that holds spans.

    Attributes
    ----------
    name
        Registering the same name again replaces the container.
    matches
        Tells from a record's content whether it is of this kind.
    read
        Yields the record's spans. An exception that it yields rejects that part alone.
    """

    name: str
    matches: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any]], Iterable[Found]]


def each(read: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result | Exception]:
    """Read items one by one, so that a bad one does not cost its neighbours."""
    for item in items:
        try:
            yield read(item)
        except MALFORMED as error:
            yield error


def guarded(items: Iterable[_Item]) -> Iterator[_Item | Exception]:
    """Yield what a lazy reader finds, and then the error that stopped it, if any."""
    try:
        yield from items
    except MALFORMED as error:
        yield error
