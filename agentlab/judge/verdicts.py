"""Each run's verdict, and which runs count as failed."""

from typing import Literal, NamedTuple

import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.judge.assessment import assessment
from agentlab.store.scope import Scope

Source = Literal["label", "rule"]

_FAILED = {"label": "outcome = 'failure'", "rule": "rule_verdict = 'failure'"}


class Outcomes(NamedTuple):
    """``trace_id``, ``weight``, ``peer_group`` and ``failed`` (null when not judged)."""

    table: pa.Table
    source: Source


def signals(scope: Scope) -> pa.Table:
    """Return each trace's scores, ``risk`` and verdict, in the order of their ids.

    Only ``verdict`` and ``verdict_source`` depend on labels. A label beats a rule.
    """
    return scope.query(
        """
        select trace_id, coalesce(outcome, rule_verdict) as verdict,
            case when outcome is not null then 'label' when rule_verdict != 'unknown' then 'rule'
            end as verdict_source, s.* exclude (trace_id)
        from judged s join traces using (trace_id) order by trace_id
        """,
        judged=scope.restrict(assessment(scope)["signals"]),
    )


def outcome_source(scope: Scope) -> Source:
    """Choose labels if they cover enough of the workspace, whatever the scope."""
    counts = scope.whole.query("select count(outcome), count(*) from traces")
    labelled, runs = (column[0].as_py() for column in counts.columns)
    enough = labelled and labelled >= scope.snapshot.settings.min_labelled * runs
    return "label" if enough else "rule"


def outcomes(scope: Scope, source: Source | None = None) -> Outcomes:
    """Say which runs failed, all by one source. A partial result is not a failure.

    By labels, a run without one is not judged. By rules every run is, so the failure rate is the
    share of all runs that the rules flag.
    """
    source = source or outcome_source(scope)
    if source not in _FAILED:
        raise AgentlabError(f"source cannot be {source!r}; use 'label' or 'rule'.")
    judged = assessment(scope)["signals"].select(["trace_id", "peer_group", "rule_verdict"])
    table = scope.query(
        f"select trace_id, weight, peer_group, {_FAILED[source]} as failed "
        "from traces join judged using (trace_id) order by trace_id",
        judged=scope.restrict(judged),
    )
    return Outcomes(table, source)
