"""The list of a workspace's reports. It outlives erasures, so it holds no word of any trace."""

import re
from contextlib import suppress
from datetime import datetime

import msgspec
import pandas as pd

from agentlab.diagnosis.followup import Problem, Reach, mark
from agentlab.store.folder import Store
from agentlab.store.scope import Scope

_PERIODS = re.compile(r"start_time [<>]=? '[^']*'|\band\b|[()\s]")
_LISTED = ("written", "template", "language", "audience", "start", "end", "traces", "file")


class Entry(msgspec.Struct, kw_only=True):
    """One report. Those of a ``series`` cover the same selection, over any period."""

    written: datetime
    template: str
    language: str
    audience: str
    start: datetime | None
    end: datetime | None
    traces: int
    series: str
    reach: Reach
    problems: list[Problem] = []
    file: str = ""  # from the workspace's folder, if it is inside


def series_of(scope: Scope, where: str) -> str:
    """Identify a selection apart from its period, without keeping a condition that names anyone."""
    return mark(scope.snapshot.store, _PERIODS.sub("", where))


def add(store: Store, entry: Entry) -> None:
    """Append an entry. The caller holds the lock."""
    folder = store.kept / "reports"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "index.jsonl").open("ab") as file:
        file.write(b"\n" + msgspec.json.encode(entry))  # so that a torn line spoils only itself


def entries(store: Store) -> list[Entry]:
    """Read the index, oldest first."""
    file, found = store.kept / "reports" / "index.jsonl", []
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(msgspec.DecodeError):
            found.append(msgspec.json.decode(line, type=Entry))
    return found


def previous(store: Store, entry: Entry) -> Entry | None:
    """Find the report of the same series that named problems, and ends nearest before this one.

    Another edition of the same runs is not an earlier report.
    """
    best = None
    for other in entries(store):
        earlier = other.series == entry.series and other.reach.before(entry.reach)
        if earlier and other.problems and not (best and other.reach.before(best.reach)):
            best = other
    return best


def listing(store: Store) -> pd.DataFrame:
    """Tabulate the index, newest first, and say whether each file still ``exists``."""
    rows = [[getattr(entry, name) for name in _LISTED] for entry in reversed(entries(store))]
    table = pd.DataFrame(rows, columns=_LISTED)
    paths = [store.path / file for file in table.file]
    return table.assign(file=list(map(str, paths)), exists=[path.is_file() for path in paths])
