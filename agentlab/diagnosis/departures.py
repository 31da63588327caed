"""How failed runs differ from successful runs of the same request."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.features.roles import tool_roles
from agentlab.judge import Outcomes
from agentlab.store.engine import query
from agentlab.store.scope import Scope

_MOST_FAILURES = 500
_MOST_PEERS = 5
_COLUMNS = ("kind", "tool", "field", "runs", "trace_id", "peer_id", "failed_value", "peer_value")
_PAIRS = f"""
    select trace_id, peers from failures join (
        select peer_group, min(trace_id, {_MOST_PEERS}) as peers
        from runs semi join failures using (peer_group) where not failed group by 1
    ) using (peer_group) order by trace_id
"""
_WRITES = """
    select trace_id, coalesce(request, ''), coalesce(writes, []) from traces left join (
        select trace_id, list_sort(list(struct_pack(position, name, input))) as writes
        from steps semi join (from roles where role = 'write') using (name)
        where kind = 'tool' and status = 'ok' group by 1
    ) using (trace_id)
"""

_Calls = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class _Run:
    request: str
    writes: _Calls


class Departures:
    """Sets failed runs beside successful ones. It reads a scope's writes once, for all parts."""

    def __init__(self, scope: Scope, everyone: Outcomes) -> None:
        # Where rules flagged the runs, the rule already says what went wrong.
        runs = everyone.table[: None if everyone.source == "label" else 0]
        runs = runs.select(["trace_id", "peer_group", "failed"])
        self._pairs = query(_PAIRS, runs=runs, failures=scope.restrict(runs.filter(runs["failed"])))
        involved = scope.among(_involved(self._pairs))
        self._runs = involved.query(_WRITES, roles=tool_roles(scope)) if self._pairs else None

    def of(self, failed: pa.ChunkedArray) -> tuple[int, pd.DataFrame]:
        """Set some runs beside the successful run of their request that each most resembles.

        Returns how many had such a peer (of at most 500), and a table that counts the ``runs`` with
        each ``kind`` of difference in what they changed: ``extra``, ``missing``, ``value`` (with
        the ``field``) or ``same``. Each row names one pair as an example.
        """
        pairs = self._pairs.filter(pc.is_in(self._pairs["trace_id"], failed))[:_MOST_FAILURES]
        runs = self._read(pairs) if pairs else {}
        counts: Counter[tuple[str, str, str]] = Counter()
        examples: dict[tuple[str, str, str], tuple[str, ...]] = {}
        for trace_id, peers in zip(*pairs.to_pydict().values(), strict=True):
            options = [(_differences(runs[trace_id], runs[peer]), peer) for peer in peers]
            closest, peer = min(options, key=lambda option: len(option[0]))
            for difference, values in (closest or {("same", "", ""): ("", "")}).items():
                counts[difference] += 1
                examples.setdefault(difference, (trace_id, peer, *values))
        rows = [(*kind, count, *examples[kind]) for kind, count in counts.most_common()]
        return pairs.num_rows, pd.DataFrame(rows, columns=_COLUMNS)

    def _read(self, pairs: pa.Table) -> dict[str, _Run]:
        assert self._runs
        rows = self._runs.filter(pc.is_in(self._runs["trace_id"], _involved(pairs)["trace_id"]))
        runs = {}
        for trace_id, request, writes in zip(*rows.to_pydict().values(), strict=True):
            runs[trace_id] = run = _Run(request, defaultdict(list))
            for write in writes:
                run.writes[write["name"]].append(_arguments(write["input"]))
        return runs


def _involved(pairs: pa.Table) -> pa.Table:
    ids = [*pairs["trace_id"].chunks, *pc.list_flatten(pairs["peers"]).chunks]
    return pa.table({"trace_id": pa.chunked_array(ids, pa.string()).unique()})


def _arguments(text: str | None) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except msgspec.DecodeError:
        return {"input": text}


def _differences(bad: _Run, good: _Run) -> dict[tuple[str, str, str], tuple[str, str]]:
    found = {}
    for tool in sorted({*bad.writes, *good.writes}):
        ours, theirs = bad.writes.get(tool, []), good.writes.get(tool, [])
        if len(ours) != len(theirs):
            found["extra" if len(ours) > len(theirs) else "missing", tool, ""] = ("", "")
            continue
        unmatched = [call for call in ours if call not in theirs]
        for call, other in zip(unmatched, (c for c in theirs if c not in ours), strict=False):
            for field in sorted({*call, *other}):
                values = _text(call.get(field)), _text(other.get(field))
                if call.get(field) != other.get(field) and not _expected(values, bad, good):
                    found["value", tool, field] = values
    return found


def _text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _expected(values: tuple[str, str], bad: _Run, good: _Run) -> bool:
    """Free text always differs, and so does a value that each user gave for themselves."""
    prose = all(value.count(" ") >= 3 and value[0] not in "[{" for value in values)
    return prose or (
        values[0] in bad.request and values[0] not in good.request and values[1] not in bad.request
    )
