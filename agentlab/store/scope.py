"""A set of traces in a snapshot, and SQL over just those."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.store.cache import Layers, Tables
from agentlab.store.engine import names_in, strings_in, tables_in
from agentlab.store.filters import Filter, bad_condition, no_column
from agentlab.store.session import MASKED, Session
from agentlab.store.snapshot import Chunk, Snapshot

_NO_COLUMN = re.compile(r'Referenced column "(.+?)"')


@dataclass(frozen=True)
class View:
    """A table with a ``trace_id`` that a higher layer computes, for SQL to use by name.

    A filter may use its ``columns`` as if ``traces`` had them.
    """

    compute: Callable[["Scope"], pa.Table]
    columns: tuple[str, ...] = ()


class Scope:
    """The traces of a snapshot that pass a filter. One thread uses it, for one question."""

    def __init__(
        self,
        snapshot: Snapshot,
        filter: Filter | None = None,
        views: Mapping[str, View] | None = None,
        whole: "Scope | None" = None,
    ) -> None:
        self.snapshot, self.filter, self.views = snapshot, filter or Filter(), views or {}
        narrow = self.filter.conditions or self.filter.ids is not None
        self._parent = (whole or Scope(snapshot, views=views)) if narrow else None

    @property
    def whole(self) -> "Scope":
        """The scope of the whole workspace."""
        return self._parent or self

    def among(self, ids: pa.Table) -> "Scope":
        """Return the scope of the traces in a table's ``trace_id`` column."""
        return self.beside(Filter(ids=ids.select(["trace_id"])))

    def beside(self, filter: Filter) -> "Scope":
        """Return the scope of another filter on the same snapshot."""
        return Scope(self.snapshot, filter, self.views, self.whole)

    def query(self, sql: str, /, **tables: Any) -> pa.Table:
        """Run SQL over these traces, and over any tables given by keyword.

        ``traces``, ``steps``, ``labels``, ``messages`` and the views hold these traces alone.
        """
        return self._run(self._session, sql, tables)

    def count(self) -> int:
        """Count these traces."""
        if self._chosen is not None:
            return int(self._chosen.ids.num_rows)
        unlabelled = self.snapshot.assembled["traces"]
        return int(self.query(f"select count(*) from {unlabelled}")[0][0].as_py())

    def numbers(self) -> np.ndarray:
        """Return each trace's ``first_seq``, which is cheaper to match on than its id."""
        traces = self._chosen.ids if self._chosen else self.query("select first_seq from located")
        return np.asarray(traces["first_seq"])

    def traces(self) -> pa.Table:
        """Return these traces in the order they were loaded."""
        return self.query("select * exclude (first_seq, last_seq) from located order by first_seq")

    def steps(self) -> pa.Table:
        """Return these traces' steps, each trace's together and in order."""
        rows = self.query("from steps")
        traces = (
            self._chosen.ids
            if self._chosen
            else self.query("select trace_id, first_seq from located")
        )
        rank = traces["first_seq"].take(pc.index_in(rows["trace_id"], traces["trace_id"]))
        return rows.take(np.lexsort((rows["position"].to_numpy(), rank.to_numpy())))

    def restrict(self, table: pa.Table) -> pa.Table:
        """Keep the rows of a table that belong to these traces, in their order."""
        if self._chosen is None:
            return table
        return table.filter(pc.is_in(table["trace_id"], self._chosen.ids["trace_id"]))

    def present(self, table: pa.Table) -> pa.Table:
        """Restrict a table that was made earlier, and may have traces that are now erased."""
        ids = self.query("select trace_id from traces")["trace_id"]
        return table.filter(pc.is_in(table["trace_id"], ids))

    def per_trace(
        self, name: str, key: object, compute: Callable[[Iterable["Scope"]], Iterable[Tables]]
    ) -> Layers:
        """Do work once for each trace in the workspace, and again only if it gains spans.

        ``compute`` gets scopes of at most about 100,000 steps (at least one, perhaps empty), and
        yields for each some tables that have a ``trace_id``. A trace's rows may depend only on that
        trace and on ``key``. They come back in no particular order.
        """
        return self.snapshot.per_trace(name, key, lambda c: compute(map(self._of, c)))

    def pieces(self, traces: int) -> Iterator["Scope"]:
        """Cut these traces into scopes of at most so many. There is always at least one."""
        _ = self.snapshot.assembled  # here and once, not on every worker
        ids = (self._chosen or Chunk(self._find())).ids
        for start in range(0, max(1, len(ids)), traces):
            # A copy, since a slice is pickled with all that it was cut from.
            yield self._of(Chunk(ids.take(pa.arange(start, min(start + traces, len(ids))))))

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker gets the ids, and reads their rows itself. The views stay behind."""
        if self._chosen is None:
            return Scope, (self.snapshot,)
        return Scope._of, (Scope(self.snapshot), self._chosen)

    def _of(self, chunk: Chunk) -> "Scope":
        scope = self.among(chunk.ids)
        scope._chosen = chunk  # known already, so the workspace need not be searched for them
        return scope

    def _run(self, session: Session, sql: str, tables: Mapping[str, Any]) -> pa.Table:
        names = tables_in(sql)
        wanted = (names & self.views.keys()) - tables.keys()
        return session.run(
            sql, names, {n: self.views[n].compute(self) for n in wanted} | {**tables}
        )

    @cached_property
    def _session(self) -> Session:
        return Session(self.snapshot, self._chosen)

    def check(self) -> None:
        """Raise now if the filter's conditions make no sense, without running them."""
        self._find("limit 0")

    @cached_property
    def _chosen(self) -> Chunk | None:
        return None if self._parent is None else Chunk(self._find())

    def _find(self, limit: str = "") -> pa.Table:
        where = " and ".join(f"({condition}\n)" for condition in self.filter.conditions) or "true"
        names, given = set(names_in(where)), {}
        joined = [name for name, view in self.views.items() if names & set(view.columns)]
        joins = "".join(f" left join {name} using (trace_id)" for name in joined)
        if self.filter.ids is not None:
            joins, given = f"{joins} semi join given using (trace_id)", {"given": self.filter.ids}
        sql = f"select trace_id, first_seq, last_seq from located as traces{joins} where {where}"
        session = self._revealing(strings_in(where) if names & MASKED else set())
        try:
            return self.whole._run(session, f"{sql} {limit}", given)
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            missing = _NO_COLUMN.search(str(error))
            if not missing or "from" in names:  # a subquery has columns of its own
                raise bad_condition(str(self.filter), error) from None
        columns = self.whole.query("from traces limit 0").column_names
        columns += [column for view in self.views.values() for column in view.columns]
        tags = self.whole.query("select distinct unnest(map_keys(tags)) from traces")[0].to_pylist()
        raise no_column(str(self.filter), missing[1], columns, tags)

    def _revealing(self, values: set[str]) -> Session:
        """Open the whole workspace with these values in place of their pseudonyms.

        Changing the data, and not the condition, is right whether or not the value was redacted.
        """
        if not values:
            return self.whole._session
        redactor = self.snapshot.store.redactor()
        real = {mask: value for value in sorted(values) for mask in redactor.pseudonyms(value)}
        return Session(self.snapshot, None, real)
