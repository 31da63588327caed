"""Each run's verdict, and which runs count as failed."""

from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.errors import AgentlabError
from agentlab.gnn.saving import Trained, saved
from agentlab.judge.assessment import assessment, assessment_key
from agentlab.judge.learned import predictions, trusted
from agentlab.store.engine import query
from agentlab.store.scope import Scope

Source = Literal["label", "rule", "model"]

_FAILED = {
    "label": "outcome = 'failure'",
    "rule": "rule_verdict = 'failure'",
    "model": "rule_verdict = 'failure' or model_verdict is not distinct from 'failure'",
}
_SURE = 0.7
_VERDICTS = f"""
    select *, if(rule_verdict = 'unknown', case
            when model_risk >= {_SURE} then 'failure' when model_risk <= 1 - {_SURE} then 'success'
        end, null) as model_verdict,
        coalesce(outcome, model_verdict, rule_verdict) as verdict,
        case when outcome is not null then 'label' when rule_verdict != 'unknown' then 'rule'
            when model_verdict is not null then 'model' end as verdict_source
    from given
"""


class Outcomes(NamedTuple):
    """``trace_id``, ``weight``, ``peer_group`` and ``failed`` (null when not judged)."""

    table: pa.Table
    source: Source


def signals(scope: Scope) -> pa.Table:
    """Return each trace's scores, ``risk`` and verdict, in the order of their ids.

    Only ``verdict``, ``verdict_source`` and ``model_risk`` depend on labels. A label beats a rule,
    and a rule beats the model.
    """
    rules = scope.restrict(assessment(scope)["signals"])
    judged = _judged(scope, rules, _judging_model(scope), "verdict, verdict_source, model_risk")
    for place, name in ((1, "verdict"), (2, "verdict_source")):
        rules = rules.add_column(place, name, judged[name])
    return rules.append_column("model_risk", judged["model_risk"])


def outcome_source(scope: Scope) -> Source:
    """Choose labels if they cover enough of the workspace, whatever the scope."""
    counts = scope.whole.query("select count(outcome), count(*) from traces")
    labelled, runs = (column[0].as_py() for column in counts.columns)
    if labelled and labelled >= scope.snapshot.settings.min_labelled * runs:
        return "label"
    return "model" if _judging_model(scope) else "rule"


def outcomes(scope: Scope, source: Source | None = None) -> Outcomes:
    """Say which runs failed, all by one source. A partial result is not a failure.

    By labels, a run without one is not judged. By rules every run is, so the failure rate is the
    share of all runs that the rules flag; by the model, that the rules or a trusted model flag.
    """
    source = source or outcome_source(scope)
    if source not in _FAILED:
        raise AgentlabError(f"source cannot be {source!r}; use 'label', 'rule' or 'model'.")
    if source == "model":  # which predicts only for the scope, if that is small
        return Outcomes(_outcomes(scope, source), source)
    key = [assessment_key(scope), scope.snapshot.versions["labels"].last_seq, source]
    whole = scope.snapshot.cached("outcomes", key, lambda: {"all": _outcomes(scope.whole, source)})
    return Outcomes(scope.restrict(whole["all"]), source)


def _outcomes(scope: Scope, source: Source) -> pa.Table:
    columns = ["trace_id", "peer_group", "rule_verdict"]
    rules = scope.restrict(assessment(scope).read("signals", columns))
    model = _judging_model(scope) if source == "model" else None
    judged = _judged(scope, rules, model, f"weight, {_FAILED[source]} as failed")
    table = rules.select(columns[:2]).add_column(1, "weight", judged["weight"])
    return table.append_column("failed", judged["failed"])


def _judging_model(scope: Scope) -> Trained | None:
    """A model of scores estimates no chance of failure, and so gives no verdicts."""
    model = saved(scope.snapshot.store)
    return trusted(scope) if model and model.about.card.target == "outcomes" else None


def _judged(scope: Scope, rules: pa.Table, model: Trained | None, columns: str) -> pa.Table:
    """Select from each run's label and verdicts, in the rules' order, so that nothing is sorted."""

    def aligned(table: pa.Table, *names: str) -> pa.Table:
        return table.select(names).take(pc.index_in(rules["trace_id"], table["trace_id"]))

    given = aligned(
        scope.query("select trace_id, weight, outcome from traces"), "weight", "outcome"
    )
    risk = aligned(predictions(scope, model), "risk")[0] if model else pa.nulls(len(rules))
    given = given.append_column("model_risk", risk.cast(pa.float64()))
    given = given.append_column("rule_verdict", rules["rule_verdict"])
    return query(f"select {columns} from ({_VERDICTS})", given=given)
