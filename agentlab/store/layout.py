"""What only a whole trace can tell about a step: its place, and whether it counts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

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

_FACTS = """
    with s as (
        select *, epoch_us(start_time) as began, began + (duration_ms * 1000)::bigint as ended
        from steps
    ), asked as (
        select trace_id, call_id, min(turn) as turn
        from (select trace_id, unnest(calls).id as call_id, len(prompt) as turn from s)
        group by all
    )
    select s.n, s.kind, s.name, coalesce(p.n, -1) as parent, s.status = 'error' as failed,
        min(s.n) over whole as trace, bool_and(s.began is not null) over whole as timed,
        coalesce(s.began, 0) as began, coalesce(s.ended, s.began, 0) as ended,
        coalesce(s.ordinal, 0) as ordinal,
        coalesce(2 * len(s.prompt), 2 * asked.turn + 1, 0) as turn,
        coalesce(s.input_tokens, s.output_tokens, s.cost) is not null as metered,
        s.prompt is null and s.calls is null and coalesce(s.input, s.output) is null as bare,
        s.input_tokens, s.output_tokens, coalesce(s.response_id, s.call_id) as reference,
        if(s.kind != 'llm' or (s.output is null and s.calls is null), 0,
            hash(s.output, [c.name for c in s.calls])) as said
    from s left join s as p on s.trace_id = p.trace_id and s.parent_id = p.step_id
    left join asked on s.trace_id = asked.trace_id and s.call_id = asked.call_id
    window whole as (partition by s.trace_id)
    order by s.n
"""

# One call seen by two instrumentors. Parallel calls made by the same code share a span name.
_TWINS = f"""
    with calls as (from facts where is_call and ended > began)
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
    facts = query(_FACTS, steps=steps.append_column("n", pa.arange(0, steps.num_rows)))
    f = {name: facts[name].to_numpy() for name in facts.column_names}
    forest = Forest(f["parent"])
    records = _records(forest, facts, f)
    copies, failed = records.keeper >= 0, f["failed"]
    passed_up = _marked(forest.nearest(failed), failed & ~copies)
    depth = forest.depth()
    return {
        "kind": pc.if_else(records.wrappers | copies, "other", steps["kind"]),
        "position": _positions(forest, depth, f),
        "depth": pa.array(depth, pa.int32()),
        "in_tool": pa.array(forest.nearest(np.isin(f["kind"], ("tool", "retrieval"))) >= 0),
        "inherited": pa.array(failed & (passed_up | copies)),
        **_usage(steps, _counted(forest, records, f), records.keeper, f),
    }


def _records(forest: Forest, facts: pa.Table, f: _Facts) -> _Records:
    llm, tool, bare = f["kind"] == "llm", f["kind"] == "tool", f["bare"]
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
    for kept, copy in _twins(facts.append_column("is_call", pa.array(calls))):
        keeper[copy] = kept
    return _Records(wrappers, Forest(keeper).root())


def _counted(forest: Forest, records: _Records, f: _Facts) -> Mask:
    """Mark the steps whose usage is not also that of another."""
    llm, copies = f["kind"] == "llm", records.keeper >= 0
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


def _twins(facts: pa.Table) -> Iterator[tuple[int, int]]:
    """Pair the closest twins first. A call absorbs one record from each other instrumentor."""
    pairs = query(_TWINS, facts=facts)
    names = facts["name"].take(pairs["copy"]).to_pylist()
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
