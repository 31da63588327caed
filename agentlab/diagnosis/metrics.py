"""Volume, outcomes, latency, tokens and cost, by any dimension and period."""

import re
from collections.abc import Sequence
from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.diagnosis.breakdown import RATE
from agentlab.diagnosis.causes.runs import Floats
from agentlab.diagnosis.measures import METRICS, TOOL_CALL, model_sql, select
from agentlab.errors import AgentlabError
from agentlab.judge.rates import intervals
from agentlab.judge.verdicts import Source, outcome_source
from agentlab.store.engine import literal, query
from agentlab.store.frames import to_frame
from agentlab.store.retention import stored_totals
from agentlab.store.scope import Scope

#: What daily totals can be split by.
KEPT = ("agent", "version", "scenario")
PERCENTILES = (50, 95, 99)
_AMOUNTS = ("input_tokens", "output_tokens", "cached_tokens", "cost")
_MEASURED = ("duration_ms", *_AMOUNTS)
_MOST_ROWS = 50_000
_FIELDS = {
    **{name: name for name in (*KEPT, "user_id", "conversation_id", "outcome", "path")},
    "verdict": "signals.verdict",
    "pattern_id": "(select pattern_id from patterns p where p.trace_id = traces.trace_id)",
}
_STEPS = {"tool": TOOL_CALL, "model": "kind = 'llm' or coalesce(cost, input_tokens) is not null"}
_UNITS = {"minute": "m|mins?|t", "hour": "h", "day": "d", "week": "w", "month": "mo|me|ms"}

# A part is a run, or some expired runs that were alike, or one call. Its amounts are per run or
# call. A run that made several calls has its `runs` and its outcome on only one of them.
_RUN = f"""1 as runs, 0 as expired, weight, failed, judgement, errors > 0 as erred,
    duration_ms, {", ".join(_AMOUNTS)},
    hash(coalesce(conversation_id, request, trace_id)) as cluster"""
_CALL = f"""
    select r.* replace (nth = 1 as runs, if(nth = 1, failed, null) as failed,
        if(nth = 1, judgement, null) as judgement, status = 'error' as erred,
        s.duration_ms as duration_ms, {", ".join(f"s.{name} as {name}" for name in _AMOUNTS)},
        called as {{key}})
    from (select *, {{called}} as called,
            row_number() over (partition by hash(trace_id, called)) as nth
        from steps s where {{which}}) s
    join run_parts r using (trace_id)
"""
# Latencies are kept to within 1%, so that percentiles can still be read.
_MEANS = ", ".join(f"weighted_avg(parts.{n}, parts.weight) as {n}" for n in _MEASURED)
_TOTALS = f"""
    select date_trunc('day', start_time) as start_time, {", ".join(KEPT)}, outcome, failed,
        judgement, {{source}} as source, erred, count(*) as runs, sum(parts.weight) as weight,
        {_MEANS}
    from parts group by 1, {", ".join(KEPT)}, outcome, failed, judgement, erred,
        round(100 * ln(1 + greatest(parts.duration_ms, 0))),
        {", ".join(f"parts.{name} is null" for name in _MEASURED)}
"""
_SUMS = f"""
    sum(runs::bigint) as traces, sum(weight * (runs::bigint > 0)::int) as volume,
    sum(weight) as calls,
    coalesce(sum(runs::bigint) filter (failed is not null), 0) as judged,
    coalesce(sum(runs::bigint) filter (failed), 0) as failures,
    weighted_avg(({METRICS["reach"].sql})::int, weight) as reach,
    coalesce(sum(runs::bigint) filter (judgement is null), 0) as unknown,
    weighted_avg(erred::int, weight) as error_rate,
    weighted_avg(duration_ms, weight) as latency_mean_ms,
    {", ".join(f"sum(weight * parts.{name}) as {name}" for name in _AMOUNTS)},
    sum(weight * parts.cost) / sum(weight * (runs::bigint > 0)::int) filter (parts.cost is not null)
        as cost_per_run,
    count(*) filter (parts.cost is null and parts.input_tokens > 0) as unpriced,
    sum(expired) as expired
"""
_LATENCY = tuple(f"latency_p{percentile}_ms" for percentile in PERCENTILES)
COLUMNS = (
    *("traces", "volume", "calls", "judged", "failures", *RATE, "source", "reach", "unknown"),
    *("error_rate", "latency_mean_ms", *_LATENCY),
    *(*_AMOUNTS, "cost_per_run", "unpriced", "expired"),
)


