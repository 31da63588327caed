"""Which steps a run was waiting for, and which ran side by side."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

_SLACK_MS = 1.0  # clocks of two instrumentors differ by rounding


class Span(NamedTuple):
    """A step's times in milliseconds, and the key of its parent."""

    start: float
    end: float
    parent: int | None


def critical_path(spans: Mapping[int, Span]) -> dict[int, list[tuple[float, float]]]:
    """Return, for each step on the critical path, the stretches in which the run waited for it.

    Walking back from the end, a step waits for the child that finished last, then for the last
    to finish before that one began, and so on. The time between them is the step's own.

    Examples
    --------
    >>> critical_path({0: Span(0, 10, None), 1: Span(0, 4, 0), 2: Span(1, 8, 0)})
    {0: [(8, 10), (0, 1)], 2: [(1, 8)]}
    """
    children, own = _children(spans), defaultdict(list)
    pending: list[tuple[int | None, float, float]] = [(None, -float("inf"), float("inf"))]
    while pending:
        key, start, end = pending.pop()
        cursor = end
        for child in sorted(children[key], key=lambda child: -spans[child].end):
            span = spans[child]
            # A child that outlives its parent holds it up only until the parent ends.
            first, last = max(span.start, start), min(span.end, end)
            if first < min(last, cursor) and last <= cursor + _SLACK_MS:
                pending.append((child, first, min(last, cursor)))
                if key is not None and last < cursor:
                    own[key].append((last, cursor))
                cursor = first
        if key is not None and start < cursor:
            own[key].append((start, cursor))
    return dict(own)


def parallel(spans: Mapping[int, Span]) -> list[list[int]]:
    """Return each group of siblings that overlap in time."""
    groups: list[list[int]] = []
    for siblings in _children(spans).values():
        reach = -float("inf")
        for key in sorted(siblings, key=lambda key: spans[key].start):
            if spans[key].start >= reach - _SLACK_MS:
                groups.append([])
            groups[-1].append(key)
            reach = max(reach, spans[key].end)
    return [group for group in groups if len(group) > 1]


def _children(spans: Mapping[int, Span]) -> dict[int | None, list[int]]:
    children: dict[int | None, list[int]] = defaultdict(list)
    for key, span in spans.items():
        children[span.parent if span.parent in spans else None].append(key)
    return children
