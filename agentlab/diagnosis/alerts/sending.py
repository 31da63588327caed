"""Passing alerts on once each, and remembering that without keeping an id or a word of a trace."""

from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from agentlab.diagnosis.alerts.alert import Alert
from agentlab.diagnosis.alerts.merging import Raised
from agentlab.diagnosis.followup import mark
from agentlab.errors import AgentlabError
from agentlab.store.files import replace_file
from agentlab.store.folder import Store

#: Delivers the alerts at some places in the table, and yields the places of each batch that went.
Deliver = Callable[[Sequence[int]], Iterator[Sequence[int]]]

_REMEMBERED_RUNS = 40
_MOST_RECORDS = 5000


class _Record(msgspec.Struct):
    """An alert that was sent. ``runs`` are row numbers, and the times are null if not known."""

    name: str
    metrics: list[str]
    severity: str
    start: float | None
    last: float | None
    runs: list[int]


def send_new(
    store: Store, raised: Raised, places: Sequence[int], address: str, deliver: Deliver | None
) -> list[int]:
    """Deliver those of some alerts that an address has not had, or has had as less grave.

    Returns their places. With nothing to deliver them, nothing is remembered.
    """
    file = store.kept / "alerts" / f"{mark(store, address)}.json"
    with store.alone("alerts"):
        try:
            content = file.read_bytes() if file.exists() else b"[]"
            records = msgspec.json.decode(content, type=list[_Record])
        except msgspec.DecodeError:
            raise AgentlabError(f"{file} is damaged; delete it to send all alerts anew.") from None
        now = {place: _record(store, raised, raised.alerts[place]) for place in places}
        new = []
        for place, record in now.items():
            same = [old for old in records if _same(old, record, raised, raised.alerts[place])]
            for old in same:
                old.last = max(old.last or 0, record.last or 0) or None
            if not any(old.severity <= record.severity for old in same):
                new.append(place)
        if deliver:
            try:
                for batch in deliver(new):
                    records += [now[place] for place in batch]
            finally:
                with store.writing():
                    store.kept.mkdir(mode=0o700, exist_ok=True)
                    file.parent.mkdir(mode=0o700, exist_ok=True)
                    replace_file(file, msgspec.json.encode(records[-_MOST_RECORDS:]))
    return new


def _record(store: Store, raised: Raised, alert: Alert) -> _Record:
    runs = raised.runs
    times = [alert.start, min(alert.end, np.nanmax(np.r_[runs.time, -np.inf]))]
    start, last = (float(time) if np.isfinite(time) else None for time in times)
    worst = runs.seq[alert.worst(runs, _REMEMBERED_RUNS)].tolist()
    name = mark(store, repr((alert.metric, sorted(alert.slice.items()))))
    return _Record(name, [alert.metric, *alert.symptoms], alert.severity, start, last, worst)


def _same(old: _Record, new: _Record, raised: Raised, alert: Alert) -> bool:
    """More data may move an alert's start, sharpen its slice or change its leading metric."""
    ended_before = any(a.last and b.start and a.last < b.start for a, b in ((old, new), (new, old)))
    if old.name == new.name and not ended_before:
        return True
    held = np.isin(old.runs, raised.runs.seq[alert.inside])
    return bool({*old.metrics} & {*new.metrics} and len(held) and held.mean() >= 0.5)
