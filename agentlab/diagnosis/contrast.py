"""What failed runs have that healthy runs do not."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from agentlab.diagnosis.causes.dimensions import encoded
from agentlab.diagnosis.causes.runs import DAY, Floats, Mask, dot
from agentlab.diagnosis.facts import Facts
from agentlab.store.frames import to_frame

FALSE_DISCOVERIES = 0.05


def contrast(facts: Facts, runs: pa.Table) -> pd.DataFrame:
    """Compare how often each fact holds in failed and in healthy runs, largest gap first.

    ``clear`` marks gaps that survive a correction for the number of facts of their kind. The
    table is empty unless there are runs of both sorts. Its index is the facts' numbers.
    """
    from scipy import stats

    outcome, weight = runs["failed"].cast(pa.float64()).to_numpy(), runs["weight"].fill_null(0)
    sides = outcome == 1, outcome == 0
    failed, healthy = (max(side.sum(), 1) for side in sides)
    f, h = (mass / (mass.sum() or 1) for mass in (weight.to_numpy() * side for side in sides))
    table = to_frame(facts.about).assign(
        failures=facts.sums(sides[0]).astype(int),
        healthy=facts.sums(sides[1]).astype(int),
        of_failed=facts.sums(f),
        of_healthy=facts.sums(h),
    )
    gap = table.of_failed - table.of_healthy
    # With few runs the variance by request is itself unsure, so the plain one is its floor.
    pooled = (table.failures + table.healthy) / (failed + healthy)
    floor = np.maximum(pooled * (1 - pooled) * (1 / failed + 1 / healthy), 1e-12)
    variance = np.maximum(_variance(facts, encoded(runs["peer_group"])[1], f, h), floor)
    table = table.assign(gap=gap, p_value=2 * stats.norm.sf(np.abs(gap) / np.sqrt(variance)))
    table = table[(pooled > 0) & all(side.any() for side in sides)]
    p_values = table.p_value.groupby(table.kind).transform(stats.false_discovery_control)
    table = table.assign(p_value=p_values, clear=p_values < FALSE_DISCOVERIES)
    return table.sort_values("gap", key=lambda gaps: -gaps.abs().round(12), kind="stable")


def drawn(sides: list[Mask], most: int) -> Mask:
    """Mark at most so many runs of each side, at random."""
    random, marked = np.random.default_rng(0), np.zeros(len(sides[0]), bool)
    for rows in map(np.flatnonzero, sides):
        marked[random.choice(rows, min(most, len(rows)), replace=False)] = True
    return marked


def _variance(facts: Facts, request: np.ndarray, f: Floats, h: Floats) -> Floats:
    """Give the variance of each gap in shares, with each request's runs as one observation."""
    a, b, (rf, rh) = facts.sums(f), facts.sums(h), (np.bincount(request, x) for x in (f, h))
    places = facts.fact, request[facts.row]
    x = sparse.csr_array(((f - h)[facts.row], places), (len(facts.about), len(rf)))
    around = a**2 * dot(rf, rf) + b**2 * dot(rh, rh) - 2 * a * b * dot(rf, rh)
    return np.asarray(x.power(2).sum(axis=1) - 2 * a * (x @ rf) + 2 * b * (x @ rh) + around)


def beyond_timing(facts: Facts, runs: pa.Table, gaps: pd.DataFrame) -> pd.DataFrame:
    """Unmark the fields' values that fail no more than other runs of the same days.

    A version that came out in a bad week would otherwise take the blame for it.
    """
    days, day = encoded(pc.divide(runs["start_time"].cast(pa.int64()), DAY * 10**6))
    dated = (day < len(days)) & np.asarray(runs["failed"].is_valid())
    failed = runs["failed"].fill_null(False).to_numpy() * dated
    usual = dated * (np.bincount(day, failed) / np.maximum(np.bincount(day, dated), 1))[day]
    own = facts.of_kind("dimension")
    excess, chance = own.sums(failed - usual), np.sqrt(own.sums(usual * (1 - usual)))
    timing = (own.sums(dated) > 0) & (np.abs(excess) <= 2 * chance)
    return gaps.assign(clear=gaps.clear & ~timing[gaps.index])