def metrics(
    scope: Scope, by: Sequence[str], every: str | timedelta | None, source: Source | None = None
) -> pd.DataFrame:
    """Return the COLUMNS for each combination of the keys, after those keys and ``period``."""
    keys = dict(_key(scope, name) for name in by)
    if every is not None:
        keys["period"] = f"time_bucket({period_length(every)}, start_time)"
    places = [f"k{place}" for place in range(len(keys))]
    keyed = dict(zip(places, keys.values(), strict=True))
    totals = stored_totals(scope.snapshot)
    if totals and not source and not scope.whole.count():
        source = totals["source"][-1].as_py()
    source = source or outcome_source(scope)
    parts = _parts(scope, keyed, source)
    finer = every is not None and not re.search("day|week|month", keys["period"])
    if totals and not finer and set(by) <= set(KEPT):
        parts = _with_totals(scope, parts, totals, keyed, source)
    table = _summed(parts, places).assign(source=source)
    calls = any(sql in _STEPS for sql in keys.values())
    dropped = {"calls": not calls, "expired": not table.expired.any()}
    columns = [*places, *(name for name in COLUMNS if not dropped.get(name))]
    return table[columns].rename(columns=dict(zip(places, keys, strict=True)))


def daily_totals(scope: Scope) -> pa.Table:
    """Sum up runs into what :func:`metrics` needs of them once they are gone."""
    source = outcome_source(scope)
    parts = select(scope, f"start_time, {', '.join(KEPT)}, outcome, {_RUN}", source)
    return query(_TOTALS.format(source=literal(source)), parts=parts)


def capabilities(scope: Scope, by: str) -> pd.DataFrame:
    """Score each value of a dimension from 0 to 1, higher being better, where the data allows.

    ``speed`` and ``thrift`` are the best row's latency and cost over the row's own.
    """
    name, key = _key(scope, by)
    if key in _STEPS:
        raise AgentlabError(f"by cannot be {by!r}, as a run may have several; use metrics(by=...).")
    scores = {
        "success": "1 - failed::int",
        "reliability": f"1 - ({METRICS['error_rate'].sql})::int",
        **{name: METRICS[name].sql for name in ("grounding", "coverage", "coherence")},
        "speed": METRICS["latency"].sql,
        "thrift": METRICS["cost"].sql,
    }
    means = ", ".join(f"weighted_avg({sql}, weight) as {score}" for score, sql in scores.items())
    rest = "group by 1 order by 2 desc, 1"
    table = to_frame(select(scope, f"{key} as key, count(*) as traces, {means}", rest=rest))
    for amount in ("speed", "thrift"):
        table[amount] = (table[amount].min() / table[amount]).mask(table[amount] == 0, 1)
    return table.rename(columns={"key": name})


def _key(scope: Scope, name: str) -> tuple[str, str]:
    """Return the column's name and its SQL, which is the bare word for a tool or a model."""
    if (field := "pattern_id" if name == "pattern" else name) in _FIELDS:
        return field, f"({_FIELDS[field]})"
    tags = scope.whole.query("select distinct unnest(map_keys(tags)) from traces")[0].to_pylist()
    tag = re.sub(r"^tags(?:\['(.*)'\]|\.(.*))$", r"\1\2", name) if name not in tags else name
    if tag in tags or (name not in _STEPS and not scope.whole.count()):
        return f"tags.{tag}" if tag in (*COLUMNS, "period") else tag, f"tags[{literal(tag)}]"
    if name not in _STEPS:
        known = ", ".join([*_FIELDS, *_STEPS, *sorted(tags)[:30]])
        raise AgentlabError(f"by cannot be {name!r}; use one of {known}.")
    return name, name


def period_length(every: str | timedelta) -> str:
    """Spell the length of a period in SQL."""
    seconds = int(every.total_seconds()) if isinstance(every, timedelta) else 0
    text = f"{seconds // 60}min" if seconds else re.sub("M$", "mo", str(every)).lower()
    for unit, short in _UNITS.items():
        if match := re.fullmatch(rf"([1-9]\d{{0,6}})? ?(?:{short}|{unit}s?)", text.strip()):
            count, each = int(match[1] or 1), {"minute": 1440, "hour": 24}.get(unit)
            whole = each and not count % each
            return f"interval {count // each} day" if each and whole else f"interval {count} {unit}"
    raise AgentlabError(f"every cannot be {every!r}; use a length like '15m', '1h', '1d' or '1w'.")


