"""The planted incidents: what goes wrong, from when, and for whom."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 2, tzinfo=UTC)


@dataclass(frozen=True)
class Incident:
    """A change in the agent's behaviour, which lasts until the end of the two weeks.

    Attributes
    ----------
    number : int
        The value in the truth's ``incident`` column.
    title : str
        What happens.
    offset : datetime.timedelta
        How long after the start of the simulation it begins.
    slice : mapping of str to str
        The traffic that it affects, as dimension to value.
    share : float
        The chance that it strikes a run of the slice that reaches the step concerned.

    Examples
    --------
    >>> INCIDENTS[6].slice
    {'tool': 'check_stock'}
    """

    number: int
    title: str
    offset: timedelta
    slice: Mapping[str, str]
    share: float = 1.0

    def start_time(self, start: datetime = START) -> datetime:
        """Return when the incident begins, in a simulation that starts at `start`."""
        return start + self.offset


INCIDENTS: Mapping[int, Incident] = {
    incident.number: incident
    for incident in (
        Incident(
            1,
            "A second search finds nothing relevant, and the answer invents a clause and a year",
            timedelta(days=9, hours=13),
            {"scenario": "policy_question"},
            share=0.3,
        ),
        Incident(
            2,
            "An address change fails, and the agent says that it worked",
            timedelta(days=8, hours=9),
            {"scenario": "change_address", "region": "apac"},
            share=0.95,
        ),
        Incident(
            3,
            "An order lookup times out, and the agent answers from another user's order",
            timedelta(days=10, hours=8),
            {"scenario": "order_status", "channel": "app"},
            share=0.85,
        ),
        Incident(
            4,
            "A device log fills the context, and the agent keeps asking for the order number",
            timedelta(days=10, hours=15),
            {"scenario": "troubleshooting"},
            share=0.65,
        ),
        Incident(
            5,
            'The agent checks shipping, skips the order lookup and refunds order "unknown"',
            timedelta(days=8, hours=16),
            {"scenario": "refund", "version": "2.4.0"},
            share=0.7,
        ),
        Incident(
            6,
            "The stock check slows from 200 ms to 2 s",
            timedelta(days=11, hours=10),
            {"tool": "check_stock"},
        ),
        Incident(
            7,
            "A new prompt refuses to cancel orders that can be cancelled",
            timedelta(days=7, hours=11),
            {"scenario": "cancel_order", "prompt_version": "p13"},
            share=0.8,
        ),
        Incident(
            8,
            "The nightly review tagging runs on the dearest model",
            timedelta(days=9, hours=2),
            {"scenario": "review_tagging"},
        ),
        Incident(
            9,
            "Gift cards launch, and work",
            timedelta(days=9, hours=8),
            {"scenario": "gift_card"},
        ),
    )
}

ALL = tuple(INCIDENTS)
