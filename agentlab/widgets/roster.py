"""A fixed list of runs, whose columns go to the browser as arrays to filter and sort there."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.diagnosis.differences import Facts, numbered_facts
from agentlab.errors import AgentlabError
from agentlab.judge.review import review_queue
from agentlab.store.engine import literal, query
from agentlab.store.filters import Filter
from agentlab.store.scope import Scope
from agentlab.widgets.runs import Json, list_rows
from agentlab.widgets.viewer import Ask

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


class Roster:
    """Some runs, each known by its row."""

    def __init__(self, ask: Ask, ids: pa.Table) -> None:
        self._ask = ask
        self.ids = pa.table({"trace_id": ids["trace_id"].cast(pa.string())})
        self.fields = ask(_fields)

    def __len__(self) -> int:
        return int(self.ids.num_rows)

    def aligned(self, table: pa.Table) -> pa.Table:
        """Give a table with a ``trace_id`` these rows. A run that it lacks gets nulls."""
        return table.take(pc.index_in(self.ids["trace_id"], table["trace_id"].cast(pa.string())))

    def column(self, name: str) -> Json:
        """Return a column as ``numbers``, or as the ``codes`` of ``labels``, commonest first."""
        if name.startswith(_TAG):
            sql = f"tags[{literal(name.removeprefix(_TAG))}]"
        elif (sql := _COLUMNS.get(name, "")) == "":
            raise AgentlabError(f"There is no column {name!r}; use one of {', '.join(_COLUMNS)}.")
        source = "signals" if name in ("verdict", "risk") else "traces"
        select = f"select trace_id, {sql} as value, try_cast(value as double) as number"
        table = self.aligned(self._ask(lambda scope: scope.query(f"{select} from {source}")))
        values, numbers = table["value"], table["number"]
        if not pa.types.is_string(values.type) or (
            name.startswith(_TAG)
            and numbers.null_count == values.null_count
            and len(numbers.unique()) > _FEW_NUMBERS
        ):
            return {"numbers": array(numbers.to_numpy(), "f8" if name == "time" else "f4")}
        return _coded(values)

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
