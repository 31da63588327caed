"""A set of traces in a snapshot, and SQL over just those."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import schema
from agentlab.store.assembly import LAYOUT
from agentlab.store.cache import Tables, read_tables
from agentlab.store.delta import ALL_ROWS
from agentlab.store.engine import literal, names_in, strings_in
from agentlab.store.filters import Filter, bad_condition
from agentlab.store.snapshot import Chunk, Snapshot

_STEP_COLUMNS = ", ".join(
    f"l.{name}" if name in LAYOUT else f"s.{name}"
    for name in (*schema.STEP.names[:3], "position", *schema.STEP.names[3:], *LAYOUT[1:4])
)
_LABELS = "select trace_id, {} from stored_labels group by 1".format(
    ", ".join(f"arg_max({name}, seq) as {name}" for name in schema.LABELS.names[1:])
)
_MASKED = {
    "traces": ("conversation_id", "user_id", "query", "answer", "request"),
    "steps": ("input", "output"),
}


@dataclass(frozen=True)
class View:
    """A table with a ``trace_id`` that a higher layer computes, for SQL to use by name.

    A filter may use its ``columns`` as if ``traces`` had them.
    """

    compute: Callable[["Scope"], pa.Table]
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scope:
    """The traces of a snapshot that pass a filter."""

    snapshot: Snapshot
    filter: Filter = field(default_factory=Filter)
    views: Mapping[str, View] = field(default_factory=dict)

    @property
    def whole(self) -> "Scope":
        """The scope of the whole workspace."""
        return Scope(self.snapshot, views=self.views)

    def among(self, ids: pa.Table) -> "Scope":
        """Return the scope of the traces in a table's ``trace_id`` column."""
        return replace(self, filter=Filter(ids=ids.select(["trace_id"])))

    def query(self, sql: str, /, **tables: Any) -> pa.Table:
        """Run SQL over these traces, and over any tables given by keyword.

        ``traces``, ``steps``, ``labels``, ``messages`` and the views hold these traces alone.
        """
        with self._cursor(names_in(sql) - tables.keys(), self._chosen) as cursor:
            for name, table in tables.items():
                cursor.register(name, table)
            return cursor.sql(sql).to_arrow_table()

    def count(self) -> int:
        """Count these traces."""
        if self._chosen is not None:
            return int(self._chosen.ids.num_rows)
        return int(self.query("select count(*) from traces")[0][0].as_py())

    def traces(self) -> pa.Table:
        """Return these traces in the order they were loaded."""
        return self.query(
            "select * exclude (first_seq, last_seq) from located as traces order by first_seq"
        )

    def steps(self, columns: str = "steps.*") -> pa.Table:
        """Return these traces' steps, each trace's together and in order."""
        rows = self.query(
            f"select {columns}, position as step_order, first_seq from steps "
            "join (select trace_id, first_seq from located as traces) using (trace_id)"
        )
        order = ["first_seq", "step_order"]
        indices = pc.sort_indices(rows.select(order), [(name, "ascending") for name in order])
        return rows.drop_columns(order).take(indices)

    def restrict(self, table: pa.Table) -> pa.Table:
        """Keep the rows of a table that belong to these traces, in their order."""
        if self._chosen is None:
            return table
        return table.filter(pc.is_in(table["trace_id"], self._chosen.ids["trace_id"]))

    def per_trace(
        self, name: str, key: object, compute: Callable[[Iterable["Scope"]], Iterable[Tables]]
    ) -> dict[str, pa.Table]:
        """Do work once for each trace in the workspace, and again only if it gains spans.

        ``compute`` gets scopes of at most about 100,000 steps (at least one, perhaps empty), and
        yields for each some tables that have a ``trace_id``. A trace's rows may depend only on that
        trace and on ``key``. They come back in no particular order.
        """

        def scopes(chunks: Iterable[Chunk]) -> Iterator[Scope]:
            return (self.among(chunk.ids) for chunk in chunks)

        return read_tables(self.snapshot.per_trace(name, key, lambda c: compute(scopes(c))))

    @cached_property
    def _chosen(self) -> Chunk | None:
        conditions, ids = self.filter.conditions, self.filter.ids
        if not conditions and ids is None:
            return None
        where = " and ".join(f"({condition}\n)" for condition in conditions) or "true"
        names = names_in(where)
        joined = [name for name, view in self.views.items() if names & set(view.columns)]
        joins = "".join(f" left join {name} using (trace_id)" for name in joined)
        unmasked = self._unmasking(strings_in(where))
        with self.whole._cursor({"traces", *names, *joined}, None, unmasked) as cursor:
            if ids is not None:
                cursor.register("given", ids)
                joins += " semi join given using (trace_id)"
            try:
                found = cursor.sql(
                    "select trace_id, first_seq, last_seq "
                    f"from located as traces{joins} where {where}"
                ).to_arrow_table()
            except (duckdb.ProgrammingError, duckdb.DataError) as error:
                raise bad_condition(str(self.filter), error) from None
        first, last = pc.min(found["first_seq"]).as_py(), pc.max(found["last_seq"]).as_py()
        return Chunk(found.select(["trace_id"]), (first or 0, last or 0))

    def _unmasking(self, values: set[str]) -> Callable[[str], str]:
        """Make a function that wraps a column so that these values stand for their pseudonyms."""
        redactor = self.snapshot.store.redactor()
        pairs = [(mask, value) for value in sorted(values) for mask in redactor.pseudonyms(value)]
        if not pairs:
            return str
        entries = ", ".join(f"[{literal(mask)}, {literal(value)}]" for mask, value in pairs)
        return lambda column: (
            f"list_reduce([{entries}], lambda text, pair: [replace(text[1], pair[1], pair[2])], "
            f"[{column}])[1]"
        )

    def _cursor(
        self, names: set[str], chosen: Chunk | None, unmask: Callable[[str], str] = str
    ) -> duckdb.DuckDBPyConnection:
        """Open a connection with those of the named views that exist."""
        span = chosen.span if chosen else ALL_ROWS
        names = names | ({"steps"} if "messages" in names else set())
        stored = {"traces": "labels", "labels": "labels", "steps": "spans", "messages": "messages"}
        cursor = self.snapshot.cursor(span, *{stored[name] for name in names & stored.keys()})
        if chosen:
            cursor.register("chosen", chosen.ids)
        for name, sql in self._definitions(span, chosen is not None, unmask).items():
            if {"located": "traces"}.get(name, name) in names:
                cursor.execute(f"create temp view {name} as {sql}")
        for name in names & self.views.keys():
            cursor.register(name, self.views[name].compute(self))
        return cursor

    def _definitions(
        self, span: tuple[int, int], filtered: bool, unmask: Callable[[str], str]
    ) -> dict[str, str]:
        scans = self.snapshot.assembled
        only = "semi join chosen using (trace_id)" if filtered else ""
        between = "between {} and {}".format(*span)
        shown = {
            table: ", ".join(f"{unmask(column)} as {column}" for column in columns)
            for table, columns in _MASKED.items()
        }
        tags = "tags"
        if unmask is not str:
            tags = f"map(map_keys(tags), [{unmask('tag')} for tag in map_values(tags)])"
        return {
            "labels": f"from ({_LABELS}) {only}",
            "located": f"""
                select t.* replace (
                    coalesce(l.outcome, t.outcome) as outcome, {shown["traces"]}, {tags} as tags)
                from (from {scans["traces"]} {only} where first_seq {between}) t
                left join ({_LABELS}) l using (trace_id)""",
            "traces": "select * exclude (first_seq, last_seq) from located",
            "steps": f"""
                select * replace ({shown["steps"]}) from (
                    select {_STEP_COLUMNS}
                    from (select *, 0 as part from stored_spans
                        union all by name from {scans["extras"]}) s
                    join (from {scans["layout"]} {only} where seq {between}) l
                        using (seq, part))""",
            "messages": "select * exclude (seq) from stored_messages "
            "where message_id in (select unnest(prompt) from steps)",
        }
