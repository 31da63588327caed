"""What a run's peers usually do, and how the run departs from it.

Peers are counted by group and never in pairs, so the work is linear however many there are. Sums
are of whole numbers, so they do not depend on the order of the rows.
"""

import pyarrow as pa

from agentlab.features.peers import peer_tables, peers_key
from agentlab.features.roles import tool_roles
from agentlab.features.stage import MANNER, examined, rule_settings, with_ids, with_ranks
from agentlab.store.cache import Layers, Tables
from agentlab.store.engine import query
from agentlab.store.scope import Scope

#: What runs of one request are compared on.
ASPECTS = ("tools", "arguments", "words", "figures")

_FEWEST = 3  # peers, for a finding
_FEWEST_SIMILAR = 8
_MOST = 0.75
_SCORES = (
    *("trace_id", "conversation_id", "began", "last_step", "last_position"),
    *("said", "answer_terms", "answer_figures", *dict(MANNER)),
)

_MEMBERS = """
    select trace_id, peer_group, point, count(*) over (partition by peer_group) - 1 as peers
    from groups
"""
_DONE = "select acts.*, role from acts join roles using (name) where ok"

# "missed" is the part of the peers' consensus that a run lacks. An item weighs the square of its
# share among them, so where they disagree among themselves there is little to miss.
_MISSED = f"""
    with grouped as (from members where peers > 0), items as materialized (
        select distinct trace_id, peer_group, aspect, item from (
            select trace_id, 'tools' as aspect, hash(name) as item from done
            union all select trace_id, 'results', result from done where result is not null
            union all select trace_id, 'arguments', hash(name, unnest(arguments))
                from done semi join grouped using (trace_id) where role = 'write'
            union all select trace_id, 'words', unnest(answer_terms)
                from scores semi join grouped using (trace_id)
            union all select trace_id, 'figures', unnest(answer_figures)
                from scores semi join grouped using (trace_id)
        ) join grouped using (trace_id)
    ), counts as materialized (
        select peer_group, aspect, item, count(*) as runs from items group by all
    ), totals as (
        select peer_group, aspect, sum(runs * runs) as squares, sum(runs) as uses
        from counts group by all
    ), own as (
        select trace_id, aspect, sum(runs * runs) as squares, sum((runs - 1) * (runs - 1)) as shared
        from items join counts using (peer_group, aspect, item) group by all
    ), shares as (
        select trace_id, aspect, t.squares - coalesce(o.squares, 0) as lacking,
            lacking / (lacking + coalesce(shared, 0) + peers * peers / 2) as missed,
            (t.squares - uses) / (peers * uses) as agreement
        from grouped join totals t using (peer_group) left join own o using (trace_id, aspect)
    )
    select trace_id, peers, {
    ", ".join(f"coalesce(max(missed) filter (aspect = '{a}'), 0) as missed_{a}" for a in ASPECTS)
},
        -- The same words from people with different orders get different results, and may
        -- rightly end differently. Only runs that met the same world are held to one answer.
        coalesce(max(agreement) filter (aspect = 'results') >= 0.25, false) as same_world
    from members left join shares using (trace_id) group by all
"""

_USUAL = f"""
    with used as materialized (
        select distinct trace_id, peer_group, point, name from done join members using (trace_id)
    ), same as (
        select trace_id, name, peers as among, runs - (u.name is not null)::int as runs,
            (runs - (u.name is not null)::int) / peers as share, u.name is not null as used
        from (from members where peers >= {_FEWEST}) m
        join (select peer_group, name, count(*) as runs from used group by all) using (peer_group)
        left join (select trace_id, name from used) u using (trace_id, name)
    ), links as materialized (
        from near union all select distinct point, point, 100 from members where point > 0
    ), mass as (
        select l.point, sum(weight * runs) - 100 as mass, sum(runs)::bigint - 1 as among
        from links l join (select point as other, count(*) as runs from members group by 1)
            using (other)
        group by 1 having among >= {_FEWEST_SIMILAR}
    ), habits as (
        select l.point, name, sum(weight * runs) as total, sum(runs)::bigint as runs
        from links l join (
            select point as other, name, count(*)::double as runs from used group by all
        ) using (other)
        group by all
    ), alike as (
        select trace_id, name, among, runs - (u.name is not null)::int as runs,
            (total - 100 * (u.name is not null)::int) / mass as share, u.name is not null as used
        from (from members where peers < {_FEWEST}) m join mass using (point)
        join habits using (point)
        left join (select trace_id, name from used) u using (trace_id, name)
    )
    from (select *, true as same from same union all select *, false from alike)
    where used or share >= 0.25
"""

