from datetime import UTC, datetime

import pytest

import agentlab as al
from agentlab.reports import periods


@pytest.fixture(autouse=True)
def on_a_wednesday(monkeypatch):
    class Clock(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime(2026, 3, 11, 9, 30, tzinfo=UTC)

    monkeypatch.setattr(periods, "datetime", Clock)


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("Last  7 days", "03-04 09:30", "03-11 09:30"),
        ("24h", "03-10 09:30", "03-11 09:30"),
        ("最近2周", "02-25 09:30", "03-11 09:30"),
        ("past 1 month", "02-11 09:30", "03-11 09:30"),
        ("latest 2 days", "01-03 00:00", "01-05 00:00"),
        ("yesterday", "03-10 00:00", "03-11 00:00"),
        ("this week", "03-09 00:00", "03-16 00:00"),
        ("last week", "03-02 00:00", "03-09 00:00"),
        ("last month", "02-01 00:00", "03-01 00:00"),
        ("2026-02", "02-01 00:00", "03-01 00:00"),
        ("2026-02-28", "02-28 00:00", "03-01 00:00"),
        ("2026-03-01 to 2026-03-08T08:00+08:00", "03-01 00:00", "03-08 00:00"),
    ],
)
def test_periods(text, start, end):
    period = periods.read_period(text, newest=datetime(2026, 1, 5, tzinfo=UTC))
    assert (f"{period.start:%m-%d %H:%M}", f"{period.end:%m-%d %H:%M}") == (start, end)


@pytest.mark.parametrize("text", ["soon", "last 0 days", "2026-13", "2026-03-08 to 2026-03-01", 7])
def test_a_bad_period_is_refused(text):
    with pytest.raises(al.AgentlabError, match="period"):
        periods.read_period(text)
