"""Spans wait here for the rest of their trace, which redaction and sampling both need."""

import time
from collections.abc import Iterable, Iterator

from opentelemetry.sdk.trace import ReadableSpan

from agentlab.capture.notes import TOKENS, TOKENS_SPAN
from agentlab.capture.records import Record, record
from agentlab.capture.sampling import Sampler
from agentlab.loaders.dialects import DIALECTS
from agentlab.loaders.model import Row, each
from agentlab.loaders.steps import Interpreter

#: A long run is sent in parts, so that it shows while it goes on.
_PATIENCE_SECONDS = 10
# Batches are large, since each has a fixed cost, which grows when the agent keeps Python busy.
_BATCH_CHARACTERS = 4 << 20


class Holder:
    """Holds about ``room`` spans at most, and releases them in batches."""

    def __init__(self, sample: float, room: int) -> None:
        self._room = room
        self._sampler = Sampler(sample, room) if sample < 1 else None
        self._traces: dict[int, tuple[float, list[ReadableSpan]]] = {}

    def release(
        self, spans: Iterable[ReadableSpan], running: set[int], flush: bool
    ) -> tuple[list[list[Record]], int]:
        """Take spans. Return the batches to send now, and how many spans sampling left out.

        ``running`` is the traces that had an open span before these spans were collected.
        """
        interpreter = Interpreter(DIALECTS)
        traces = (
            _with_tokens(list(map(record, own)), interpreter)
            for own in self._ready(spans, running, flush)
        )
        if self._sampler is None:
            return list(_batches(traces)), 0
        kept, skipped = self._sampler.decide(((t, _rows(t, interpreter)) for t in traces), flush)
        return list(_batches(kept)), skipped

    def _ready(
        self, spans: Iterable[ReadableSpan], running: set[int], flush: bool
    ) -> Iterator[list[ReadableSpan]]:
        now, grown = time.monotonic(), set()
        for span in spans:
            self._traces.setdefault(span.context.trace_id, (now, []))[1].append(span)
            grown.add(span.context.trace_id)
        held = sum(len(own) for _, own in self._traces.values())
        for trace_id, (since, own) in list(self._traces.items()):
            # A trace that grew just now may have begun after ``running`` was listed.
            whole = trace_id not in running and (flush or trace_id not in grown)
            due = self._sampler is None and (flush or now - since > _PATIENCE_SECONDS)
            if whole or due or held > self._room:
                held -= len(self._traces.pop(trace_id)[1])
                yield own


def _rows(records: list[Record], interpreter: Interpreter) -> list[Row]:
    rows = each(interpreter.row, (one.span for one in records))
    return [row for row in rows if isinstance(row, Row)]


def _with_tokens(records: list[Record], interpreter: Interpreter) -> list[Record]:
    """Move each token stream to the model call before it, best one of the same step."""
    if not (notes := [one for one in records if one.span.name == TOKENS_SPAN]):
        return records
    calls = {row.step_id for row in _rows(records, interpreter) if row.kind == "llm"}
    for note in notes:
        at, parent = note.original.start_time or 0, note.span.parent_id
        earlier = {
            (one.span.parent_id == parent, ended): one.span
            for one in records
            if one.span.span_id in calls and (ended := one.original.end_time or 0) <= at
        }
        if earlier and TOKENS not in (call := earlier[max(earlier)]).attributes:
            call.attributes[TOKENS] = note.span.attributes[TOKENS]
            records = [one for one in records if one is not note]
    return records


def _batches(traces: Iterable[list[Record]]) -> Iterator[list[Record]]:
    """Cut between traces, unless one is far too large for a request."""
    batch: list[Record] = []
    size = 0
    for records in traces:
        for one in records:
            if size > _BATCH_CHARACTERS * (1 if one is records[0] else 2):
                yield batch
                batch, size = [], 0
            batch.append(one)
            size += 500 + sum(len(v) for v in one.span.attributes.values() if type(v) is str)
    if batch:
        yield batch
