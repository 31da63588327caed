"""How likely each run is to have failed, from the traces alone, and the rule verdict."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from agentlab.store.cache import Tables
from agentlab.store.engine import query


class Factor(NamedTuple):
    """One term of the log-odds of failure."""

    weight: float
    sql: str
    reason: str


#: ``benchmarks/signals_fit.py`` fits the weights, apart from those of SET_BY_HAND.
FACTORS = {
    "tools": Factor(0.4, "trust * (missed_tools - 0.2)", "skips tools that its peers call"),
    "arguments": Factor(2.4, "trust * (missed_arguments - 0.1)", "omits changes that peers make"),
    "words": Factor(1.4, "trust * (missed_words - 0.45)", "answers otherwise than its peers"),
    "figures": Factor(0.5, "trust * (missed_figures - 0.25)", "omits figures that its peers give"),
    "admits": Factor(1.0, "admits and single", "reports a problem"),
    "asks": Factor(0.6, "asks and single", "ends on a question"),
    "promises": Factor(0.4, "promises", "ends by announcing more work"),
    "uncovered": Factor(0.3, "single::int * (usual_coverage - coverage)", "leaves a part undone"),
    "idle": Factor(1.3, "calls = 0 and usual_calls > 0", "calls no tool"),
    "last_failed": Factor(0.3, "last_failed", "ends on a failed call"),
    "demand": Factor(0.5, "least(greatest(demand, -1.5), 1.5)", "has a long request"),
    # Stopping early is the commoner fault in a task of a few calls, so only excess counts there.
    "length": Factor(1.1, "least(if(single, excess, effort), 2)", "makes many calls"),
    "dialogue": Factor(0.3, "not single", "takes several turns"),
    "decisive": Factor(2.5, "rule is not null", "has a decisive finding"),
    "findings": Factor(0.5, "least(blame, 2)", "has findings"),
    "ungrounded": Factor(1.0, "usual_grounding - grounding", "says what its sources do not"),
}
#: The public agent runs hardly exercise these, yet they are all there is to go on in other data.
SET_BY_HAND = ("decisive", "findings", "ungrounded")
INTERCEPT = -0.9

_SUCCESS_BELOW = 0.4
_BY_PEERS = ("tools", "arguments", "words", "figures")

_FACTS = """
    with called as (
        select trace_id, count(*) as calls, not arg_max(ok, position) as last_failed,
            bool_or(ok and role = 'handoff') as handed_over
        from acts left join roles using (name) group by 1
    ), flagged as (
        select trace_id, min(verdict) as rule, sum(blame::decimal(4, 2))::double as blame,
            bool_or(doubts) as doubts
        from (select distinct trace_id, code, verdict, blame, doubts from findings) group by 1
    ), facts as (
        select s.*, m.* exclude (trace_id),
            coalesce(calls, 0) as calls, last_failed,
            handed_over, rule, coalesce(blame, 0) as blame, doubts,
            user_turns = 1 as single, peers / (peers + 1) as trust
        from scores s join missed m using (trace_id) left join called using (trace_id)
        left join flagged using (trace_id)
    )
    select *, ln((request_size + 1) / (usual_size + 1)) as demand,
        ln((calls + 1) / (usual_calls + 1)) as effort,
        greatest(0, ln((calls + 1) / (2 * greatest(usual_calls, 5)))) as excess
    from facts, (
        select median(calls) as usual_calls, median(request_size) as usual_size,
            median(coverage) as usual_coverage, median(grounding) as usual_grounding
        from facts)
    order by trace_id
"""

# Success needs evidence as much as failure does: the run ended in an answer or a hand-off, its
# words could be checked against something, and neither a finding nor its peers cast doubt.
_VERDICT = f"""
    coalesce(rule, if(
        risk < {_SUCCESS_BELOW} and not departs and doubts is not true
            and last_failed is not true
            and (handed_over or answered and not promises and (grounding is not null or peers >= 3)
                and not (asks and single)),
        'success', 'unknown'))
"""


def judge_runs(tables: Tables) -> tuple[pa.Table, pa.Table]:
    """Return each run's facts with its ``risk`` and ``rule_verdict``, and its FACTORS' values."""
    facts = query(_FACTS, **tables)
    columns = (f"coalesce(({f.sql})::double, 0) as {name}" for name, f in FACTORS.items())
    factors = query(f"select trace_id, {', '.join(columns)} from facts", facts=facts)
    terms = {name: factors[name].to_numpy() * factor.weight for name, factor in FACTORS.items()}
    parts = np.column_stack(list(terms.values()))
    risk = np.round(1 / (1 + np.exp(-INTERCEPT - parts.sum(axis=1))), 6)
    reasons = pa.array([factor.reason for factor in FACTORS.values()])
    added = {
        "risk": pa.array(risk),
        "risk_reason": reasons.take(pa.array(parts.argmax(axis=1), mask=risk < _SUCCESS_BELOW)),
        "departs": pa.array(np.sum([terms[name] for name in _BY_PEERS], axis=0) > 0),
    }
    for name, column in added.items():
        facts = facts.append_column(name, column)
    return query(f"select *, {_VERDICT} as rule_verdict from facts", facts=facts), factors
