"""Groups of traces that behave alike."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.api.explanation import RunGraph
from agentlab.api.selection import Selection
from agentlab.api.viewing import Exploring
from agentlab.diagnosis.breakdown import pattern_table
from agentlab.diagnosis.changes import pattern_changes
from agentlab.errors import AgentlabError
from agentlab.patterns import saved
from agentlab.patterns.layout import map_of
from agentlab.patterns.lookup import Assigner
from agentlab.patterns.model import Fit, Level
from agentlab.store.filters import Filter, instant
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope


class Pattern(Selection):
    """The traces of one pattern. It answers all that a selection does.

    Attributes
    ----------
    pattern_id, name, description
        As in the table of patterns.
    """

    def __init__(self, of: Selection, row: dict[str, Any], assignments: pa.Table) -> None:
        self.pattern_id: int = row["pattern_id"]
        self.name: str = row["name"]
        self.description: str = row["description"]
        self._members = assignments.filter(pc.field("pattern_id") == self.pattern_id)
        super().__init__(of._store, Filter(ids=self._members.select(["trace_id"]), title=self.name))

    @property
    def graph(self) -> RunGraph:
        """The graph of the run that is nearest to the pattern's centre."""

        def central(scope: Scope) -> RunGraph:
            members = scope.present(self._members).sort_by([("similarity", "descending")])
            if not members.num_rows:
                raise AgentlabError(f"Pattern {self.pattern_id} has no traces here.")
            return RunGraph._of(scope.among(members[:1]))

        return self._ask(central)

    def __repr__(self) -> str:
        count = len(self)
        return f"<Pattern {self.pattern_id}, {self.name!r}: {count:,} trace{'s' * (count != 1)}>"


@dataclass
class _Shared:
    """What the fine and the broad view of one result have in common."""

    fit: Fit
    saved: bool
    assigner: Assigner | None = None


