"""A comparison as a sentence, as tables, and as sections of a report."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from agentlab.diagnosis import compare
from agentlab.reports.voice import PLAIN, Voice
from agentlab.reports.wording import FAILED

_NAMED = 2
_LONGEST_HEADING = 14
_SAME = ("none", "unknown")


@dataclass(frozen=True, repr=False)
class Comparison(compare.Comparison):
    __doc__ = compare.Comparison.__doc__

    @property
    def metrics(self) -> pd.DataFrame:
        """The metrics' rows of the table, by name."""
        return self._of("metric", "metric")

    @property
    def findings(self) -> pd.DataFrame:
        """The share of runs with each finding, by code."""
        return self._of("finding", "code")

    @property
    def patterns(self) -> pd.DataFrame:
        """The share of runs in each pattern, by id. Two workspaces have none in common."""
        return self._of("pattern", "pattern_id")

    @property
    def differences(self) -> pd.DataFrame:
        """The rows of the table that differ beyond chance."""
        return self.table[~self.table.change.isin(_SAME)]

    @property
    def different(self) -> bool:
        """Whether anything differs beyond chance."""
        return len(self.differences) > 0

    @property
    def summary(self) -> str:
        """The result in a sentence."""
        return verdict(self, PLAIN)

    def __repr__(self) -> str:
        shown = self.table[(self.table.kind == "metric") | ~self.table.change.isin(_SAME)]
        rows = [
            {"": row["title"]}
            | {side: PLAIN.amount(row[side], row["unit"]) for side in ("baseline", "value")}
            | {name: PLAIN.change(row[name], row["unit"]) for name in ("low", "high")}
            | {"p_value": f"{row['p_value']:.2g}", "change": row["change"]}
            for row in _rows(shown, self, PLAIN)
        ]
        return f"{self.summary}\n{pd.DataFrame(rows).to_string(index=False)}"

    def _repr_html_(self) -> str:
        blocks = [PLAIN.render("style"), *sections(self)]
        return "".join(block._repr_html_() for block in blocks)

    def _of(self, kind: str, key: str) -> pd.DataFrame:
        rows = self.table[self.table.kind == kind].drop(columns="kind").infer_objects()
        return rows.rename(columns={"name": key}).set_index(key)


def verdict(c: Comparison, voice: Voice) -> str:
    """Say what differs; or that nothing detectably does, and how large a change could hide."""
    if not min(c.sizes):
        return voice("There is nothing to compare: one side has no runs.")
    if (c.table.change == "unknown").all():
        return voice("No detectable difference: there are too few runs to tell.")
    if not c.different:
        rate = c.table[(c.table.name == "failure_rate") & c.table.low.notna()]
        hidden = [
            voice(
                "The {rate} could be up to {lower} points lower or {higher} higher.",
                rate=voice.small(_rate(c, voice)),
                lower=voice.own(f"{-100 * row['low']:.1f}"),
                higher=voice.own(f"{100 * row['high']:.1f}"),
            )
            for row in rate.to_dict("records")
        ]
        return voice.own(" ".join([voice("No detectable difference."), *hidden]))
    leads = {"worse": voice("Worse"), "better": voice("Better")}
    leads |= {"higher": voice("Higher"), "lower": voice("Lower")}
    sentences = []
    for change, lead in leads.items():
        rows = _rows(c.differences[c.differences.change == change], c, voice)
        rows.sort(key=lambda row: (row["name"] != "failure_rate", row["p_value"]))
        names = [_moved(row, voice) for row in rows[:_NAMED]]
        more = [voice("{n} more", n=len(rows) - _NAMED)] * (len(rows) > _NAMED)
        if rows:
            sentences.append(voice("{lead}: {names}.", lead=lead, names=voice.listed(names + more)))
    return voice.own(" ".join(sentences))


def sections(c: Comparison, voice: Voice = PLAIN) -> list[Any]:
    """The verdict, and the tables behind it."""
    rows, (ours, baseline) = _rows(c.table, c, voice), _names(c, voice)
    values = {"c": c, "rows": rows, "ours": ours, "baseline": baseline, "lead": verdict(c, voice)}
    return [voice.render("comparison", failed=voice(FAILED[c.source]), **values)]


def figures(c: Comparison, voice: Voice) -> dict[str, Any]:
    """The main results, for the JSON summary."""
    keys = {"metric": "metric", "finding": "code", "scenario": "scenario", "pattern": "pattern_id"}
    rows = [
        {keys[row["kind"]]: row["name"]}
        | {k: v for k, v in row.items() if k not in ("name", "unit")}
        for row in _rows(c.table, c, voice)
    ]
    about = {name: getattr(c, name) for name in ("different", "source", "sizes", "paired")}
    return {"summary": verdict(c, voice), **about, "left_out": c.left_out, "rows": rows}


def _names(c: Comparison, voice: Voice) -> list[str]:
    """Call the sides by their versions or their order in time, if that tells them apart."""
    ours, theirs = c.sides
    versions = [side["version"] for side in c.sides]
    short = all(one and len(one) <= _LONGEST_HEADING and voice.shows(one) for one in versions)
    if short and versions[0] != versions[1]:
        return versions
    if ours["first"] and theirs["last"] and theirs["last"] < ours["first"]:
        return [voice("Later"), voice("Earlier")]
    return [voice("These runs"), voice("Baseline")]


def _moved(row: dict[Any, Any], voice: Voice) -> str:
    old, new = (voice.amount(row[side], row["unit"]) for side in ("baseline", "value"))
    return voice(
        "{name} ({detail})", name=voice.small(row["title"]), detail=voice.own(f"{old} → {new}")
    )


def _rate(c: Comparison, voice: Voice) -> str:
    return voice("Failure rate") if c.source == "label" else voice("Share of runs flagged")


def _rows(table: pd.DataFrame, c: Comparison, voice: Voice) -> list[dict[Any, Any]]:
    """Title the rows for this reader: the metrics in their order, and then the surest first."""
    order = table.assign(rank=table.p_value.fillna(2).where(table.kind != "metric", -1))
    rows = order.sort_values("rank", kind="stable").drop(columns="rank").to_dict("records")
    rate = _rate(c, voice)
    for row in rows:
        if row["kind"] == "scenario":
            row["title"] = voice("{rate} in {scenario}", rate=rate, scenario=row["name"])
        elif row["kind"] == "finding":
            row["title"] = voice("Runs with “{finding}”", finding=voice.finding(row["name"]))
        elif row["kind"] == "pattern":
            row["title"] = voice("Runs in “{pattern}”", pattern=voice.pattern(row["title"]))
        else:
            row["title"] = rate if row["name"] == "failure_rate" else voice.term(row["title"])
    return rows
