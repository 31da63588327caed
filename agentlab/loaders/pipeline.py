"""Reads sources chunk by chunk, and does the little that spans a file's chunks."""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.errors import AgentlabError
from agentlab.loaders import framing, limits
from agentlab.loaders.chunks import UNKNOWN, Job, Reader, Result, read_chunk
from agentlab.loaders.containers import protobuf
from agentlab.loaders.framing import Lines, Records, Stream
from agentlab.loaders.model import Event, Span
from agentlab.loaders.sources import Sources
from agentlab.loaders.steps.llm import REPLY_EVENT
from agentlab.loaders.workers import ordered_map
from agentlab.schema import Batch, Rejected

_SLOW_SECONDS = 2


class _Place(NamedTuple):
    file: str
    done: int  # bytes of the file, up to the end of this chunk


_Task = tuple[_Place, Lines | Records]


def batches(sources: Sources, job: Job, workers: int, progress: bool) -> Iterator[Batch]:
    """Yield a source's batches. Raise, having yielded none, if it holds nothing to load."""
    from tqdm.auto import tqdm  # slow to import, and of no use to a worker

    abandoned: set[str] = set()
    tasks, large = _sized(_tasks(sources, job, abandoned))
    total = sum(file.stat().st_size for file in sources.files if file.is_file()) or None
    bar = tqdm(total=total, unit="B", unit_scale=True, delay=_SLOW_SECONDS, disable=not progress)
    results = ordered_map(partial(_work, job), tasks, workers=workers if large else 1)
    waiting: list[Batch] | None = []
    with bar, closing(results):
        for name, parts in itertools.groupby(results, lambda result: result[0].file):
            for batch in _File(name, job, abandoned).batches(parts, bar):
                if waiting is not None and not batch.spans.num_rows:
                    waiting.append(batch)
                    continue
                yield from waiting or ()
                waiting = None
                yield batch
    if waiting is not None:
        raise _nothing_loaded(sources, [item for batch in waiting for item in batch.rejected])


def _work(job: Job, task: _Task) -> tuple[_Place, Result]:
    return task[0], read_chunk(job, task[1])


def _nothing_loaded(sources: Sources, rejected: list[Rejected]) -> AgentlabError:
    if not rejected:
        return AgentlabError(f"Cannot load {sources.name}: it is empty.")
    file, line, reason = rejected[0]
    reason = reason.rstrip(".")
    if reason == UNKNOWN:
        reason += "; docs/formats.md lists them, and fields= names the columns of a table"
    if not sources.single:
        return AgentlabError(f"No file in {sources.name} can be loaded ({file}: {reason}).")
    return AgentlabError(f"Cannot load {file}{f', line {line}' if line else ''}: {reason}.")


def _sized(tasks: Iterator[_Task]) -> tuple[Iterator[_Task], bool]:
    """Look ahead far enough to tell whether workers are worth starting."""
    ahead, size = [], 0
    for task in tasks:
        ahead.append(task)
        # Even the smallest file costs as much as this many bytes.
        size += max(task[1].size(), 1 << 18)
        if size > limits.PARALLEL_BYTES:
            break
    return itertools.chain(ahead, tasks), size > limits.PARALLEL_BYTES


