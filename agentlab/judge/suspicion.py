"""The steps to inspect in each trace."""

from typing import NamedTuple

import pyarrow as pa

from agentlab.features.flow import PART
from agentlab.features.roles import tool_roles
from agentlab.features.stage import examined, rule_settings
from agentlab.gnn.saving import STEPS_TO_INSPECT, Trained
from agentlab.judge.assessment import assessment, assessment_key, meanings
from agentlab.judge.learned import model_steps, trusted
from agentlab.store.cache import Tables
from agentlab.store.engine import literal, query
from agentlab.store.scope import Scope


class Clue(NamedTuple):
    """One term of the log-odds that a failed run went wrong at a step, whatever was found."""

    weight: float
    sql: str
    reason: str


#: ``benchmarks/suspects.py`` fits the weights, apart from those of SET_BY_HAND. A step's reason is
#: that of the first clue that it has.
CLUES = {
    "origin": Clue(
        1.5,
        "says and origin",
        "Figures with no source first appear here, and later messages build on them.",
    ),
    "proposal": Clue(
        1.2,
        "says and next_act = 'write' and writes = 0",
        "The agent proposes here the first change that it then makes.",
    ),
    "refusal": Clue(
        1.1, "says and admits and refusals = 0", "The agent first declines or reports a problem."
    ),
    "reading": Clue(
        1.0, "says and previous = 'read'", "The agent tells the user what it makes of a result."
    ),
    "first_write": Clue(
        0.4, "part = 'write' and not failed and writes = 0", "This is the run's first change."
    ),
    "write": Clue(1.4, "part = 'write'", "This call changes something."),
    "handoff": Clue(0.4, "part = 'handoff'", "The agent hands the conversation over."),
    # Some people blame the words that announce a wrong deed, and others the deed itself. The
    # fitted weights follow the first, so this keeps the first two deeds among the three.
    "deed": Clue(2.8, "(part in ('write', 'handoff') and not failed)::int / (1 + writes / 5)", ""),
    "message": Clue(-0.7, "says", "The agent commits itself in this message."),
    "content": Clue(0.6, "says::int * least(size, 4.5)", ""),
    "user": Clue(0.2, "part = 'user'", "The user says what they want."),
    "read": Clue(0, "part = 'read'", "Later steps rest on this result."),
    "decision": Clue(-1.5, "part = 'decision'", "The agent chooses its next step."),
    "plumbing": Clue(-3, "part in ('inner', 'other')", "No step is more likely."),
}
SET_BY_HAND = ("origin", "deed", "read", "decision", "plumbing")

_FEWEST, _MOST = 3, 5
#: The most that a step can score by its place alone, its part in the risk, and an odd call.
_PRIOR, _BLAME, _ODD = 0.6, 0.3, 0.6
_FEW = 10_000  # traces, past which the whole workspace's steps are ranked, and kept
_RARER = 8  # nearly every run that taught the model had a fault, and real ones have fewer

