"""The sections of a report on cost: where the money goes, and how to spend less."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from agentlab.charts.monitoring import metric_panels
from agentlab.diagnosis.measures import METRICS, select
from agentlab.diagnosis.metrics import metrics
from agentlab.diagnosis.savings import STANDINGS, jobs_of, savings, smaller
from agentlab.judge.verdicts import Source, outcome_source
from agentlab.reports.incident import worst_runs
from agentlab.reports.voice import Voice
from agentlab.reports.wording import FAILED
from agentlab.store.engine import query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_MOST_ROWS = 8
_USAGE = ("calls", "input_tokens", "output_tokens", "cached_tokens", "cost")
_SUMS = """
    count(*) as runs, count(cost) as priced, sum(cost * weight) as total,
    weighted_avg(cost, weight) as per_run,
    coalesce(sum(cost * weight) filter (failed), 0) as wasted,
    sum(cached_tokens * weight) / nullif(sum(input_tokens * weight), 0) as cached
"""


@dataclass(frozen=True)
class Spending:
    """What runs cost: in all, by model, by job and over time; and what could be saved."""

    source: Source
    totals: dict[str, Any]
    models: pd.DataFrame
    jobs: pd.DataFrame
    timeline: pd.DataFrame
    unit: str  # of the timeline
    savings: pd.DataFrame
    dearest: pd.DataFrame


def spending(scope: Scope) -> Spending:
    """Gather the tables of the report."""
    runs = select(scope, "trace_id, weight, cost, input_tokens, cached_tokens, failed")
    jobs = query(
        f"select job, {_SUMS} from runs join jobs using (trace_id, weight) group by 1 "
        "having priced > 0 order by total desc, job",
        runs=runs,
        jobs=jobs_of(scope),
    )
    span = "select coalesce(epoch(max(start_time) - min(start_time)), 0) / 86400 from traces"
    days = scope.query(span)[0][0].as_py()
    unit = "hour" if days < 3 else "day" if days < 100 else "week"
    timeline = metrics(scope, ["model"], f"1{unit[0]}")
    models = timeline.groupby("model", dropna=False)[[*_USAGE, "unpriced"]].sum(min_count=1)
    return Spending(
        source=outcome_source(scope),
        totals=query(f"select {_SUMS} from runs", runs=runs).to_pylist()[0],
        models=models.reset_index().sort_values("cost", ascending=False),
        jobs=to_frame(jobs),
        timeline=timeline,
        unit=unit,
        savings=savings(scope),
        dearest=worst_runs(scope, METRICS["cost"]),
    )


def sections(spent: Spending, voice: Voice) -> list[Any]:
    """The totals, the savings, and the cost by job, by model and over time."""
    if not spent.totals["runs"]:
        return []
    for sibling in smaller([name for name in spent.savings.model if voice.shows(name)]):
        voice.own(sibling)
    priced = spent.timeline.dropna(subset=["cost", "period"])
    timed = priced.period.nunique() > 1
    block = voice.render(
        "cost",
        s=spent,
        most=_MOST_ROWS,
        offers=_offers(spent.savings),
        unpriced=spent.models.model[spent.models.unpriced > 0].dropna().tolist(),
        failed=voice(FAILED[spent.source]),
        timed=timed,
    )
    if not timed:
        return [block]
    return [block, voice.chart(metric_panels, priced, ["model", "period"], ["cost"])]


def _offers(savings: pd.DataFrame) -> pd.DataFrame:
    """Put the proven savings first. An untried model gets one row for all its jobs."""
    offers = savings[savings.standing != "worse"].assign(jobs=1)
    untried, sums = offers.standing == "untested", ["cost", "saving", "jobs"]
    alike = offers[untried].groupby(["model", "cheaper"], as_index=False)
    merged = alike.agg(dict.fromkeys(sums, "sum") | {"job": "first", "standing": "first"})
    offers = pd.concat([offers[~untried], merged.sort_values("saving", ascending=False)])
    return offers.sort_values("standing", key=lambda s: s.map(STANDINGS.index), kind="stable")


def figures(spent: Spending) -> dict[str, Any]:
    """The main results, for the JSON summary."""
    columns = ["model", *_USAGE]
    tables = {"models": spent.models[columns], "jobs": spent.jobs, "savings": spent.savings}
    return {"source": spent.source, "totals": spent.totals, **tables}
