"""Which traces a user means."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from agentlab.errors import AgentlabError
from agentlab.loaders.values import microseconds, number
from agentlab.schema import STEP
from agentlab.store.engine import cause_of, literal, parquet

_HOW = (
    "Write a SQL condition on the columns of traces(), such as "
    "\"version = 'v2' and tags['channel'] = 'web'\"."
)
_YEAR_1971 = 365 * 86_400_000_000  # a smaller number is a year or a count, not a time since 1970


@dataclass(frozen=True)
class Filter:
    """Which traces are meant: those that meet every condition, among ``ids`` if given."""

    conditions: tuple[str, ...] = ()
    ids: pa.Table | None = field(default=None, repr=False)
    title: str = ""  # what the ids are, in words

    def where(self, condition: str) -> Self:
        """Add a SQL condition on ``traces``."""
        return replace(self, conditions=(*self.conditions, _checked(condition)))

    def between(self, start: object, end: object) -> Self:
        """Add a period, which holds its start but not its end. Either may be None."""
        first, last = period(start, end)
        bounds = [f"start_time {op} '{at}'" for op, at in ((">=", first), ("<", last)) if at]
        return self.where(" and ".join(bounds) or "start_time is not null")

    def as_condition(self, folder: Path) -> str:
        """Spell the filter for another process, with its ids in a file in this folder."""
        conditions = list(self.conditions)
        if self.ids is not None:
            pq.write_table(self.ids, folder / "ids.parquet")
            conditions.append(f"trace_id in (from {parquet([folder / 'ids.parquet'])})")
        return " and ".join(f"({condition}\n)" for condition in conditions)

    def __str__(self) -> str:
        parts = [part for part in (self.title, *self.conditions) if part]
        return parts[0] if len(parts) == 1 else " and ".join(f"({part})" for part in parts)


def _checked(condition: str) -> str:
    """Refuse text that is more than one expression, which could escape its brackets."""
    if not isinstance(condition, str):
        raise AgentlabError(f"The condition must be text, not {type(condition).__name__}. {_HOW}")
    try:
        duckdb.SQLExpression(condition)
    except duckdb.Error as error:
        raise bad_condition(condition, error) from None
    return condition


def period(start: object, end: object) -> tuple[datetime | None, datetime | None]:
    """Read the arguments ``start`` and ``end``."""
    first, last = instant("start", start), instant("end", end)
    if first and last and first > last:
        raise AgentlabError(f"start ({start}) is after end ({end}); swap them.")
    return first, last


def instant(name: str, value: object) -> datetime | None:
    """Read the argument of this name as a time."""
    try:
        time = microseconds(str(value) if isinstance(value, date | np.datetime64) else value)
    except AgentlabError:
        time = None
    is_count = time is not None and time < _YEAR_1971 and number(value) is not None
    if value is not None and (time is None or is_count):
        raise AgentlabError(f"{name} cannot be {value!r}; give a time such as '2026-03-01 10:00'.")
    return None if time is None else datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time)


def bad_condition(condition: str, error: Exception) -> AgentlabError:
    """Explain why DuckDB refused a condition."""
    return AgentlabError(f"Cannot select by {condition!r}: {cause_of(error).rstrip('.')}. {_HOW}")


def no_column(
    condition: str, name: str, columns: Collection[str], tags: Collection[str]
) -> AgentlabError:
    """Say what was probably meant by a name that is no column of the traces."""
    if name in tags:
        remedy = f"It is a tag, so write tags[{literal(name)}]."
    elif f'"{name}"' in condition:
        remedy = f"Put text in single quotes, as in {literal(name)}."
    elif name in STEP.names:
        remedy = "It is one of steps, so write trace_id in (select trace_id from steps where ...)."
    elif near := difflib.get_close_matches(name, columns, n=1):
        remedy = f"Did you mean {near[0]}?"
    else:
        remedy = f"{_HOW} Other tables need trace_id in (select trace_id from ... where ...)."
    return AgentlabError(f"Cannot select by {condition!r}: traces have no column {name}. {remedy}")
