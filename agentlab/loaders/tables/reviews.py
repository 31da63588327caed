"""Tables of what people said about traces."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.loaders.tables import names
from agentlab.loaders.tables.files import Row, Table, open_table
from agentlab.loaders.tables.rows import typed_rows
from agentlab.loaders.text import decode
from agentlab.loaders.workers import no_collection
from agentlab.schema import LABELS, OUTCOMES

_MOST_COLUMNS = 1000  # a dict with more keys is one of trace ids


@no_collection()
def labels(source: Any, fields: names.Fields = None) -> pa.Table:
    """Read outcomes, scores, faulty steps and notes by trace id.

    Parameters
    ----------
    source
        A DataFrame; a CSV, Excel, Parquet, JSON or JSONL file; an iterable of dicts; or a dict
        of trace id to outcome.
    fields
        Our name for each column that is not recognised, then the table's.

    Returns
    -------
    pyarrow.Table
        With the schema ``LABELS``. Rows that say nothing are left out.

    Raises
    ------
    AgentlabError
        If any value cannot be read, naming its line.

    Examples
    --------
    >>> labels({"r1": "pass", "r2": 0})["outcome"].to_pylist()
    ['success', 'failure']
    """
    chosen = names.chosen(fields, names.LABELS)
    try:
        return pa.Table.from_pylist(list(_rows(_open(source, chosen), chosen)), LABELS)
    except (AgentlabError, OSError) as error:
        place = f" in {source}" if isinstance(source, str | PathLike) else ""
        reason = getattr(error, "strerror", None) or str(error)
        raise AgentlabError(f"Cannot read the labels{place}. {reason.rstrip('.')}.") from None


def _rate(header: Sequence[str], chosen: Mapping[str, str]) -> int:
    columns = names.match(header, names.LABELS, chosen)
    return len(columns) if "trace_id" in columns and len(columns) > 1 else 0


def _rows(table: Table, chosen: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    names.require(table.header, chosen)
    if not _rate(table.header, chosen):
        raise AgentlabError(
            "They need a trace_id and an outcome, score, faulty_step or note, but the table has "
            f'{names.listed(table.header)}. Name them, as in fields={{"outcome": "my column"}}.'
        )
    for line, row in typed_rows(table, names.match(table.header, names.LABELS, chosen)):
        if isinstance(row, Exception):
            raise AgentlabError(f"Line {line}: {row}")
        label = row[0]
        if label.get("outcome") not in (None, *OUTCOMES):
            raise AgentlabError(
                f"Line {line}: the outcome is {label['outcome'][:40]!r}; use success, partial, "
                "failure, pass, fail, true, false or a number up to 1"
            )
        if label.keys() - {"trace_id"}:
            if "trace_id" not in label:
                raise AgentlabError(f"Line {line} has a label but no trace id")
            yield label


def _open(source: Any, chosen: Mapping[str, str]) -> Table:
    rate = partial(_rate, chosen=chosen)
    if isinstance(source, str | PathLike):
        path = Path(source).expanduser()
        with path.open("rb") as file:
            is_json = file.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"["))
        return _json(path, chosen) if is_json else open_table(path, rate)
    if hasattr(source, "to_pandas"):  # Arrow, Polars
        source = source.to_pandas()
    if hasattr(source, "columns"):
        return open_table(source, rate)
    if hasattr(source, "items"):  # a dict, or a Series
        if _rate(list(map(str, islice(source.keys(), _MOST_COLUMNS))), chosen):
            return _dicts(enumerate(_columnwise(source), 1))
        return _dicts(enumerate((_by_id(*pair) for pair in source.items()), 1))
    if isinstance(source, Iterable):
        return _dicts(enumerate(source, 1))
    raise AgentlabError(f"Give a table, a file or a dict, not {source!r}")


def _by_id(trace_id: Any, label: Any) -> dict[str, Any]:
    return {"trace_id": trace_id, **(label if isinstance(label, Mapping) else {"outcome": label})}


def _columnwise(source: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Read a dict that has our column names: one label, or a list for each column."""
    if not all(isinstance(column, list | tuple) for column in source.values()):
        return [source]
    if len(set(map(len, source.values()))) > 1:
        raise AgentlabError("Its columns differ in length")
    return [dict(zip(source, row, strict=True)) for row in zip(*source.values(), strict=True)]


def _json(path: Path, chosen: Mapping[str, str]) -> Table:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        whole = decode(data)
    except (ValueError, RecursionError):
        lines = enumerate(data.splitlines(), 1)
        return _dicts((n, _json_line(n, line)) for n, line in lines if line.strip())
    return _open(whole, chosen)


def _json_line(number: int, line: bytes) -> Any:
    try:
        return decode(line)
    except (ValueError, RecursionError):
        raise AgentlabError(f"It is not valid JSON in UTF-8, whole or at line {number}") from None


def _dicts(numbered: Iterable[tuple[int, Any]]) -> Table:
    items = list(numbered)
    for line, item in items:
        if not isinstance(item, Mapping):
            raise AgentlabError(f"Line {line} is a {type(item).__name__}, not a dict of columns")
    header = list(dict.fromkeys(key for _, item in items for key in item)) or LABELS.names

    def read(columns: Sequence[int]) -> Iterator[Row]:
        return ((line, [item.get(header[i]) for i in columns]) for line, item in items)

    return Table(list(map(str, header)), read)
