"""Periods as people write them: "last 7 days", "yesterday", "2026-03"."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from dateutil.relativedelta import MO, relativedelta

from agentlab.errors import AgentlabError
from agentlab.store.filters import instant

_UNITS = {"h": "hours", "d": "days", "w": "weeks", "m": "months"}
_CHINESE = {"小时": "hours", "天": "days", "周": "weeks", "个月": "months"}
_RECENT = re.compile(
    r"(last|past|latest|最近|过去)? ?([1-9]\d{0,3}) ?"
    r"(h|hours?|d|days?|w|weeks?|months?|小时|天|周|个月)"
)
#: A unit of the calendar, and how many of them ago it began.
_CALENDAR = {
    **dict.fromkeys(("today", "今天"), ("days", 0)),
    **dict.fromkeys(("yesterday", "昨天"), ("days", 1)),
    **dict.fromkeys(("this week", "本周"), ("weeks", 0)),
    **dict.fromkeys(("last week", "上周"), ("weeks", 1)),
    **dict.fromkeys(("this month", "本月"), ("months", 0)),
    **dict.fromkeys(("last month", "上月"), ("months", 1)),
}
_DAY_OR_MONTH = re.compile(r"\d{4}-\d\d(-\d\d)?")
_RANGE = re.compile(r"(\d{4}-[\d:.+tz -]+?)(?: to |/| ?至 ?)(\d{4}-[\d:.+tz -]+)")


@dataclass(frozen=True)
class Period:
    """A stretch of time that holds its start but not its end."""

    start: datetime
    end: datetime

    @property
    def previous(self) -> "Period":
        """The period of the same length that ends where this begins."""
        return Period(self.start - (self.end - self.start), self.start)


def read_period(text: object, newest: datetime | None = None) -> Period:
    """Read a period, in UTC. "latest 7 days" ends with the ``newest`` run, and not now."""
    if period := find_period(text, newest):
        return period
    raise AgentlabError(
        f"period cannot be {text!r}; write it like 'last 7 days', 'latest 24 hours' (of the "
        "data), 'yesterday', 'last month', '2026-03' or '2026-03-01 to 2026-03-08'."
    )


def find_period(text: object, newest: datetime | None = None) -> Period | None:
    """Read a period, or return None if the text does not have the shape of one."""
    words, now = " ".join(str(text).lower().split()), datetime.now(UTC)
    if match := _RECENT.fullmatch(words):
        word, number, unit = match.groups()
        end = newest + relativedelta(microseconds=1) if word == "latest" and newest else now
        unit = _CHINESE.get(unit) or _UNITS[unit[0]]
        return Period(end - _length(unit, int(number)), end)
    if words in _CALENDAR:
        unit, ago = _CALENDAR[words]
        start = now.replace(hour=0, minute=0, second=0, microsecond=0)
        starts = {"weeks": relativedelta(weekday=MO(-1)), "months": relativedelta(day=1)}
        start += starts.get(unit, relativedelta())
        return Period(start - _length(unit, ago), start - _length(unit, ago - 1))
    if match := _DAY_OR_MONTH.fullmatch(words):
        start = _time(words if match[1] else f"{words}-01")
        return Period(start, start + _length("days" if match[1] else "months", 1))
    if match := _RANGE.fullmatch(words):
        start, end = map(_time, match.groups())
        if start >= end:
            raise AgentlabError(f"period {text!r} is empty: its end must come after its start.")
        return Period(start, end)
    return None


def _length(unit: str, number: int) -> relativedelta:
    return relativedelta(**{unit: number})  # type: ignore[arg-type]


def _time(text: str) -> datetime:
    time = instant("period", text.upper())
    assert time is not None
    return time
