"""Cells as text, numbers, times and nested values, however people type them."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders import values
from agentlab.loaders.tables.files import Row
from agentlab.loaders.text import as_text, decode, encode, from_repr

_MISSING = re.compile(r"(?i)|nan?|nat|n/a|<na>|null|none|[-–—]|[+-]?inf(?:inity)?|#[a-z/0]+[!?]?")
_COUNTS = ("input", "output", "cached", "cache_write", "reasoning")
COUNTS = (*(f"{name}_tokens" for name in _COUNTS), "message_index", "position")
_DURATION = {"ms": 1.0, "毫秒": 1.0, "s": 1000.0, "sec": 1000.0, "秒": 1000.0, "min": 60000.0}
#: The columns that hold numbers, each with the units that may be typed beside them.
NUMBERS: dict[str, Mapping[str, float]] = {
    **{name: {"tokens": 1} for name in COUNTS},
    "cost": {"$": 1, "us$": 1, "usd": 1, "美元": 1},
    "duration_ms": _DURATION,
    "first_token_ms": _DURATION,
    "duration_s": {unit: size / 1000 for unit, size in _DURATION.items()},
    "weight": {},
    "score": {"%": 0.01},
    "outcome": {"%": 0.01},
}
TIMES = ("start_time", "end_time")

_AMOUNT = re.compile(r"([^\d.,+-]*)([+-]?[\d.,]*\d(?:e[+-]?\d+)?)(\D*)")
_CLEAR = re.compile(r"\d+(?:\.(?:\d\d?|\d{4,}))?")  # the common case, in no doubt
_ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    ".": re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d+)?(?:e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?(?:e[+-]?\d+)?"),
}
_YEAR_LAST = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_WHOLE_DATE = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d|\d\W*[a-z]{3,9}\W+\d\d|[a-z]{3}\W+\d\d?\D+\d\d")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def text(cell: Any) -> str | None:
    """Read a cell as text. A whole number has no decimals, even from a column of floats."""
    if isinstance(cell, str):
        # macOS and web pages write the same words with other code points.
        return unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip() or None
    cell = plain(cell)
    return as_text(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def identifier(cell: Any) -> str | None:
    """Read an id, unless a spreadsheet has already rounded it."""
    is_rounded = isinstance(cell, float) and abs(cell) >= 2**53
    if is_rounded or (isinstance(cell, str) and _ROUNDED.fullmatch(cell)):
        raise AgentlabError(f"the id {cell} has lost digits; export its column as text")
    result = cell.strip() or None if isinstance(cell, str) else text(cell)
    # pandas writes whole numbers so when their column has gaps.
    return (
        result[:-2]
        if result and result[-2:] in (".0", ",0") and result[:-2].isdecimal()
        else result
    )


def plain(cell: Any) -> Any:
    """Turn a cell into what JSON could hold."""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if isinstance(cell, Decimal):
        return int(cell) if cell == cell.to_integral_value() else float(cell)
    return cell if cell is None or type(cell) in (str, int) else decode(encode(cell))


def nested(cell: Any) -> Any:
    """Read a list or a dict from itself, its JSON or its Python repr. Other cells stay."""
    return from_repr(plain(cell))


class Spelling:
    """How one table writes numbers and dates.

    1,234 and 01/02/2024 can each be read in two ways. Other cells of the table must settle which.

    Parameters
    ----------
    rows
        The cells of the columns in ``names``, all the way down.
    names
        Our name for each of those columns.
    delimiter
        Semicolons hint at decimal commas, so that 1.234 is in doubt too.
    """

    def __init__(self, rows: Iterable[Row], names: list[str], delimiter: str = "") -> None:
        self._marks: set[str] = set()
        self._day_first: set[bool] = set()
        self._doubts: dict[str, str] = {}  # the first cell that needs each matter settled
        for line, cells in rows:
            for name, cell in (
                () if isinstance(cells, Exception) else zip(names, cells, strict=True)
            ):
                if isinstance(cell, str):
                    note = self._note_date if name in TIMES else self._note_number
                    if (doubt := note(name, cell)) and doubt not in self._doubts:
                        self._doubts[doubt] = f"Line {line}: the {name} {cell.strip()!r}"
        if not self._marks and delimiter != ";" and "," not in self._doubts:
            self._marks.add(".")
        if not self._day_first and "/" not in self._doubts:
            self._day_first.add(True)  # no country writes the month first with dots
        self._refuse_doubts()

    def number(self, name: str, cell: Any) -> float | None:
        """Read a number in the unit of its column."""
        if isinstance(cell, timedelta) and "ms" in NUMBERS[name]:
            return cell / timedelta(milliseconds=1) * NUMBERS[name]["ms"]
        if not isinstance(cell, str) or _CLEAR.fullmatch(cell):
            return values.number(cell)
        if _MISSING.fullmatch(cell.strip()):
            return None
        digits, unit = _split(cell)
        marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(digits)]
        if not digits or not marks or (unit and unit not in NUMBERS[name]):
            units = f", or one in {' or '.join(NUMBERS[name])}" if unit and NUMBERS[name] else ""
            raise AgentlabError(f"the {name} {cell[:40]!r} is not a plain number{units}")
        if _EITHER.fullmatch(digits):
            grouped = name in COUNTS or digits[-4] not in self._marks
            digits = digits[:-4] + ("" if grouped else ".") + digits[-3:]
        else:
            digits = digits.replace("," if marks[0] == "." else ".", "").replace(",", ".")
        return values.number(float(digits) * NUMBERS[name].get(unit, 1))

    def outcome(self, cell: Any) -> str | None:
        """Read success, partial or failure. Any other value comes back as its text."""
        try:
            is_number = isinstance(cell, str) and not cell.isalpha() and _split(cell)[0]
            return values.outcome(self.number("outcome", cell) if is_number else cell)
        except AgentlabError:
            return text(cell)

    def time(self, name: str, cell: Any) -> datetime | None:
        """Read a time, which is in UTC unless it has a zone."""
        if cell is None or (isinstance(cell, str) and _MISSING.fullmatch(cell.strip())):
            return None
        try:
            microseconds = self._microseconds(cell)
        except (ValueError, OverflowError, Warning):
            raise AgentlabError(
                f"the {name} {str(cell)[:40]!r} is not a time; write it as 2026-03-01 10:00:00, "
                "with +08:00 after it for a zone other than UTC"
            ) from None
        return None if microseconds is None else _EPOCH + timedelta(microseconds=microseconds)

    def _microseconds(self, cell: Any) -> int | None:
        number = values.number(cell.replace(",", ".") if isinstance(cell, str) else cell)
        if number and 20_000 < number < 80_000:  # a spreadsheet's days, from 1954 to 2119
            cell = _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86400, 3))
        elif number and (number < 1e8 or 2e13 < number < 2.1e13):  # no epoch of our times
            cell = datetime.fromisoformat(re.sub(r"(?<=^\d{8})(?=\d)", "T", f"{number:.0f}"))
        try:
            return values.microseconds(str(cell) if type(cell) is date else cell)
        except AgentlabError:
            return values.microseconds(self._written_time(str(cell)))

    def _written_time(self, cell: str) -> datetime:
        from dateutil import parser

        cell = re.sub(r"(\d+)年(\d+)月(\d+)日", r"\1-\2-\3 ", unicodedata.normalize("NFKC", cell))
        cell = re.sub(r"([上下])午 ?([\d:]+)", lambda m: m[2] + "AP"[m[1] == "下"] + "M", cell)
        # dateutil reads GMT+8 as POSIX does, eight hours behind.
        cell = re.sub(r"(?:GMT|UTC)(?=[+-])| \(.*\)$", "", cell.strip())
        if match := _YEAR_LAST.match(cell):
            day, month = match.group(1, 3) if True in self._day_first else match.group(3, 1)
            if max(int(match[1]), int(match[3])) > 12:
                month, day = sorted((day, month), key=int)
            cell = f"{match[4].rjust(3, '0').rjust(4, '2')}-{month}-{day}{cell[match.end() :]}"
        if not _WHOLE_DATE.search(cell.lower()):
            raise ValueError  # dateutil would fill the gaps from today's date
        with warnings.catch_warnings(action="error"):  # it only warns of a zone that it ignores
            return parser.parse(cell)

    def _note_number(self, name: str, cell: str) -> str | None:
        if "," in cell or "." in cell:
            digits, _ = _split(cell)
            if _EITHER.fullmatch(digits):
                return None if name in COUNTS else digits[-4]
            marks = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(digits)]
            self._marks.update(marks if len(marks) == 1 else ())
        return None

    def _note_date(self, name: str, cell: str) -> str | None:
        if match := _YEAR_LAST.match(cell.strip()):
            first, second = int(match[1]), int(match[3])
            if max(first, second) > 12:
                self._day_first.add(first > 12)
            elif first != second:
                return "date" if match[2] == "." else "/"
        return None

    def _refuse_doubts(self) -> None:
        for doubt, cell in self._doubts.items():
            if doubt in _SPELLINGS and len(self._marks) != 1:
                raise AgentlabError(
                    f"{cell} could have a decimal mark or a thousands separator, and the other "
                    "rows do not settle which. Write it as 1234 or as 1.2340, or save it as xlsx."
                )
            if doubt not in _SPELLINGS and len(self._day_first) != 1:
                raise AgentlabError(
                    f"{cell} could have the day or the month first, and the other rows do not "
                    "settle which. Write dates as 2026-03-01, or save the table as xlsx."
                )


def _split(cell: str) -> tuple[str, str]:
    """Part a number's digits from its unit."""
    match = _AMOUNT.fullmatch(re.sub(r"[\s'’]", "", unicodedata.normalize("NFKC", cell)).lower())
    return (match[2], match[1] + match[3]) if match else ("", "")
