"""The sections of an investigation: when a metric changed, where, and what came with that."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from agentlab.charts.monitoring import change_over_time, flow_through
from agentlab.diagnosis.causes.context import timeline
from agentlab.diagnosis.causes.investigation import Investigation
from agentlab.diagnosis.causes.words import in_words
from agentlab.diagnosis.measures import METRICS, Metric, select
from agentlab.diagnosis.splitting import Splits
from agentlab.reports.voice import Voice
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_MOST_ROWS = 6
_DEVIATIONS = 3
_LEAST_RATIO = 1.25
_BRANCH = re.compile(r"(.+?) ([=≠>≤]) (.+)", re.DOTALL)


@dataclass(frozen=True)
class Incident:
    """An investigation, what came with the change, and the worst runs of its first slice."""

    found: Investigation
    errors: pd.DataFrame
    findings: pd.DataFrame
    changes: pd.DataFrame
    worst: pd.DataFrame


def worst_runs(scope: Scope, metric: Metric) -> pd.DataFrame:
    """Return the ``trace_id``, ``query`` and ``value`` of the five runs that do worst."""
    columns = f"trace_id, query, ({metric.sql})::double as value"
    order = f"order by {metric.worse} * value desc nulls last, trace_id limit 5"
    return to_frame(select(scope, columns, rest=order)).dropna(subset="value")


def verdict(found: Investigation, voice: Voice) -> str:
    """Say in a sentence or two what was found."""
    fields: dict[str, Any] = {"metric": _title(found, voice)}
    if found.status == "no_times":
        return voice("These runs have no timestamps, so no start can be found. Give a baseline.")
    if found.status == "too_few":
        return voice("{metric} is known for too few runs to tell whether it changed.", **fields)
    if not found.causes:
        return voice("{metric} shows no detectable change, overall or in any slice.", **fields)
    for name, side in (("before", found.baseline), ("after", found.current)):
        fields[name] = voice.amount(side.mean(), found.metric.unit)
    first = found.table().iloc[0]
    share, where = voice.amount(first.explained, "share"), _slice(first.slice, voice)
    if not first.slice:
        return voice("{metric} went from {before} to {after}, in all kinds of run.", **fields)
    return voice(
        "{metric} went from {before} to {after}. {share} of the change is in runs where {slice}.",
        **fields | {"share": share, "slice": where},
    )


def sections(incident: Incident, voice: Voice) -> list[Any]:
    """The verdict, the slices, the metric over time, and what came with the change."""
    found, table = incident.found, incident.found.table()
    table["name"] = [_slice(one, voice) for one in table.slice]
    values = {"found": found, "unit": found.metric.unit, "lead": verdict(found, voice)}
    blocks = [voice.render("incident", causes=table.head(2 * _MOST_ROWS), **values)]
    if (lines := timeline(found)).period.nunique() > 1:
        # Numbers keep slices apart whose values are withheld.
        names = {
            in_words(one): voice.own(f"{number}. {name}")
            for number, (one, name) in enumerate(zip(table.slice, table.name, strict=True), 1)
        }
        names |= {name: voice.own(name) for name in ("other runs", "all runs")}
        lines = lines.assign(name=lines.name.map(names))
        options = (found.metric, _title(found, voice), list(table.start_time))
        blocks.append(voice.chart(change_over_time, lines, *options))
    if found.causes:
        blocks.append(voice.render("context", worst=incident.worst, **_context(incident), **values))
    return blocks


def drivers(splits: Splits, voice: Voice) -> list[Any]:
    """The groups of runs that are slowest or dearest, and the same as a flow."""
    if len(splits.nodes) < 2:
        return []
    nodes = splits.nodes.astype({"leaf": bool})
    # A tag's value may hold a comma, so a rule is taken apart by the steps that there are.
    known = re.compile("|".join(map(re.escape, sorted(nodes.step, key=len, reverse=True))))
    nodes["rule"] = [voice.listed(_branch(s, voice) for s in known.findall(r)) for r in nodes.rule]
    nodes["step"] = [_branch(step, voice) for step in nodes.step]
    groups = nodes[nodes.leaf].sort_values("mean", ascending=False)
    alike = groups["mean"].max() < _LEAST_RATIO * groups["mean"].min()
    block = voice.render("groups", groups=groups, unit=splits.metric.unit, alike=alike)
    return [block] if alike else [block, voice.chart(flow_through, nodes, splits.metric)]


def figures(incident: Incident, voice: Voice) -> dict[str, Any]:
    """The main results, for the JSON summary."""
    found, table = incident.found, incident.found.table().drop(columns=["also", "condition"])
    table["slice"] = table.slice.map(lambda one: [{"field": k, "value": one[k]} for k in one])
    return {
        "summary": verdict(found, voice),
        "metric": found.metric.name,
        "status": voice.own(found.status),
        "source": found.source,
        "start_time": found.start_time,
        "before": found.baseline.mean(),
        "after": found.current.mean(),
        "causes": table,
        **_context(incident),
    }


def _context(incident: Incident) -> dict[str, pd.DataFrame]:
    """Keep the errors and findings that grew by more than their counts would by chance."""

    def grown(table: pd.DataFrame) -> pd.DataFrame:
        kept = (1 - table.before / table.after) * table.runs**0.5 >= _DEVIATIONS
        return table[kept].drop(columns=["example", "title"], errors="ignore").head(_MOST_ROWS)

    errors, findings = grown(incident.errors), grown(incident.findings)
    return {"errors": errors, "findings": findings, "changes": incident.changes.head(_MOST_ROWS)}


def _title(found: Investigation, voice: Voice) -> str:
    if found.metric.name in METRICS:
        return voice.term(found.title)
    return voice("The share of runs with “{finding}”", finding=voice.finding(found.metric.name))


def _slice(named: Mapping[str, str], voice: Voice) -> str:
    terms = [voice("{field} is {value}", field=voice.term(k), value=v) for k, v in named.items()]
    return voice.listed(terms) if terms else voice("all runs")


def _branch(step: str, voice: Voice) -> str:
    """Take a branch of the tree apart, so that its field and its value each pass the gate."""
    if not (match := _BRANCH.fullmatch(step)):
        return voice.term(step)
    field, sign, value = match.groups()
    counted = field in METRICS or field == "errors"
    field = voice.small(voice.term(METRICS[field].title)) if field in METRICS else voice.term(field)
    value = value if counted and re.fullmatch(r"[\d,]+", value) else voice.gate(value)
    return voice.own(f"{field} {sign} {value}")
