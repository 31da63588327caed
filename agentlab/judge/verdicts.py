"""Each run's verdict, and which runs count as failed."""

from typing import Literal, NamedTuple

import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.gnn.saving import Trained, saved
from agentlab.judge.assessment import assessment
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
_WITH_MODEL = f"""
    select s.*, model_risk, if(rule_verdict = 'unknown', case
        when model_risk >= {_SURE} then 'failure' when model_risk <= 1 - {_SURE} then 'success'
    end, null) as model_verdict
    from signals s left join learned using (trace_id)
"""
_NO_RISKS = pa.schema([("trace_id", pa.string()), ("model_risk", pa.float64())]).empty_table()


class Outcomes(NamedTuple):
    """``trace_id``, ``weight``, ``peer_group`` and ``failed`` (null when not judged)."""

    table: pa.Table
    source: Source


def signals(scope: Scope) -> pa.Table:
    """Return each trace's scores, ``risk`` and verdict, in the order of their ids.

    Only ``verdict``, ``verdict_source`` and ``model_risk`` depend on labels. A label beats a rule,
    and a rule beats the model.
    """
    return scope.query(
        """
        select trace_id, coalesce(outcome, model_verdict, rule_verdict) as verdict,
            case when outcome is not null then 'label' when rule_verdict != 'unknown' then 'rule'
                when model_verdict is not null then 'model' end as verdict_source,
            s.* exclude (trace_id, model_verdict)
        from judged s join traces using (trace_id) order by trace_id
        """,
        judged=_judged(scope, assessment(scope)["signals"], _judging_model(scope)),
    )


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
    judged = assessment(scope)["signals"].select(["trace_id", "peer_group", "rule_verdict"])
    table = scope.query(
        f"select trace_id, weight, peer_group, {_FAILED[source]} as failed "
        "from traces join judged using (trace_id) order by trace_id",
        judged=_judged(scope, judged, _judging_model(scope) if source == "model" else None),
    )
    return Outcomes(table, source)


def _judging_model(scope: Scope) -> Trained | None:
    """A model of scores estimates no chance of failure, and so gives no verdicts."""
    model = saved(scope.snapshot.store)
    return trusted(scope) if model and model.about.card.target == "outcomes" else None


def _judged(scope: Scope, judged: pa.Table, model: Trained | None) -> pa.Table:
    learned = predictions(scope, model).select(["trace_id", "risk"]) if model else _NO_RISKS
    return query(
        _WITH_MODEL,
        signals=scope.restrict(judged),
        learned=learned.rename_columns(_NO_RISKS.column_names),
    )
