"""A few runs to read."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.causes.runs import Mask
from agentlab.store.engine import query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_RISKY = 0.5
_RISKIEST = """
    select *, count(*) over (partition by risk_reason) as runs from risky
    qualify row_number() over (partition by risk_reason order by risk desc, trace_id) = 1
    order by risk desc, trace_id limit 5
"""
_SAID = "select trace_id, query, answer, path from traces"
_STEPS = """
    with noted as (
        select trace_id, step_id, list((code, evidence)::struct(code text, evidence text)
            order by code, evidence) as findings
        from found group by all)
    select trace_id, kind, name, status, input, coalesce(error, output) as output,
        coalesce(findings, []) as findings
    from steps left join noted using (trace_id, step_id)
    where noted.findings is not null or (status = 'error' and not inherited)
        or kind in ('user', 'tool') or (not in_tool and kind = 'retrieval')
        or (not in_tool and kind = 'llm' and output is not null)
    order by position
"""


@dataclass(frozen=True)
class Example:
    """A run, its steps that say or do something, and the findings at each of them."""

    trace_id: str
    failed: bool | None
    query: str | None
    answer: str | None
    path: str
    steps: list[dict[str, Any]] = field(repr=False)


def risky_runs(scope: Scope) -> pa.Table:
    """List the risky runs that nothing has judged a failure."""
    return query(
        "select trace_id, risk, risk_reason from scored "
        f"where verdict = 'unknown' and risk >= {_RISKY} and risk_reason is not null",
        scored=judge.signals(scope),
    )


def _typical(runs: pa.Table, side: Mask, most: int) -> list[int]:
    """Pick runs of other requests and paths: a common path, a usual length, then the latest."""
    route, request, steps = (runs[name].to_numpy() for name in ("route", "peer_group", "steps"))
    age = -runs["start_time"].cast(pa.int64()).fill_null(0).to_numpy()
    picked: list[int] = []
    for _ in range(min(most, side.sum())):
        rarity, unusual = -np.bincount(route, side)[route], abs(steps - np.median(steps[side]))
        rows, again = np.flatnonzero(side), [np.isin(x, x[picked]) for x in (request, route)]
        rows = rows[~np.isin(rows, picked)]
        for key in (*again, rarity, unusual, age):
            rows = rows[key[rows] == key[rows].min()]
        picked.append(rows[0])
    return picked


def runs_to_read(
    scope: Scope, runs: pa.Table, risky: pa.Table
) -> tuple[list[Example], pd.DataFrame]:
    """Pick two failed runs and one other; and of :func:`risky_runs`, the worst for each reason."""
    bad = runs["failed"].fill_null(False).to_numpy()
    typical = runs.take(np.array([*_typical(runs, bad, 2), *_typical(runs, ~bad, 1)], int))
    riskiest, few = query(_RISKIEST, risky=risky), scope.among(typical)
    ids = pa.concat_tables(table.select(["trace_id"]) for table in (typical, riskiest))
    said = (scope.among(ids) if riskiest else few).query(_SAID)
    said = said.take(pc.index_in(ids["trace_id"], said["trace_id"]))
    steps = few.query(_STEPS, found=judge.findings(few)).to_pylist()
    examples = [
        Example(**run, failed=failed, steps=[s for s in steps if s["trace_id"] == run["trace_id"]])
        for run, failed in zip(said.to_pylist(), typical["failed"].to_pylist(), strict=False)
    ]
    for place, name in enumerate(("query", "answer"), 3):
        riskiest = riskiest.add_column(place, name, said[name][len(typical) :])
    return examples, to_frame(riskiest)
