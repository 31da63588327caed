"""The What, Why and How of a set of runs."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.breakdown import by_action, by_period, rate_of, rates_by
from agentlab.diagnosis.contrast import beyond_timing, contrast, facts_of, pattern_facts
from agentlab.diagnosis.departures import departures
from agentlab.diagnosis.examples import Example, risky_runs, to_review, typical_runs
from agentlab.diagnosis.fixes import Fix, rank_fixes
from agentlab.diagnosis.paths import quality_decay, step_quality
from agentlab.diagnosis.reliance import reliance
from agentlab.judge.learned import own_standing
from agentlab.patterns.saved import workspace_patterns
from agentlab.store.engine import query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_FEWEST_HEALTHY = 3
_MOST_AFFECTED = 4
_ATTRIBUTING = Lock()  # attribution changes torch's number of threads


@dataclass(frozen=True)
class Diagnosis:
    """What a set of runs does, why it fails, and how to fix that.

    Attributes
    ----------
    source
        What counts as a failure: the user's ``label``, a ``rule``, or a rule or the ``model``.
    model, reliance
        The trained model's standing, if there is one; and what its risk rests on in failed runs.
    totals, overall
        Counts, the failure rate with its interval, and usage; and the whole workspace's rate.
    actions, timeline, affected
        Failure rates by what the agent changed, by period, and for each field's value that fails
        clearly more than the rest.
    findings
        How often each finding appears in failed and in successful runs, and whether that holds.
    contrast, contrasted_with
        How failed runs differ from healthy ones: from ``these`` runs, or if too few of those are
        healthy, from the ``workspace``.
    decay
        How much quality drops at each step of a run.
    compared, departures
        How many failed runs have a successful run of the same request, and how they differ.
    fixes
        What to do, most useful first.
    failed_examples, healthy_examples
        Typical runs.
    to_review
        The riskiest runs that have no label and that no rule flagged, one for each reason.
    """

    source: str
    model: dict[str, Any] | None
    reliance: list[dict[str, Any]]
    totals: dict[str, Any]
    overall: dict[str, float]
    actions: pd.DataFrame
    timeline: pd.DataFrame
    affected: pd.DataFrame
    findings: pd.DataFrame
    contrast: pd.DataFrame
    contrasted_with: str
    decay: pd.DataFrame
    compared: int
    departures: pd.DataFrame
    fixes: list[Fix]
    failed_examples: list[Example]
    healthy_examples: list[Example]
    to_review: pd.DataFrame


def diagnose(scope: Scope) -> Diagnosis:
    """Diagnose the traces of a scope."""
    return Diagnoser(scope).diagnose(scope)


class Diagnoser:
    """Does the slow part of a diagnosis once, for a scope and for any parts of it."""

    def __init__(self, scope: Scope) -> None:
        self._outcomes, self._facts = judge.outcomes(scope.whole), facts_of(scope)
        self._steps, self._risky = step_quality(scope), risky_runs(scope)
        if self._outcomes.source != "rule":
            patterns = pattern_facts(scope, workspace_patterns(scope))
            self._facts = pa.concat_tables([self._facts, patterns])

    def diagnose(self, scope: Scope, explain: bool = True) -> Diagnosis:
        """Diagnose the whole scope, or a part of it. To ``explain`` a model takes seconds."""
        outcomes, facts = self._outcomes, scope.restrict(self._facts)
        everyone, runs = outcomes.table, scope.restrict(outcomes.table)
        gaps = wider = beyond_timing(scope, facts, runs, contrast(facts, runs))
        healthy = runs.filter(~pc.field("failed"))
        if healthy.num_rows < _FEWEST_HEALTHY and runs.num_rows < everyone.num_rows:
            both = pa.concat_tables(
                [runs.filter(runs["failed"]), everyone.filter(~pc.field("failed"))]
            )
            wider = contrast(facts_of(scope.among(both)), both)
        # Where rules flagged the runs, the rule already says what went wrong.
        labelled = runs if outcomes.source == "label" else runs.slice(0, 0)
        compared, departed = departures(scope, labelled, everyone)
        examples = typical_runs(scope, runs)
        with _ATTRIBUTING:
            reasons = reliance(scope, runs.filter(runs["failed"])) if explain else []
        return Diagnosis(
            source=outcomes.source,
            model=model_status(scope),
            reliance=reasons,
            totals=rate_of(runs) | _usage(scope, runs),
            overall=rate_of(everyone),
            actions=by_action(scope, runs),
            timeline=by_period(scope, runs),
            affected=_affected(facts, gaps, runs),
            findings=to_frame(judge.finding_summary(scope)),
            contrast=wider,
            contrasted_with="these" if wider is gaps else "workspace",
            decay=quality_decay(scope.restrict(self._steps)),
            compared=compared,
            departures=departed,
            fixes=rank_fixes(scope, outcomes, facts, gaps),
            failed_examples=[run for run in examples if run.failed],
            healthy_examples=[run for run in examples if not run.failed],
            to_review=to_review(scope, scope.restrict(self._risky)),
        )


def model_status(scope: Scope) -> dict[str, Any] | None:
    """Give the held-out score of the workspace's model, and the ``fault`` that sets it aside."""
    if (standing := own_standing(scope)) is None:
        return None
    card = standing.card
    served = next(score for score in card.scores if score.learner == card.served)
    scores = {name: getattr(served, name) for name in ("score", "low", "high")}
    return {"fault": standing.fault, "target": card.target, **scores}


def _usage(scope: Scope, runs: pa.Table) -> dict[str, Any]:
    totals: dict[str, Any] = scope.query(
        """
        select min(start_time) as first, max(start_time) as last,
            count(distinct user_id) as users, median(duration_ms) as median_ms,
            sum(cost * weight) as cost, count(cost) as priced, count(input_tokens) as metered,
            count(*) filter (outcome is not null) as labelled,
            count(*) filter (failed and errors = 0) as silent, bool_or(weight != 1) as sampled
        from traces join runs using (trace_id, weight)
        """,
        runs=runs,
    ).to_pylist()[0]
    unpriced = "select distinct model from steps where cost is null and input_tokens > 0 order by 1"
    if totals["metered"] > totals["priced"]:
        return totals | {"unpriced": scope.query(unpriced)[0].drop_null().to_pylist()}
    return totals | {"unpriced": []}


def _affected(facts: pa.Table, gaps: pd.DataFrame, runs: pa.Table) -> pd.DataFrame:
    raised = gaps[(gaps.kind == "dimension") & gaps.clear & (gaps.gap > 0)]
    keys = raised[["subject", "value"]].head(_MOST_AFFECTED)
    members = query(
        "select trace_id, subject, value from facts semi join keys using (subject, value) "
        "where kind = 'dimension'",
        facts=facts,
        keys=pa.table({name: pa.array(keys[name], pa.string()) for name in keys}),
    )
    return keys.merge(rates_by(runs, members))
