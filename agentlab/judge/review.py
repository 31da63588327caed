"""Which runs are most worth a person's label."""

import pyarrow as pa

from agentlab.judge.verdicts import signals
from agentlab.store.scope import Scope

# Kin are runs that a label would say much the same about. Each label among them, given or further
# up the queue, makes the next one worth less, and so does each label of the same request.
_QUEUE = """
    with scored as (
        select trace_id, outcome, faulty_step, rule_verdict, peer_group,
            hash(path_hash, rule_verdict, risk_reason) as kin,
            coalesce(model_risk, risk, 0.5) as chance,
            coalesce((rule_verdict = 'success' and model_risk > 0.5)
                or (rule_verdict = 'failure' and model_risk < 0.5), false) as disputed,
            chance + 2 * chance * (1 - chance) + disputed::int as worth
        from judged join (select trace_id, outcome from traces) using (trace_id)
        left join (select trace_id, faulty_step from labels) using (trace_id)
    ), counted as (
        select *, count(*) filter (outcome is null) over (partition by kin) as alike,
            row_number() over (partition by kin order by outcome is null, worth desc, trace_id)
                as nth_of_kin,
            row_number() over (partition by peer_group
                order by outcome is null, worth desc, trace_id) as nth_of_request
        from scored
    )
    select trace_id, case
            when outcome is not null then 'It failed, and no faulty step is marked yet.'
            when disputed then 'The model and the rules disagree about it.'
            when rule_verdict in ('failure', 'partial') then 'The rules flag it; is that right?'
            when rule_verdict = 'success' then 'The rules pass it; is that right?'
            when chance >= 0.65 then 'It looks risky, yet no rule flags it.'
            when chance >= 0.35 then 'It could have gone either way.'
            else 'It looks healthy; is that right?' end as why,
        alike
    from counted where outcome is null or (outcome = 'failure' and faulty_step is null)
    order by outcome is not null,
        worth * (1 + ln(1 + alike) / 4) / sqrt(nth_of_kin * nth_of_request) desc, trace_id
"""


def review_queue(scope: Scope) -> pa.Table:
    """Order unlabelled runs by what a label would teach, with ``why`` and how many are ``alike``.

    First come runs that are likely to have failed or are in doubt, that stand for many others,
    and that are unlike those labelled so far. Failures with no faulty step come last.
    """
    return scope.query(_QUEUE, judged=signals(scope))
