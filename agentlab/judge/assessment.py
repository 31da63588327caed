"""Everything that the traces alone say about each run, worked out once for the workspace."""

from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.features.codes import describe
from agentlab.features.departures import departures, departures_key
from agentlab.features.peers import peer_tables
from agentlab.features.questions import asked_again
from agentlab.features.roles import tool_roles
from agentlab.features.scores import SIGNALS
from agentlab.features.stage import FOUND, SCORES, examined, with_ids, with_ranks
from agentlab.judge.checks import checks_key, run_checks
from agentlab.judge.risk import judge_runs
from agentlab.settings import Check
from agentlab.store.cache import Layers, Tables
from agentlab.store.engine import query, to_table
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
        having count(*) filter (not answered and position = last_position)
            > count(distinct trace_id) / 2 and count(distinct trace_id) >= 3
    )
    -- A run that made its change and then said nothing may still have done the job.
    select f.* replace (
        firm and (code != 'run.no_answer' or name is null or w.first is null) as firm)
    from found f join scores s using (trace_id) left join roles r using (name)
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

_MEANINGS = pa.schema(
    [*((name, pa.string()) for name in ("code", "title", "implies")), ("blame", pa.float64())]
)
_WEIGHED = """
    with habits as (
        -- In a third of all runs, these are how the agent is logged or meant to work: one trace for
        -- each model call, or staff who look customers up.
        select code, true as habitual from found
        where code in ('run.no_answer', 'logic.other_user') group by 1
        having count(distinct trace_id) > greatest(20, (select count(*) from scores) / 3)
    )
    select trace_id, step_id, code, evidence, name,
        firm and implies is not null and habitual is null as decisive,
        position, if(decisive, implies, null) as verdict, blame,
        blame >= 0.5 or code in ('logic.unsupported_claim', 'logic.other_answer', 'run.fallback',
            'run.no_answer', 'run.missing_spans') as doubts
    from found join meanings using (code) left join habits using (code)
    order by trace_id, position, code, name, evidence
"""

#: The columns of ``signals()`` that come from the traces alone.
COLUMNS = (
    *("risk", "risk_reason", "rule_verdict", *SIGNALS),
    *("peers", "peer_group", "intent", "fingerprint", "path_hash"),
)
_SIGNALS = f"""
    select trace_id, {", ".join(COLUMNS)}
    from (select *, left(md5(coalesce(decision_path, path)), 16) as path_hash from facts)
"""
_READ = {
    "scores": [n for n in SCORES.names if n not in ("said", "answer_terms", "answer_figures")],
    "acts": ["trace_id", "position", "name", "ok"],
    "found": FOUND.names,
}


def findings(scope: Scope) -> pa.Table:
    """Return what looks wrong at each step, from the traces alone.

    The columns are ``trace_id``, ``step_id``, ``code``, ``evidence``, ``name`` (the tool concerned)
    and ``decisive`` (whether it sets the rule verdict).
    """
    return scope.restrict(assessment(scope)["findings"]).drop_columns(["position", "verdict"])


def assessment(scope: Scope) -> Layers:
    """Return all traces' ``findings``, ``signals`` and risk ``factors``, sorted by id."""
    return scope.snapshot.cached("assessment", assessment_key(scope), lambda: _assess(scope.whole))


def assessment_key(scope: Scope) -> object:
    """Return what the assessment depends on, apart from the traces."""
    return [departures_key(scope), checks_key(scope)]


def _assess(scope: Scope) -> Tables:
    compared, groups, seen = departures(scope), peer_tables(scope)["groups"], examined(scope)
    ids = groups["trace_id"]
    tables = {name: with_ranks(seen.read(name, columns), ids) for name, columns in _READ.items()}
    tables |= {"roles": tool_roles(scope), "missed": with_ranks(compared.read("missed"), ids)}
    turns = seen.read("scores", ["trace_id", "conversation_id", "began"])
    others = asked_again(seen.read("mentions"), turns), compared["found"], *run_checks(scope)
    parts = query(_SETTLED, **tables), *(with_ranks(part, ids) for part in others)
    found = pa.concat_tables(part.cast(tables["found"].schema) for part in parts)
    meant = meanings(found, scope.snapshot.settings.checks)
    found = query(_WEIGHED, found=found, scores=tables["scores"], meanings=meant)
    facts, factors = judge_runs({**tables, "findings": found})
    paths = scope.query("select trace_id, path from traces")
    facts = facts.append_column("path", paths["path"].take(pc.index_in(ids, paths["trace_id"])))
    for name in ("peer_group", "fingerprint"):
        facts = facts.append_column(name, groups[name])
    made = {
        "findings": found.drop_columns(["blame", "doubts"]),
        "signals": query(_SIGNALS, facts=facts),
        "factors": factors,
    }
    return {name: with_ids(table, ids) for name, table in made.items()}


def meanings(found: pa.Table, checks: Mapping[str, Check]) -> pa.Table:
    """Tabulate the ``title``, ``implies`` and ``blame`` of each code among some findings."""
    described = {code: describe(code, checks) for code in found["code"].unique().to_pylist()}
    return to_table(
        [(code, m.title, m.verdict, m.blame) for code, m in described.items()], _MEANINGS
    )
