"""DataFrames and files as a header and numbered rows of cells."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.loaders import limits
from agentlab.loaders.streams import Stream
from agentlab.loaders.tables import names

#: A line number, and the cells there or the reason why there are none.
Row = tuple[int, Sequence[Any] | AgentlabError]
#: Rates a row as a header: the more columns it names the higher, and 0 if it is of no use.
Rate = Callable[[Sequence[str]], int]

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# The first occurs in no text, so the commas of a table with one column stay in their cells.
_DELIMITERS = "\x1f,;\t|"
_HEAD_ROWS = 50
_BATCH_ROWS = 1024
_TOTAL = re.compile(r"(?i)(?:grand |sub)?(?:totals?|sum|summe|gesamt|合计|总计|小计|汇总)\W*")
_FIGURE = re.compile(r"[\d\W]*\d[\d\W]*(?:e[+-]?\d+)?")


class Table(NamedTuple):
    """A table that can be read any number of times."""

    header: list[str]
    read: Callable[[Sequence[int]], Iterator[Row]]  # given the indices of the columns to read
    delimiter: str = ""


def recognise(head: bytes, fields: names.Fields = None) -> bool:
    """Tell whether the first bytes of a file are those of a CSV, Parquet or Excel table."""
    # UTF-16 is taken on so that reading it can say how to save the file.
    if head.startswith((_PARQUET, *_WORKBOOKS, b"\xff\xfe", b"\xfe\xff")):
        return True
    text = head[: 1 << 16].decode("utf-8-sig", errors="replace")
    if len(re.findall(r"[\x00-\x08\x0e-\x1a]", text)) > 1 + len(text) // 100:
        return False
    wanted = {str(name): str(column) for name, column in (fields or {}).items()}
    for delimiter in _DELIMITERS:
        rows = _head(_csv_rows(io.StringIO(text, newline=""), delimiter))
        if any("query" in names.match(cells, names.RUNS, wanted) for _, cells in rows[:1]):
            return True
        # Prose has commas too, but not the same number on most lines.
        for width, count in Counter(len(cells) for _, cells in rows).most_common(1):
            if width > 1 and count > len(rows) / 2 and any(_is_names(cells) for _, cells in rows):
                return True
        if any(len(names.match(cells, names.RUNS, wanted)) > 1 for _, cells in rows):
            return True
    return False


def open_table(source: Any, rate: Rate) -> Table:
    """Open a DataFrame or the file at a path, and find its header."""
    if not isinstance(source, Path):
        return _frame(source)
    with source.open("rb") as file:
        magic = file.read(4)
    if magic == _PARQUET:
        return _parquet(source)
    if magic in _WORKBOOKS:
        return _workbook(source, rate)
    readings = (_locate(partial(_csv_file, source, d), rate, d) for d in _DELIMITERS)
    return max(readings, key=lambda pair: pair[0])[1]


def _is_names(cells: Sequence[str]) -> bool:
    is_terse = all(len(cell) < 40 and not cell.endswith(".") for cell in cells)
    return is_terse and len(_filled(cells)) > 1


def _frame(frame: Any) -> Table:
    if any(name is not None and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def read(columns: Sequence[int]) -> Iterator[Row]:
        for start in range(0, len(frame), _BATCH_ROWS):
            part = frame.iloc[start : start + _BATCH_ROWS, list(columns)]
            cells = part.astype(object).where(part.notna(), None).to_numpy().tolist()
            yield from enumerate(cells, start + 1)

    return Table([str(name) for name in frame.columns], read)


def _parquet(path: Path) -> Table:
    import pyarrow.parquet as pq

    def read(columns: Sequence[int]) -> Iterator[Row]:
        try:
            with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
                line = 1
                for batch in file.iter_batches(_BATCH_ROWS, columns=[header[i] for i in columns]):
                    cells = [batch[header[i]].to_pylist(maps_as_pydicts="lossy") for i in columns]
                    yield from enumerate(zip(*cells, strict=True), line)
                    line += len(batch)
        except (pa.ArrowException, OSError) as error:
            raise _damaged("Parquet", error) from None

    try:
        header = pq.read_schema(path).names
    except (pa.ArrowException, OSError) as error:
        raise _damaged("Parquet", error) from None
    return Table(header, read)


def _workbook(path: Path, rate: Rate) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
            sheets = {
                sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.visible == SheetVisibleEnum.Visible
            }
    except CalamineError as error:
        raise _damaged("Excel", error) from None
    found = {
        name: _locate(partial(enumerate, sheet.to_python(skip_empty_area=False), 1), rate)
        for name, sheet in sheets.items()
    }
    best = max(found.values(), key=lambda pair: pair[0], default=_locate(list, rate))
    # One familiar word in a sheet of notes does not make it a rival.
    rivals = [name for name, (rank, _) in found.items() if rank[0] >= min(2, best[0][0] or 1)]
    if len(rivals) > 1:
        raise AgentlabError(
            f"The sheets {names.listed(rivals)} each hold such a table. Load one at a time, with "
            f"pandas.read_excel(file, sheet_name={rivals[0]!r}, dtype=object) in place of the file."
        )
    return best[1]


def _damaged(kind: str, error: Exception) -> AgentlabError:
    return AgentlabError(f"This is not a whole {kind} file ({error}). Export or copy it again.")


class _Bytes(io.RawIOBase):
    """Lets a text reader share the gzip handling and the limits of the other formats."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        if not data and self._stream.damage:
            raise self._stream.damage
        buffer[: len(data)] = data
        return len(data)


