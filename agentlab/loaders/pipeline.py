"""Cuts sources into chunks by their content, and hands the chunks to workers."""

import codecs
import itertools
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.errors import AgentlabError
from agentlab.loaders import framing, limits
from agentlab.loaders.chunks import UNKNOWN, Job, Result, read_chunk
from agentlab.loaders.containers import protobuf
from agentlab.loaders.framing import Lines, Records
from agentlab.loaders.sequence import FileSequence, leading_empty
from agentlab.loaders.sources import Sources
from agentlab.loaders.streams import Stream
from agentlab.loaders.workers import for_job, ordered_map
from agentlab.progress import progress
from agentlab.schema import Batch, Rejected


class _Place(NamedTuple):
    file: str
    done: int  # bytes of the file, up to the end of this chunk


_Task = tuple[_Place, Lines | Records]


def batches(sources: Sources, job: Job, workers: int | str) -> Iterator[Batch]:
    """Yield a source's batches. Raise, having yielded none, if it holds nothing to load."""
    abandoned: set[str] = set()
    tasks, large = _sized(_tasks(sources, job, abandoned))
    total = sum(file.stat().st_size for file in sources.files if file.is_file()) or None
    results = ordered_map(partial(_work, job), tasks, workers=for_job(workers, large))
    with progress("Loading", total, "B") as bar, closing(results):
        every = (
            batch
            for name, parts in itertools.groupby(results, lambda result: result[0].file)
            for batch in FileSequence(name, job).batches(_tracked(parts, bar, abandoned))
        )
        empty, first = leading_empty(every)
        if first is None:
            raise _nothing_loaded(sources, [item for batch in empty for item in batch.rejected])
        yield from itertools.chain(empty, [first], every)


def _tracked(
    parts: Iterator[tuple[_Place, Result]], bar: Any, abandoned: set[str]
) -> Iterator[Result]:
    """Move the bar along one file, and stop the reading of one that is hopeless."""
    done = 0
    for place, result in parts:
        bar.update(place.done - done)
        done = place.done
        if result.hopeless:
            abandoned.add(place.file)
        yield result


def _work(job: Job, task: _Task) -> tuple[_Place, Result]:
    return task[0], read_chunk(job, task[1])


def _nothing_loaded(sources: Sources, rejected: list[Rejected]) -> AgentlabError:
    if not rejected:
        return AgentlabError(f"Cannot load {sources.name}: it is empty.")
    file, line, reason = rejected[0]
    reason = reason.rstrip(".")
    if reason.startswith(UNKNOWN):
        reason += "; docs/formats.md lists them, and fields= names the columns of a table"
    if not sources.single:
        return AgentlabError(f"No file in {sources.name} can be loaded ({file}: {reason}).")
    what, part = (file, "line") if sources.files else (f"the {file.strip('<>')}", "number")
    return AgentlabError(f"Cannot load {what}{f', {part} {line}' if line else ''}: {reason}.")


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
    """Yield a file's chunks, each with the bytes read so far."""
    with path.open("rb") as file:
        stream = Stream(file)
        head = stream.peek(framing.HEAD_BYTES)
        chunks: Iterator[Lines | Records]
        if protobuf.is_protobuf(head):
            chunks = framing.grouped(protobuf.groups(stream), protobuf=True)
        elif not framing.is_json(head):
            chunks = framing.grouped(framing.encoded(_table(path, stream, head, job)))
        elif not framing.is_line_delimited(head):
            chunks = framing.grouped(framing.Values(stream))
        elif stream.zipped or not file.seekable():
            chunks = framing.stream_lines(stream)
        else:
            yield from framing.file_lines(path.absolute())
            return
        for chunk in chunks:
            yield chunk, file.tell() if file.seekable() else 0
        if stream.damage:
            raise stream.damage


def _table(path: Path, stream: Stream, head: bytes, job: Job) -> Iterator[tuple[int, Any]]:
    from agentlab.loaders import tables

    if not head.removeprefix(codecs.BOM_UTF8).strip():
        raise stream.damage or AgentlabError("the file is empty")
    if not tables.recognise(head, job.fields):
        raise AgentlabError(UNKNOWN)
    return tables.records(path, job.fields)
