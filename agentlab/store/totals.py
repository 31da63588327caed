"""One row for each trace, from its steps.

This is Arrow and not SQL, whose planning alone would take longer than all the rest of a small load.
"""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.loaders.nested import whole
from agentlab.store.layout import USAGE, among

_ABOUT = ("conversation_id", "user_id", "agent", "version", "scenario", "weight", "outcome")
_COLUMNS = (
    *("trace_id", *_ABOUT[:2], "start_time", "duration_ms", *_ABOUT[2:-1], "query", "answer"),
    *("request", "path", "steps", "llm_calls", "tool_calls", "errors", *USAGE, "outcome", "tags"),
    *("first_seq", "last_seq"),
)
# Costs are added in whole millionths of a millionth of a dollar, so that 0.1 and 0.2 make 0.3.
_COST_UNITS = 1e12

_Column: TypeAlias = pa.Array | pa.ChunkedArray
_Rows = np.ndarray


def trace_rows(steps: pa.Table, spans: pa.Table, separator: str) -> pa.Table:
    """Sum up laid-out steps, given all the stored rows of their traces in the order of ``seq``."""
    spans = spans.select(["trace_id", "step_id", "seq", "tags", *_ABOUT])
    spans = spans.filter(pc.is_in(spans["trace_id"], steps["trace_id"]))
    ids = pc.unique(spans["trace_id"])
    stored, own = _Traces(spans, ids), _Traces(steps, ids)
    columns = {
        "trace_id": ids,
        "first_seq": stored.total("min", spans["seq"]),
        "last_seq": stored.total("max", spans["seq"]),
        **_about(steps, spans.filter(pc.equal(spans["step_id"], "")), ids),
        **_words(steps, own, separator),
        **_figures(steps, own),
    }
    return pa.table({name: columns[name] for name in _COLUMNS})


class _Traces:
    """Gathers the rows of a table by trace. Each result has one value for each of ``ids``."""

    def __init__(self, table: pa.Table, ids: pa.Array) -> None:
        self.number, self.size = np.asarray(pc.index_in(table["trace_id"], ids)), len(ids)

    def total(self, function: str, values: _Column, where: np.ndarray | None = None) -> _Column:
        """Aggregate a column. Every trace must have a row."""
        values = values if where is None else pc.if_else(where, values, None)
        groups = pa.table({"trace": self.number, "of": values}).group_by("trace", False)
        return groups.aggregate([("of", function)]).sort_by("trace")[f"of_{function}"]

    def count(self, where: np.ndarray) -> np.ndarray:
        return np.bincount(self.number[where], minlength=self.size)

    def first(self, values: _Column, rows: _Rows, where: np.ndarray | None = None) -> _Column:
        """Take the first value that is not null, among rows in the order given."""
        valid = np.asarray(values.is_valid(), bool)
        rows = rows[(valid if where is None else valid & where)[rows]]
        traces, firsts = np.unique(self.number[rows], return_index=True)
        chosen = np.full(self.size, -1)
        chosen[traces] = rows[firsts]
        return values.take(pa.array(chosen, mask=chosen < 0))

    def joined(self, texts: _Column, rows: _Rows, separator: str) -> _Column:
        """Join the texts of rows that are in the order of their traces."""
        lists = pa.ListArray.from_arrays(self.offsets(self.number[rows]), whole(texts.take(rows)))
        return pc.binary_join(lists, separator)

    def offsets(self, numbers: _Column) -> np.ndarray:
        return np.searchsorted(numbers, np.arange(self.size + 1)).astype(np.int32)


