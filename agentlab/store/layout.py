"""What only a whole trace can tell about a step: its place, and whether it counts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.loaders.nested import distinct, whole
from agentlab.store.engine import query
from agentlab.store.tree import Forest, Indices, Mask

USAGE = (
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
    "cost",
)

# Clocks of two instrumentors in one process differ by rounding alone.
_SLACK_US = 1000

# One call seen by two instrumentors. Parallel calls made by the same code share a span name.
_TWINS = f"""
    with calls as (
        select *, coalesce(response_id, call_id) as reference,
            if(kind != 'llm' or (output is null and calls is null), 0,
                hash(output, [c.name for c in calls])) as said
        from facts
    )
    select a.n as kept, b.n as copy
    from calls a join calls b on a.trace = b.trace and a.kind = b.kind
    where a.began < b.ended and b.began < a.ended
        and (a.bare, not a.metered, a.began, a.n) < (b.bare, not b.metered, b.began, b.n)
        and case
            when a.kind = 'tool' then a.reference = b.reference and a.name = b.name
                and a.parent != b.parent
            when a.reference is not null and b.reference is not null then a.reference = b.reference
            else a.name != b.name
                and (b.ended <= a.ended + {_SLACK_US}
                    or b.began <= a.began and b.ended >= a.ended)
                and if(a.metered and b.metered,
                    a.input_tokens = b.input_tokens and a.output_tokens = b.output_tokens,
                    b.said in (0, a.said) and a.failed = b.failed)
        end
    order by abs(a.began - b.began) + abs(a.ended - b.ended), a.n, b.n
"""
_COMPARED = ("kind", "name", "response_id", "call_id", "output", "calls", *USAGE[:2])

_Facts = dict[str, np.ndarray]


class _Records(NamedTuple):
    """The steps that look like a call, but are not one of their own."""

    wrappers: Mask  # around the model calls that they made
    keeper: Indices  # for a further record of a call, the row that stands for it; else -1


def lay_out(steps: pa.Table) -> dict[str, pa.Array]:
    """Work out the columns that depend on the rest of the trace, for steps of whole traces.

    A wrapper around a model call, or a second record of a call, becomes kind ``other``. Usage
    stays only on the steps where it counts, so that any sum over steps is true.
    """
    f = _facts(steps)
    forest = Forest(f["parent"])
    records = _records(forest, steps, f)
    copies, failed = records.keeper >= 0, f["failed"]
    passed_up = _marked(forest.nearest(failed), failed & ~copies)
    depth = forest.depth()
    return {
        "kind": pc.if_else(records.wrappers | copies, "other", steps["kind"]),
        "position": _positions(forest, depth, f),
        "depth": pa.array(depth, pa.int32()),
        "in_tool": pa.array(forest.nearest(f["tool"] | f["retrieval"]) >= 0),
        "inherited": pa.array(failed & (passed_up | copies)),
        **_usage(steps, _counted(forest, records, f), records.keeper, f),
    }


def unspanned(steps: pa.Table) -> Mask:
    """Mark the model calls of the traces that ask for tools and have no tool step."""
    trace, asks = _codes(steps["trace_id"]), _filled(pc.list_value_length(steps["calls"])) > 0
    lacking = _marked(trace, asks) & ~_marked(trace, among(steps["kind"], "tool"))
    return np.asarray(lacking[trace] & among(steps["kind"], "llm"))


def _facts(steps: pa.Table) -> _Facts:
    def has(*names: str) -> Mask:
        return np.asarray(np.any([steps[name].is_valid() for name in names], axis=0))

    trace, began = _codes(steps["trace_id"]), _filled(steps["start_time"].cast(pa.int64()))
    lasted = np.rint(_filled(steps["duration_ms"]) * 1000).astype(np.int64)
    return {
        **{kind: among(steps["kind"], kind) for kind in ("llm", "tool", "retrieval")},
        "n": np.arange(len(trace)),
        "trace": trace,
        "name": _codes(steps["name"]),
        "parent": _match(trace, steps["parent_id"], trace, steps["step_id"]),
        "failed": among(steps["status"], "error"),
        "timed": ~_marked(trace, ~has("start_time"))[trace],
        "began": began,
        "ended": began + lasted * has("start_time"),
        "ordinal": _filled(steps["ordinal"]),
        "turn": _turns(steps, trace),
        "metered": has("input_tokens", "output_tokens", "cost"),
        "bare": ~has("prompt", "calls", "input", "output"),
    }


def _turns(steps: pa.Table, trace: Indices) -> Indices:
    """Place a model call by the length of its prompt, and a tool just after its first asker."""
    sent = _filled(pc.list_value_length(steps["prompt"]), -1).astype(np.int64)
    calls = whole(steps["calls"])
    askers = pc.list_parent_indices(calls).to_numpy()
    order = np.argsort(sent[askers], kind="stable")
    order = order[sent[askers[order]] >= 0]
    askers, asked = askers[order], pa.chunked_array([calls.flatten().field("id").take(order)])
    after = np.append(2 * sent[askers] + 1, 0)
    return np.where(
        sent >= 0, 2 * sent, after[_match(trace, steps["call_id"], trace[askers], asked)]
    )


def _match(
    trace: Indices, ids: pa.ChunkedArray, their_trace: Indices, theirs: pa.ChunkedArray
) -> Indices:
    """Find the first of their rows with each id in the same trace, or -1."""
    codes = _codes(pa.chunked_array([*ids.chunks, *theirs.chunks], pa.string()))
    keys = pa.array(np.r_[trace, their_trace] * len(codes) + codes, mask=codes < 0)
    found = pc.index_in(keys[: len(ids)], keys[len(ids) :], skip_nulls=True)
    return _filled(found, -1).astype(np.int64)


def _codes(column: pa.ChunkedArray) -> Indices:
    return distinct(whole(column))[1].astype(np.int64)


def _filled(column: pa.Array, missing: int = 0) -> np.ndarray:
    return np.asarray(column.fill_null(missing))


def among(column: pa.ChunkedArray, *words: str) -> Mask:
    """Mark the rows that hold one of some words."""
    found = [np.asarray(pc.equal(column, word).fill_null(False), bool) for word in words]
    return np.asarray(np.any(found, axis=0))


def _records(forest: Forest, steps: pa.Table, f: _Facts) -> _Records:
    llm, tool, bare = f["llm"], f["tool"], f["bare"]
    caller = forest.nearest(llm | tool)
    inside = (caller >= 0) & (f["began"] < f["ended"][caller])
    nested = llm & llm[caller] & inside
    # Some clients record each request too, without its messages: the span around it says more.
    requests = np.bincount(caller[nested & ~(bare & f["failed"])], minlength=len(caller))
    echoes = nested & bare & ~bare[caller] & (requests[caller] <= 1)
    repeats = tool & tool[caller] & inside & (f["name"] == f["name"][caller])
    wrappers = _marked(caller, nested & ~echoes)
    keeper = np.where(echoes | repeats, caller, -1)
    calls = (llm | tool) & ~wrappers & (keeper < 0)
    for kept, copy in _twins(steps, f, np.flatnonzero(calls & (f["ended"] > f["began"]))):
        keeper[copy] = kept
    return _Records(wrappers, Forest(keeper).root())


def _counted(forest: Forest, records: _Records, f: _Facts) -> Mask:
    """Mark the steps whose usage is not also that of another."""
    llm, copies = f["llm"], records.keeper >= 0
    metered = f["metered"] | _marked(records.keeper, f["metered"])
    # A wrapper's usage repeats that of the calls in it, unless they recorded none.
    known = llm & np.where(copies, metered[records.keeper], metered)
    repeated = records.wrappers & _marked(forest.nearest(known), known)
    metered &= ~copies
    own = metered & llm & ~repeated
    # Other steps' totals count only in a trace where no model call has usage.
    outermost = metered & (forest.nearest(metered) < 0)
    return np.where(_marked(f["trace"], own)[f["trace"]], own, outermost)


def _usage(steps: pa.Table, counted: Mask, keeper: Indices, f: _Facts) -> dict[str, pa.Array]:
    """Pool the records of each call. The client's own, which is bare, saw the figures first."""
    rows = np.arange(len(keeper))
    other = rows.copy()
    donors = np.flatnonzero((keeper >= 0) & f["metered"])
    other[keeper[donors]] = donors
    best, rest = np.where(f["bare"][other], (other, rows), (rows, other))
    pooled = {name: pc.coalesce(steps[name].take(best), steps[name].take(rest)) for name in USAGE}
    return {name: pc.if_else(counted, column, None) for name, column in pooled.items()}


