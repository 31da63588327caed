"""Which minutes of a table are new, and their spans.

The table does not record when a row arrived. So a load counts the spans of each minute, and reads
the minutes that differ from when they were last stored, however long ago that was.
"""

import itertools
import json
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.loaders import limits
from agentlab.loaders.chunks import Job, Reader
from agentlab.loaders.clickhouse.connection import Table
from agentlab.loaders.containers.otlp import ENTRY_KINDS, FAILED, from_nanoseconds, hex_id
from agentlab.loaders.model import Event, Span, each
from agentlab.loaders.workers import for_job, no_collection, ordered_map
from agentlab.progress import progress
from agentlab.schema import Batch, Rejected

#: For each minute since 1970, how many spans began in it, and a checksum of their times.
Minutes = dict[int, tuple[int, int]]
Period = tuple[datetime | None, datetime | None]

# The server sorts about this many spans at a time, and a load that is cut short repeats them.
_SLICE_SPANS = 100_000
_WORTH_WORKERS = 20_000  # spans
_ENTRY_KINDS = {*ENTRY_KINDS, "Server", "Consumer"}

_MINUTES = """
    select intDiv(toUnixTimestamp(Timestamp), 60) as minute, count(),
        sum(cityHash64(toUnixTimestamp64Nano(Timestamp)))
    from {table} where %s group by minute order by minute
"""
# As JSON, attributes read alike whether their columns are of type Map or JSON.
_SPANS = """
    select toValidUTF8(toString(TraceId)), toValidUTF8(toJSONString(ResourceAttributes)),
        toValidUTF8(toJSONString((
            SpanId, ParentSpanId, SpanName, SpanKind, StatusCode, StatusMessage,
            toUnixTimestamp64Nano(Timestamp), Duration, SpanAttributes, `Events.Name`,
            arrayMap(t -> toUnixTimestamp64Nano(t), `Events.Timestamp`), `Events.Attributes`)))
    from {table} where %s order by TraceId, Timestamp, SpanId
"""


def read(
    table: Table, period: Period, stored: Minutes, job: Job, workers: int | str
) -> Generator[Iterator[Batch], None, None]:
    """Yield the batches of each slice of time that has changed.

    ``stored`` gains a slice's minutes once all its batches have been taken.
    """
    rows = (row for block in table.query(_MINUTES % _during(period)) for row in _rows(block))
    slices = list(_slices({minute: (count, check) for minute, count, check in rows}, stored))
    total, seen = sum(map(_spans_in, slices)), Counter[int]()

    def tasks() -> Iterator[tuple[int, pa.Table]]:
        for number, minutes in enumerate(slices):
            bounds = (_time(min(minutes)), _time(max(minutes) + 1))
            for chunk in _chunks(table.query(_SPANS % _during(period, bounds))):
                seen[number] += len(chunk)
                bar.update(len(chunk))
                yield number, chunk

    def batches(number: int, parts: Iterable[tuple[int, Batch]]) -> Iterator[Batch]:
        since = _time(min(slices[number]))
        yield from (
            _named(batch, f"{table.name}&start={since:%Y-%m-%dT%H:%M}") for _, batch in parts
        )
        # A replica that lags may give fewer spans than another one counted.
        if seen[number] >= _spans_in(slices[number]):
            stored.update(slices[number])

    workers = for_job(workers, total > _WORTH_WORKERS)
    results = ordered_map(partial(_work, job), tasks(), workers=workers)
    with progress("Loading", total, " spans") as bar, closing(results):
        for number, parts in itertools.groupby(results, lambda result: result[0]):
            yield batches(number, parts)


def _time(minute: int) -> datetime:
    return datetime.fromtimestamp(60 * minute, UTC)


def _during(*periods: Period) -> str:
    bounds = (
        f"Timestamp {sign} toDateTime64('{time:%Y-%m-%d %H:%M:%S.%f}', 9, 'UTC')"
        for period in periods
        for sign, time in zip((">=", "<"), period, strict=True)
        if time is not None
    )
    return " and ".join(bounds) or "1"


def _slices(found: Minutes, stored: Minutes) -> Iterator[Minutes]:
    """Gather the changed minutes that have no unchanged one between them."""
    minutes: Minutes = {}
    spans = 0
    for minute, state in found.items():
        changed = stored.get(minute) != state
        if minutes and (not changed or spans >= _SLICE_SPANS):
            yield minutes
            minutes, spans = {}, 0
        if changed:
            minutes[minute], spans = state, spans + state[0]
    if minutes:
        yield minutes


def _spans_in(minutes: Minutes) -> int:
    return sum(count for count, _ in minutes.values())


def _chunks(blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Cut the server's blocks to a worker's size, between traces where possible."""
    held: list[pa.RecordBatch] = []
    for block in blocks:
        rows = pa.Table.from_batches([*held, block])
        while rows.nbytes > limits.CHUNK_BYTES and len(rows) > 1:
            cut = max(1, len(rows) * limits.CHUNK_BYTES // rows.nbytes)
            cut = pc.index(rows[0], rows[0][cut]).as_py() or cut
            yield _copied(rows[:cut])
            rows = rows[cut:]
        held = rows.to_batches()
    if held:
        yield _copied(pa.Table.from_batches(held))


def _copied(rows: pa.Table) -> pa.Table:
    """A slice is pickled with all that it was cut from."""
    return pa.table([pa.concat_arrays(column.chunks) for column in rows], rows.column_names)


def _work(job: Job, task: tuple[int, pa.Table]) -> tuple[int, Batch]:
    with no_collection():
        reader = Reader(job)
        for found in each(_span, _rows(task[1])):
            reader.add(None, [found])
        result = reader.result()
    rejected = [Rejected("", *line) for line in result.rejected]
    return task[0], Batch("", result.spans, result.messages, rejected)


def _named(batch: Batch, name: str) -> Batch:
    return batch._replace(file=name, rejected=[one._replace(file=name) for one in batch.rejected])


def _rows(table: pa.Table) -> Iterator[Any]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def _span(row: tuple[str, str, str]) -> Span:
    span_id, parent, name, kind, status, message, start, length, attributes, *events = _read(row[2])
    return Span(
        hex_id(row[0]),
        hex_id(span_id),
        hex_id(parent),
        name,
        from_nanoseconds(int(start)),
        from_nanoseconds(int(start) + int(length)),
        attributes,
        FAILED.get(status),
        message or None,
        [
            Event(what, from_nanoseconds(int(at)), more)
            for what, at, more in zip(*events, strict=True)
        ],
        _read_resource(row[1]),
        entry=kind in _ENTRY_KINDS,
    )


def _dotted(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON column nests names at their dots, and repeats one that is also the start of others."""
    flat: dict[str, Any] = {}
    for key, value in pairs:
        if type(value) is dict:
            flat |= {f"{key}.{inner}": item for inner, item in value.items()}
        elif value is not None and value != "":
            flat[key] = value
    return flat


_read = json.JSONDecoder(object_pairs_hook=_dotted, strict=False).decode
_read_resource = lru_cache(maxsize=256)(_read)
