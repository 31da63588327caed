"""A fixed list of runs, whose columns go to the browser as arrays to filter and sort there."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.diagnosis.differences import numbered_facts
from agentlab.diagnosis.facts import Facts
from agentlab.errors import AgentlabError
from agentlab.judge.review import review_queue
from agentlab.store.engine import literal, query
from agentlab.store.filters import Filter
from agentlab.store.scope import Scope
from agentlab.widgets.runs import Ask, Json, list_rows, records

Mask = NDArray[np.bool_]

_TAG = "tags."
_MOST_TAGS = 200
_MOST_LABELS = 254  # a code is one byte, and two more stand for the rest and for none
_FEW_NUMBERS = 12  # a tag with more distinct numbers than this is a quantity

# The columns that the browser may name, besides tags.
_COLUMNS = {
    "verdict": "verdict",
    "labelled": "(outcome is not null)::int",
    "risk": "risk",
    "time": "epoch_ms(start_time)",
    "duration_ms": "duration_ms",
    "cost": "cost",
    "tokens": "input_tokens + output_tokens",
    "steps": "steps",
    "weight": "weight",
    "query": "if(query is null, null, rank() over (order by query))",
    "agent": "agent",
    "version": "version",
    "scenario": "scenario",
}


def array(values: Any, kind: str) -> Json:
    """Pack numbers for a typed array."""
    return {"type": kind, "data": np.asarray(values, f"<{kind}").tobytes()}


class Grouping(Protocol):
    """What the explorer needs of ``Patterns``."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def assignments(self) -> pd.DataFrame: ...
    def map(self) -> pd.DataFrame: ...
    def changes(self) -> pd.DataFrame: ...
    def rename(self, pattern: int, name: str) -> None: ...
    def merge(self, patterns: Sequence[int], name: str | None = None) -> None: ...


def pattern_rows(patterns: Grouping) -> list[Json]:
    """Return a line about each pattern."""
    table = patterns.table
    if len(table):
        table = table.merge(patterns.changes()[["pattern_id", "change"]], "left")
    return records(pa.Table.from_pandas(table, preserve_index=False))


def mapped(runs: pd.DataFrame) -> pa.Table:
    """Keep the runs that have a place, as a roster takes them."""
    placed = runs.dropna(subset=["x", "y"])[["trace_id", "pattern_id", "x", "y"]]
    return pa.Table.from_pandas(placed, preserve_index=False)