def _marked(target: Indices, by: Mask) -> Mask:
    """Mark the rows that some row in ``by`` points at."""
    marks = np.zeros_like(by)
    marks[target[by & (target >= 0)]] = True
    return marks


def _twins(steps: pa.Table, f: _Facts, calls: Indices) -> Iterator[tuple[int, int]]:
    """Pair the closest twins first. A call absorbs one record from each other instrumentor."""
    # Twins overlap in time, so only the traces where two calls in a row do are searched.
    group = 2 * f["trace"] + f["tool"]
    calls = calls[np.lexsort((f["began"][calls], group[calls]))]
    one, following = calls[:-1], calls[1:]
    overlaps = (group[one] == group[following]) & (f["began"][following] < f["ended"][one])
    if not overlaps.any():
        return
    calls = calls[np.isin(group[calls], group[one[overlaps]])]
    columns = {name: values[calls] for name, values in f.items()}
    columns |= {name: steps[name].take(calls) for name in _COMPARED}
    pairs = query(_TWINS, facts=pa.table(columns))
    names = steps["name"].take(pairs["copy"]).to_pylist()
    dropped: set[int] = set()
    absorbed: set[tuple[int, str]] = set()
    for kept, copy, name in zip(*pairs.to_pydict().values(), names, strict=True):
        if copy not in dropped and (kept, name) not in absorbed:
            dropped.add(copy)
            absorbed.add((kept, name))
            yield kept, copy


def _positions(forest: Forest, depth: Indices, f: _Facts) -> pa.Array:
    """Order by time, never before a parent; ties go by the source's order, then by the dialogue."""
    began = np.where(f["timed"], forest.highest(f["began"]), 0)
    turn = forest.highest(f["turn"])
    order = np.lexsort((f["ended"] * f["timed"], depth, turn, f["ordinal"], began, f["trace"]))
    trace = f["trace"][order]
    position = np.empty(len(order), np.int32)
    position[order] = np.arange(len(order)) - np.searchsorted(trace, trace)
    return pa.array(position)
