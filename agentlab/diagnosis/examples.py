"""A few runs to read."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_RISKY = 0.5


@dataclass(frozen=True)
class Example:
    """A run, its steps that say or do something, and the findings at each of them."""

    trace_id: str
    failed: bool | None
    query: str | None
    answer: str | None
    path: str
    steps: list[dict[str, Any]]


def to_review(scope: Scope) -> pd.DataFrame:
    """List risky runs that nothing has judged a failure: the riskiest for each ``risk_reason``."""
    return to_frame(
        scope.query(
            f"""
            select trace_id, risk, risk_reason, query, answer,
                count(*) over (partition by risk_reason) as runs
            from scored join traces using (trace_id)
            where verdict = 'unknown' and risk >= {_RISKY} and risk_reason is not null
            qualify row_number() over (partition by risk_reason order by risk desc, trace_id) = 1
            order by risk desc, trace_id limit 5
            """,
            scored=judge.signals(scope),
        )
    )


def typical_runs(scope: Scope, outcomes: pa.Table, failed: bool, most: int) -> list[Example]:
    """Pick failed runs, or others: the commonest paths first, each from another request."""
    picked = scope.query(
        f"""
        with runs as (
            select trace_id, failed, query, answer, path, peer_group, steps,
                count(*) over (partition by path) as alike,
                abs(steps - median(steps) over ()) as unusual
            from traces join outcomes using (trace_id) where coalesce(failed, false) = {failed}
        ), varied as (
            select *,
                row_number() over (partition by path order by unusual, trace_id) as nth_of_path
            from runs
        )
        select trace_id, failed, query, answer, path from varied
        order by row_number() over (
                partition by peer_group order by nth_of_path, alike desc, unusual, trace_id),
            nth_of_path, alike desc, unusual, trace_id
        limit {most}
        """,
        outcomes=outcomes,
    )
    few = scope.among(picked)
    steps = few.query(
        """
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
        """,
        found=judge.findings(few),
    ).to_pylist()
    return [
        Example(**run, steps=[step for step in steps if step["trace_id"] == run["trace_id"]])
        for run in picked.to_pylist()
    ]
