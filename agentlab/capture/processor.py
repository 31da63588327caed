"""The queue between the agent's threads and the one that does all the work."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from opentelemetry import baggage, context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from agentlab.capture.context import DRAW, open_spans
from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab.capture.holding import Holder
    from agentlab.capture.records import Record
    from agentlab.capture.sinks import Sink

_TICK_SECONDS = 1
_ABANDONED_NS = 3600 * 10**9
_WARNING_SECONDS = 60

_log = logging.getLogger("agentlab.capture")


class Capture(SpanProcessor):
    """A running capture, as :func:`start` returns it. It counts spans.

    Attributes
    ----------
    sent
        Stored in the workspace, or acknowledged by the receiver.
    skipped
        Left out by sampling.
    dropped
        Lost because the queue was full.
    failed
        Lost because they could not be redacted or delivered. ``error`` has the latest reason.
    """

    def __init__(
        self, open_sink: Callable[[], "Sink"], open_holder: Callable[[], "Holder"], queue_size: int
    ) -> None:
        self._open_sink, self._open_holder, self._queue_size = open_sink, open_holder, queue_size
        self._stopped = False
        self.restart()

    def restart(self) -> None:
        """Start afresh, as a forked child must: it has no threads, and its parent's spans."""
        self.sent = self.skipped = self.dropped = self.failed = 0
        self.error: str | None = None
        self._queue: deque[ReadableSpan] = deque()
        self._flushes: deque[threading.Event] = deque()
        self._wake, self._counting = threading.Event(), threading.Lock()
        self._sink: Sink | None = None
        self._holder: Holder | None = None
        self._warned, self._next_warning = 0, 0.0
        open_spans.clear()
        self._thread = threading.Thread(target=self._work, name="agentlab.capture", daemon=True)
        self._thread.start()

    def flush(self, timeout: float = 30) -> bool:
        """Send what has ended. Return whether that finished in time, and nothing was lost."""
        failed, done = self.failed, threading.Event()
        self._flushes.append(done)
        self._wake.set()
        return not self._stopped and done.wait(timeout) and self.failed == failed

    def stop(self, timeout: float = 30) -> None:
        """Send all that is left, and record no more. This happens by itself at exit."""
        if not self._stopped:
            self._stopped = True
            self._wake.set()
            self._thread.join(timeout)

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        """Note a span that is open. This and ``on_end`` are all that a request waits for."""
        if not self._stopped and len(open_spans) < self._queue_size:
            open_spans[span.context.span_id] = span
            called = span.parent is not None and span.parent.is_remote
            if called and (drawn := baggage.get_baggage(DRAW, parent_context)):
                span.set_attribute(DRAW, str(drawn))

    def on_end(self, span: ReadableSpan) -> None:
        """Queue a span, if there is room."""
        if self._stopped:
            return
        if len(self._queue) < self._queue_size:
            self._queue.append(span)
        else:
            with self._counting:
                self.dropped += 1
        open_spans.pop(span.context.span_id, None)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Flush, under the SDK's name."""
        return self._stopped or self.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        """Stop, under the SDK's name."""
        self.stop()

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return (
            f"<Capture: {self.sent:,} spans sent, {self.skipped:,} skipped by sampling, "
            f"{self.dropped:,} dropped from a full queue, {self.failed:,} failed>"
        )

    def _work(self) -> None:
        # Otherwise an instrumented HTTP client would trace the sending of traces.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        last = False
        while not last:
            self._wake.wait(_TICK_SECONDS)
            self._wake.clear()
            last = self._stopped
            flushes = [self._flushes.popleft() for _ in range(len(self._flushes))]
            self._round(flush=bool(flushes), last=last)
            self._warn(last)
            for done in flushes:
                done.set()
        if self._sink:
            with suppress(AgentlabError):
                self._sink.close()

    def _round(self, flush: bool, last: bool) -> None:
        abandoned, running = _still_open(time.time_ns() - (0 if last else _ABANDONED_NS))
        spans = [*(self._queue.popleft() for _ in range(len(self._queue))), *abandoned]
        if not spans and self._holder is None:
            return  # nothing heavy is imported yet, so a server that forks now is safe
        try:
            self._holder = self._holder or self._open_holder()
            batches, skipped = self._holder.release(spans, running, flush or last)
        except Exception as error:
            self._fail(len(spans), error)
        else:
            self.skipped += skipped
            self._send(batches)

    def _send(self, batches: list[list["Record"]]) -> None:
        while batches:
            try:
                self._sink = self._sink or self._open_sink()
                rejected = self._sink.send(batches[0])
                self.sent += len(batches[0]) - rejected
                self.failed += rejected
                del batches[0]
            except Exception as error:
                # A program that is ending must not wait for every batch to fail in turn.
                for batch in [batches.pop(0) for _ in range(len(batches) if self._stopped else 1)]:
                    self._fail(len(batch), error)

    def _fail(self, spans: int, error: Exception) -> None:
        self.failed += spans
        self.error = f"{type(error).__name__}: {error}"

    def _warn(self, last: bool) -> None:
        lost = self.dropped + self.failed
        if lost > self._warned and (last or time.monotonic() > self._next_warning):
            _log.warning("Spans were lost. %r %s", self, self.error or "")
            self._warned, self._next_warning = lost, time.monotonic() + _WARNING_SECONDS


def _still_open(since: int) -> tuple[list[ReadableSpan], set[int]]:
    """Give up on the spans that began before a time. Return them, and the others' traces."""
    abandoned, running = [], set()
    for span_id, span in open_spans.copy().items():
        if span.start_time > since:
            running.add(span.context.trace_id)
        elif open_spans.pop(span_id, None) and span.end_time is None:
            abandoned.append(span)
    return abandoned, running