def _parts(scope: Scope, keys: dict[str, str], source: Source) -> pa.Table:
    called = {place: sql for place, sql in keys.items() if sql in _STEPS}
    if len(called) > 1:
        raise AgentlabError("by cannot hold both 'tool' and 'model'; ask for each in turn.")
    columns = "".join(f", {'null' if p in called else sql} as {p}" for p, sql in keys.items())
    parts = select(scope, _RUN + columns + ", trace_id" * bool(called), source)
    for place, word in called.items():
        name = model_sql(scope) if word == "model" else "coalesce(name, kind)"
        sql = _CALL.format(key=place, called=name, which=_STEPS[word])
        parts = scope.query(sql, run_parts=parts)
    return parts


def _with_totals(
    scope: Scope, parts: pa.Table, totals: pa.Table, keys: dict[str, str], source: Source
) -> pa.Table:
    """Add the expired runs, unless the filter asks what is no longer known of them."""
    where = " and ".join(f"({condition}\n)" for condition in scope.filter.conditions) or "true"
    known = f"select start_time, {', '.join(KEPT)}, outcome, runs as n from totals"
    judged = f"if(source = {literal(source)}, columns('^(failed|judgement)$'), null) as '\\1'"
    if source == "label":
        judged = "outcome = 'failure' as failed, outcome as judgement"
    try:
        passes = query(f"select coalesce({where}, false) from ({known})", totals=totals)[0]
    except (duckdb.BinderException, duckdb.CatalogException):
        return parts
    return query(
        f"""from parts union all by name
        select runs, runs as expired, weight, {judged}, erred, duration_ms, {", ".join(_AMOUNTS)}
            {"".join(f", {sql} as {place}" for place, sql in keys.items())}
        from totals where {scope.filter.ids is None}""",
        parts=parts,
        totals=totals.filter(passes),
    )


def _summed(parts: pa.Table, keys: list[str]) -> pd.DataFrame:
    listed = ", ".join(keys)
    grouping = f"group by {listed} order by {listed}" if keys else "having count(*) > 0"
    table = query(f"select {listed}{',' * bool(keys)} {_SUMS} from parts {grouping}", parts=parts)
    if table.num_rows > _MOST_ROWS:
        raise AgentlabError(
            f"That would be {table.num_rows:,} rows, and the limit is {_MOST_ROWS:,}; use a longer "
            "period or fewer dimensions, or sql()."
        )
    same = " and ".join(f"parts.{key} is not distinct from groups.{key}" for key in keys)
    rows = query(
        "select nth, weight, cluster, runs::bigint as runs, failed::double as failed, duration_ms "
        f"from parts join groups on {same or 'true'} order by nth, duration_ms",
        parts=parts,
        groups=table.append_column("nth", pa.arange(0, len(table))).select([*keys, "nth"]),
    )
    more = np.hstack([_rates(rows, len(table)), _percentiles(rows, len(table))])
    return pd.concat([to_frame(table), pd.DataFrame(more, columns=RATE + _LATENCY)], axis=1)


def _rates(rows: pa.Table, groups: int) -> Floats:
    """Expired runs count one by one, as it is no longer known which were related."""
    runs = rows["runs"].to_numpy()
    columns = (rows["failed"], rows["weight"], rows["cluster"].fill_null(0), rows["nth"])
    failed, weight, cluster, nth = (np.repeat(column.to_numpy(), runs) for column in columns)
    cluster = np.where(cluster, cluster, np.arange(len(cluster), dtype=cluster.dtype))
    return intervals(failed, weight / np.repeat(runs, runs), cluster, nth, groups)


def _percentiles(rows: pa.Table, groups: int) -> Floats:
    """Read them from sorted rows, interpolating in the groups whose weights are all alike."""
    known = rows.filter(pc.is_valid(rows["duration_ms"]))
    nth, values, weight = (known[name].to_numpy() for name in ("nth", "duration_ms", "weight"))
    edges, levels = np.searchsorted(nth, np.arange(groups + 1)), np.divide(PERCENTILES, 100)
    start, end, mass = edges[:-1, None], edges[1:, None], np.r_[0, np.cumsum(weight)]
    reached = (mass[start] + levels * (mass[end] - mass[start])) * (1 - 1e-12)
    uneven = np.bincount(nth, weight != weight[edges[nth]], groups)[:, None] > 0
    places = np.where(uneven, mass[1:].searchsorted(reached), start + levels * (end - start - 1))
    found = np.interp(places, np.arange(len(values) + 1), np.r_[values, 0])
    return np.where(end > start, found, np.nan)