def _csv_file(path: Path, delimiter: str) -> Iterator[Row]:
    try:
        with path.open("rb") as file:
            text = io.TextIOWrapper(
                io.BufferedReader(_Bytes(Stream(file))), "utf-8-sig", newline=""
            )
            yield from _csv_rows(text, delimiter)
    except UnicodeDecodeError:
        raise AgentlabError(
            'The file is not UTF-8 text. In Excel, save it as "CSV UTF-8" or as xlsx.'
        ) from None


def _csv_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.RECORD_BYTES))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            place = f"lines {line} to {reader.line_num}" if reader.line_num > line else "this line"
            reason = f"a quote is out of place in {place} ({error}); write quotes in a cell twice"
            yield line, AgentlabError(reason)


def _head(rows: Iterable[Row]) -> list[tuple[int, list[str]]]:
    """Return the first rows that hold anything, as text."""
    return [
        (line, ["" if cell is None else str(cell).strip() for cell in cells])
        for line, cells in islice(rows, _HEAD_ROWS)
        if not isinstance(cells, AgentlabError) and _filled(cells)
    ]


def _locate(
    rows: Callable[[], Iterable[Row]], rate: Rate, delimiter: str = ""
) -> tuple[tuple[int, int], Table]:
    """Take the best row near the top as the header, or else the widest, and say how good it is."""
    ranked = [
        ((rating, 0 if rating else len(_filled(cells))), line, cells)
        for line, cells in _head(rows())
        for rating in [rate(cells)]
    ]
    rank, start, header = max(ranked, key=lambda entry: entry[0], default=((0, 0), 0, []))

    def read(columns: Sequence[int]) -> Iterator[Row]:
        for line, cells in _body((row for row in rows() if row[0] > start), header):
            yield line, cells if isinstance(cells, AgentlabError) else [cells[i] for i in columns]

    return rank, Table(header, read, delimiter)


def _body(rows: Iterable[Row], header: list[str]) -> Iterator[Row]:
    """Leave out what is no data, and give every row the header's width."""
    last: Row | None = None  # held back, as it may be a row of totals
    for line, cells in rows:
        if not isinstance(cells, AgentlabError):
            if _filled(cells) in ([], ["```"]) or cells == header:
                continue
            cells = cells if len(cells) == len(header) else _fitted(cells, len(header))
        if last:
            yield last
        last = line, cells
    if last and not _is_total(last[1]):
        yield last


def _fitted(cells: Sequence[Any], width: int) -> Sequence[Any] | AgentlabError:
    if _filled(cells[width:]) or len(cells) == 1 < width:
        return AgentlabError(
            f"the header has {width} columns and this row {len(cells)}; put quotes around a cell "
            "that holds the separator or a line break"
        )
    return [*cells, *[None] * (width - len(cells))]


def _filled(cells: Sequence[Any]) -> list[Any]:
    return [c for c in cells if (c and not c.isspace() if type(c) is str else c is not None)]


def _is_total(cells: Sequence[Any] | AgentlabError) -> bool:
    if isinstance(cells, AgentlabError) or len(cells) == 1:
        return False
    words = (str(cell).strip() for cell in _filled(cells))
    word = next((word for word in words if not _FIGURE.fullmatch(word)), "")
    return bool(_TOTAL.fullmatch(word)) and all(map(_FIGURE.fullmatch, words))