_MISSING = f"""
    with earlier as (
        select conversation_id, name, min(began) as since from done join scores using (trace_id)
        where conversation_id is not null group by all
    ), stopped as (
        select trace_id from acts join roles using (name) where not ok or empty or role = 'handoff'
    )
    select trace_id, last_step as step_id, last_position as position, 'logic.missing_step' as code,
        format('{{}} of {{}} runs of {{}} request call {{}}, and this one {{}}', runs, among,
            if(same, 'the same', 'a similar'), name,
            if(tried, 'never does so successfully', 'never does')) as evidence,
        name, same and same_world and (role = 'write' or missed_tools >= 0.5) and not handed_over
            -- A dialogue goes where its user takes it, which may not be where the others went.
            and user_turns = 1 as firm
    from (select *,
            exists (from acts a where a.trace_id = u.trace_id and a.name = u.name) as tried,
            trace_id in (select trace_id from done where role = 'handoff') as handed_over
        from usual u where not used and share >= {_MOST} and runs >= {_MOST} * among)
    join scores s using (trace_id) join roles using (name) join missed using (trace_id)
    left join earlier using (conversation_id, name)
    where role != 'handoff' and coalesce(since >= began, true)
        and (same and same_world or (answered and not asks and trace_id not in (from stopped)))
"""

_EXTRA = f"""
    select trace_id, step_id, position, 'logic.extra_action' as code,
        format('{{}} of {{}} runs of the same request call {{}}; this one did, with {{}}',
            runs, among, name, shown) as evidence, name, false as firm
    from usual join done using (trace_id, name) join missed using (trace_id)
    where same and same_world and role = 'write' and share <= 1 - {_MOST}
    qualify row_number() over (partition by trace_id, name order by position) = 1
"""

_OTHER_ARGUMENTS = f"""
    with own as materialized (
        select trace_id, peer_group, name, list_distinct(flatten(list(identifiers))) as given,
            arg_max(step_id, position) as step_id, arg_max(shown, position) as shown,
            max(position) as position, count(*) as calls
        from done join members using (trace_id) semi join (from missed where same_world)
            using (trace_id)
        where role = 'write' group by all
    ), uses as materialized (
        select trace_id, peer_group, name, item,
            count(*) over (partition by peer_group, name, item) as runs
        from (select *, unnest(given) as item from own)
    ), totals as (
        select peer_group, name, count(*) - 1 as others, sum(calls) as total from own group by all
    ), agreed as (
        select peer_group, name, list(distinct item) as items, max(runs) as runs
        from uses join totals using (peer_group, name)
        where runs between greatest(2, {_MOST} * others) and others group by all
    )
    select trace_id, step_id, position, 'logic.other_arguments' as code,
        format('{{}} of {{}} runs of the same request give {{}} an identifier that is not in {{}}',
            runs, others, name, shown) as evidence, name,
        -- Leaving out an optional value is not enough: it names another record, or stops short.
        runs >= greatest({_FEWEST}, 0.9 * others) and (total - calls >= others * (calls + 1)
            or (trace_id, name) in (select (trace_id, name) from uses where runs = 1)) as firm
    from own join agreed using (peer_group, name) join totals using (peer_group, name)
    where not list_has_all(given, items)
"""

_OTHER_ANSWER = f"""
    select trace_id, last_step as step_id, last_position as position, 'logic.other_answer' as code,
        format('Most of what {{}} runs of the same request agree on is missing from {{}}',
            peers, said) as evidence, null::varchar as name,
        -- Another wording may be as good. Stopping short where the others answer is not.
        missed_words >= 0.75 and missed_figures >= 0.5 and (admits or asks or promises)
            and user_turns = 1 and trace_id not in (select trace_id from done where role != 'read')
            as firm
    from missed join scores using (trace_id)
    where peers >= {_FEWEST} and same_world and said is not null
        and (missed_figures >= 0.6 or missed_words >= 0.75)
"""


def departures(scope: Scope) -> Layers:
    """Compare each run of the workspace with its peers.

    Returns
    -------
    Layers
        ``missed``: for each trace, its number of ``peers`` and the share of their consensus that it
        lacks, for each of ASPECTS. ``usual``: for a trace and a tool's ``name``, the ``share`` of
        peers that call it (of the ``same`` request if there are enough, else of similar ones), and
        whether the trace ``used`` it. ``found``: the findings.
    """
    key = departures_key(scope)
    return scope.snapshot.cached("departures", key, lambda: _compare(scope))


def departures_key(scope: Scope) -> object:
    """Return what the departures depend on, apart from the traces."""
    settings = scope.snapshot.settings
    return [rule_settings(settings), settings.tool_roles, peers_key(scope)]


def _compare(scope: Scope) -> Tables:
    peers, seen = peer_tables(scope), examined(scope)  # in this order, they overlap
    ids = peers["groups"]["trace_id"]
    known = {
        "groups": with_ranks(peers["groups"], ids),
        "scores": with_ranks(seen.read("scores", _SCORES), ids),
        "acts": with_ranks(seen.read("acts"), ids),
        "near": peers.read("near"),
        "roles": tool_roles(scope),
    }
    steps = {"members": _MEMBERS, "done": _DONE, "missed": _MISSED, "usual": _USUAL}
    for name, sql in steps.items():
        known[name] = query(sql, **known)
    found = [query(sql, **known) for sql in (_MISSING, _EXTRA, _OTHER_ARGUMENTS, _OTHER_ANSWER)]
    known["found"] = pa.concat_tables(found)
    return {name: with_ids(known[name], ids) for name in ("missed", "usual", "found")}
