"""Which findings go with failure in this data, and which are noise."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.features.codes import describe
from agentlab.features.stage import with_ranks
from agentlab.judge.assessment import assessment
from agentlab.judge.verdicts import Source, outcomes
from agentlab.store.engine import query
from agentlab.store.scope import Scope

_LEVEL = 0.05
_FEWEST_REQUESTS = 5
#: A finding is noise once it is known to add less than this to the failure rate.
_NEGLIGIBLE = 0.2

_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("code", "title", "standing")),
        *((name, pa.int64()) for name in ("runs", "decisive", "on_failures", "on_successes")),
        *(
            (name, pa.float64())
            for name in ("failure_rate", "rate_on_failures", "rate_on_successes")
        ),
        *((name, pa.float64()) for name in ("effect", "effect_low", "effect_high", "p_value")),
        ("compared", pa.string()),
        ("source", pa.string()),
    ]
)
_STANDINGS = ("by rule", "holds", "unproven", "noise")

Floats = NDArray[np.float64]


def finding_summary(scope: Scope, source: Source | None = None) -> pa.Table:
    """Return one row for each code that was found, those that matter first.

    Returns
    -------
    pyarrow.Table
        ``runs`` with the finding, and in how many it is ``decisive``; its counts and rates on
        failures and on successes; its runs' ``failure_rate``; ``effect``, the failure
        rate that it adds, with an interval; ``compared``, which says whether that is among "peers"
        or, for want of them, "all runs"; ``p_value``, by Hochberg's correction; and ``standing``:
        "holds", "noise", "unproven", or "by rule" if the finding itself made the outcomes.
    """
    judged, source = outcomes(scope, source)
    found = scope.restrict(assessment(scope).read("findings", ["trace_id", "code", "decisive"]))
    marks = query(
        "select code, list(trace_id) as ranks, count(*) filter (decisive) as decisive from ("
        "select code, trace_id, bool_or(decisive) as decisive from found group by all) group by 1",
        found=with_ranks(found, judged["trace_id"]),
    )
    ranks, judged = np.flatnonzero(judged["failed"].is_valid()), judged.drop_null()
    failed, weight = (judged[name].to_numpy().astype(float) for name in ("failed", "weight"))
    group = np.unique(judged["peer_group"].to_numpy(), return_inverse=True)[1]
    rows: list[dict[str, Any]] = []
    for code, having, decisive in zip(*marks.columns, strict=True):
        has = np.isin(ranks, having.values.to_numpy()).astype(float)
        row: dict[str, Any] = {
            "code": code.as_py(),
            "runs": len(having),
            "decisive": decisive.as_py(),
        }
        row |= {"title": describe(row["code"], scope.snapshot.settings.checks).title}
        row |= _rates(has, failed, weight) | {"source": source}
        if source != "label" and row["decisive"]:
            row["standing"] = "by rule"
        elif source != "model":  # which reads the findings, and so cannot be their test
            row |= _effect(has, failed, weight, group)
        rows.append(row)
    _set_standings(rows)
    rows.sort(key=lambda r: (_STANDINGS.index(r["standing"]), -r["on_failures"], r["code"]))
    return pa.Table.from_pylist(rows, _SCHEMA)


def _rates(has: Floats, failed: Floats, weight: Floats) -> dict[str, Any]:
    def mean(values: Floats, among: Floats) -> float | None:
        return float(np.average(values, weights=weight * among)) if weight @ among else None

    return {
        "on_failures": int(has @ failed),
        "on_successes": int(has @ (1 - failed)),
        "failure_rate": mean(failed, has),
        "rate_on_failures": mean(has, failed),
        "rate_on_successes": mean(has, 1 - failed),
    }


def _effect(has: Floats, failed: Floats, weight: Floats, group: NDArray[np.intp]) -> dict[str, Any]:
    """Compare runs with and without a finding, within requests if enough have both."""
    marked, sizes = np.bincount(group, has), np.bincount(group)
    mixed = (marked > 0) & (marked < sizes)
    # Peers must speak for a fair part of the runs that have the finding.
    if mixed.sum() >= _FEWEST_REQUESTS and marked[mixed].sum() >= marked.sum() / 4:
        compared, strata, requests = "peers", group, int(mixed.sum())
    else:
        compared, strata = "all runs", np.zeros_like(group)
        requests = int(min((marked > 0).sum(), (marked < sizes).sum()))
    if requests < _FEWEST_REQUESTS or failed.min() == failed.max():
        return {}
    return _slope(has, failed, weight, strata, group, requests) | {"compared": compared}


def _slope(
    has: Floats,
    failed: Floats,
    weight: Floats,
    strata: NDArray[np.intp],
    group: NDArray[np.intp],
    requests: int,
) -> dict[str, float]:
    """Regress failure on the finding within strata, with errors clustered by request.

    Written out because a dummy for each of 100,000 requests is too much for statsmodels.
    """
    from scipy.stats import t

    totals = np.maximum(np.bincount(strata, weight), 1e-12)
    x, y = (v - (np.bincount(strata, weight * v) / totals)[strata] for v in (has, failed))
    spread = max(float(weight @ x**2), 1e-12)
    effect = float(weight @ (x * y)) / spread
    clustered = np.sum(np.bincount(group, weight * x * (y - effect * x)) ** 2)
    # A few runs that all ended alike have no spread, so unrelated outcomes set the least error.
    rate = np.average(failed, weights=weight)
    pooled = rate * (1 - rate) if not strata.any() else np.average(y**2, weights=weight)
    variance = max(clustered * requests / (requests - 1), pooled * np.sum((weight * x) ** 2), 1e-12)
    error = float(np.sqrt(variance)) / spread
    margin = float(t.isf(_LEVEL / 2, requests - 1)) * error
    return {
        "effect": effect,
        "effect_low": max(-1, effect - margin),
        "effect_high": min(1, effect + margin),
        "p_value": float(2 * t.sf(abs(effect) / error, requests - 1)),
    }


def _set_standings(rows: list[dict[str, Any]]) -> None:
    from statsmodels.stats.multitest import multipletests

    tested = [row for row in rows if "p_value" in row]
    raw = [row["p_value"] for row in tested]
    corrected = multipletests(raw, method="simes-hochberg")[1] if raw else ()
    for row, p_value in zip(tested, corrected, strict=True):
        row["p_value"] = float(p_value)
        if p_value < _LEVEL and row["effect"] > 0:
            row["standing"] = "holds"
        elif row["effect_high"] < _NEGLIGIBLE and row["effect_low"] <= 0:
            row["standing"] = "noise"
    for row in rows:
        row.setdefault("standing", "unproven")
