"""What to fix first: the fixes that touch most failures, each failure counted once."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.advice import OTHER_TOOLS, Advice, Library
from agentlab.diagnosis.breakdown import rate_of
from agentlab.diagnosis.causes.runs import Codes, Mask
from agentlab.diagnosis.departures import Departures
from agentlab.diagnosis.facts import Facts, finding_facts
from agentlab.features.codes import describe
from agentlab.features.peers import peers_key
from agentlab.features.vectors import blanked
from agentlab.judge.checks import checks_key
from agentlab.patterns.phrases import does, sentence_case
from agentlab.store.engine import literal
from agentlab.store.scope import Scope

#: The finding that outranks all others.
LEAK = "logic.other_user"

_LEAST_LIFT = 1.2
_FEWEST_OTHERS = 10
_MOST_TRIED, _MOST_FIXES = 40, 3
_MAIN_TOOL = 0.6
_RUNS_READ = 12
_LONGEST_READ = 400
_VERDICTS = {"label": "outcome", "model": "verdict"}
_DEPARTURE_CODES = {
    "extra": "logic.extra_action",
    "missing": "logic.missing_step",
    "value": "logic.other_arguments",
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Fix:
    """Runs that have one thing in common and fail more than others, and what to do about it.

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
    problem
        What they do, in words.
    touches
        Its failures that no earlier fix touches: the most that this one could add.
    evidence
        For a finding, a trace's id and a quotation from it.
    compared, departures
        For an action, how many failed runs have a successful peer, and how they differ from it.
    """

    kind: str
    subject: str
    value: str
    source: str
    basis: str
    rate: dict[str, float]
    others: dict[str, float]
    failed: frozenset[str]
    advice: Advice
    problem: str
    touches: int
    first_seen: datetime | None
    evidence: tuple[str, str] | None = None
    compared: int = 0
    departures: tuple[Mapping[Hashable, Any], ...] = ()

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

    def __repr__(self) -> str:
        return f"<Fix {self.advice.fix!r}: touches {self.touches:,} failures>"


class _Candidate(NamedTuple):
    """The first fields of a fix; its failed rows; and in which of them its finding is decisive."""

    about: dict[str, Any]
    failed: Codes
    sure: Mask


def condition(kind: str, subject: str, value: str, basis: str) -> str:
    """Spell the SQL condition for the runs of a fix with these attributes."""
    source = {
        "finding": f"findings where code = {literal(subject)}{' and decisive' * (basis == 'rule')}",
        "action": f"steps where kind = 'tool' and name = {literal(subject)}",
        "pattern": f"patterns where broad_id = {value}",
    }
    return f"trace_id in (select trace_id from {source[kind]})"


def rank_fixes(
    scope: Scope,
    everyone: judge.Outcomes,
    runs: pa.Table,
    facts: Facts,
    gaps: pd.DataFrame,
    departures: Departures,
) -> list[Fix]:
    """Choose fixes one by one, proven ones first, by the failures left for each to touch.

    ``runs`` are the scope's, each with its ``row`` among everyone's.
    """
    waiting, library = list(_candidates(scope, everyone, runs, facts, gaps)), Library(scope)
    chosen: list[Fix] = []
    left = np.ones(len(runs), bool)

    def merit(candidate: _Candidate) -> tuple[Any, ...]:
        """A pattern says only where to look, so it comes after what says what to change."""
        kind, subject, basis = (candidate.about[name] for name in ("kind", "subject", "basis"))
        own = left[candidate.failed]
        # A rule that is sure of all of its runs needs no statistics.
        proven = basis != "unproven" or candidate.sure[own].all()
        leak = proven and subject == LEAK
        return leak, proven, basis == "rule", kind != "pattern", own.sum(), kind == "finding"

    while len(chosen) < _MOST_FIXES:
        # After the first, a fix that adds a single run is not worth a reader's time.
        waiting = [one for one in waiting if left[one.failed].sum() > bool(chosen)]
        if not waiting:
            break
        about, rows, _ = max(waiting, key=merit)
        failed = runs.take(rows)
        chosen.append(
            Fix(
                **about,
                **_advised(scope, failed, library, departures, about),
                source=everyone.source,
                failed=frozenset(failed["trace_id"].to_pylist()),
                touches=int(left[rows].sum()),
                first_seen=pc.min(failed["start_time"]).as_py(),
            )
        )
        left[rows] = False
    return chosen


def _candidates(
    scope: Scope, everyone: judge.Outcomes, runs: pa.Table, facts: Facts, gaps: pd.DataFrame
) -> Iterator[_Candidate]:
    found, by_rule = judge.findings(scope), everyone.source != "label"
    decisive = finding_facts(found.filter(found["decisive"]), runs)
    if by_rule:
        # What only the model flags has no finding, but may share an action or a pattern.
        also = [facts.of_kind("action", "pattern")] if everyone.source == "model" else []
        facts = Facts.joined(decisive, *also)
    facts = facts.of_kind("finding", "action", "pattern")
    failed = runs["failed"].fill_null(False).to_numpy()
    failures, standing = facts.sums(failed), {} if by_rule else _standings(scope.whole)
    clear = set(gaps[gaps.clear][["kind", "subject"]].itertuples(index=False, name=None))
    for fact in np.argsort(-failures, kind="stable")[: np.count_nonzero(failures)][:_MOST_TRIED]:
        about, rows = facts.about[fact : fact + 1].to_pylist()[0], facts.row[facts.fact == fact]
        kind, subject = about["kind"], about["subject"]
        rate, others = _rates(runs, everyone.table, rows)
        if kind == "finding":
            verdict = "rule" if by_rule else standing[subject]
        elif others["here"]:
            verdict = "holds" if (kind, subject) in clear else "unproven"
        else:
            verdict = "holds" if rate["failure_low"] > others["failure_high"] else "unproven"
        lifted = rate["failure_rate"] >= _LEAST_LIFT * others["failure_rate"]
        if verdict == "rule" or (verdict != "noise" and lifted):
            basis = "clear" if verdict == "holds" else verdict
            rows, sure = rows[failed[rows]], pc.equal(decisive.about["subject"], subject)
            about |= {"basis": basis, "rate": rate, "others": others}
            yield _Candidate(about, rows, np.isin(rows, decisive.only(sure).row))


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


def _rates(runs: pa.Table, everyone: pa.Table, rows: Codes) -> tuple[dict[str, Any], ...]:
    """Rate some rows and the others: those ``here`` or, if they are too few, the workspace's."""

    def rate_without(table: pa.Table, rows: Any) -> dict[str, float]:
        kept = np.bincount(rows, minlength=len(table)) == 0
        return rate_of(table.select(["failed", "weight", "peer_group"]).filter(kept))

    concerned, others = runs.take(rows), rate_without(runs, rows)
    here = others["judged"] >= max(_FEWEST_OTHERS, len(rows) / 4)
    others = others if here else rate_without(everyone, concerned["row"].to_numpy())
    return rate_of(concerned), others | {"here": here}


