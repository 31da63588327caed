"""What to fix first: the fixes that touch most failures, each failure counted once."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.advice import Advice, advise
from agentlab.diagnosis.breakdown import rate_of
from agentlab.features.codes import describe
from agentlab.patterns.phrases import does, listed, sentence_case
from agentlab.store.engine import literal, query
from agentlab.store.scope import Scope

_LEAST_LIFT = 1.2
_MOST_CANDIDATES = 40
_MAIN_TOOL = 0.6


@dataclass(frozen=True)
class Fix:
    """One thing to fix, and the evidence for it.

    Attributes
    ----------
    problem
        What the runs concerned do.
    basis
        ``rule``: the problem is what flagged these runs. ``clear``: they fail more than the others,
        beyond chance. ``unproven``: they fail more, but it may be chance.
    condition
        Selects the runs concerned, in ``where()``.
    rate, others
        The failure rates of those runs and of the rest, with their counts.
    touches
        Their failures that no earlier fix touches: the most that this one could add.
    evidence
        A trace's id and a quotation from it, for a problem that a finding shows.
    """

    advice: Advice
    problem: str
    basis: str
    condition: str
    rate: dict[str, float]
    others: dict[str, float]
    failed: frozenset[str]
    first_seen: datetime | None
    evidence: tuple[str, str] | None = None
    touches: int = 0

    @property
    def check(self) -> str:
        """A query for ``sql()`` that shows, week by week, whether the fix worked."""
        failed = "verdict = 'failure'" if self.basis == "rule" else "outcome = 'failure'"
        return (
            "select date_trunc('week', start_time) as week, count(*) as all_runs,\n"
            "  count(*) filter (concerned) as runs_concerned,\n"
            f"  count(*) filter (concerned and {failed}) as failed\n"
            f"from (select *, {self.condition} as concerned\n"
            f"  from traces{' join signals using (trace_id)' * (self.basis == 'rule')})\n"
            "group by week order by week"
        )


def rank_fixes(
    scope: Scope, outcomes: judge.Outcomes, facts: pa.Table, gaps: pd.DataFrame, most: int = 3
) -> list[Fix]:
    """Choose fixes one by one, proven ones first, by the failures left for each to touch."""
    waiting, chosen = _candidates(scope, outcomes, facts, gaps), []
    touched: set[str] = set()
    while len(chosen) < most and (waiting := [fix for fix in waiting if fix.failed - touched]):
        best = max(waiting, key=lambda fix: (fix.basis != "unproven", len(fix.failed - touched)))
        chosen.append(replace(best, touches=len(best.failed - touched)))
        touched |= best.failed
    return chosen


def _candidates(
    scope: Scope, outcomes: judge.Outcomes, facts: pa.Table, gaps: pd.DataFrame
) -> list[Fix]:
    findings = judge.findings(scope)
    if outcomes.source == "rule":
        findings = findings.filter(findings["decisive"])
        codes = sorted(set(findings["code"].to_pylist()))
        return [_for_finding(scope, outcomes, findings, code, "rule") for code in codes]
    summary = judge.finding_summary(scope.whole).to_pydict()
    standing = dict(zip(summary["code"], summary["standing"], strict=True))
    raised = gaps[gaps.kind.isin(["finding", "action", "pattern"]) & (gaps.gap > 0)]
    fixes = []
    for gap in raised.head(_MOST_CANDIDATES).to_dict("records"):
        if gap["kind"] != "finding":
            fixes.append(_for_group(scope, outcomes, facts, gap))
        elif standing[gap["subject"]] != "noise":
            basis = "clear" if standing[gap["subject"]] == "holds" else "unproven"
            fixes.append(_for_finding(scope, outcomes, findings, gap["subject"], basis))
    return [f for f in fixes if f.rate["failure_rate"] >= _LEAST_LIFT * f.others["failure_rate"]]


def _for_finding(
    scope: Scope, outcomes: judge.Outcomes, findings: pa.Table, code: str, basis: str
) -> Fix:
    found = findings.filter(pc.field("code") == code)
    in_failures = query(
        "from found semi join (from runs where failed) using (trace_id) order by all",
        found=found,
        runs=outcomes.table,
    ).to_pandas()
    tools = in_failures.drop_duplicates(["trace_id", "name"]).name.value_counts(normalize=True)
    named = list(tools.index[:2]) + ["other tools"] * (len(tools) > 2)
    tool = tools.index[0] if len(tools) and tools.iloc[0] >= _MAIN_TOOL else listed(named)
    typical = in_failures[in_failures.name == tools.index[0]] if len(tools) else in_failures
    test = f"code = {literal(code)}{' and decisive' * (basis == 'rule')}"
    fix = _measured(
        scope,
        outcomes,
        found["trace_id"],
        advise(code, tool),
        describe(code, scope.snapshot.settings.checks).title,
        basis,
        f"trace_id in (select trace_id from findings where {test})",
    )
    quotes = typical[["trace_id", "evidence"]].itertuples(index=False, name=None)
    return replace(fix, evidence=next(iter(quotes), None))


def _for_group(
    scope: Scope, outcomes: judge.Outcomes, facts: pa.Table, gap: Mapping[Hashable, Any]
) -> Fix:
    """Advise on runs that take an action, or follow a pattern, and fail for no known reason."""
    kind, subject = gap["kind"], gap["subject"]
    ids = facts.filter((pc.field("kind") == kind) & (pc.field("subject") == subject))["trace_id"]
    if kind == "action":
        advice, problem = advise("action", subject), sentence_case(does(subject))
        source = f"steps where kind = 'tool' and name = {literal(subject)}"
    else:
        advice, problem = advise("pattern", f"“{subject}”"), subject
        source = f"patterns where broad_id = {gap['value']}"
    basis = "clear" if gap["clear"] else "unproven"
    condition = f"trace_id in (select trace_id from {source})"
    return _measured(scope, outcomes, ids, advice, problem, basis, condition)


def _measured(
    scope: Scope,
    outcomes: judge.Outcomes,
    ids: pa.ChunkedArray,
    advice: Advice,
    problem: str,
    basis: str,
    condition: str,
) -> Fix:
    concerned = pc.is_in(outcomes.table["trace_id"], ids)
    runs = outcomes.table.filter(concerned)
    failed = runs.filter(runs["failed"])
    first = scope.query("select min(start_time) from traces semi join f using (trace_id)", f=failed)
    return Fix(
        advice,
        problem,
        basis,
        condition,
        rate_of(runs),
        rate_of(outcomes.table.filter(pc.invert(concerned))),
        frozenset(failed["trace_id"].to_pylist()),
        first[0][0].as_py(),
    )