def _about(steps: pa.Table, notes: pa.Table, ids: pa.Array) -> dict[str, _Column]:
    """What is said of the trace itself counts first, and then the step nearest the root."""
    names = ["trace_id", "tags", *_ABOUT]
    table = pa.concat_tables([notes.select(names), steps.select(names)])
    ranked = np.r_[: len(notes), len(notes) + np.lexsort((steps["position"], steps["depth"]))]
    traces = _Traces(table, ids)
    columns = {name: traces.first(table[name], ranked) for name in _ABOUT}
    tags = whole(table["tags"].take(ranked))
    owners = np.repeat(traces.number[ranked], np.diff(tags.offsets))
    entries = pa.table({"trace": owners, "key": tags.keys, "value": tags.items})
    entries = entries.group_by(["trace", "key"], False).aggregate([("value", "first")])
    entries = entries.sort_by([("trace", "ascending"), ("key", "ascending")])
    pairs = whole(entries["key"]), whole(entries["value_first"])
    return columns | {
        "weight": columns["weight"].fill_null(1),
        "tags": pa.MapArray.from_arrays(traces.offsets(entries["trace"]), *pairs),
    }


def _words(steps: pa.Table, traces: _Traces, separator: str) -> dict[str, _Column]:
    order = np.lexsort((steps["position"], traces.number))
    outside, depth = ~np.asarray(steps["in_tool"], bool), np.asarray(steps["depth"])
    user = among(steps["kind"], "user") & np.asarray(steps["input"].is_valid(), bool)
    asked = pc.if_else(outside & ~among(steps["kind"], "user"), steps["query"], None)
    query = traces.first(pc.if_else(user, steps["input"], asked), order)

    latest = order[::-1]
    outermost = latest[np.argsort(depth[latest], kind="stable")]
    # What a model said beside its tool calls is no answer if the run then broke off.
    broke = among(steps["status"], "error") & among(steps["kind"], "agent", "other") & outside
    replies = (traces.count(broke) == 0)[traces.number] | np.asarray(steps["calls"].is_null(), bool)
    answer = pc.coalesce(
        traces.first(steps["answer"], outermost, depth == 0),
        traces.first(steps["output"], latest, among(steps["kind"], "llm") & outside & replies),
        traces.first(steps["answer"], outermost, outside),
    )

    said = order[user[order]]
    once = pa.table({"trace": traces.number[said], "text": steps["input"].take(said)})
    once = once.append_column("n", pa.arange(0, len(said))).group_by(["trace", "text"], False)
    said = said[np.sort(once.aggregate([("n", "min")])["n_min"])]
    acts = among(steps["kind"], "tool") | (among(steps["kind"], "retrieval") & outside)
    names = pc.coalesce(steps["name"], steps["kind"])
    return {
        "query": query,
        "answer": answer,
        "request": pc.if_else(
            traces.count(user) > 0, traces.joined(steps["input"], said, "\n"), query
        ),
        "path": traces.joined(names, order[acts[order]], separator),
    }


def _figures(steps: pa.Table, traces: _Traces) -> dict[str, _Column]:
    lasted, top = steps["duration_ms"], np.asarray(steps["depth"]) == 0
    start = traces.total("min", steps["start_time"])
    microseconds = pc.round(pc.multiply(lasted, 1000.0)).cast(pa.int64())
    end = traces.total("max", pc.add(steps["start_time"].cast(pa.int64()), microseconds))
    used = pc.greater(pc.coalesce(steps["input_tokens"], steps["output_tokens"]), 0)
    unpriced = np.asarray(pc.and_(steps["cost"].is_null(), used.fill_null(False)), bool)
    cost = traces.total("sum", pc.round(pc.multiply(steps["cost"], _COST_UNITS)))
    return {
        "start_time": start,
        "duration_ms": pc.coalesce(
            pc.divide(
                pc.subtract(end, start.cast(pa.int64())).cast(pa.float64(), safe=False), 1000.0
            ),
            traces.total("max", lasted, top & among(steps["kind"], "agent")),
            traces.total("sum", lasted, top),
        ),
        "steps": traces.count(np.ones(len(steps), bool)),
        "llm_calls": traces.count(among(steps["kind"], "llm")),
        "tool_calls": traces.count(among(steps["kind"], "tool")),
        "errors": traces.count(
            among(steps["status"], "error") & ~np.asarray(steps["inherited"], bool)
        ),
        **{name: traces.total("sum", steps[name]) for name in USAGE[:-1]},
        "cost": pc.if_else(traces.count(unpriced) > 0, None, pc.divide(cost, _COST_UNITS)),
    }