class Roster:
    """Some runs, each known by its row.

    Parameters
    ----------
    runs
        A ``trace_id`` for each and, for a map, their ``pattern_id``, ``x`` and ``y``.
    total
        How many runs they stand for.
    """

    def __init__(self, ask: Ask, runs: pa.Table, total: int) -> None:
        self._ask, self.total = ask, total
        self.runs = runs.set_column(0, "trace_id", runs["trace_id"].cast(pa.string()))
        self.ids = self.runs.select(["trace_id"])
        self.fields = ask(_fields)

    def __len__(self) -> int:
        return int(self.ids.num_rows)

    def aligned(self, table: pa.Table) -> pa.Table:
        """Give a table with a ``trace_id`` these rows. A run that it lacks gets nulls."""
        return table.take(pc.index_in(self.ids["trace_id"], table["trace_id"].cast(pa.string())))

    def opening(self) -> Json:
        """Return what the front end needs before it can draw."""
        about = {"count": len(self), "total": self.total, "fields": self.fields}
        if "x" not in self.runs.column_names:
            return about
        points = np.column_stack([self.runs["x"], self.runs["y"]]) * (1, -1)  # up is up
        points -= points.min(axis=0, initial=np.inf)
        points *= 65535 / points.max(axis=0, initial=1e-9)
        x, y = (array(values, "u2") for values in points.T)
        return about | {"x": x, "y": y, "pattern": self.patterns()}

    def patterns(self) -> Json:
        """Return the id of each run's pattern, or 0."""
        return array(self.runs["pattern_id"].fill_null(0).to_numpy(), "u4")

    def columns(self, names: Sequence[str]) -> dict[str, Json]:
        """Return each column as ``numbers``, or as the ``codes`` of ``labels``, commonest first."""
        chosen = "".join(
            f", {_column(name)} as value{n}, try_cast(value{n} as double) as number{n}"
            for n, name in enumerate(names)
        )
        judged = "join signals using (trace_id)" if {"verdict", "risk"} & {*names} else ""
        sql = f"select trace_id {chosen} from traces {judged}"
        table = self.aligned(self._ask(lambda scope: scope.query(sql)))
        return {
            name: _packed(name, table[f"value{n}"], table[f"number{n}"])
            for n, name in enumerate(names)
        }

    def queue(self) -> Json:
        """Return each run's ``place`` in the review queue, and ``why`` it is there."""
        queue = self._ask(review_queue)
        table = self.aligned(queue.append_column("place", pa.arange(0, queue.num_rows)))
        return {
            "place": array(table["place"].to_numpy(), "f4"),
            "alike": array(table["alike"].to_numpy(), "f4"),
            "why": _coded(table["why"]),
        }

    def search(self, text: str) -> Mask:
        """Mark the runs whose ids, request, answer or tools hold every word of a text."""
        known = "lower(concat_ws(' ', trace_id, conversation_id, user_id, request, answer, path))"
        words = text.replace("\0", " ").split()
        condition = " and ".join(f"contains({known}, lower({literal(word)}))" for word in words)
        # As a filter, it also finds a redacted value by what it really is.
        found = self._ask(
            lambda scope: Scope(scope.snapshot, Filter((condition or "true",))).restrict(self.ids)
        )
        return np.asarray(pc.is_in(self.ids["trace_id"], found["trace_id"]).to_numpy())

    def rows(self, rows: list[int]) -> list[Json]:
        """Return a line about each of some runs."""
        ids = self.ids["trace_id"].take(pa.array(rows, pa.int64())).to_pylist()
        return self._ask(lambda scope: list_rows(scope, ids))

    @cached_property
    def facts(self) -> Facts:
        """What is true of each run."""
        return self._ask(lambda scope: numbered_facts(scope, self.ids))

    def having(self, fact: int) -> Mask:
        """Mark the runs of which a fact is true."""
        mask = np.zeros(len(self), bool)
        mask[self.facts.row[self.facts.fact == fact]] = True
        return mask

    def unpacked(self, bits: bytes) -> Mask:
        """Read a mask that has one bit for each run."""
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=len(self)).astype(bool)


def _column(name: str) -> str:
    if name.startswith(_TAG):
        return f"tags[{literal(name.removeprefix(_TAG))}]"
    if name not in _COLUMNS:
        raise AgentlabError(f"There is no column {name!r}; use one of {', '.join(_COLUMNS)}.")
    return _COLUMNS[name]


def _packed(name: str, values: pa.ChunkedArray, numbers: pa.ChunkedArray) -> Json:
    if not pa.types.is_string(values.type) or (
        name.startswith(_TAG)
        and numbers.null_count == values.null_count
        and len(numbers.unique()) > _FEW_NUMBERS
    ):
        return {"numbers": array(numbers.to_numpy(), "f8" if name == "time" else "f4")}
    return _coded(values)


def _fields(scope: Scope) -> list[str]:
    """Name the columns and tags that have values."""
    plain = _COLUMNS | {"query": "query", "verdict": "1", "risk": "1"}  # quick to count
    known = ", ".join(f"count({sql}) as {name}" for name, sql in plain.items())
    counts = scope.query(f"select {known} from traces").to_pylist()[0]
    tags = scope.query(
        "select tag from (select unnest(map_keys(tags)) as tag from traces) group by 1 "
        f"order by count(*) desc, tag limit {_MOST_TAGS}"
    )["tag"].to_pylist()
    return [name for name in counts if counts[name]] + [_TAG + tag for tag in sorted(tags)]


def _coded(values: pa.ChunkedArray) -> Json:
    """Number the commonest texts from 2. Code 0 is for none, and 1 for any other."""
    labels = query(
        "select value from texts where value is not null group by 1 "
        f"order by count(*) desc, value limit {_MOST_LABELS}",
        texts=pa.table({"value": values}),
    )["value"]
    codes = pc.if_else(values.is_valid(), pc.add(pc.index_in(values, labels), 2).fill_null(1), 0)
    return {"codes": array(codes, "u1"), "labels": [None, "(others)", *labels.to_pylist()]}
