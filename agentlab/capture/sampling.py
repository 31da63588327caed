"""Sampling that keeps whole conversations and every failure, and keeps rates true.

Each trace's weight is one over its chance of being kept. Turns wait until their conversation fails
or falls silent, whether or not it is in the sample, since until then that chance is unknown.
"""

import time
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from agentlab.capture.context import DRAW, draw
from agentlab.capture.records import Record
from agentlab.loaders.model import Row

_SILENCE_SECONDS = 300
_REMEMBERED = 50_000
_WEIGHT = "agentlab.weight"

_Trace = tuple[list[Record], list[Row]]


class Sampler:
    """Keeps a share of the conversations in which nothing failed."""

    def __init__(self, share: float, room: int) -> None:
        self._share, self._room = share, room
        self._held: dict[str, tuple[float, list[_Trace]]] = {}
        self._failed: OrderedDict[str, Any] = OrderedDict()
        self._draws: OrderedDict[str, str] = OrderedDict()  # by trace, for its late spans

    def decide(self, traces: Iterable[_Trace], flush: bool) -> tuple[list[list[Record]], int]:
        """Take traces. Return those to send now, and how many spans are left out."""
        now, kept, skipped = time.monotonic(), [], 0
        for trace in traces:
            drawn, quiet_at = self._draw(*trace)
            if any(map(_is_failure, trace[1])):
                _remember(self._failed, drawn, True)
            # The conversation that has been silent longest stays first.
            self._held[drawn] = now + quiet_at, [*self._held.pop(drawn, (0, []))[1], trace]
        size = sum(len(records) for _, own in self._held.values() for records, _ in own)
        for drawn, (quiet_at, own) in list(self._held.items()):
            if flush or drawn in self._failed or quiet_at <= now or size > self._room:
                del self._held[drawn]
                size -= (spans := sum(len(records) for records, _ in own))
                chance = 1 if drawn in self._failed else self._share
                if chance == 1 or int(draw(drawn), 16) < chance * 2**64:
                    kept += [_weighted(*trace, 1 / chance) for trace in own]
                else:
                    skipped += spans
        return kept, skipped

    def _draw(self, records: list[Record], rows: list[Row]) -> tuple[str, float]:
        """Return what a trace is sampled by, and how long to wait for more of the same."""
        trace_id = records[0].span.trace_id
        # Spans end from the inside out, and the outermost knows best.
        given = [one.span.attributes[DRAW] for one in records if DRAW in one.span.attributes]
        own = [draw(row.conversation_id) for row in rows if row.conversation_id]
        if drawn := [*own, *given][-1] if own or given else self._draws.get(trace_id):
            _remember(self._draws, trace_id, drawn)
            return drawn, _SILENCE_SECONDS
        return trace_id, 0


def _is_failure(row: Row) -> bool:
    return row.status == "error" or row.outcome in ("failure", "partial")


def _weighted(records: list[Record], rows: list[Row], weight: float) -> list[Record]:
    earlier = max(row.weight or 1 for row in rows) if rows else 1
    for one in records:
        one.span.attributes[_WEIGHT] = earlier * weight
    return records


def _remember(recent: OrderedDict[str, Any], key: str, value: Any) -> None:
    recent[key] = value
    recent.move_to_end(key)
    if len(recent) > _REMEMBERED:
        recent.popitem(last=False)