def _advised(
    scope: Scope, failed: pa.Table, library: Library, departures: Departures, about: dict[str, Any]
) -> dict[str, Any]:
    kind, subject, texts = about["kind"], about["subject"], partial(_texts, scope.among(failed))
    if kind == "finding":
        return _about_finding(scope, failed, library, subject, decisive=about["basis"] == "rule")
    if kind == "pattern":
        return {"advice": library.advise(kind, [f"“{subject}”"], runs=texts), "problem": subject}
    # No finding explains these failures, so ask how their calls differ from successful peers'.
    compared, table = departures.of(failed["trace_id"])
    main = table[(table.tool == subject) & (table.runs >= max(3, compared / 5))].head(2)
    code = _DEPARTURE_CODES[main.kind.iloc[0]] if len(main) else kind
    return {
        "advice": library.advise(code, [subject], runs=texts),
        "problem": sentence_case(does(subject)),
        "compared": compared,
        "departures": tuple(main.to_dict("records")),
    }


def _about_finding(
    scope: Scope, failed: pa.Table, library: Library, code: str, decisive: bool
) -> dict[str, Any]:
    own = judge.findings(scope).filter(pc.field("code") == code)
    found = own.filter(pc.is_in(own["trace_id"], failed["trace_id"])).to_pandas()
    found = found[found.decisive >= decisive].sort_values("trace_id", kind="stable")
    tools = found.drop_duplicates(["trace_id", "name"]).name.value_counts(normalize=True)
    named = list(tools.index[:2]) + [OTHER_TOOLS] * (len(tools) > 2)
    named = named[:1] if named and tools.iloc[0] >= _MAIN_TOOL else named
    typical = found[found.name == named[0]] if named else found
    title = describe(code, scope.snapshot.settings.checks).title
    evidence = typical.evidence.dropna().head(_RUNS_READ).tolist()
    texts = partial(_texts, scope.among(failed), title, *evidence[:1])
    return {
        "advice": library.advise(code, named, evidence, texts),
        "problem": title,
        "evidence": (typical.trace_id.iloc[0], typical.evidence.iloc[0]),
    }


def _texts(failed: Scope, *finding: str) -> list[list[str]]:
    """Fetch what a symptom may describe: a finding's words, or a run's request and answer."""
    runs = failed.query(
        f"select left(query, {_LONGEST_READ}), left(answer, {_LONGEST_READ}) from traces "
        f"order by md5(trace_id) limit {_RUNS_READ}"
    )
    said = zip(*(blanked(column).to_pylist() for column in runs.columns), strict=True)
    return [[text for text in (*finding, *run) if text] for run in said]
