"""When conversations arrive, and the stream of traces that they leave."""

from bisect import bisect
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate, islice
from random import Random

from agentlab.errors import AgentlabError
from agentlab.simulate.conversation import Conversation
from agentlab.simulate.incidents import ALL, INCIDENTS, START
from agentlab.simulate.otlp import Trace
from agentlab.simulate.scenarios import play
from agentlab.simulate.shop import Shop

_HOURS = 14 * 24
_BY_HOUR = (3, 2, 2, 2, 2, 3, 4, 6, 9, 11, 12, 12, 11, 11, 12, 12, 11, 10, 10, 11, 10, 8, 6, 4)
_BY_WEEKDAY = (1.15, 1.1, 1.05, 1.05, 1.0, 0.8, 0.75)
_NIGHT_JOB_HOUR = 2
_NIGHT_JOB_LOAD = 9
# Time for the last conversation to end within the two weeks.
_CLOSING_TIME = timedelta(minutes=10)


def generate(
    *, traces: int = 5000, seed: int = 0, incidents: Iterable[int] = ALL, start: datetime = START
) -> Iterator[Trace]:
    """Simulate two weeks of traffic, one trace at a time, in constant memory.

    Parameters
    ----------
    traces : int
        How many traces to spread over the two weeks.
    seed : int
        The same arguments give the same traces.
    incidents : iterable of int
        The numbers of the `INCIDENTS` to plant. ``()`` gives quiet traffic.
    start : datetime.datetime
        When the first week begins. A time with no zone is taken as UTC.

    Returns
    -------
    iterator of Trace
        Conversations in the order they began, each with its turns together.

    Examples
    --------
    >>> requests = [trace.request for trace in generate(traces=20, incidents=())]
    >>> len(requests)
    20
    """
    numbers = list(incidents)
    if not isinstance(traces, int) or traces < 1:
        raise AgentlabError(f"traces must be a whole number of at least 1, not {traces!r}.")
    if unknown := [number for number in numbers if number not in INCIDENTS]:
        raise AgentlabError(f"incidents has {unknown!r}; choose from {ALL}, or () for none.")
    if not isinstance(start, datetime):
        raise AgentlabError(f"start must be a datetime, like datetime(2026, 3, 2), not {start!r}.")
    start = start.astimezone(UTC) if start.tzinfo else start.replace(tzinfo=UTC)
    planted = {number: INCIDENTS[number].start_time(start) for number in numbers}
    # Seeding with text keeps 1 and -1 apart.
    return islice(_traces(Random(str(seed)), traces, planted, start), traces)


def _traces(
    rng: Random, count: int, incidents: dict[int, datetime], start: datetime
) -> Iterator[Trace]:
    shop = Shop(rng, customers=max(50, count // 2), serial=rng.getrandbits(32))
    arrivals = _arrivals(rng, count, start)
    for time in arrivals:
        conversation = Conversation(shop, time, incidents)
        customers, night_job = _load(time)
        play(conversation, night_job=conversation.chance(night_job / (customers + night_job)))
        yield from conversation.traces
        # Later turns use up arrivals too, so that the count and the two weeks end together.
        for _ in conversation.traces[1:]:
            next(arrivals, None)


def _load(time: datetime) -> tuple[float, float]:
    """Return the relative traffic from customers and from the night job."""
    night_job = _NIGHT_JOB_LOAD if time.hour == _NIGHT_JOB_HOUR else 0
    return _BY_HOUR[time.hour] * _BY_WEEKDAY[time.weekday()], night_job


def _arrivals(rng: Random, count: int, start: datetime) -> Iterator[datetime]:
    """Yield `count` random times that follow the daily and weekly cycles, in order."""
    loads = [sum(_load(start + timedelta(hours=hour))) for hour in range(_HOURS)]
    edges = [0.0, *accumulate(loads)]
    end = edges[-1] - loads[-1] * (_CLOSING_TIME / timedelta(hours=1))
    left = 1.0
    for remaining in range(count, 0, -1):
        # The next order statistic of a uniform sample, which needs no sorting.
        left *= rng.random() ** (1 / remaining)
        position = (1 - left) * end
        hour = bisect(edges, position) - 1
        yield start + timedelta(hours=hour + (position - edges[hour]) / loads[hour])