class Patterns(Exploring):
    """Named groups of traces, at a fine level; :attr:`broad` merges them into a dozen or fewer.

    Examples
    --------
    >>> patterns = ws.patterns()
    >>> patterns.table.nlargest(5, "failures")
    >>> patterns.broad[1].diagnose()
    """

    def __init__(self, selection: Selection, shared: _Shared, level: Level = "fine") -> None:
        self._selection, self._shared, self._level = selection, shared, level

    @classmethod
    def _of(cls, selection: Selection, fit: Fit, saved: bool) -> "Patterns":
        return cls(selection, _Shared(fit, saved))

    @property
    def broad(self) -> "Patterns":
        """The same traces in at most twelve patterns, which take no account of what went wrong."""
        return Patterns(self._selection, self._shared, "broad")

    def within(self, selection: Selection) -> "Patterns":
        """Return these same patterns with only the traces that are in a selection.

        Examples
        --------
        >>> ws.patterns().within(ws.where("version = 'v2'")).table
        """
        return Patterns(selection, self._shared, self._level)

    @property
    def table(self) -> pd.DataFrame:
        """One row for each pattern: its name, size and failure rate, with a 95% interval.

        ``source`` says what counts as a failure: your ``label``, or being flagged by a ``rule``.
        ``stability`` is its spread over its distance to the nearest other; lower is sharper.
        """
        fit = self._fit()
        outcomes = self._selection._ask(lambda scope: judge.outcomes(scope.among(fit.members)))
        named = fit.named(self._level).drop_columns("split_from")
        return pattern_table(named, fit.assignments(self._level), outcomes)

    @property
    def assignments(self) -> pd.DataFrame:
        """Each trace's ``pattern_id``, null if it fits none, and its ``similarity`` to it."""
        frame = to_frame(self._fit().assignments(self._level))
        return frame.astype({"pattern_id": "Int64", "broad_id": "Int64"})

    def rename(self, pattern: int | str, name: str) -> None:
        """Give a pattern your own name, which stays for as long as the pattern does.

        Examples
        --------
        >>> patterns.rename(3, "Refunds for damaged goods")
        """
        self._edit(lambda fit: fit.rename(self._level, pattern, name))

    def merge(self, patterns: Sequence[int | str], name: str | None = None) -> None:
        """Treat several patterns as the first of them, now and after later fits.

        Examples
        --------
        >>> patterns.merge([3, 8], name="Refunds")
        """

        def edit(fit: Fit) -> None:
            number = fit.merge(self._level, patterns)
            if name is not None:
                fit.rename(self._level, number, name)

        self._edit(edit)

    def changes(self, since: str | date | datetime | None = None) -> pd.DataFrame:
        """Say which patterns are new, split, growing, vanished, shrinking or steady.

        Parameters
        ----------
        since
            Where recent traces begin. By default they are those loaded since the fit before; after
            a first fit, the last seven days or the later half of the period, whichever is shorter.

        Examples
        --------
        >>> ws.patterns().changes().query("change != 'steady'")
        """
        fit, start = self._fit(), instant("since", since)
        return self._selection._ask(lambda scope: pattern_changes(scope, fit, self._level, start))

    def assign(
        self, request: str | None, tools: Sequence[str] = (), problems: Sequence[str] = ()
    ) -> int | None:
        """Return the id of the pattern that a run would join, or None. Nothing is stored.

        Parameters
        ----------
        request, tools, problems
            What the user said, the tools called in order, and the codes of any decisive findings.

        Examples
        --------
        >>> patterns.assign("Please cancel my order", ["get_order", "cancel_order"])
        """
        shared = self._shared
        if shared.assigner is None:
            shared.assigner = self._selection._ask(lambda scope: Assigner(scope, shared.fit))
        host = self._level == "broad" and problems and shared.assigner.cell(request, tools, ())
        cell = host or shared.assigner.cell(request, tools, problems)
        return int(shared.fit.shown(self._level)[cell]) or None

    def map(self) -> pd.DataFrame:
        """Return the assignments with ``x`` and ``y``: similar traces lie close together.

        A workspace keeps its map, and traces stay where they are as others are added.

        Examples
        --------
        >>> patterns.map().plot.scatter("x", "y")
        """
        fit, kept = self._shared.fit, self._shared.saved

        def draw(scope: Scope) -> pa.Table:
            whole = replace(fit, members=scope.whole.present(fit.members))
            places = map_of(scope, whole, kept)
            table = whole.assignments(self._level)
            return scope.restrict(
                table.append_column("x", places["x"]).append_column("y", places["y"])
            )

        return to_frame(self._selection._ask(draw))

    def plot(self) -> Any:
        """Draw the map as a plotly figure, coloured by broad pattern.

        Examples
        --------
        >>> patterns.plot()
        """
        from agentlab.charts.scatter import pattern_map

        points = self.map().sort_values("broad_id")
        names = to_frame(self._shared.fit.named("broad")).set_index("pattern_id").name
        return pattern_map(points.assign(name=points.broad_id.map(names)))

    def __getitem__(self, pattern: int | str) -> Pattern:
        """Return a pattern by its id or its name."""
        this = pc.field("pattern_id") == self._shared.fit.find(self._level, pattern)
        row = self._shared.fit.named(self._level).filter(this).to_pylist()[0]
        return Pattern(self._selection, row, self._fit().assignments(self._level))

    def __iter__(self) -> Iterator[Pattern]:
        fit = self._fit()
        members = fit.assignments(self._level)
        return (Pattern(self._selection, r, members) for r in fit.named(self._level).to_pylist())

    def __len__(self) -> int:
        return int(self._fit().named(self._level).num_rows)

    def __repr__(self) -> str:
        shown = self.table[["pattern_id", "name", "traces", "judged", "failures"]]
        if not (count := len(shown)):
            return "No patterns"
        return f"{count} pattern{'s' * (count > 1)}\n{shown.to_string(index=False, max_rows=30)}"

    def _repr_html_(self) -> str:
        from agentlab.reports.sections import pattern_list

        return pattern_list(self.table)._repr_html_()

    def _fit(self) -> Fit:
        """Return the fit, with only those members that are in the selection now."""
        fit = self._shared.fit
        return replace(fit, members=self._selection._ask(lambda scope: scope.present(fit.members)))

    def _edit(self, edit: Callable[[Fit], object]) -> None:
        shared = self._shared
        if shared.saved:
            recipe = shared.fit.history.recipe
            edited = self._selection._ask(lambda scope: saved.change(scope, recipe, edit))
            if not edited.members.equals(shared.fit.members):
                shared.assigner = None
            shared.fit = edited
        else:
            draft = replace(shared.fit, history=copy.deepcopy(shared.fit.history))
            edit(draft)
            shared.fit = draft
