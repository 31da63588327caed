"""A connection in which the tables that users know are views of the stored and derived files."""

from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from agentlab import schema
from agentlab.loaders.redaction import PSEUDONYM
from agentlab.store.assembly import LAYOUT
from agentlab.store.delta import ALL_ROWS, within
from agentlab.store.engine import fetch, literal
from agentlab.store.snapshot import Chunk, Snapshot

_STEP_COLUMNS = ", ".join(
    f"l.{name}" if name in LAYOUT else f"s.{name}"
    for name in (*schema.STEP.names[:3], "position", *schema.STEP.names[3:], *LAYOUT[1:4])
)
_ABOUT = ("conversation_id", "user_id", "query", "answer", "request")
#: The columns in which a condition may give the real value behind a pseudonym.
MASKED = frozenset({*_ABOUT, "tags", "input", "output"})
#: Each view, and what must exist before it. ``located`` is ``traces`` with each one's ``seq``.
_NEEDS = {
    "labels": ("stored_labels",),
    "located": ("stored_labels",),
    "traces": ("located",),
    "steps": ("stored_spans",),
    "messages": ("stored_messages", "steps"),
}


class Session:
    """Defines each view when a query first names it.

    Parameters
    ----------
    snapshot, chosen
        The views hold the chosen traces of the snapshot, or all of them.
    real
        For some pseudonyms, the value to show in their place.
    """

    def __init__(
        self, snapshot: Snapshot, chosen: Chunk | None, real: Mapping[str, str] | None = None
    ) -> None:
        self._snapshot, self._chosen, self._real = snapshot, chosen, real or {}
        self._ranges = chosen.ranges if chosen else ALL_ROWS
        self._cursor = snapshot.store.database.cursor()
        self._defined: set[str] = set()
        self._labelled = bool(snapshot.versions["labels"].files)
        if chosen:
            self._cursor.register("chosen_traces", chosen.ids.select(["trace_id"]))
        if self._real:
            pairs = pa.table({"mask": list(self._real), "value": list(self._real.values())})
            self._cursor.register("real_pairs", pairs)
            self._cursor.execute(
                "set variable real_values = (select map(list(mask), list(value)) from real_pairs)"
            )

    def run(self, sql: str, names: Collection[str], tables: Mapping[str, Any]) -> pa.Table:
        """Run SQL that uses these names. The tables stand for theirs in this query alone."""
        for name in (_NEEDS.keys() & names) - tables.keys():
            self._define(name)
        for name, table in tables.items():
            self._cursor.register(name, table)
        try:
            return fetch(self._cursor, sql)
        finally:
            for name in tables:
                self._cursor.unregister(name)
                self._defined.discard(name)

    def _define(self, name: str) -> None:
        if name.startswith("stored_") and name not in self._defined:
            self._snapshot.attach(self._cursor, name.removeprefix("stored_"), self._ranges)
        for need in _NEEDS.get(name, ()):
            if name != "located" or self._labelled:
                self._define(need)
        if name in _NEEDS and name not in self._defined:
            self._cursor.execute(f"create temp view {name} as {self._definition(name)}")
        self._defined.add(name)

    def _definition(self, name: str) -> str:
        scans = self._snapshot.assembled
        only = "semi join chosen_traces using (trace_id)" if self._chosen else ""
        traces = f"from {scans['traces']} {only} where {within(self._ranges, 'first_seq')}"
        if self._labelled:
            outcomes = f"select trace_id, {_latest('outcome')} from stored_labels {only} group by 1"
            traces = f"""
                select t.* replace (coalesce(l.outcome, t.outcome) as outcome) from ({traces}) t
                left join ({outcomes}) l using (trace_id)"""
        steps = f"""
            select {_STEP_COLUMNS}
            from (select *, 0 as part from stored_spans
                union all by name from {scans["extras"]} where {within(self._ranges)}) s
            join (from {scans["layout"]} {only} where {within(self._ranges)}) l using (seq, part)"""
        latest = ", ".join(map(_latest, schema.LABELS.names[1:]))
        return {
            "labels": f"select trace_id, {latest} from stored_labels {only} group by 1",
            "located": self._unmasked(traces, *_ABOUT, "tags"),
            "traces": "select * exclude (first_seq, last_seq) from located",
            "steps": self._unmasked(steps, "input", "output"),
            "messages": "select * exclude (seq) from stored_messages "
            "where message_id in (select unnest(prompt) from steps)",
        }[name]

    def _unmasked(self, sql: str, *columns: str) -> str:
        shown = ", ".join(f"{_unmask(column)} as {column}" for column in columns)
        return f"select * replace ({shown}) from ({sql})" if self._real else sql


def _unmask(column: str) -> str:
    if column == "tags":
        return f"map(map_keys(tags), [{_unmask('tag')} for tag in map_values(tags)])"
    real = "coalesce(getvariable('real_values')[mask], mask)"
    masks = f"regexp_extract_all({column}, {literal(PSEUDONYM)})"
    return f"list_reduce({masks}, lambda text, mask: replace(text, mask, {real}), {column})"


def _latest(name: str) -> str:
    """Spell the label that counts. An empty text withdraws an earlier one."""
    latest, is_text = f"arg_max({name}, seq)", schema.LABELS.field(name).type == pa.string()
    return f"nullif({latest}, '') as {name}" if is_text else f"{latest} as {name}"
