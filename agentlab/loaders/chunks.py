"""The work on one chunk: records to spans, spans to rows, rows to redacted tables."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.loaders import limits
from agentlab.loaders.columns import UNFIT, Prompts, spans_table
from agentlab.loaders.containers import otlp, protobuf
from agentlab.loaders.dialects import Dialect
from agentlab.loaders.framing import Lines, Records, invalid_json
from agentlab.loaders.messages import is_message
from agentlab.loaders.model import MALFORMED, Container, Found, Log, Row, Run, Span, guarded
from agentlab.loaders.redaction import Redactor
from agentlab.loaders.steps import Interpreter
from agentlab.loaders.text import decode
from agentlab.loaders.workers import no_collection

UNKNOWN = "not a trace format that agentlab knows"
#: Keys under which APIs and SDKs list their records.
_ENVELOPES = (
    *("data", "runs", "post", "patch", "results", "records", "rows", "traces", "trace"),
    *("spans", "observations", "items", "conversations", "simulations", "result"),
)


class Job(NamedTuple):
    """All that a worker needs, since it shares nothing with the process that started it."""

    redactor: Redactor
    fields: Mapping[str, str] | None
    dialects: tuple[Dialect, ...]
    containers: tuple[Container, ...]


class Result(NamedTuple):
    """What became of a chunk. The lines of a ``Lines`` chunk count from its own start."""

    spans: pa.Table
    messages: pa.Table
    rejected: list[tuple[int | None, str]]
    lines: int  # how many the chunk had
    anonymous: set[str]  # the ids that runs got from their content
    logs: list[tuple[int | None, Log]]  # a span's records may go on in the next chunk
    hopeless: bool


@no_collection()
def read_chunk(job: Job, chunk: Lines | Records) -> Result:
    """Read and redact a chunk."""
    records, lines = chunk.open()
    binary = isinstance(chunk, Records) and chunk.protobuf
    reader = Reader(job)
    for line, data in records:
        if isinstance(data, Exception):
            reader.add(line, [data])
        else:
            reader.add(line, protobuf.read_group(data) if binary else _read_json(job, data))
        if reader.hopeless:
            break
    return reader.result(lines)


def _read_json(job: Job, data: bytes | memoryview) -> Iterator[Found]:
    found = otlp.read_standard(data)
    yield from _read_value(job, decode(data), adapt=True) if found is None else found


def _read_value(job: Job, value: Any, *, adapt: bool) -> Iterator[Found]:
    if type(value) is list and value and is_message(value[0]):
        value = {"messages": value}
    if type(value) is list:
        for item in value:
            yield from guarded(_read_value(job, item, adapt=adapt))
    elif type(value) is dict:
        yield from _read_record(job, value, adapt)
    else:
        raise AgentlabError(UNKNOWN)


def _read_record(job: Job, record: dict[str, Any], adapt: bool) -> Iterator[Found]:
    if adapt and job.fields and (adapted := _adapted(record, job.fields)):
        record, adapt = adapted, False
    for container in job.containers:
        if container.matches(record):
            yield from container.read(record)
            return
    if adapt and (adapted := _adapted(record, None)):
        yield from _read_record(job, adapted, False)
        return
    if is_message(record):
        raise AgentlabError('a record is one message; write each run as {"messages": [...]}')
    keys = [key for key in _ENVELOPES if _holds_records(record.get(key))]
    if not keys:
        # Only keys that look like names are shown, since others may be data.
        names = ", ".join([key for key in record if re.fullmatch(r"[A-Za-z_]{1,30}", key)][:12])
        raise AgentlabError(f"{UNKNOWN} (a record has {names})" if names else UNKNOWN)
    for key in keys:
        # Summaries of traces have a query and an answer too, but they are not the traces.
        yield from _read_value(job, record[key], adapt=adapt and key != "traces")


def _holds_records(value: Any) -> bool:
    return type(value) is dict or (type(value) is list and all(type(v) is dict for v in value[:1]))


def _adapted(record: dict[str, Any], fields: Mapping[str, str] | None) -> dict[str, Any] | None:
    from agentlab.loaders import tables

    return tables.adapt(record, fields)


class Reader:
    """Collects the rows of a chunk, and the reasons for what it leaves out."""

    def __init__(self, job: Job) -> None:
        self._redactor = job.redactor
        self._interpreter = Interpreter(job.dialects)
        self._prompts = Prompts(job.redactor.seed)
        self._rows: list[Row] = []
        self._rejected: list[tuple[int | None, str]] = []
        self._anonymous: set[str] = set()
        self._logs: list[tuple[int | None, Log]] = []
        self._bad_in_a_row = 0

    @property
    def hopeless(self) -> bool:
        """Whether so many records in a row were bad that the file cannot be traces."""
        return self._bad_in_a_row >= limits.BAD_RECORDS

    def add(self, line: int | None, found: Iterable[Found]) -> None:
        """Add what one record holds."""
        problems = self._interpreter.problems
        for item in guarded(found):
            try:
                self._add(line, item)
                if not isinstance(item, Exception):
                    self._bad_in_a_row = 0
                    continue
            except MALFORMED as error:
                problems.append(error)
            self._bad_in_a_row += 1
            if self.hopeless:
                break
        if problems:
            reasons = _counted([_reason(problem) for problem in problems])
            self._rejected += [(line, self._redactor.text(reason)) for reason in reasons]
            problems.clear()

    def _add(self, line: int | None, item: Found) -> None:
        if isinstance(item, Span):
            item = self._interpreter.row(item)
        if isinstance(item, Row):
            item.line = line
            if item.prompt:
                item.prompt = self._prompts.ids(item.prompt)
            self._rows.append(item)
        elif isinstance(item, Run):
            if item.anonymous:
                self._anonymous.add(item.rows[0].trace_id)
            for row in item.rows:
                self._add(line, row)
        elif isinstance(item, Log):
            self._logs.append((line, item))
        elif isinstance(item, Exception):
            self._interpreter.problems.append(item)
        else:
            raise AgentlabError(f"a container gave a {type(item).__name__} instead of a Span")

    def result(self, lines: int = 0) -> Result:
        """Return the redacted tables."""
        spans, messages = self._redactor.batch(self._table(self._rows), self._prompts.table())
        return Result(
            spans, messages, self._rejected, lines, self._anonymous, self._logs, self.hopeless
        )

    def _table(self, rows: list[Row]) -> pa.Table:
        """Leave out the rows that Arrow refuses, which halving finds."""
        try:
            return spans_table(rows)
        except UNFIT:
            if half := len(rows) // 2:
                return pa.concat_tables([self._table(rows[:half]), self._table(rows[half:])])
            self._rejected.append((rows[0].line, "a value has the wrong type"))
            return spans_table([])


def _counted(reasons: list[str]) -> Iterator[str]:
    for reason, times in Counter(reasons).items():
        yield reason if times == 1 else f"{reason} ({times} times)"


def _reason(error: Exception) -> str:
    """Say what is wrong in words that cannot quote the record."""
    if isinstance(error, AgentlabError):
        return str(error)
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if isinstance(error, UnicodeError):
        return "the text is not UTF-8; save the file as UTF-8"
    if isinstance(error, json.JSONDecodeError):
        return invalid_json(error)
    if isinstance(error, msgspec.ValidationError):
        return "a span is malformed: " + re.sub(r"\[\d+\]", "[]", str(error))
    if isinstance(error, KeyError) and re.fullmatch(r"'[A-Za-z_.]{1,40}'", str(error)):
        return f"a record lacks the field {error}"
    return f"a record does not have the shape of its format ({type(error).__name__})"
