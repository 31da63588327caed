"""The What, Why and How of a set of runs."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.breakdown import by_action, by_period, period_unit, rate_of, rates_by
from agentlab.diagnosis.causes.dimensions import encoded
from agentlab.diagnosis.contrast import beyond_timing, contrast
from agentlab.diagnosis.departures import Departures
from agentlab.diagnosis.examples import Example, risky_runs, runs_to_read
from agentlab.diagnosis.facts import DESCRIBED, Facts, facts_of, pattern_facts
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
_NONE_UNPRICED = pa.schema([("trace_id", pa.string()), ("model", pa.string())]).empty_table()
_RUNS = f"""
    select {", ".join(DESCRIBED)}, first_seq, weight, start_time, duration_ms, cost, input_tokens,
        steps, errors, user_id, outcome is not null as labelled
    from located
"""
_USAGE = """
    select min(start_time) as first, max(start_time) as last,
        count(distinct user_id) as users, median(duration_ms) as median_ms,
        sum(cost * weight) as cost, count(cost) as priced, count(input_tokens) as metered,
        count(*) filter (labelled) as labelled,
        count(*) filter (failed and errors = 0) as silent, bool_or(weight != 1) as sampled
    from runs
"""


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
    """Reads what a diagnosis needs once, for a scope and for any parts of it."""

    def __init__(self, scope: Scope) -> None:
        (judged, source), whole = judge.outcomes(scope.whole), scope.whole
        runs = whole.query(_RUNS)
        runs = runs.take(pc.index_in(judged["trace_id"], runs["trace_id"]))
        more = {name: judged[name] for name in ("failed", "peer_group")}
        more |= {"row": np.arange(len(runs), dtype=np.int32), "route": encoded(runs["path"])[1]}
        runs = pa.table(dict(zip(runs.column_names, runs.columns, strict=True)) | more)
        self._facts = facts_of(whole, runs)
        if source != "rule":
            self._facts = Facts.joined(self._facts, pattern_facts(workspace_patterns(scope), runs))
        self._everyone = judge.Outcomes(runs.drop_columns(list(DESCRIBED[1:])), source)
        own = scope.restrict(self._everyone.table)
        self._steps, self._risky = step_quality(scope), risky_runs(scope)
        self._departures, self._unpriced = Departures(scope, self._everyone), _unpriced(scope, own)
        self._overall, self._model = rate_of(runs), model_status(scope)

    def diagnose(self, scope: Scope, explain: bool = True) -> Diagnosis:
        """Diagnose the whole scope, or a part of it. To ``explain`` a model takes seconds."""
        everyone = self._everyone.table
        numbers = pa.array(scope.numbers())
        inside = np.asarray(pc.is_in(everyone["first_seq"], numbers))
        runs, facts = everyone.filter(inside), self._facts.among(inside)
        gaps = wider = beyond_timing(facts, runs, contrast(facts, runs))
        totals, failed = rate_of(runs), runs.filter(runs["failed"])
        if totals["judged"] - totals["failures"] < _FEWEST_HEALTHY and not inside.all():
            both = np.asarray(pc.if_else(everyone["failed"], inside, True).fill_null(False))
            wider = contrast(self._facts.among(both), everyone.filter(both))
            wider = wider[wider.kind != "pattern"]
        compared, departed = self._departures.of(failed["trace_id"])
        examples, to_review = runs_to_read(scope, runs, scope.restrict(self._risky))
        with _ATTRIBUTING:
            reasons = reliance(scope, failed) if explain else []
        unpriced = sorted(scope.restrict(self._unpriced)["model"].unique().to_pylist())
        return Diagnosis(
            source=self._everyone.source,
            model=self._model,
            reliance=reasons,
            totals=totals | query(_USAGE, runs=runs).to_pylist()[0] | {"unpriced": unpriced},
            overall=self._overall,
            actions=by_action(scope, runs, facts),
            timeline=by_period(runs, period_unit(everyone)),
            affected=_affected(facts, gaps, runs),
            findings=to_frame(judge.finding_summary(scope, self._everyone.source)),
            contrast=wider.reset_index(drop=True),
            contrasted_with="these" if wider is gaps else "workspace",
            decay=quality_decay(self._steps.filter(pc.is_in(self._steps["first_seq"], numbers))),
            compared=compared,
            departures=departed,
            fixes=rank_fixes(scope, self._everyone, runs, facts, gaps, self._departures),
            failed_examples=[run for run in examples if run.failed],
            healthy_examples=[run for run in examples if not run.failed],
            to_review=to_review,
        )


def model_status(scope: Scope) -> dict[str, Any] | None:
    """Give the held-out score of the workspace's model, and the ``fault`` that sets it aside."""
    if (standing := own_standing(scope)) is None:
        return None
    card = standing.card
    served = next(score for score in card.scores if score.learner == card.served)
    scores = {name: getattr(served, name) for name in ("score", "low", "high")}
    return {"fault": standing.fault, "target": card.target, **scores}


def _unpriced(scope: Scope, runs: pa.Table) -> pa.Table:
    """List the models without a price in each run, which only its steps tell."""
    wanted = runs.filter(pc.field("cost").is_null() & pc.field("input_tokens").is_valid())
    sql = "select distinct trace_id, model from steps where cost is null and input_tokens > 0"
    return scope.among(wanted).query(sql).drop_null() if wanted else _NONE_UNPRICED


def _affected(facts: Facts, gaps: pd.DataFrame, runs: pa.Table) -> pd.DataFrame:
    raised = gaps[(gaps.kind == "dimension") & gaps.clear & (gaps.gap > 0)].head(_MOST_AFFECTED)
    rates = rates_by(runs, facts.only(np.isin(range(len(facts.about)), raised.index)))
    return raised[["subject", "value"]].merge(rates.drop(columns="kind"))
