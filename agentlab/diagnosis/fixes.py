"""What to fix first: the fixes that touch most failures, each failure counted once."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.advice import OTHER_TOOLS, Advice, Library
from agentlab.diagnosis.breakdown import rate_of
from agentlab.diagnosis.departures import departures
from agentlab.features.codes import describe
from agentlab.features.peers import peers_key
from agentlab.features.vectors import blanked
from agentlab.judge.checks import checks_key
from agentlab.patterns.phrases import does, sentence_case
from agentlab.store.engine import literal, query
from agentlab.store.scope import Scope

_LEAST_LIFT = 1.2
_FEWEST_OTHERS = 10
_MOST_CANDIDATES = 40
_MAIN_TOOL = 0.6
_RUNS_READ = 12
_LONGEST_READ = 400
_VERDICTS = {"label": "outcome", "model": "verdict"}
_LEAK = "logic.other_user"
_DEPARTURE_CODES = {
    "extra": "logic.extra_action",
    "missing": "logic.missing_step",
    "value": "logic.other_arguments",
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """Runs that have one thing in common, and fail more than others.

    Attributes
    ----------
    kind, subject, value
        What they share: a ``finding`` and its code, an ``action`` and its tool, or a ``pattern``
        with its name and id.
    source
        What counts as a failure.
    basis
        ``rule``: that is what flagged them. ``clear``: they fail more than the others, beyond
        chance. ``unproven``: they fail more, but it may be chance.
    rate, others
        Their failure rate, and that of the other runs: those ``here``, or if there are too few,
        those of the whole workspace.
    failed
        The ids of those that failed.
    """

    kind: str
    subject: str
    value: str
    source: str
    basis: str
    rate: dict[str, float]
    others: dict[str, float]
    failed: frozenset[str]

    @property
    def condition(self) -> str:
        """Selects these runs, and later ones like them, in ``where()``."""
        return condition(self.kind, self.subject, self.value, self.basis)

    @property
    def check(self) -> str:
        """A query for ``sql()`` that shows, week by week, whether a fix worked."""
        verdict = "rule_verdict" if self.basis == "rule" else _VERDICTS[self.source]
        return (
            "select date_trunc('week', start_time) as week, count(*) as all_runs,\n"
            "  count(*) filter (concerned) as runs_concerned,\n"
            f"  count(*) filter (concerned and {verdict} = 'failure') as failed\n"
            f"from (select *, {self.condition} as concerned\n"
            f"  from traces{' join signals using (trace_id)' * (verdict != 'outcome')})\n"
            "group by week order by week"
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Fix(Candidate):
    """A candidate, with what to do about it.

    Attributes
    ----------
    problem
        What its runs do, in words.
    touches
        Its failures that no earlier fix touches: the most that this one could add.
    evidence
        For a finding, a trace's id and a quotation from it.
    compared, departures
        For an action, how many failed runs have a successful peer, and how they differ from it.
    """

    advice: Advice
    problem: str
    touches: int
    first_seen: datetime | None
    evidence: tuple[str, str] | None = None
    compared: int = 0
    departures: tuple[Mapping[Hashable, Any], ...] = ()

    def __repr__(self) -> str:
        return f"<Fix {self.advice.fix!r}: touches {self.touches:,} failures>"


def condition(kind: str, subject: str, value: str, basis: str) -> str:
    """Spell the SQL condition for the runs of a candidate with these attributes."""
    source = {
        "finding": f"findings where code = {literal(subject)}{' and decisive' * (basis == 'rule')}",
        "action": f"steps where kind = 'tool' and name = {literal(subject)}",
        "pattern": f"patterns where broad_id = {value}",
    }
    return f"trace_id in (select trace_id from {source[kind]})"


def rank_fixes(
    scope: Scope, everyone: judge.Outcomes, facts: pa.Table, gaps: pd.DataFrame, most: int = 3
) -> list[Fix]:
    """Choose fixes one by one, proven ones first, by the failures left for each to touch."""
    waiting = _candidates(scope, everyone, facts, gaps)
    chosen: list[Fix] = []
    touched: set[str] = set()

    library, found = Library(scope), judge.findings(scope)
    sure = found.filter(found["decisive"]).to_pydict()
    certain = set(zip(sure["trace_id"], sure["code"], strict=True))

    def merit(candidate: Candidate) -> tuple[int, ...]:
        """A pattern says only where to look, so it comes after what says what to change."""
        finding = candidate.kind == "finding"
        proven = candidate.basis != "unproven"
        left = candidate.failed - touched
        # A rule that is sure of all of its runs needs no statistics.
        proven |= finding and all((one, candidate.subject) in certain for one in left)
        leak = proven and candidate.subject == _LEAK
        exact = candidate.basis == "rule"
        return leak, proven, exact, candidate.kind != "pattern", len(left), finding

    while len(chosen) < most:
        # After the first, a fix that adds a single run is not worth a reader's time.
        waiting = [one for one in waiting if len(one.failed - touched) > bool(chosen)]
        if not waiting:
            break
        best = max(waiting, key=merit)
        chosen.append(_advised(scope, library, everyone.table, best, len(best.failed - touched)))
        touched |= best.failed
    return chosen


def _candidates(
    scope: Scope, everyone: judge.Outcomes, facts: pa.Table, gaps: pd.DataFrame
) -> list[Candidate]:
    runs, by_rule = scope.restrict(everyone.table), everyone.source != "label"
    if by_rule:
        # What only the model flags has no finding, but may share an action or a pattern.
        facts = query(
            "select trace_id, 'finding' as kind, code as subject, '' as value from found "
            "where decisive union all from facts where kind != 'finding'",
            found=judge.findings(scope),
            facts=facts if everyone.source == "model" else facts.slice(0, 0),
        )
    groups = query(
        f"""
        select kind, subject, value, list(distinct trace_id) as ids
        from facts join runs using (trace_id) where kind in ('finding', 'action', 'pattern')
        group by all order by count(distinct trace_id) filter (failed) desc, kind, subject
        limit {_MOST_CANDIDATES}
        """,
        facts=facts,
        runs=runs,
    )
    standing = {} if by_rule else _standings(scope.whole)
    clear = set(gaps[gaps.clear][["kind", "subject"]].itertuples(index=False, name=None))
    found = []
    for fact, ids in zip(groups.drop_columns("ids").to_pylist(), groups["ids"], strict=True):
        measured = _measure(runs, everyone.table, ids.values)
        candidate = Candidate(**fact, source=everyone.source, basis="rule", **measured)
        rate, others = candidate.rate, candidate.others
        if by_rule and fact["kind"] == "finding":
            found.append(candidate)
            continue
        if fact["kind"] == "finding":
            verdict = standing[fact["subject"]]
        elif others["here"]:
            verdict = "holds" if (fact["kind"], fact["subject"]) in clear else "unproven"
        else:
            verdict = "holds" if rate["failure_low"] > others["failure_high"] else "unproven"
        if verdict != "noise" and rate["failure_rate"] >= _LEAST_LIFT * others["failure_rate"]:
            found.append(replace(candidate, basis="clear" if verdict == "holds" else "unproven"))
    return found


def _standings(whole: Scope) -> dict[str, str]:
    """Every pattern's diagnosis asks which findings hold in the workspace, so that is cached."""
    snapshot = whole.snapshot
    key = [snapshot.settings, checks_key(whole), snapshot.versions["labels"].last_seq]
    summary = snapshot.cached(
        "standings",
        [*key, peers_key(whole)],
        lambda: {"all": judge.finding_summary(whole, "label")},
    )["all"].to_pydict()
    return dict(zip(summary["code"], summary["standing"], strict=True))


