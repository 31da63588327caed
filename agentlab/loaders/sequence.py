"""The little that spans a file's chunks: line numbers, identical runs, and log records."""

from collections import Counter
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.loaders import limits
from agentlab.loaders.chunks import UNKNOWN, Job, Reader, Result
from agentlab.loaders.model import Event, Span
from agentlab.loaders.steps.llm import REPLY_EVENT
from agentlab.schema import Batch, Rejected

_SKIPPED = "the rest was skipped"
_Key = tuple[str, str, str]  # trace, span and fragment


class FileSequence:
    """Turns the results of one file's chunks, in order, into batches."""

    def __init__(self, name: str, job: Job) -> None:
        self._name, self._job = name, job
        self._seen: Counter[str] = Counter()
        self._logs: dict[_Key, list[tuple[int | None, Event]]] = {}

    def batches(self, results: Iterable[Result]) -> Iterator[Batch]:
        """Yield the file's batches. One with nothing to load gets one reason, not one a line."""
        batches = self.unabridged(results)
        empty, first = leading_empty(batches)
        if first is not None:
            yield from (batch for batch in empty if batch.rejected)
            yield first
            yield from batches
            return
        rejected = [item for batch in empty for item in batch.rejected]
        telling = (item for item in rejected if not item.reason.startswith((UNKNOWN, _SKIPPED)))
        reason = rejected[0].reason if rejected else "the file holds no traces"
        yield empty[0]._replace(rejected=[next(telling, Rejected(self._name, None, reason))])

    def unabridged(self, results: Iterable[Result]) -> Iterator[Batch]:
        """Yield a batch for each result, and more for the log records in them."""
        lines = 0
        for result in results:
            yield self._batch(result, lines)
            yield from self._flush_logs(self._join_logs(result, lines))
            lines += result.lines
            if result.hopeless:
                break
        yield from self._flush_logs(list(self._logs))

    def _batch(self, result: Result, offset: int) -> Batch:
        spans = self._numbered(result)
        if offset:
            spans = spans.set_column(spans.num_columns - 1, "line", pc.add(spans["line"], offset))
        rejected = [Rejected(self._name, n and n + offset, why) for n, why in result.rejected]
        if result.hopeless:
            reason = f"{_SKIPPED} after {limits.BAD_RECORDS:,} bad records in a row"
            rejected.append(Rejected(self._name, rejected[-1].line, reason))
        return Batch(self._name, spans, result.messages, rejected)

    def _numbered(self, result: Result) -> pa.Table:
        """The second and later runs with the same content get ``-2`` and so on after their id."""
        spans = result.spans
        if not result.anonymous:
            return spans
        ids = spans["trace_id"].to_pylist()
        for row, (name, ordinal) in enumerate(zip(ids, spans["ordinal"].to_pylist(), strict=True)):
            if name in result.anonymous:
                self._seen[name] += ordinal == 0
                if self._seen[name] > 1:
                    ids[row] = f"{name}-{self._seen[name]}"
        return spans.set_column(0, "trace_id", pa.array(ids, pa.string()))

    def _join_logs(self, result: Result, offset: int) -> list[_Key]:
        """A span's records are written together, so they are whole once a chunk adds none."""
        whole = dict.fromkeys(self._logs)
        for line, (trace_id, span_id, event) in result.logs:
            key = (trace_id, span_id, "reply log" if event.name == REPLY_EVENT else "prompt log")
            records, line = self._logs.setdefault(key, []), line and line + offset
            # An exporter that retries writes the same records again, on a later line.
            if not (event.time and any(at != line and old == event for at, old in records)):
                records.append((line, event))
            whole.pop(key, None)
        return list(whole)

    def _flush_logs(self, keys: list[_Key]) -> Iterator[Batch]:
        if not keys:
            return
        reader = Reader(self._job)
        for key in keys:
            lines, events = zip(*self._logs.pop(key), strict=True)
            span = Span(
                *key[:2], attributes={"agentlab.kind": "llm"}, events=events, fragment=key[2]
            )
            reader.add(lines[0], [span])
        yield self._batch(reader.result(), 0)


def leading_empty(batches: Iterator[Batch]) -> tuple[list[Batch], Batch | None]:
    """Take batches up to the first that has rows. Return those before it, and it."""
    empty: list[Batch] = []
    for batch in batches:
        if batch.spans.num_rows:
            return empty, batch
        empty.append(batch)
    return empty, None
