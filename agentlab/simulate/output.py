"""Writes the traces and the truth to files."""

import csv
import gzip
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from datetime import datetime
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from agentlab.errors import AgentlabError
from agentlab.simulate.incidents import ALL, START
from agentlab.simulate.otlp import Trace, Truth, export_request
from agentlab.simulate.traffic import generate

_TRACES_PER_LINE = 16


class Paths(NamedTuple):
    """Where `write` put the traces and the truth."""

    traces: Path
    truth: Path


def write(
    path: str | os.PathLike[str],
    *,
    truth: str | os.PathLike[str] | None = None,
    traces: int = 5000,
    seed: int = 0,
    incidents: Iterable[int] = ALL,
    start: datetime = START,
) -> Paths:
    """Write two weeks of simulated traffic as OTLP/JSON, and the truth about it as CSV.

    Parameters
    ----------
    path : path-like
        The trace file, with one export request per line. A name that ends in ``.gz`` is
        compressed. Missing folders are created and an existing file is replaced.
    truth : path-like, optional
        The truth file. The default for ``shop.jsonl.gz`` is ``shop.truth.csv``, beside it.
    traces, seed, incidents, start
        As for `generate`. The same arguments give the same bytes.

    Returns
    -------
    Paths
        The two files.

    Examples
    --------
    >>> write("shop.jsonl.gz", traces=1000).truth.name  # doctest: +SKIP
    'shop.truth.csv'
    """
    stream = generate(traces=traces, seed=seed, incidents=incidents, start=start)
    path = Path(path)
    beside = path.parent / f"{Path(path.name.removesuffix('.gz')).stem}.truth.csv"
    paths = Paths(path, beside if truth is None else Path(truth))
    if paths.traces.resolve() == paths.truth.resolve():
        raise AgentlabError(f"truth and path are both {str(path)!r}; give the truth its own file.")
    try:
        _write(stream, paths)
    except OSError as error:
        target = error.filename or path
        raise AgentlabError(f"Cannot write {target}: {error.strerror}.") from error
    return paths


def _write(stream: Iterator[Trace], paths: Paths) -> None:
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        lines: BufferedIOBase = stack.enter_context(paths.traces.open("wb"))
        if paths.traces.suffix == ".gz":
            # With no name or time in the header, equal content gives equal bytes.
            zipped = gzip.GzipFile("", "wb", compresslevel=1, fileobj=lines, mtime=0)
            lines = stack.enter_context(zipped)
        rows = csv.writer(stack.enter_context(paths.truth.open("w", encoding="utf-8", newline="")))
        rows.writerow(Truth.__struct_fields__)
        while batch := list(islice(stream, _TRACES_PER_LINE)):
            lines.write(msgspec.json.encode(export_request(batch)) + b"\n")
            rows.writerows(_row(trace.truth) for trace in batch)


def _row(truth: Truth) -> Iterable[object]:
    # A fixed number of digits lets readers infer one format for the whole column.
    start_time = truth.start_time.isoformat(timespec="microseconds")
    return (msgspec.structs.asdict(truth) | {"start_time": start_time}).values()