def _tasks(sources: Sources, job: Job, abandoned: set[str]) -> Iterator[_Task]:
    if not sources.files:
        done = 0
        for chunk in framing.grouped(framing.encoded(_records(sources, job))):
            done += chunk.size()
            yield _Place(sources.name, done), chunk
    for path in sources.files:
        name, done = str(path), 0
        try:
            for part, done in _file_chunks(path, job):
                if name in abandoned:
                    break
                yield _Place(name, done), part
        except (AgentlabError, OSError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            yield _Place(name, done), Records([(None, AgentlabError(reason))])


def _records(sources: Sources, job: Job) -> Iterator[tuple[int, Any]]:
    if sources.records is not None:
        return enumerate(sources.records, 1)
    from agentlab.loaders import tables

    return tables.records(sources.frame, job.fields)


def _file_chunks(path: Path, job: Job) -> Iterator[tuple[Lines | Records, int]]:
    with path.open("rb") as file:
        stream = Stream(file)
        head = stream.peek(framing.HEAD_BYTES)
        plain = not stream.zipped and path.is_file()
        if (
            plain
            and not protobuf.is_protobuf(head)
            and framing.is_json(head)
            and framing.is_line_delimited(head)
        ):
            yield from framing.file_lines(path)
            return
        for chunk in _stream_chunks(path, stream, head, job):
            yield chunk, file.tell() if file.seekable() else 0
        if stream.damage:
            raise stream.damage


def _stream_chunks(path: Path, stream: Stream, head: bytes, job: Job) -> Iterator[Lines | Records]:
    if protobuf.is_protobuf(head):
        return framing.grouped(protobuf.groups(stream), protobuf=True)
    if framing.is_json(head) or (len(head) == framing.HEAD_BYTES and head.isspace()):
        if framing.is_line_delimited(head):
            return framing.stream_lines(stream)
        return framing.grouped(framing.Values(stream))
    if not head.removeprefix(b"\xef\xbb\xbf").strip():
        raise stream.damage or AgentlabError("the file is empty")
    from agentlab.loaders import tables

    if not tables.recognise(head, job.fields):
        raise AgentlabError(UNKNOWN)
    return framing.grouped(framing.encoded(tables.records(path, job.fields)))


class _File:
    """Numbers a file's lines and its identical runs, and joins each span's log records."""

    def __init__(self, name: str, job: Job, abandoned: set[str]) -> None:
        self._name, self._job, self._abandoned = name, job, abandoned
        self._lines = 0
        self._seen: Counter[str] = Counter()
        self._logs: dict[tuple[str, str, bool], tuple[int | None, list[Event]]] = {}

    def batches(self, parts: Iterator[tuple[_Place, Result]], bar: Any) -> Iterator[Batch]:
        """Yield the file's batches. One with nothing to load gets one reason, not one a line."""
        empty: list[Batch] | None = []
        for batch in self._all(parts, bar):
            if empty is not None and not batch.spans.num_rows:
                empty.append(batch)
            else:
                yield from (earlier for earlier in empty or () if earlier.rejected)
                empty = None
                yield batch
        if empty:
            rejected = [item for batch in empty for item in batch.rejected]
            telling = (item for item in rejected if not item.reason.startswith(UNKNOWN))
            reason = UNKNOWN if rejected else "the file holds no traces"
            yield empty[0]._replace(rejected=[next(telling, Rejected(self._name, None, reason))])

    def _all(self, parts: Iterator[tuple[_Place, Result]], bar: Any) -> Iterator[Batch]:
        done = 0
        for place, result in parts:
            if self._name in self._abandoned:
                continue
            offset = self._lines
            self._lines += result.lines
            yield self._batch(result, offset)
            yield from self._join_logs(result, offset)
            bar.update(place.done - done)
            done = place.done
        yield from self._flush_logs(list(self._logs))

    def _batch(self, result: Result, offset: int) -> Batch:
        spans = self._numbered(result)
        if offset:
            spans = spans.set_column(spans.num_columns - 1, "line", pc.add(spans["line"], offset))
        rejected = [Rejected(self._name, n and n + offset, why) for n, why in result.rejected]
        if result.hopeless:
            self._abandoned.add(self._name)
            reason = f"the rest was skipped after {limits.BAD_RECORDS:,} bad records in a row"
            rejected.append(Rejected(self._name, rejected[-1].line, reason))
        return Batch(self._name, spans, result.messages, rejected)

    def _numbered(self, result: Result) -> pa.Table:
        """The second and later runs with the same content get ``-2`` and so on after their id."""
        ids: list[str] = []
        for name, first, size in result.anonymous:
            self._seen[name] += 1
            if self._seen[name] > 1:
                ids = ids or result.spans["trace_id"].to_pylist()
                ids[first : first + size] = [f"{name}-{self._seen[name]}"] * size
        return result.spans.set_column(0, "trace_id", pa.array(ids)) if ids else result.spans

    def _join_logs(self, result: Result, offset: int) -> Iterator[Batch]:
        """A span's records are written together, so they are whole once a chunk adds none."""
        whole = dict.fromkeys(self._logs)
        for line, (trace_id, span_id, event) in result.logs:
            key = (trace_id, span_id, event.name == REPLY_EVENT)
            events = self._logs.setdefault(key, (line and line + offset, []))[1]
            if event.time is None or event not in events:  # an exporter's retry repeats records
                events.append(event)
            whole.pop(key, None)
        return self._flush_logs(list(whole))

    def _flush_logs(self, keys: list[tuple[str, str, bool]]) -> Iterator[Batch]:
        if not keys:
            return
        reader = Reader(self._job)
        for key in keys:
            line, events = self._logs.pop(key)
            fragment = "reply log" if key[2] else "prompt log"
            attributes = {"agentlab.kind": "llm"}
            reader.add(
                line, [Span(*key[:2], attributes=attributes, events=events, fragment=fragment)]
            )
        yield self._batch(reader.result(), 0)
