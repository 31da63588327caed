"""A set of patterns: who belongs to which, what each is called, and what people changed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.patterns.recipe import Recipe
from agentlab.patterns.space import Labels
from agentlab.store.engine import to_table

Level = Literal["fine", "broad"]
#: The column of members that places them at each level.
PLACED_BY: dict[Level, str] = {"fine": "cell", "broad": "host"}
#: For each level and id, the generated name and description.
Words = dict[Level, dict[int, tuple[str, str]]]

_NAMED = pa.schema(
    [
        ("pattern_id", pa.int64()),
        ("name", pa.string()),
        ("description", pa.string()),
        ("broad_id", pa.int64()),
        ("stability", pa.float64()),
        ("split_from", pa.int64()),
    ]
)


class Known(msgspec.Struct, omit_defaults=True):
    """What is remembered of one id. Ids are never reused."""

    broad_id: int = 0
    name: str | None = None  # as a person gave it
    merged_into: int | None = None  # by a person
    split_from: int | None = None
    stability: float | None = None
    lost: bool = False  # the last fit no longer found it


class Basis(msgspec.Struct, frozen=True):
    """What patterns were made from: the traces, and hashes of the settings and of the problems."""

    data: tuple[int, int] = (0, 0)  # the number of erasures, and the last span
    settings: str = ""
    problems: str = ""


class History(msgspec.Struct):
    """All that is saved of a set of patterns, apart from its members. It holds no trace text."""

    recipe: Recipe
    known: dict[Level, dict[int, Known]]
    fitted_on: int = 0  # how many traces there were at the last fit from scratch
    basis: Basis = Basis()


@dataclass
class Fit:
    """Patterns and their members.

    ``members`` has ``trace_id``, ``first_seq``, ``cell`` (the fine id before people's merges),
    ``host`` (the cell whose broad pattern it is in), ``similarity``, and ``recent``: whether the
    trace came after the fit before this one.
    """

    history: History
    members: pa.Table
    words: Words

    def root(self, level: Level, number: int) -> int:
        """Follow people's merges to the id that is shown."""
        known = self.history.known[level]
        while number and (into := known[number].merged_into):
            number = into
        return number

    def shown(self, level: Level) -> Labels:
        """Map each cell to its id at a level, and 0 to 0."""
        fine = self.history.known["fine"]
        roots = [self.root("fine", cell) for cell in range(len(fine) + 1)]
        if level == "broad":
            roots = [root and self.root("broad", fine[root].broad_id) for root in roots]
        return np.array(roots, np.int64)

    def ids(self, level: Level) -> Labels:
        """Return each member's id at a level, or 0."""
        return np.asarray(self.shown(level)[self.members[PLACED_BY[level]].to_numpy()])

    def assignments(self, level: Level = "fine") -> pa.Table:
        """Return each trace's ``pattern_id`` at a level, its ``broad_id`` and ``similarity``."""
        ids = {"pattern_id": self.ids(level), "broad_id": self.ids("broad")}
        columns = {name: pa.array(values, mask=values == 0) for name, values in ids.items()}
        similarity = pa.array(self.members["similarity"].to_numpy(), mask=ids["pattern_id"] == 0)
        return pa.table({"trace_id": self.members["trace_id"], **columns, "similarity": similarity})

    def named(self, level: Level, lost: bool = False) -> pa.Table:
        """Return a row for each pattern that has traces, or for those that the last fit lost."""
        known, live = self.history.known[level], set(np.unique(self.ids(level)).tolist()) - {0}
        gone = {number for number, one in known.items() if one.lost and not one.merged_into}
        rows = []
        for number in sorted(gone - live if lost else live):
            name, description = self.words[level].get(number, (f"Pattern {number}", ""))
            one = known[number]
            broad = number if level == "broad" else self.root("broad", one.broad_id)
            rows.append(
                (number, one.name or name, description, broad, one.stability, one.split_from)
            )
        return to_table(rows, _NAMED)

    def find(self, level: Level, pattern: int | str) -> int:
        """Return the id of a pattern, given its id or its name."""
        named = self.named(level).to_pydict()
        for number, name in zip(named["pattern_id"], named["name"], strict=True):
            if pattern in (number, name):
                return int(number)
        raise AgentlabError(f"There is no pattern {pattern!r}; take an id or a name from .table.")

    def rename(self, level: Level, pattern: int | str, name: str) -> None:
        """Give a pattern a name that no other has."""
        number, name = self.find(level, pattern), " ".join(name.split())
        others = [
            row["name"] for row in self.named(level).to_pylist() if row["pattern_id"] != number
        ]
        if not name or name in others:
            raise AgentlabError(f"name cannot be {name!r}; give one that no other pattern has.")
        self.history.known[level][number].name = name

    def merge(self, level: Level, patterns: Sequence[int | str]) -> int:
        """Show several patterns as the first of them, and return its id."""
        if isinstance(patterns, str) or not isinstance(patterns, Iterable):
            raise AgentlabError(f"patterns cannot be {patterns!r}; give a list, such as [3, 8].")
        numbers = list(dict.fromkeys(self.find(level, pattern) for pattern in patterns))
        if len(numbers) < 2:
            raise AgentlabError(f"Merging needs two patterns or more, not {list(patterns)}.")
        for number in numbers[1:]:
            self.history.known[level][number].merged_into = numbers[0]
        return numbers[0]
