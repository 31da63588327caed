"""The sections of a diagnosis, as things that a notebook can display.

Each function returns a list of HTML blocks and figures, for ``display(*blocks)``.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from agentlab.charts.rates import failed_against_healthy, rate_over_time, runs_by_group
from agentlab.charts.steps import decay_map
from agentlab.diagnosis.advice import advise
from agentlab.diagnosis.diagnose import Diagnosis
from agentlab.reports.periods import Period
from agentlab.reports.voice import PLAIN, Block, Voice
from agentlab.reports.wording import FAILED

Row = Mapping[Hashable, Any]

_FEW = 30
_MOST_DETAILED = 6
_MOST_ACTIONS = 12
_MOST_CONTRASTS = 5
_LEAST_GAP = 0.15
_FEWEST_RUNS = 3
_COMMON_STEP = 0.03
_LEAST_DECAY = 0.15
_LARGE_SHARE_OF_FAILURES = 0.1


@dataclass(frozen=True)
class Cover:
    """What a report covers. ``undated`` and ``newest`` are of its selection, in any period."""

    traces: int
    first: datetime | None
    last: datetime | None
    period: Period | None = None
    undated: int = 0
    newest: datetime | None = None


def render(layout: str, d: Diagnosis, voice: Voice = PLAIN, **values: Any) -> Block:
    """Fill one of the layouts that describe a diagnosis."""
    return voice.render(layout, d=d, failed=voice(FAILED[d.source]), **values)


def heading(
    kind: str, title: str, subtitle: str, cover: Cover, voice: Voice = PLAIN, few: int = _FEW
) -> list[Any]:
    """The title, and a warning if there are no runs, or ``few``, or they have no times."""
    values = {"kind": kind, "title": title, "subtitle": subtitle, "cover": cover, "few": few}
    return [voice.render("style"), voice.render("heading", now=datetime.now(UTC), **values)]


def failing(patterns: pd.DataFrame, whole: Diagnosis) -> pd.DataFrame:
    """Keep the patterns that fail more than most, or hold many failures: the worst six."""
    large = patterns.failures >= _LARGE_SHARE_OF_FAILURES * whole.totals["failures"]
    kept = (patterns.failures > 0) & (
        large | (patterns.failure_rate > whole.totals["failure_rate"])
    )
    return (
        patterns[pd.Series(kept, dtype=bool)]
        .astype({"failures": int})
        .nlargest(_MOST_DETAILED, "failures")
    )


def pattern_list(patterns: pd.DataFrame) -> Block:
    """A table of patterns on its own, with their ids."""
    word = FAILED[next(iter(patterns.source), "label")]
    table = PLAIN.render("pattern_table", patterns=patterns, failed=word, detailed=None)
    return Block(PLAIN.render("style").html + table.html)


def summary(d: Diagnosis, title: str = "", subtitle: str = "", voice: Voice = PLAIN) -> list[Any]:
    """The totals and the things to fix first, under a heading if there is a title."""
    cover = Cover(d.totals["traces"], d.totals["first"], d.totals["last"])
    blocks = heading(voice("Agent diagnosis"), title, subtitle, cover, voice) if title else []
    return blocks + ([render("summary", d, voice)] if cover.traces else [])


def overview(d: Diagnosis, patterns: pd.DataFrame, voice: Voice = PLAIN) -> list[Any]:
    """What the agent does and how that ends: by pattern, by action, over time and by finding."""
    if not d.totals["traces"]:
        return []
    word = FAILED[d.source]
    ranked = patterns[patterns.traces > 0].sort_values("failures", ascending=False, kind="stable")
    detailed = set(failing(patterns, d).pattern_id)
    blocks = [render("patterns", d, voice, patterns=ranked, detailed=detailed)]
    if len(d.actions) > 1 and (d.actions.kind == "write").any():
        writes = d.actions[d.actions.kind == "write"]
        actions = pd.concat([writes.head(_MOST_ACTIONS), d.actions.drop(writes.index)])
        actions["name"] = [_action(row, voice) for row in actions.to_dict("records")]
        hidden = len(d.actions) - len(actions)
        blocks += [
            render("actions", d, voice, actions=actions, hidden=hidden),
            voice.chart(runs_by_group, actions, word),
        ]
    if len(d.timeline) > 1:
        blocks += [render("timeline", d, voice), voice.chart(rate_over_time, d.timeline, word)]
    return [*blocks, render("findings", d, voice), render("review", d, voice)]


def details(
    d: Diagnosis, pattern: Any = None, variants: pd.DataFrame | None = None, voice: Voice = PLAIN
) -> list[Any]:
    """The What, Why and How of a pattern (a row of ``patterns.table``), or of any runs."""
    word = FAILED[d.source]
    blocks = [render("what", d, voice, pattern=pattern, variants=variants)]
    if not d.totals["failures"]:
        return blocks
    if len(d.timeline) > 2 and d.totals["failures"] < d.totals["judged"]:
        blocks.append(voice.chart(rate_over_time, d.timeline, word, 180))
    gaps = _telling(d, voice)
    blocks.append(render("why", d, voice, gaps=gaps))
    if len(gaps):
        sides = (voice("Failed runs"), voice("Successful runs"))
        sides = sides if d.source == "label" else (voice("Flagged runs"), voice("Other runs"))
        blocks.append(voice.chart(failed_against_healthy, gaps, sides))
    common = d.decay[d.decay.steps >= max(_FEWEST_RUNS, _COMMON_STEP * d.totals["traces"])]
    if (common.decay >= _LEAST_DECAY).any():
        common = common.replace({"name": {"(reply)": voice("(reply)")}})
        worst = common.nlargest(1, "decay").iloc[0]
        blocks += [render("decay", d, voice, worst=worst), voice.chart(decay_map, common)]
    fallback = voice.advice(advise("pattern", voice("this pattern")))
    return [*blocks, render("how", d, voice, fallback=fallback)]


def driver_rows(drivers: pd.DataFrame) -> list[dict[Any, Any]]:
    """Name the strongest of the fields that set some runs apart."""
    rows = drivers.head(_MOST_CONTRASTS).assign(subject=drivers.field).to_dict("records")
    return [row | {"name": _fact(row, PLAIN)} for row in rows]


def notes(d: Diagnosis, voice: Voice = PLAIN) -> list[Any]:
    """How to read the figures."""
    return [render("notes", d, voice)] if d.totals["traces"] else []


def remedy(d: Diagnosis, voice: Voice = PLAIN) -> list[Any]:
    """The fixes for the runs of an incident."""
    return [render("remedy", d, voice)]


def first_example(d: Diagnosis) -> str | None:
    """The id of a failed run that shows the first problem, or of any failed run."""
    for fix in d.fixes:
        return fix.evidence[0] if fix.evidence else min(fix.failed)
    return next((example.trace_id for example in d.failed_examples), None)


def figures(d: Diagnosis, patterns: pd.DataFrame) -> dict[str, Any]:
    """The main results, for the JSON summary."""
    fixes = [
        {"kind": fix.kind, "code" if fix.kind == "finding" else "subject": fix.subject}
        | {"advice": fix.advice, "basis": fix.basis, "touches": fix.touches, "check": fix.check}
        for fix in d.fixes
    ]
    return {
        "source": d.source,
        "model": d.model,
        "totals": d.totals,
        "fixes": fixes,
        "patterns": patterns.drop(columns=["description", "broad_id", "source"]),
        "findings": d.findings[["code", "runs", "on_failures", "on_successes", "standing"]],
    }


def _telling(d: Diagnosis, voice: Voice) -> pd.DataFrame:
    """Pick the differences worth a picture: the proven ones, then the largest."""
    gaps = d.contrast[d.contrast.kind != "pattern"]
    enough = (gaps.failures + gaps.healthy) >= _FEWEST_RUNS
    gaps = gaps[enough & (gaps.gap.abs() >= _LEAST_GAP)]
    # "Is not in English" would only mirror "is in Chinese", and any tag may differ by chance.
    gaps = gaps[(gaps.kind != "dimension") | (gaps.clear & (gaps.gap > 0))]
    gaps = gaps[(gaps.kind != "dimension") | gaps.value.map(voice.shows).astype(bool)]
    gaps = gaps[(gaps.kind != "finding") | (gaps.gap > 0)]
    gaps = gaps.sort_values("clear", ascending=False, kind="stable").head(_MOST_CONTRASTS)
    rows = gaps.to_dict("records")
    return gaps.assign(name=[voice.own(_fact(r, voice) + " *" * (not r["clear"])) for r in rows])


def _action(row: Row, voice: Voice) -> str:
    idle = {
        "handoff": voice("Hands off, and changes nothing"),
        "read": voice("Only looks things up"),
        "none": voice("Calls no tool"),
    }
    return idle.get(row["kind"]) or voice.does(row["tool"])


def _fact(row: Row, voice: Voice) -> str:
    kind, subject = row["kind"], str(row["subject"])
    if kind == "finding":
        return voice.finding(subject)
    if kind == "dimension":
        return voice("{field} is {value}", field=voice.term(subject), value=row["value"])
    if kind == "repeat":
        return voice("{action} more than once", action=voice.does(subject))
    return voice.term(subject) if kind in ("pattern", "number") else voice.does(subject)
