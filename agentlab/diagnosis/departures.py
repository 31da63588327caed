"""How failed runs differ from successful runs of the same request."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa

from agentlab.features.roles import tool_roles
from agentlab.store.engine import query
from agentlab.store.scope import Scope

_MOST_FAILURES = 500
_MOST_PEERS = 5
_COLUMNS = ("kind", "tool", "field", "runs", "trace_id", "peer_id", "failed_value", "peer_value")

_Calls = dict[str, list[dict[str, Any]]]


@dataclass(frozen=True)
class _Run:
    trace_id: str
    request: str
    writes: _Calls


def departures(scope: Scope, failures: pa.Table, everyone: pa.Table) -> tuple[int, pd.DataFrame]:
    """Set each failed run beside the successful run of its request that it most resembles.

    Returns how many had such a peer (of at most 500), and a table that counts the ``runs`` with
    each ``kind`` of difference in what they changed: ``extra``, ``missing``, ``value`` (with the
    ``field``) or ``same``. Each row names one pair as an example.
    """
    pairs = query(
        f"""
        with good as (
            from everyone where not failed
            qualify row_number() over (partition by peer_group order by trace_id) <= {_MOST_PEERS}
        ), bad as (
            from failures semi join good using (peer_group)
            where failed order by trace_id limit {_MOST_FAILURES})
        select bad.trace_id, list(good.trace_id order by good.trace_id) as peers
        from bad join good using (peer_group) group by 1 order by 1
        """,
        failures=failures,
        everyone=everyone,
    )
    ids = query("select trace_id from pairs union select unnest(peers) from pairs", pairs=pairs)
    runs = _runs(scope.among(ids))
    counts: Counter[tuple[str, str, str]] = Counter()
    examples: dict[tuple[str, str, str], tuple[str, ...]] = {}
    for trace_id, peers in zip(*pairs.to_pydict().values(), strict=True):
        options = [(_differences(runs[trace_id], runs[peer]), peer) for peer in peers]
        closest, peer = min(options, key=lambda option: len(option[0]))
        for difference, values in (closest or {("same", "", ""): ("", "")}).items():
            counts[difference] += 1
            examples.setdefault(difference, (trace_id, peer, *values))
    rows = [
        (*difference, count, *examples[difference]) for difference, count in counts.most_common()
    ]
    return pairs.num_rows, pd.DataFrame(rows, columns=_COLUMNS)


def _runs(scope: Scope) -> dict[str, _Run]:
    requests = scope.query("select trace_id, coalesce(request, '') from traces").to_pydict()
    runs = {
        id_: _Run(id_, text, defaultdict(list))
        for id_, text in zip(*requests.values(), strict=True)
    }
    writes = scope.query(
        "select trace_id, name, input from steps semi join (from roles where role = 'write') "
        "using (name) where kind = 'tool' and status = 'ok' order by position",
        roles=tool_roles(scope),
    )
    for trace_id, name, text in zip(*writes.to_pydict().values(), strict=True):
        try:
            arguments = msgspec.json.decode(text or "{}", type=dict[str, Any])
        except msgspec.DecodeError:
            arguments = {"input": text}
        runs[trace_id].writes[name].append(arguments)
    return runs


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
