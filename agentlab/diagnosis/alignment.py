"""Two runs side by side: which steps match, and where the runs part."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import Indel

from agentlab import judge
from agentlab.features.peers import peer_tables
from agentlab.features.run import parse
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.engine import query
from agentlab.store.scope import Scope

#: A row of ``steps()`` without its nulls.
Step = Mapping[str, Any]

_CANDIDATES = 30
_PROSE = 8  # spaces

_RELATED = """
    from groups where peer_group in (select peer_group from mine union
        select peer_group from groups semi join near on groups.point = near.other)
"""
_PEERS = f"""
    with good as (
        select *, row_number() over (partition by peer_group
            order by verdict != 'success', verdict_source != 'label', risk, trace_id) as nth
        from groups join judged using (trace_id)
        where verdict in ('success', 'unknown') qualify nth <= {_CANDIDATES}
    ), related as (
        select m.trace_id as run, g.*, true as same, 100 as weight
        from mine m join good g using (peer_group)
        union all
        select m.trace_id, g.*, false, weight from mine m join near using (point)
        join good g on g.point = other and g.peer_group != m.peer_group
    )
    select run, trace_id, same, verdict, verdict_source, risk from related where run != trace_id
    qualify row_number() over (partition by run
        order by verdict != 'success', not same, weight desc, nth, trace_id) <= {_CANDIDATES}
