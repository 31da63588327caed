"""Everything that the traces alone say about each run, worked out once for the workspace."""

import pyarrow as pa

from agentlab.features.codes import describe
from agentlab.features.peers import peer_tables, peers_key
from agentlab.features.questions import asked_again
from agentlab.features.roles import tool_roles
from agentlab.features.scores import SIGNALS
from agentlab.features.stage import examined
from agentlab.store.cache import Tables
from agentlab.store.engine import query
from agentlab.store.scope import Scope

# A rule sees one trace, so what depends on the tools' roles or on the other runs is settled here.
_SETTLED = """
    with acted as (select * from acts left join roles using (name)),
    writes as (
        select trace_id, min(position) as first, max(position) as last
        from acted where ok and role != 'read' group by 1
    ), wrote_before as (
        select conversation_id, min(began) as since from scores semi join writes using (trace_id)
        group by 1
    ), closers as (
        -- A tool such as "submit", which ends most of the runs that use it, is itself the answer.
        select name from acted join scores using (trace_id) group by 1
        having count(*) filter (ok and not answered and position = last_position)
            > count(distinct trace_id) / 2 and count(distinct trace_id) >= 3
    )
    select f.* from found f join scores s using (trace_id) left join roles r using (name)
    left join writes w using (trace_id) left join wrote_before b using (conversation_id)
    where case code
        when 'logic.hidden_failure' then role != 'read' and coalesce(w.last < position, true)
        when 'tool.placeholder_argument' then role != 'read'
        when 'tool.empty_result' then role = 'read'
        when 'logic.claimed_action' then coalesce(w.first > position, true)
            and coalesce(b.since >= s.began, true) and exists (from roles where role = 'write')
            and not exists (from acted a where a.trace_id = f.trace_id and a.role != 'read')
        when 'run.no_answer' then role is distinct from 'handoff'
            and not exists (from closers c where c.name = f.name)
        else true end
"""


def findings(scope: Scope) -> pa.Table:
    """Return what looks wrong at each step, from the traces alone.

    The columns are ``trace_id``, ``step_id``, ``code``, ``evidence``, ``name`` (the tool concerned)
    and ``decisive`` (whether it sets the rule verdict).
    """
    return scope.restrict(assessment(scope)["findings"]).drop_columns(["position", "verdict"])


def assessment(scope: Scope) -> dict[str, pa.Table]:
    """Return the whole workspace's ``findings`` and outcome-free ``signals``."""
    key = [scope.snapshot.settings, peers_key(scope)]
    return scope.snapshot.cached("assessment", key, lambda: _assess(scope.whole))


def _assess(scope: Scope) -> Tables:
    tables = examined(scope) | {"roles": tool_roles(scope)}
    found = pa.concat_tables(
        [query(_SETTLED, **tables), asked_again(tables["mentions"], tables["scores"])],
        promote_options="permissive",
    )
    codes = found["code"].unique().to_pylist()
    implied = pa.table(
        {
            "code": pa.array(codes, pa.string()),
            "verdict": pa.array([describe(c).verdict for c in codes], pa.string()),
        }
    )
    found = query(
        """select trace_id, step_id, code, evidence, name, firm and verdict is not null as decisive,
        position, if(firm, verdict, null) as verdict from found join implied using (code)
        order by trace_id, position, code, evidence""",
        found=found,
        implied=implied,
    )
    signals = query(
        f"""select trace_id, {", ".join(SIGNALS)}, peer_group,
        1 - exp(-coalesce(n, 0) / 4) as risk, coalesce(verdict, if(n is null, 'success', 'unknown')) as rule_verdict
        from scores join groups using (trace_id) left join (
            select trace_id, count(*) + 8 * count(verdict) as n, min(verdict) as verdict from found group by 1) using (trace_id)
        order by trace_id""",
        found=found,
        scores=tables["scores"],
        groups=peer_tables(scope)["groups"],
    )
    return {"findings": found, "signals": signals}
