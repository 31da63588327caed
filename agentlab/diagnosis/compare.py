"""Two sets of runs side by side: their metrics, findings and patterns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import special

from agentlab import judge
from agentlab.diagnosis.estimates import Design, Estimate, Runs
from agentlab.diagnosis.measures import METRICS, Metric, measured, select
from agentlab.judge.assessment import meanings
from agentlab.judge.verdicts import Source, outcome_source
from agentlab.loaders.redaction import PSEUDONYM
from agentlab.patterns.model import Fit
from agentlab.patterns.saved import workspace_patterns
from agentlab.store.engine import literal, query
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

#: The chance that a comparison of two like sets claims any difference at all.
LEVEL = 0.05
USUAL = (
    *("failure_rate", "reach", "error_rate", "latency", "cost", "input_tokens", "output_tokens"),
    *("llm_calls", "tool_calls", "grounding", "coverage"),
)
SLOW = Metric("latency_p95", "Latency, 95th percentile", METRICS["latency"].sql, "ms")

#: How LEVEL is shared out. The failure rate is what most comparisons are for. A quarter is held
#: back, because the tests are approximate.
_BUDGET = {"failure_rate": 0.4, "metric": 0.1, "scenario": 0.15, "finding": 0.05, "pattern": 0.05}
_PAIRED_FROM = 0.5
_RAREST = 5
_MOST_SCENARIOS = 40
_MOST_REQUESTS = 200
_COLUMNS = ("kind", "name", "title", "unit", "worse", *Estimate._fields)

_RUNS = f"""
    trace_id, weight, start_time, version, scenario, failed::double as failed, signals.peer_group,
    first_seq as nth, hash(coalesce(conversation_id, trace_id)) as conversation,
    hash(coalesce(regexp_replace(request, {literal(PSEUDONYM)}, '', 'g'), trace_id)) as words"""
_ABOUT = """select min(start_time) as first, max(start_time) as last,
    if(min(version) = max(version) and count(version) = count(*), min(version), null) as version
    from runs"""


@dataclass(frozen=True)
class Comparison:
    """How a set of runs differs from a baseline.

    Attributes
    ----------
    table
        A row for each metric, each scenario's failure rate, each finding and each pattern: its
        ``kind``, ``name``, ``value``, ``baseline``, and their ``difference`` with an interval from
        ``low`` to ``high``. The intervals and ``p_value`` are corrected for the number of rows.
        ``change`` is ``better``, ``worse``, ``higher``, ``lower``, ``none``, or ``unknown`` if
        there are too few runs to test.
    requests
        The paired requests whose share of failures changed most, with a run from each side.
    source
        What counts as a failure, on both sides.
    sizes, sides
        The number of runs on each side; and its ``first`` and ``last`` time, and its ``version``
        if it has only one.
    paired, left_out
        The number of requests by which runs were paired, or 0; and the runs of other requests.
    """

    table: pd.DataFrame
    requests: pd.DataFrame
    source: Source
    sizes: tuple[int, int]
    sides: list[dict[str, Any]]
    paired: int
    left_out: int


class Side(NamedTuple):
    """One side's ``runs`` with their metrics; and each run's findings and pattern, by ``name``."""

    runs: pa.Table
    findings: pa.Table
    patterns: pa.Table


def compare(
    ours: Scope, baseline: Scope, metrics: Sequence[Metric], paired: bool | None = None
) -> Comparison:
    """Compare two scopes, which may be of different workspaces."""
    together = ours.snapshot.store.path == baseline.snapshot.store.path
    scopes = ours, ours.beside(baseline.filter) if together else baseline
    source, fit = common_source(*scopes), workspace_patterns(ours) if together else None
    a, b = (gather(scope, metrics, source, fit) for scope in scopes)
    table, runs, paired = compare_sides(a, b, metrics, paired, together)
    return Comparison(
        table=table,
        requests=_requests(ours, runs if paired else runs.slice(0, 0)),
        source=source,
        sizes=(len(a.runs), len(b.runs)),
        sides=[query(_ABOUT, runs=side.runs).to_pylist()[0] for side in (a, b)],
        paired=len(runs["request"].unique()) if paired else 0,
        left_out=len(a.runs) + len(b.runs) - len(runs),
    )


def gather(scope: Scope, metrics: Sequence[Metric], source: Source, fit: Fit | None) -> Side:
    """Fetch all that is compared of a scope's runs."""
    findings = _findings(scope)
    runs = select(scope, _RUNS + measured(metrics), source)
    return Side(runs, findings, _patterns(scope, fit) if fit else findings.slice(0, 0))


