"""Some of a workspace's traces, and the questions that can be asked of them."""

from collections.abc import Callable
from datetime import date, datetime
from typing import TypeVar

import duckdb
import pandas as pd

from agentlab.api.judging import VIEWS, Judging
from agentlab.errors import AgentlabError
from agentlab.store.erasing import finish_erasing
from agentlab.store.filters import Filter
from agentlab.store.folder import Store
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope
from agentlab.store.snapshot import Snapshot

_T = TypeVar("_T")
_ATTEMPTS = 4


class Selection(Judging):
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
        len(selection)  # a mistake shows here, where it was made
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

        The tables are ``traces``, ``steps``, ``signals``, ``findings``, ``labels`` and
        ``messages``.

        Examples
        --------
        >>> ws.sql("select name, count(*) from steps where kind = 'tool' group by name")
        """
        try:
            return to_frame(self._ask(lambda scope: scope.query(query)))
        except duckdb.Error as error:
            raise AgentlabError(str(error)) from None

    def __len__(self) -> int:
        return self._ask(Scope.count)

    def __repr__(self) -> str:
        return f"<Selection of {len(self):,} traces where {self._filter}>"

    def _scope(self) -> Scope:
        finish_erasing(self._store)
        return Scope(Snapshot(self._store), self._filter, VIEWS)

    def _ask(self, question: Callable[[Scope], _T]) -> _T:
        """Answer from one snapshot, or from a newer one if a writer removes its files midway."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return question(self._scope())
            except (duckdb.IOException, FileNotFoundError):
                continue
        return question(self._scope())