_CLUES = f"""
    with parts as (
        select *, {PART} as part, sort = 'message' as says
        from places left join roles using (name)
    ), placed as (
        select *, count(*) filter (part = 'write' and not failed) over earlier as writes,
            count(*) filter (says and admits) over earlier as refusals,
            last(if(part in ('inner', 'other'), null, part) ignore nulls) over earlier as previous,
            first(if(part in ('message', 'write', 'handoff'), part, null) ignore nulls) over later
                as next_act
        from parts window
            earlier as (partition by trace_id order by position
                rows between unbounded preceding and 1 preceding),
            later as (partition by trace_id order by position
                rows between 1 following and unbounded following)
    )
    select trace_id, step_id, position,
        {", ".join(f'coalesce(({c.sql})::double, 0) as "{name}"' for name, c in CLUES.items())}
    from placed
"""
# Sums are of decimals, so that a trace's scores do not depend on what else is in the scope.
_RANKED = f"""
    with odds as (
        select trace_id, step_id, position,
            exp({" + ".join(f'{c.weight} * "{name}"' for name, c in CLUES.items())})::decimal(18, 6)
                as odds,
            case {" ".join(f'when "{n}" > 0 then {i}' for i, n in enumerate(CLUES, 1))} end as clue
        from clues
    ), priors as (
        select *, {_PRIOR} * odds / (1 + sum(odds) over (partition by trace_id)) as prior from odds
    ), evidence as (
        select trace_id, step_id, if(decisive, (1 + blame) / 2,
                blame * rarity / rank() over (partition by trace_id, code order by position))
            as strength,
            title || '. ' || evidence as reason, 2 as tier
        from found join meanings using (code) join rarities using (code)
        union all select trace_id, step_id, {_ODD} * share, reason, 1 from odd
        union all select trace_id, step_id, {_BLAME} * strength,
            'The model''s risk rests on this step: ' || reason || '.', 0
        from learned where signal = 'risk'
        union all select trace_id, step_id, strength, 'It is like the steps that you blamed.', 0
        from learned where signal = 'people'
        union all select trace_id, step_id, strength / (strength + {_RARER} * (1 - strength)),
            'This step looks out of place to the model: ' || reason || '.', (strength > 0.5)::int
        from learned where signal = 'fault'
    ), weighed as (
        select trace_id, step_id, product(1 - strength order by strength) as clear,
            first(reason order by tier desc, strength desc, reason) as reason,
            max(tier) as tier, max(strength) as strength
        from evidence group by all
    ), ranked as (
        select *, round(1 - (1 - prior) * coalesce(clear, 1), 4) as score,
            row_number() over (partition by trace_id order by score desc, position) as rank
        from priors left join weighed using (trace_id, step_id)
        qualify rank <= if(tier > 0, {_MOST}, {_FEWEST})
    )
    select trace_id, step_id, rank, score, if(tier > 0 or strength > prior, reason,
        [{", ".join(literal(clue.reason) for clue in CLUES.values())}][clue]) as reason
    from ranked order by trace_id, rank
"""
# A finding that most runs have says little about any of them.
_RARITIES = """
    select code, (1 - count(distinct trace_id) / ({runs} + 10)) ** 4 as rarity
    from found group by 1
"""
# Runs that met the same world get the same result for the same call, and for no other.
_ODD_CALLS = """
    with answered as materialized (
        select trace_id, step_id, name, result, hash(list_sort(arguments)) as given
        from {acts} where ok and not empty and result is not null
    ), common as (
        -- It takes three that agree to outvote one, and most calls and results are never repeated.
        select name, given, result from answered group by all having count(*) >= 3
    ), made as (
        from answered semi join common using (name, given)
        union from answered semi join common using (name, result)
    ), rivals as (
        select *, max(runs) over same_call as other_result, sum(runs) over same_call as calls,
            max(runs) over same_result as other_call, sum(runs) over same_result as results
        from (select name, given, result, count(distinct trace_id) as runs from made group by all)
        window same_call as (partition by name, given), same_result as (partition by name, result)
    ), alone as (from made join rivals using (name, given, result) where runs = 1)
    select trace_id, step_id, other_result / (calls + 1) as share,
        other_result || ' of ' || calls || ' runs that make this very call get another result.'
            as reason
    from alone where other_result >= 0.75 * calls and calls > 1
    union all select trace_id, step_id, other_call / (results + 1),
        other_call || ' of ' || results || ' runs that get this result give other arguments.'
    from alone where other_call >= 0.75 * results and results > 1
"""


def suspects(scope: Scope) -> pa.Table:
    """Rank each trace's steps by their findings, their place in the run, and a trusted model.

    The columns are ``trace_id``, ``step_id``, ``rank``, ``score`` and ``reason``. A trace has three
    rows if it has three steps, and up to five if that many have evidence against them.
    """
    model = trusted(scope)
    if scope is not scope.whole and scope.count() <= _FEW:
        return _ranked(scope, model)
    key = [assessment_key(scope), model and model.identity]
    whole = scope.snapshot.cached("suspects", key, lambda: {"all": _ranked(scope.whole, model)})
    return scope.restrict(whole["all"])


def clues(scope: Scope) -> pa.Table:
    """Return the value of each of CLUES at each step."""
    places = scope.query(f"from {examined(scope).scan('places')} semi join traces using (trace_id)")
    return query(_CLUES, places=places, roles=tool_roles(scope).select(["name", "role"]))


def _ranked(scope: Scope, model: Trained | None) -> pa.Table:
    everywhere = assessment(scope)["findings"]
    found = scope.restrict(everywhere)
    return query(
        _RANKED,
        clues=clues(scope),
        found=found,
        odd=scope.restrict(_odd_calls(scope)),
        meanings=meanings(found, scope.snapshot.settings.checks),
        rarities=query(_RARITIES.format(runs=scope.whole.count()), found=everywhere),
        learned=scope.restrict(
            model_steps(scope, model) if model else STEPS_TO_INSPECT.empty_table()
        ),
    )


def _odd_calls(scope: Scope) -> pa.Table:
    def compute() -> Tables:
        return {"odd": query(_ODD_CALLS.format(acts=examined(scope).scan("acts")))}

    key = rule_settings(scope.snapshot.settings)
    return scope.snapshot.cached("odd calls", key, compute)["odd"]
