"""Groups of traces that behave alike."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.api.selection import Selection
from agentlab.diagnosis.breakdown import pattern_table
from agentlab.errors import AgentlabError
from agentlab.store.cache import Tables
from agentlab.store.filters import Filter
from agentlab.store.frames import to_frame


class Pattern(Selection):
    """The traces of one pattern. It answers all that a selection does.

    Attributes
    ----------
    pattern_id, name, description
        As in the table of patterns.
    """

    def __init__(self, of: "Patterns", row: pd.Series, members: pa.Table) -> None:
        self.pattern_id = int(row["pattern_id"])
        self.name, self.description = str(row["name"]), str(row["description"])
        super().__init__(of._selection._store, Filter(ids=members, title=self.name))

    def __repr__(self) -> str:
        return f"<Pattern {self.pattern_id}, {self.name!r}: {len(self):,} traces>"


class Patterns:
    """Named groups of traces, at a fine level; :attr:`broad` merges them into a dozen or fewer.

    Examples
    --------
    >>> patterns = ws.patterns()
    >>> patterns.table.nlargest(5, "failures")
    >>> patterns.broad[1].diagnose()
    """

    def __init__(self, selection: Selection, fitted: Tables, level: str = "fine") -> None:
        self._selection, self._fitted, self._level = selection, fitted, level
        members = fitted["assignments"]
        self._members = members.set_column(
            1, "pattern_id", members["pattern_id" if level == "fine" else "broad_id"]
        )

    @cached_property
    def broad(self) -> "Patterns":
        """The same traces in at most twelve patterns, whose ids are the ``broad_id`` here."""
        return Patterns(self._selection, self._fitted, "broad")

    def within(self, selection: Selection) -> "Patterns":
        """Return these same patterns with only the traces that are in a selection."""
        members = selection._ask(lambda scope: scope.restrict(self._fitted["assignments"]))
        return Patterns(selection, {**self._fitted, "assignments": members}, self._level)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each pattern: its name, size and failure rate, with a 95% interval.

        ``source`` says what counts as a failure: your ``label``, or being flagged by a ``rule``.
        """
        outcomes = self._selection._ask(lambda scope: judge.outcomes(scope.among(self._members)))
        return pattern_table(self._fitted[self._level], self._members, outcomes)

    @property
    def assignments(self) -> pd.DataFrame:
        """Each trace's ``pattern_id``, null if it fits none, and its ``similarity`` to it."""
        frame = to_frame(self._members)
        return frame.astype({"pattern_id": "Int64", "broad_id": "Int64"})

    def __getitem__(self, pattern: int | str) -> Pattern:
        """Return a pattern by its id or its name."""
        named = to_frame(self._fitted[self._level])
        for _, row in named[(named.pattern_id == pattern) | (named.name == pattern)].iterrows():
            members = self._members.filter(pc.field("pattern_id") == row["pattern_id"])
            return Pattern(self, row, members.select(["trace_id"]))
        raise AgentlabError(f"There is no pattern {pattern!r}; take an id or a name from .table.")

    def __iter__(self) -> Iterator[Pattern]:
        return (self[number] for number in self._fitted[self._level]["pattern_id"].to_pylist())

    def __len__(self) -> int:
        return int(self._fitted[self._level].num_rows)

    def __repr__(self) -> str:
        shown = self.table[["pattern_id", "name", "traces", "judged", "failures"]]
        return f"{len(self)} patterns\n{shown.to_string(index=False, max_rows=30)}"

    def _repr_html_(self) -> str:
        from agentlab.reports.sections import pattern_list

        return pattern_list(self.table)._repr_html_()