def compare_sides(
    a: Side, b: Side, metrics: Sequence[Metric], paired: bool | None = None, together: bool = True
) -> tuple[pd.DataFrame, pa.Table, bool]:
    """Return the table of a comparison, the runs that it rests on, and whether they are paired."""
    table = pa.concat_tables(
        side.runs.sort_by("nth").append_column("ours", pa.repeat(side is a, len(side.runs)))
        for side in (a, b)
    )
    runs = _numbered(table, together)
    table = table.append_column("request", pa.array(runs.request))
    shared, sides = runs.shared(), (runs.ours, ~runs.ours)
    if paired is None:
        # Sampling that favours failed runs would bias the pairs that survive it.
        evenly = all(len(np.unique(runs.weight[side])) < 2 for side in sides)
        covers = max(shared[side].sum() / max(side.sum(), 1) for side in sides)
        paired = bool(evenly and covers >= _PAIRED_FROM)
    if paired:
        table, runs = table.filter(shared), runs.take(shared)
    design = Design(runs, paired)
    rows = [
        *_metrics(design, table, metrics),
        *_scenarios(runs, table, paired),
        *_shares(design, table, "finding", a.findings, b.findings),
        *_shares(design, table, "pattern", a.patterns, b.patterns),
    ]
    return _tested(pd.DataFrame(rows, columns=_COLUMNS)), table, paired


def _numbered(table: pa.Table, together: bool) -> Runs:
    """Peers are the same request, unless both sides have each of their wordings, which pair better.

    Between workspaces, peers join if some run of each side has the same words.
    """
    ours, weight = (table[name].to_numpy() for name in ("ours", "weight"))
    words, peers, conversation = (
        pd.factorize(table[name].to_numpy())[0] for name in ("words", "peer_group", "conversation")
    )
    twice, count = Runs(ours, weight, words, conversation).shared(), len(table)
    if together:
        request = peers * (count + 1) + (words + 1) * (np.bincount(peers, ~twice) == 0)[peers]
    else:
        group, first = 2 * peers + ours, count + np.arange(2 * count)
        np.minimum.at(first, group[twice], words[twice])
        request = first[group]
    return Runs(ours, weight, pd.factorize(request)[0], conversation)


def newest_versions(scope: Scope) -> list[str]:
    """List the versions by when each first ran or, without times, was loaded; the newest first."""
    versions = scope.query(
        "select version from located where version is not null group by 1 "
        "order by min(start_time) desc, min(first_seq) desc"
    )
    return list(versions[0].to_pylist())


def common_source(*sides: Scope) -> Source:
    """Choose labels only if they cover enough of every side."""
    for side in sides:
        counts = side.query("select count(outcome), count(*) from traces")
        labelled, runs = (column[0].as_py() for column in counts.columns)
        if runs and (not labelled or labelled < side.snapshot.settings.min_labelled * runs):
            others = {outcome_source(one) for one in sides}
            return others.pop() if len(others) == 1 and "label" not in others else "rule"
    return "label"


def _metrics(design: Design, values: pa.Table, metrics: Sequence[Metric]) -> Iterator[Any]:
    for metric in metrics:
        column = values[metric.name].to_numpy()
        worse = 0 if metric.unit == "count" else metric.worse  # more calls may be more work done
        mirror = metric.name == "reach" and "failure_rate" in values.column_names
        if mirror and np.array_equal(1 - column, values["failure_rate"], equal_nan=True):
            continue
        if metric.name == "failure_rate" or not np.isnan(column).all():
            found = design.mean(column, binary=metric.unit == "share")
            yield "metric", metric.name, metric.title, metric.unit, worse, *found
            if metric.name == "latency":
                yield "metric", SLOW.name, SLOW.title, "ms", 1, *design.percentile(column, 0.95)


def _scenarios(runs: Runs, table: pa.Table, paired: bool) -> Iterator[Any]:
    """A change in one scenario can vanish in the total."""
    counts = table["scenario"].to_pandas().value_counts().head(_MOST_SCENARIOS)
    failed = table["failed"].to_numpy()
    for name in counts.index if len(counts) > 1 else ():
        inside = pc.equal(table["scenario"], name).fill_null(False).to_numpy().copy()
        if paired:
            inside[inside] = runs.take(inside).shared()
        found = Design(runs.take(inside), paired).mean(failed[inside], binary=True)
        yield "scenario", name, name, "share", 1, *found


