"""Some of a workspace's traces, and the questions that can be asked of them."""

import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import TYPE_CHECKING, TypeVar

import duckdb
import pandas as pd

from agentlab.api.comparing import Comparing
from agentlab.api.judging import VIEWS, Judging
from agentlab.api.modelling import Modelling
from agentlab.api.monitoring import Monitoring
from agentlab.api.publishing import Publishing
from agentlab.api.summary import counted
from agentlab.api.viewing import Viewing
from agentlab.errors import AgentlabError
from agentlab.features.roles import tool_roles
from agentlab.judge.learned import FAULTS, own_standing
from agentlab.patterns import saved
from agentlab.patterns.fitting import fit_patterns
from agentlab.patterns.lookup import similar
from agentlab.patterns.recipe import Recipe
from agentlab.progress import progress
from agentlab.store.erasing import finish_erasing
from agentlab.store.filters import Filter
from agentlab.store.folder import Store
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope, View
from agentlab.store.snapshot import Snapshot

if TYPE_CHECKING:
    from agentlab.api.diagnosing import Diagnosis
    from agentlab.api.patterns import Patterns

_T = TypeVar("_T")
_VIEWS = VIEWS | {
    "patterns": View(
        lambda scope: scope.restrict(saved.workspace_patterns(scope).assignments()),
        ("pattern_id", "broad_id"),
    )
}
_ATTEMPTS = 4


class Selection(Judging, Modelling, Monitoring, Comparing, Viewing, Publishing):
    """The traces of a workspace that pass a filter. It follows later loads and labels."""

    def __init__(self, store: Store, filter: Filter) -> None:
        self._store = store
        self._filter = filter

    def where(self, condition: str) -> "Selection":
        """Keep the traces that meet a SQL condition on the columns of :meth:`traces`.

        The condition may also use the columns of :meth:`signals` and, in a subquery, any table
        of :meth:`sql`. A redacted value can be given as it really is.

        Examples
        --------
        >>> ws.where("version = 'v2' and tags['channel'] = 'web'")
        >>> ws.where("trace_id in (select trace_id from steps where status = 'error')")
        """
        selection = Selection(self._store, self._filter.where(condition))
        selection._ask(Scope.check)  # a mistake shows here, where it was made
        return selection

    def between(
        self, start: str | date | datetime | None = None, end: str | date | datetime | None = None
    ) -> "Selection":
        """Keep the traces that began at or after ``start``, and before ``end``.

        A time without a zone is UTC. Traces without a time are left out.

        Examples
        --------
        >>> ws.between("2026-03-01", "2026-03-08")
        """
        return Selection(self._store, self._filter.between(start, end))

    def traces(self) -> pd.DataFrame:
        """Return one row for each trace, in the order they were loaded.

        Examples
        --------
        >>> ws.traces()[["query", "path", "answer"]]
        """
        return to_frame(self._ask(Scope.traces))

    def steps(self) -> pd.DataFrame:
        """Return one row for each step, trace by trace.

        Examples
        --------
        >>> ws.where("trace_id = 'r1'").steps()
        """
        return to_frame(self._ask(Scope.steps))

    def sql(self, query: str) -> pd.DataFrame:
        """Run a DuckDB query over these traces alone.

        The tables are ``traces``, ``steps``, ``signals``, ``findings``, ``suspects``,
        ``patterns``, ``labels`` and ``messages``.

        Examples
        --------
        >>> ws.sql("select name, count(*) from steps where kind = 'tool' group by name")
        """
        try:
            return to_frame(self._ask(lambda scope: scope.query(query)))
        except duckdb.Error as error:
            if missing := re.search(r"Table with name (.+?) does not exist", str(error)):
                tables = ", ".join(["traces", "steps", "messages", "labels", *_VIEWS])
                raise AgentlabError(f"There is no table {missing[1]}; use {tables}.") from None
            raise AgentlabError(str(error)) from None

    def tools(self) -> pd.DataFrame:
        """Return each tool of the workspace, and whether it reads, writes or hands off.

        ``source`` says where the role came from. The setting ``tool_roles`` corrects it.

        Examples
        --------
        >>> ws.tools()
        >>> Workspace(ws.path, tool_roles={"ping_crm": "write"})
        """
        return to_frame(self._ask(tool_roles))

    def patterns(
        self,
        by: str = "behaviour",
        *,
        weights: Mapping[str, float] | None = None,
        seed: int = 0,
        refit: bool | None = None,
    ) -> "Patterns":
        """Group these traces into named patterns. A run's own outcome and tags play no part.

        A workspace saves its patterns, so that ids and names last as traces are added. A selection
        only returns them, until ``Workspace.use``.

        Parameters
        ----------
        by
            "behaviour" (what was asked and what was done), "topic", "path", or "model": as the
            workspace's trained model sees them.
        weights
            Changes to how much ``topic``, ``actions``, ``path`` and ``problems`` count.
        seed
            The same seed and traces give the same patterns.
        refit
            By default new traces join the saved patterns or form new ones, and all are grouped
            afresh once they have grown by half. True does that now; False only lets them join.

        Examples
        --------
        >>> ws.patterns().table
        >>> ws.patterns(weights={"topic": 0.6})
        """
        from agentlab.api.patterns import Patterns

        recipe = Recipe.checked(by, weights, seed)
        if by == "model" and (found := self._ask(own_standing)) and found.fault:
            message = f"The model is set aside, as {FAULTS[found.fault]}; grouping by behaviour."
            warnings.warn(message, stacklevel=2)
            recipe = self._ask(saved.active_recipe)
        if str(self._filter):
            return Patterns._of(self, self._ask(lambda scope: fit_patterns(scope, recipe)), False)
        fit = self._ask(lambda scope: saved.workspace_patterns(scope, recipe, refit))
        self._ask(lambda scope: saved.activate(scope, recipe))
        return Patterns._of(self, fit, True)

    def similar(self, trace_id: str, n: int = 20, *, by: str = "behaviour") -> pd.DataFrame:
        """Return the ``n`` of these traces that are most like one, with their ``similarity``.

        Examples
        --------
        >>> ws.similar("r1")
        >>> ws.where("outcome = 'success'").similar("r1", by="topic")
        """
        recipe = Recipe.checked(by, None, 0)
        return to_frame(self._ask(lambda scope: similar(scope, str(trace_id), n, recipe)))

    def diagnose(self) -> "Diagnosis":
        """Say what these runs do, why they fail and how to fix that.

        Examples
        --------
        >>> ws.patterns()[1].diagnose()
        >>> ws.where("version = 'v2'").diagnose().fixes
        """
        from agentlab.api.diagnosing import Diagnosis
        from agentlab.diagnosis.diagnose import diagnose

        return Diagnosis(**vars(self._ask(diagnose)), _ask=self._ask)

    def __len__(self) -> int:
        return self._ask(Scope.count)

    def __repr__(self) -> str:
        return f"<Selection of {counted(len(self), 'trace')} where {self._filter}>"

    def _scope(self) -> Scope:
        finish_erasing(self._store)
        return Scope(Snapshot(self._store), self._filter, _VIEWS)

    def _ask(self, question: Callable[[Scope], _T]) -> _T:
        """Answer from one snapshot, or from a newer one if a writer removes its files midway."""
        with progress():
            for _ in range(_ATTEMPTS - 1):
                with suppress(duckdb.IOException, FileNotFoundError):
                    return question(self._scope())
            return question(self._scope())
