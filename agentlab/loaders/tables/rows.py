"""Rows as dicts of our names to typed values."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import time
from functools import partial
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders import values
from agentlab.loaders.tables import cells
from agentlab.loaders.tables.files import Table

Record = dict[str, Any]

_NESTED = ("messages", "tags", "metadata", "attributes", "calls", "sources", "token_stream")


def typed_rows(
    table: Table, columns: Mapping[str, int]
) -> Iterator[tuple[int, tuple[Record, Record] | AgentlabError]]:
    """Yield each line with the values of the given columns, and the cells of the other ones.

    Empty cells are left out. An ambiguous number or date raises before any row is yielded.
    """
    spelt = [name for name in columns if name in cells.NUMBERS or name in cells.TIMES]
    survey = table.read([columns[name] for name in spelt]) if spelt else ()
    spelling = cells.Spelling(survey, spelt, table.delimiter)
    readers = [(name, index, _reader(name, spelling)) for name, index in columns.items()]
    others = [
        (name.strip(), index)
        for index, name in enumerate(table.header)
        if index not in columns.values() and name and not name.startswith(("Unnamed: ", "__index_"))
    ]
    for line, row in table.read(range(len(table.header))):
        try:
            if isinstance(row, AgentlabError):
                raise row
            known = {
                name: value for name, i, read in readers if (value := read(row[i])) is not None
            }
            if clock := known.pop("time_of_day", None):
                _add_clock(known, clock, spelling)
            yield line, (known, {name: row[i] for name, i in others if row[i] is not None})
        except AgentlabError as error:
            yield line, error


def _add_clock(known: Record, clock: str, spelling: cells.Spelling) -> None:
    day = known.get("start_time")
    if day and day.time() == time() and re.match(r"\D{0,3}\d\d?:\d\d", clock):
        known["start_time"] = spelling.time("start_time", f"{day.date()} {clock}")
    else:
        known["time_of_day"] = clock


def _reader(name: str, spelling: cells.Spelling) -> Callable[[Any], Any]:
    if name == "outcome":
        return spelling.outcome
    if name in cells.COUNTS:
        return lambda cell: values.count(spelling.number(name, cell))
    if name in cells.NUMBERS:
        return partial(spelling.number, name)
    if name in cells.TIMES:
        return partial(spelling.time, name)
    if name in _NESTED:
        return lambda cell: cells.nested(cell) or None
    return cells.identifier if name.endswith(("_id", "_step")) else cells.text
