"""What came with a change: errors, findings, releases and shifts in the traffic."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.cube import cube_of
from agentlab.diagnosis.causes.investigation import Investigation
from agentlab.diagnosis.causes.runs import DAY
from agentlab.diagnosis.causes.words import TIME, in_words, timestamp
from agentlab.features.codes import describe
from agentlab.loaders.redaction import PSEUDONYM
from agentlab.store.engine import literal
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

#: The parts of a message that vary from run to run, in the order in which they are masked.
_VARYING = {
    r"\s+": " ",
    r"[a-z][a-z0-9+.-]*://\S+": "<url>",
    PSEUDONYM: "<id>",
    r"""(^|[\s:=(\[])(?:'[^']*'|"[^"]*")([\s,.;)\]}]|$)""": r"\1<text>\2",
    # An HTTP status says which error it is, so it is hidden from the next masks for a while.
    r"(?i)(^|: |http |status[ =:]*|code[ =:]*|error |returned )([45])(\d)(\d)\b([^.\w]|\.?$)": (
        r"\1Q_\2_\3_\4_Q\5"
    ),
    r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b|\b[0-9a-f]{12,}\b": "<id>",
    r"#?\b[A-Za-z][\w-]*\d\d[\w-]*|\b\d+[A-Za-z]+\d\w*": "<id>",
    r"\b\d+(?:[.,:/T-]\d+)*": "<n>",
    r"Q_(\d)_(\d)_(\d)_Q": r"\1\2\3",
}
_GROUPED = """
    with things as ({things}), totals as (
        select sum(weight) filter (not late) as early_total, sum(weight) filter (late) as late_total
        from sides)
    select {keys}, count(*) filter (not late) as runs_before, count(*) filter (late) as runs,
        coalesce(sum(weight) filter (not late), 0) / early_total as before,
        coalesce(sum(weight) filter (late), 0) / late_total as after,
        arg_max(trace_id, (late, first_seq)) as example
    from things join (select trace_id, first_seq from located) using (trace_id)
    join sides using (first_seq), totals
    group by {keys}, early_total, late_total order by after - coalesce(before, 0) desc, {keys}
"""
DRAWN = 6  # slices in a timeline
_CHANGES = ("dimension", "value", "change", "time", "share_before", "share_after")
_PERIODS = np.array([1 / 1440, 1 / 288, 1 / 96, 1 / 24, 1 / 8, 1 / 4, 1 / 2, 1, 7, 28]) * DAY


def error_templates(scope: Scope, found: Investigation) -> pd.DataFrame:
    """Group errors by step and by message, with what varies masked. The most grown come first."""
    template = "left(error, 300)"
    for shape, mask in _VARYING.items():
        template = f"regexp_replace({template}, {literal(shape)}, {literal(mask)}, 'g')"
    errors = f"""
        with failed as materialized (
            select trace_id, kind, coalesce(name, model, kind) as name, coalesce(error, '') as error
            from steps where status = 'error' and not inherited)
        select distinct trace_id, kind, name, template from failed join (
            select error, trim({template}) as template from (select distinct error from failed)
        ) using (error)"""
    return _grouped(scope, found, errors, "kind, name, template")


def finding_shifts(scope: Scope, found: Investigation) -> pd.DataFrame:
    """Count the runs with each finding on both sides. The most grown come first."""
    things = "select distinct trace_id, code from found"
    table = _grouped(scope, found, things, "code", found=judge.findings(scope.whole))
    checks = scope.snapshot.settings.checks
    table.insert(1, "title", [describe(code, checks).title for code in table.code])
    return table


def other_changes(found: Investigation) -> pd.DataFrame:
    """List the values that appeared, vanished, grew or shrank, those nearest the start first.

    ``time`` is when one was first or last seen.
    """
    rows = _changes(found) if len(found.baseline) and len(found.current) else ()
    table = pd.DataFrame(rows, columns=_CHANGES).astype({"time": TIME})
    table = table.iloc[np.argsort(-abs(table.share_after - table.share_before), kind="stable")]
    if start := found.start_time:
        table = table.sort_values("time", key=lambda times: abs(times - start), kind="stable")
    return table.reset_index(drop=True)


def _changes(found: Investigation) -> Iterator[tuple[Any, ...]]:
    runs, split = found.baseline + found.current, len(found.baseline)
    mass = runs.weight * runs.weight.sum() / (runs.weight @ runs.weight)
    cube = cube_of(runs.dimensions, mass[:, None], np.array([0, split, len(runs)]))
    sums = cube.sums[0, : len(cube.singles) + 1]
    shares, gains = sums / sums[0], st.shift_of_shares(sums)
    gains /= max(1, st.lopsidedness(runs.conversation, *np.split(np.arange(len(runs)), [split])))
    # A value that came or went near the start may have some runs on the other side.
    lately, long_ago = np.median(found.baseline.time), np.median(found.current.time)
    for term, (was, share), gain in zip(cube.singles, shares[1:], gains[1:], strict=True):
        if st.tail(gain, 2 * len(gains)) < 0.01 and max(was, share) > 1.25 * min(was, share):
            times = runs.time[runs.within((term,))]
            change, time = "grew" if share > was else "shrank", np.nan
            if not was or (times[0] > lately and share > was):
                change, time = "appeared", times[0]
            elif not share or (times[-1] < long_ago and share < was):
                change, time = "vanished", times[-1]
            yield *runs.named((term,)).popitem(), change, timestamp(time), was, share


def timeline(found: Investigation) -> pd.DataFrame:
    """Return the metric of the first slices, and of the other runs, period by period.

    A slice's periods are cut at its start, and ``period`` is the mean time of their runs.
    """
    runs = found.baseline + found.current
    runs = runs.take(np.isfinite(runs.time))
    names = [in_words(runs.named(cause.terms)) for cause, _ in found.causes[:DRAWN]]
    masks = [runs.within(cause.terms) for cause, _ in found.causes[:DRAWN]]
    starts = dict(zip(names, (cause.start for cause, _ in found.causes), strict=False))
    # As many periods as leave some runs of a slice in each.
    count = np.clip(np.median([mask.sum() for mask in masks] or [len(runs)]) / 20, 10, 60)
    wanted = np.ptp(runs.time) / count if len(runs) else 0
    length = _PERIODS[min(np.searchsorted(_PERIODS, wanted * 0.7), len(_PERIODS) - 1)]
    rest = ~np.any([np.zeros(len(runs), bool), *masks], axis=0)
    parts = []
    for name, mask in zip(
        [*names, "other runs" if names else "all runs"], [*masks, rest], strict=True
    ):
        start = starts.get(name, np.nan)
        edge = 0 if np.isnan(start) else start
        which = np.unique((runs.time[mask] - edge) // length, return_inverse=True)[1]
        weight = runs.weight[mask]
        value = np.bincount(which, weight * runs.value[mask]) / np.bincount(which, weight)
        period = pd.to_datetime(
            np.bincount(which, runs.time[mask]) // np.bincount(which), unit="s", utc=True
        )
        parts.append({"name": name, "period": period, "value": value, "runs": np.bincount(which)})
    return pd.concat(map(pd.DataFrame, parts), ignore_index=True).drop_duplicates(
        ["name", "period"]
    )


def _grouped(
    scope: Scope, of: Investigation, things: str, keys: str, **tables: pa.Table
) -> pd.DataFrame:
    runs = of.baseline.bare() + of.current.bare()
    late = np.arange(len(runs)) >= len(of.baseline)
    sides = pa.table({"first_seq": runs.seq, "weight": runs.weight, "late": late})
    sql = _GROUPED.format(things=things, keys=keys)
    return to_frame(scope.whole.query(sql, sides=sides, **tables))
