"""Which patterns are new, growing, shrinking, split or gone."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab.patterns.model import Fit, Level
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_LEVEL = 0.01
_LEAST_RATIO = 1.5
_STRAGGLERS = 0.05  # of its share on the other side: a pattern below that is as good as absent
_ORDER = ("new", "split", "growing", "vanished", "shrinking", "steady")


def pattern_changes(scope: Scope, fit: Fit, level: Level, since: datetime | None) -> pd.DataFrame:
    """Compare each pattern's share of earlier and of recent traces, by Fisher's exact test."""
    members = fit.assignments(level).append_column("recent", fit.members["recent"])
    counts = to_frame(
        scope.query(
            f"""
            with sides as (
                select pattern_id, weight, {_recent(fit, since)} as late
                from members join traces using (trace_id))
            select pattern_id, count(*) filter (not late) as before,
                count(*) filter (late) as after,
                coalesce(sum(weight) filter (not late), 0) as share_before,
                coalesce(sum(weight) filter (late), 0) as share_after
            from sides group by 1
            """,
            members=members,
        )
    )
    totals = counts.drop(columns="pattern_id").sum()
    named = [fit.named(level), lost := fit.named(level, lost=True)]
    table = to_frame(pa.concat_tables(named)).merge(counts.dropna(), "left", on="pattern_id")
    table = table.fillna(dict.fromkeys(totals.index, 0)).astype({"before": int, "after": int})
    for side in ("share_before", "share_after"):
        table[side] /= totals[side] or np.nan
    table["p_value"] = _p_values(table, int(totals.before), int(totals.after))
    clear, before, after = table.p_value < _LEVEL, table.share_before, table.share_after
    conditions = {
        "split": table.split_from.notna(),
        "new": (table.before == 0) & (table.after > 0) & fit.members["recent"].to_numpy().any()
        | clear & (before < _STRAGGLERS * after),
        "vanished": table.pattern_id.isin(lost["pattern_id"].to_pylist())
        | clear & (after < _STRAGGLERS * before),
        "growing": clear & (after > _LEAST_RATIO * before),
        "shrinking": clear & (before > _LEAST_RATIO * after),
    }
    table.insert(2, "change", np.select(list(conditions.values()), list(conditions), "steady"))
    rank = table.change.map(_ORDER.index).sort_values(kind="stable").index
    return table.drop(columns=["description", "broad_id"]).loc[rank].reset_index(drop=True)


def _recent(fit: Fit, since: datetime | None) -> str:
    if since:
        return f"start_time >= '{since}'"
    if fit.members["recent"].to_numpy().any():
        return "recent"
    first, last = "min(start_time) over ()", "max(start_time) over ()"
    return f"start_time > {last} - least(interval 7 day, ({last} - {first}) / 2)"


def _p_values(table: pd.DataFrame, earlier: int, recent: int) -> np.ndarray:
    from scipy import stats

    if not (earlier and recent and len(table)):
        return np.ones(len(table))
    chance = stats.hypergeom(earlier + recent, recent, table.before + table.after)
    both_tails = 2 * np.minimum(chance.cdf(table.after), chance.sf(table.after - 1))
    return np.asarray(stats.false_discovery_control(np.minimum(both_tails, 1)))