"""


@dataclass
class Pair:
    """A step of one run beside its counterpart in the other, each by ``position``.

    ``state`` is ``same``; ``arguments`` (with the ``fields`` that differ); ``result``; ``status``;
    ``words``, for other prose; ``extra`` or ``missing``, for a call that only the first or the
    second run makes; or ``moved``, for one that the other run makes elsewhere.
    """

    ours: int | None
    theirs: int | None
    state: str
    fields: list[str] = field(default_factory=list)


def best_peers(scope: Scope, ids: pa.Table) -> dict[str, list[dict[str, Any]]]:
    """List the peers in a scope that some runs are worth comparing with, the best first.

    Successes come before runs with no verdict, the same request before a similar one, a person's
    verdict before a rule's, and then the closest path.
    """
    whole, tables = scope.whole, peer_tables(scope.whole)
    groups = tables["groups"].select(["trace_id", "peer_group", "point"])
    mine = groups.filter(pc.is_in(groups["trace_id"], ids["trace_id"]))
    near = tables["near"].filter(pc.is_in(tables["near"]["point"], mine["point"]))
    groups = scope.restrict(query(_RELATED, groups=groups, mine=mine, near=near))
    judged = judge.signals(whole.among(groups)).drop_columns("peer_group")
    found = query(_PEERS, mine=mine, near=near, groups=groups, judged=judged)
    involved = query("select trace_id from found union select run from found", found=found)
    rows = whole.among(involved).query("select trace_id, path from traces").to_pydict()
    paths = {id_: path.split(PATH_SEPARATOR) for id_, path in zip(*rows.values(), strict=True)}

    def order(peer: dict[str, Any]) -> tuple[Any, ...]:
        # Without a verdict, the closest path may well be the same mistake.
        proven = peer["verdict"] == "success"
        distance = proven and Indel.distance(paths[peer["run"]], paths[peer["trace_id"]])
        by_rule = peer["verdict_source"] != "label"
        return not proven, not peer["same"], by_rule, distance, peer["risk"], peer["trace_id"]

    peers: dict[str, list[dict[str, Any]]] = {id_: [] for id_ in ids["trace_id"].to_pylist()}
    for peer in sorted(found.to_pylist(), key=order):
        peers[peer.pop("run")].append(peer)
    return peers


def align(ours: Sequence[Step], theirs: Sequence[Step]) -> list[Pair]:
    """Match the calls and messages of two runs, keeping the order of both.

    Equal calls are matched first, then calls of one tool between them, then the messages.
    """
    ours, theirs = ([step for step in run if _shown(step)] for run in (ours, theirs))
    pairs = list(_match(ours, theirs, (_call, _tool, _message, lambda step: step["kind"])))
    alone = [
        Counter(_call(pair[side]) for pair in pairs if pair[1 - side] is None) for side in (0, 1)
    ]
    moved = [alone[0] & alone[1], alone[0] & alone[1]]
    return [_described(one, other, moved) for one, other in pairs]


def parting(pairs: Sequence[Pair], same_request: bool) -> int | None:
    """Return the row at which two runs first act differently, or else end in different words.

    Runs of different requests are expected to differ in their arguments, results and words.
    """
    acts = {"extra", "missing", "status", *["arguments"] * same_request}
    rows = [row for row, pair in enumerate(pairs) if pair.state in acts]
    if not rows and same_request:
        rows = [row for row, pair in enumerate(pairs) if pair.state == "result"]
        rows += [row for row, pair in enumerate(pairs) if pair.state == "words"][-1:]
    return rows[0] if rows else None


def _shown(step: Step) -> bool:
    speaks = step["kind"] == "llm" and ("output" in step or step["status"] == "error")
    return step["kind"] in ("tool", "user") or (not step["in_tool"] and (speaks or _acts(step)))


def _acts(step: Step) -> bool:
    return step["kind"] in ("tool", "retrieval")


def _call(step: Step) -> Hashable:
    if not _acts(step):
        return None
    return step.get("name"), msgspec.json.encode(_arguments(step), order="sorted")


def _tool(step: Step) -> Hashable:
    return (step.get("name"),) if _acts(step) else None


def _message(step: Step) -> Hashable:
    return None if _acts(step) else (step["kind"], step.get("output", step.get("input")))


def _match(
    ours: Sequence[Step], theirs: Sequence[Step], keys: Sequence[Callable[[Step], Hashable]]
) -> Iterator[tuple[Any, Any]]:
    if not (ours and theirs and keys):
        yield from ((step, None) for step in ours)
        yield from ((None, step) for step in theirs)
        return
    numbers: dict[Hashable, int] = {}

    def numbered(step: Step, unmatched: int) -> int:
        key = keys[0](step)
        barred = key is None or (len(keys) == 1 and _acts(step))
        return unmatched if barred else numbers.setdefault(key, len(numbers) + 2)

    blocks = Indel.opcodes([numbered(s, 0) for s in ours], [numbered(s, 1) for s in theirs])
    i = j = 0
    for a, b, size in blocks.as_matching_blocks():
        yield from _match(ours[i:a], theirs[j:b], keys[1:])
        i, j = a + size, b + size
        yield from zip(ours[a:i], theirs[b:j], strict=True)


def _described(one: Step | None, other: Step | None, moved: list[Counter[Hashable]]) -> Pair:
    if one and other:
        fields = _fields(one, other) if _acts(one) else []
        if one["status"] != other["status"]:
            state = "status"
        elif not _acts(one):
            state = "same" if _message(one) == _message(other) else "words"
        else:
            asked, got = (parse(one.get(k)) == parse(other.get(k)) for k in ("input", "output"))
            state = "arguments" if fields else "words" if not asked else "same" if got else "result"
        return Pair(one["position"], other["position"], state, fields)
    step, side = one or other or {}, int(one is None)
    state = ("extra", "missing")[side] if _acts(step) else "words"
    if _acts(step) and moved[side][_call(step)]:
        moved[side][_call(step)] -= 1
        state = "moved"
    return Pair(None, step["position"], state) if side else Pair(step["position"], None, state)


def _arguments(step: Step) -> dict[str, Any]:
    """Return a call's arguments with prose blanked, since no two runs word it alike."""
    given = parse(step.get("input"))
    named = given if type(given) is dict else {"input": given}
    return {k: "" if type(v) is str and v.count(" ") >= _PROSE else v for k, v in named.items()}


def _fields(one: Step, other: Step) -> list[str]:
    ours, theirs = _arguments(one), _arguments(other)
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
