"""The names that a summary may show, and patterns' names for readers who cannot have the usual."""

import re
from collections import Counter
from typing import Any

from agentlab import judge
from agentlab.features.roles import tool_roles
from agentlab.patterns.model import Level
from agentlab.patterns.saved import workspace_patterns
from agentlab.reports.voice import Voice
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.scope import Scope

_FEWEST_RUNS = 3
_PLAIN = r"[\w.:/+-]{1,64}( [\w.+-]{1,20})?|\p{Han}{1,8}"
_USUAL = 0.55

_TRAITS = f"""
    with traits as (
        select trace_id, if(role in ('write', 'handoff'), 'actions', 'reads') as sort, name
        from (select distinct trace_id, unnest(string_split(path, '{PATH_SEPARATOR}')) as name
            from traces where path != '') left join roles using (name)
        union all select distinct trace_id, 'problems', code from found where decisive
    ), sized as (select *, count(*) over (partition by pattern_id) as size from members)
    select pattern_id, sort, name, count(*) / any_value(size) as share
    from sized left join traits using (trace_id) group by pattern_id, sort, name
"""


def plain_names(scope: Scope) -> set[str]:
    """List the workspace's tools, models, agents, versions, scenarios and the keys of its tags.

    Developers choose these. A model or a user can put words in the same fields, so a name counts
    only if it is a word or two, several runs have it, and (for a tool) a call to it has worked.
    """
    names = scope.whole.query(
        f"""
        select name from (
            select trace_id, unnest([agent, version, scenario] || map_keys(tags)) as name
            from traces
            union all
            select trace_id, if(kind = 'llm', model, name) from steps
            where kind = 'llm' or (kind in ('tool', 'retrieval') and status = 'ok'))
        group by 1
        having count(distinct trace_id) >= {_FEWEST_RUNS} and regexp_full_match(name, '{_PLAIN}')
        """
    )
    return set(names["name"].to_pylist())


def rename_patterns(scope: Scope, voice: Voice) -> None:
    """Have a voice call patterns by their tools and findings, unless a person named them.

    The usual names are English, and may hold words from requests.
    """
    fit = workspace_patterns(scope)
    given = {"roles": tool_roles(scope), "found": judge.findings(scope.whole)}
    levels: tuple[Level, ...] = ("fine", "broad")
    for level in levels:
        traits = scope.whole.query(_TRAITS, members=fit.assignments(level), **given).to_pandas()
        taken: Counter[str] = Counter()
        for row in fit.named(level).to_pylist():
            shares = (
                traits[traits.pattern_id == row["pattern_id"]].groupby(["sort", "name"]).share.sum()
            )
            name = fit.history.known[level][row["pattern_id"]].name or _name(voice, row, shares)
            taken[name] += 1
            voice.renamed[row["name"]] = voice.own(name + f" ({taken[name]})" * (taken[name] > 1))
            if row["description"] and voice.quotes:
                voice.renamed[row["description"]] = _about(voice, row)


def _name(voice: Voice, row: dict[str, Any], shares: Any) -> str:
    ranked = shares.sort_values(ascending=False, kind="stable")
    actions, reads, problems = (
        [name for (its, name), share in ranked.items() if its == sort and share > _USUAL][:2]
        for sort in ("actions", "reads", "problems")
    )
    tools = [name for sort, name in ranked.index if sort != "problems"][:2]
    if actions or reads:
        name = voice.does(*(actions or reads))
    elif ranked.sort_index().drop("problems", errors="ignore").sum() > 1 - _USUAL:
        name = voice("Calls {tool}, among others", tool=voice.listed(tools))
    else:
        name = voice("Calls no tool")
    if problems:
        found = voice.listed(voice.small(voice.finding(code)) for code in problems)
        name = voice("{name}: {detail}", name=name, detail=found)
    words = _keywords(row)[:2]
    if voice.quotes and ", ".join(words) in row["name"].lower() and words:
        name = voice("{name} ({detail})", name=name, detail=voice.listed(words))
    return name


def _keywords(row: dict[str, Any]) -> list[str]:
    return re.findall("“(.+?)”", row["description"])


def _about(voice: Voice, row: dict[str, Any]) -> str:
    words = [f"“{word}”" for word in _keywords(row)]
    return voice("Requests mention {words}.", words=voice.listed(words)) if words else ""
