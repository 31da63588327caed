"""Which traces a user means."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Self

import duckdb
import numpy as np
import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.loaders.values import microseconds


@dataclass(frozen=True)
class Filter:
    """Which traces are meant: those that meet every condition, among ``ids`` if given."""

    conditions: tuple[str, ...] = ()
    ids: pa.Table | None = field(default=None, repr=False)

    def where(self, condition: str) -> Self:
        """Add a SQL condition on ``traces``."""
        return replace(self, conditions=(*self.conditions, _checked(condition)))

    def between(self, start: object, end: object) -> Self:
        """Add a period, which holds its start but not its end. Either may be None."""
        first, last = _instant("start", start), _instant("end", end)
        if first and last and first > last:
            raise AgentlabError(f"start ({start}) is after end ({end}); swap them.")
        bounds = [f"start_time {op} '{at}'" for op, at in ((">=", first), ("<", last)) if at]
        return self.where(" and ".join(bounds) or "start_time is not null")

    def __str__(self) -> str:
        if len(self.conditions) == 1:
            return self.conditions[0]
        return " and ".join(f"({condition})" for condition in self.conditions)


def _checked(condition: str) -> str:
    """Refuse text that is more than one expression, which could escape its brackets."""
    try:
        duckdb.SQLExpression(condition)
    except (duckdb.Error, TypeError) as error:
        raise bad_condition(condition, error) from None
    return condition


def _instant(name: str, value: object) -> datetime | None:
    try:
        time = microseconds(str(value) if isinstance(value, date | np.datetime64) else value)
    except AgentlabError:
        time = None
    if time is None and value is not None:
        raise AgentlabError(f"{name} cannot be {value!r}; give a time such as '2026-03-01 10:00'.")
    return None if time is None else datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time)


def bad_condition(condition: str, error: Exception) -> AgentlabError:
    """Explain why DuckDB refused a condition."""
    cause = " ".join(str(error).split("\n\nLINE")[0].split())
    return AgentlabError(
        f"Cannot select by {condition!r}: {cause}. Write a SQL condition on the columns of "
        "traces(), such as \"version = 'v2' and tags['channel'] = 'web'\"."
    )