def _findings(scope: Scope) -> pa.Table:
    found = judge.findings(scope).select(["trace_id", "code"])
    return query(
        "select trace_id, code as name, title from found join meanings using (code)",
        found=found,
        meanings=meanings(found, scope.snapshot.settings.checks),
    )


def _patterns(scope: Scope, fit: Fit) -> pa.Table:
    return query(
        "select trace_id, pattern_id as name, named.name as title "
        "from members join named using (pattern_id)",
        members=scope.restrict(fit.assignments()),
        named=fit.named("fine"),
    )


def _shares(design: Design, runs: pa.Table, kind: str, a: pa.Table, b: pa.Table) -> Iterator[Any]:
    """Compare the share of runs that have each ``name`` in the sides' tables. Ours come first."""
    sides = runs["trace_id"].filter(runs["ours"]), runs["trace_id"].filter(pc.invert(runs["ours"]))
    rows = [pc.index_in(had["trace_id"], ids) for had, ids in zip((a, b), sides, strict=True)]
    groups = query(
        "select name, min(title) as title, list(row) as rows from (from a union all from b) "
        "where row is not null group by 1 order by 1",
        a=a.append_column("row", rows[0].cast(pa.int64())),
        b=b.append_column("row", pc.add(rows[1].cast(pa.int64()), len(sides[0]))),
    )
    for name, title, own in zip(*groups.columns, strict=True):
        has = np.zeros(len(runs))
        has[own.values.to_numpy()] = 1
        found = design.mean(has, binary=True)
        found = found if has.sum() >= _RAREST else found._replace(error=np.nan)
        yield kind, name.as_py(), title.as_py(), "share", int(kind == "finding"), *found


def _tested(table: pd.DataFrame) -> pd.DataFrame:
    """Bonferroni's correction, by shares of the level, so that tests and intervals agree."""
    error, freedom, worse = (table.pop(name) for name in ("error", "freedom", "worse"))
    family = table.kind.mask((table.kind == "metric") & (table.name == "failure_rate"), table.name)
    share = family.map(_BUDGET) / error.notna().groupby(family).transform("sum")
    share = share.where(error.notna())
    difference = (table.value - table.baseline).round(12)
    margin = (-error * special.stdtrit(freedom, LEVEL * share / 2)).round(12)
    tail = special.stdtr(freedom, -difference.abs() / error.clip(lower=1e-300))
    p_value = (2 * tail / share).clip(upper=1)
    limit = np.where(table.unit == "share", 1, np.inf)
    changes = {
        "unknown": p_value.isna(),
        "none": p_value >= LEVEL,
        "worse": worse * difference > 0,
        "better": worse * difference < 0,
        "higher": difference > 0,
    }
    results = {
        "difference": difference,
        "low": np.maximum(difference - margin, -limit),
        "high": np.minimum(difference + margin, limit),
        "p_value": p_value,
        "change": np.select(list(changes.values()), list(changes), "lower"),
    }
    counts = {name: table.pop(name) for name in ("runs", "baseline_runs")}
    return table.assign(**results, **counts)


def _requests(ours: Scope, runs: pa.Table) -> pd.DataFrame:
    return to_frame(
        ours.query(
            f"""
            with counted as (
                select count(failed) filter (ours) as runs,
                    sum(failed) filter (ours)::int as failures,
                    count(failed) filter (not ours) as baseline_runs,
                    sum(failed) filter (not ours)::int as baseline_failures,
                    failures / runs - baseline_failures / baseline_runs as difference,
                    list(trace_id order by failed, nth) filter (ours and failed >= 0) as a,
                    list(trace_id order by failed, nth) filter (not ours and failed >= 0) as b
                from paired group by request having difference != 0
            ), shown as (
                select * exclude (a, b), if(difference > 0, a[-1], a[1]) as trace_id,
                    if(difference > 0, b[1], b[-1]) as baseline_id
                from counted
                qualify row_number() over (
                    partition by difference > 0 order by abs(difference) desc, runs desc, trace_id
                ) <= {_MOST_REQUESTS})
            select query, shown.* from shown join traces using (trace_id)
            order by difference desc, runs desc, trace_id
            """,
            paired=runs,
        )
    )
