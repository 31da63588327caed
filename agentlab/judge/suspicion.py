"""The steps to inspect in each trace."""

import pyarrow as pa

from agentlab.features.roles import tool_roles
from agentlab.judge.assessment import assessment, meanings
from agentlab.store.scope import Scope

_FEWEST, _MOST = 3, 5

_RANKED = f"""
    with flagged as (
        select trace_id, step_id, 1 - product(1 - strength order by strength) as strength,
            first(title || '. ' || evidence order by strength desc, code, evidence) as reason
        from (select *, blame + (1 - blame) * decisive::int / 2 as strength
            from found join meanings using (code))
        group by all
    ), kinds as (
        select trace_id, step_id, position, case
                when kind in ('tool', 'retrieval') and not in_tool then coalesce(role, 'read')
                when kind = 'llm' and not in_tool and coalesce(len(calls), 0) = 0 then 'reply'
                when kind in ('llm', 'plan') then 'decision' else 'other' end as sort,
            row_number() over (partition by trace_id, sort order by position) as nth
        from steps left join roles using (name)
    ), scored as (
        select trace_id, step_id, position, strength is not null as flagged,
            1 - (1 - coalesce(strength, 0)) * (1 - prior * (0.7 + 0.3 / nth)) as score,
            coalesce(reason, why) as reason
        from kinds left join flagged using (trace_id, step_id) join (values
            ('write', 0.2, 'No finding here, but this call changes something.'),
            ('handoff', 0.2, 'No finding here, but the agent hands the conversation over.'),
            ('reply', 0.1, 'No finding here, but the agent commits itself in this message.'),
            ('read', 0.06, 'No finding here, but later steps rest on this result.'),
            ('decision', 0.04, 'No finding here, but the agent chooses its next step.'),
            ('other', 0.01, 'No finding here.')
        ) priors(sort, prior, why) using (sort)
    )
    select trace_id, step_id,
        row_number() over (partition by trace_id order by score desc, position) as rank,
        round(score, 4) as score, reason
    from scored qualify rank <= if(flagged, {_MOST}, {_FEWEST}) order by trace_id, rank
"""


def suspects(scope: Scope) -> pa.Table:
    """Rank each trace's steps by their findings, and then by how much they can go wrong.

    The columns are ``trace_id``, ``step_id``, ``rank``, ``score`` and ``reason``. A trace has three
    rows if it has three steps, and up to five if that many have findings.
    """
    found = scope.restrict(assessment(scope)["findings"])
    return scope.query(
        _RANKED,
        found=found,
        meanings=meanings(found, scope.snapshot.settings.checks),
        roles=tool_roles(scope).select(["name", "role"]),
    )