def _measure(runs: pa.Table, everyone: pa.Table, ids: pa.Array) -> dict[str, Any]:
    inside = pc.field("trace_id").isin(ids)
    concerned, others = runs.filter(inside), rate_of(runs.filter(~inside))
    here = others["judged"] >= max(_FEWEST_OTHERS, concerned.num_rows / 4)
    return {
        "rate": rate_of(concerned),
        "others": (others if here else rate_of(everyone.filter(~inside))) | {"here": here},
        "failed": frozenset(concerned.filter(concerned["failed"])["trace_id"].to_pylist()),
    }


def _advised(
    scope: Scope, library: Library, everyone: pa.Table, candidate: Candidate, touches: int
) -> Fix:
    runs = everyone.filter(pc.field("trace_id").isin(sorted(candidate.failed)))
    failed, subject = scope.among(runs), candidate.subject
    if candidate.kind == "finding":
        details = _about_finding(failed, library, subject, decisive=candidate.basis == "rule")
    elif candidate.kind == "action":
        labelled = runs if candidate.source == "label" else runs.slice(0, 0)
        details = _about_action(failed, library, labelled, everyone, subject)
    else:
        advice = library.advise("pattern", [f"“{subject}”"], runs=partial(_texts, failed))
        details = {"advice": advice, "problem": subject}
    first = failed.query("select min(start_time) from traces")[0][0].as_py()
    return Fix(**vars(candidate), **details, touches=touches, first_seen=first)


def _about_finding(failed: Scope, library: Library, code: str, decisive: bool) -> dict[str, Any]:
    found = judge.findings(failed).filter(pc.field("code") == code).to_pandas()
    found = found[found.decisive >= decisive].sort_values("trace_id", kind="stable")
    tools = found.drop_duplicates(["trace_id", "name"]).name.value_counts(normalize=True)
    named = list(tools.index[:2]) + [OTHER_TOOLS] * (len(tools) > 2)
    named = named[:1] if named and tools.iloc[0] >= _MAIN_TOOL else named
    typical = found[found.name == named[0]] if named else found
    title = describe(code, failed.snapshot.settings.checks).title
    evidence = typical.evidence.dropna().head(_RUNS_READ).tolist()
    return {
        "advice": library.advise(
            code, named, evidence, partial(_texts, failed, title, *evidence[:1])
        ),
        "problem": title,
        "evidence": (typical.trace_id.iloc[0], typical.evidence.iloc[0]),
    }


def _about_action(
    failed: Scope, library: Library, runs: pa.Table, everyone: pa.Table, tool: str
) -> dict[str, Any]:
    """No finding explains these failures, so ask how their calls differ from successful peers'."""
    compared, table = departures(failed, runs, everyone)
    main = table[(table.tool == tool) & (table.runs >= max(3, compared / 5))].head(2)
    code = _DEPARTURE_CODES[main.kind.iloc[0]] if len(main) else "action"
    return {
        "advice": library.advise(code, [tool], runs=partial(_texts, failed)),
        "problem": sentence_case(does(tool)),
        "compared": compared,
        "departures": tuple(main.to_dict("records")),
    }


def _texts(failed: Scope, *finding: str) -> list[list[str]]:
    """Fetch what a symptom may describe: a finding's words, or a run's request and answer."""
    runs = failed.query(
        f"select left(query, {_LONGEST_READ}), left(answer, {_LONGEST_READ}) from traces "
        f"order by md5(trace_id) limit {_RUNS_READ}"
    )
    said = zip(*(blanked(column).to_pylist() for column in runs.columns), strict=True)
    return [[text for text in (*finding, *run) if text] for run in said]
