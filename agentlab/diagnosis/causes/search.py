"""Finding the slices whose rate changed, one after another.

A scan of all slices and periods shows that something changed, by comparing each slice with its
own past. That is a safe test but a blunt one, so the slice is then chosen afresh, by how well it
tells the period's runs apart. Its runs are set aside, and the search goes on.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.cube import Cube, count_slices, cube_of
from agentlab.diagnosis.causes.runs import Floats, Indices, Runs, Slice
from agentlab.diagnosis.causes.series import FEW, LEAP, Question, Series, Window

_TRIED = 8  # candidates at each stage
_CELLS = 400_000  # slices times periods
_PERIODS = 240
# Overlapping periods are far from separate tests. benchmarks/monitoring.py measures what is left.
_PERIODS_A_TEST = 4
_FEWEST = 3  # conversations


@dataclass(frozen=True)
class Cause:
    """A slice in which a metric changed.

    Attributes
    ----------
    kind
        "rate" if its runs changed; "new" if it has no past and differs from the runs around it;
        "mix" if only its share of the traffic changed.
    start, end
        In seconds. The end is infinite while it lasts.
    past, runs
        The runs that were compared.
    expected
        The metric of ``runs`` had nothing changed.
    also
        Other names for much the same runs.
    """

    terms: Slice
    kind: Literal["rate", "new", "mix"]
    start: float
    end: float
    p_value: float
    past: Runs
    runs: Runs
    expected: float
    also: tuple[Slice, ...] = ()

    @property
    def excess(self) -> float:
        """How far the metric of its runs is from what was expected."""
        return self.runs.mean() - self.expected


class _Lead(NamedTuple):
    terms: Slice
    window: Window
    tests: float  # how many like it were tried


def search(runs: Runs, question: Question, most: int) -> list[Cause]:
    """Return the causes of change among runs that all have a value."""
    causes: list[Cause] = []
    parts = [runs]
    while parts and len(causes) < most:
        runs = parts.pop()
        if len(runs) < max(FEW, question.split or 0) + _FEWEST or np.ptp(runs.value) == 0:
            continue
        if found := _find(Series(runs, question)):
            # Setting runs aside disturbs the slices that shared them, so later causes need more.
            question = question if causes else replace(question, level=question.level / 5)
            cause, rows = found
            causes.append(cause)
            # A change in most of the traffic is the new normal, within which more can go wrong.
            if question.split is None and 2 * len(rows) > rows[-1] - rows[0]:
                parts.append(cause.runs)
            runs = replace(runs, strata=(*runs.strata, runs.within(cause.terms).astype(np.int32)))
            parts.append(runs.take(np.delete(np.arange(len(runs)), rows)))
    return causes


def _find(series: Series) -> tuple[Cause, Indices] | None:
    level, moving = series.question.level, series.question.split is None
    columns = st.moments(series.left, series.mass)
    edges = _edges(series)
    cube = cube_of(series.runs.dimensions, columns, edges)
    for lead in _scan(series, cube, edges):
        gain, doubt = series.test(*series.sides(lead.terms, lead.window)[:2])
        if (p_value := st.tail(gain, lead.tests)) < level:
            break
    else:
        return None
    terms, window, _ = lead
    also: tuple[Slice, ...] = ()
    for _ in range(2 if moving else 1):
        ranked = _ranked(series, terms, window, doubt, None if moving else cube)
        tried = window
        for candidate in [*ranked[:_TRIED], terms]:
            dated = series.dated(candidate, window) if moving else window
            own = series.test(*series.sides(candidate, dated)[:2])[0]
            if st.tail(own, lead.tests) < level or own > 0.6 * gain:
                terms, window = candidate, dated
                break
        terms, *others = _synonyms(series.runs, terms, window, ranked)
        also = tuple(others)
        if (
            abs(window.start - tried.start) + abs(window.end - tried.end)
            < (tried.end - tried.start) / 10
        ):
            break
    before, after, _ = series.sides(terms, window)
    if len(np.unique(series.runs.conversation[after])) < _FEWEST:
        return None
    p_value = min(p_value, st.tail(series.test(before, after)[0], lead.tests))
    return _cause(series, terms, window, p_value, also), after


def _cause(
    series: Series, terms: Slice, window: Window, p_value: float, also: tuple[Slice, ...]
) -> Cause:
    before, after, new = series.sides(terms, window)
    runs, question = series.runs, series.question
    early, late = (np.average(series.expected[r], weights=runs.weight[r]) for r in (before, after))
    shift, usual = question.sign * (late - early), runs.mean(before)
    expected = usual * np.exp(shift) if question.metric.skewed else np.clip(usual + shift, 0, 1)
    start = runs.time[window.start]
    if question.split is not None:
        start = runs.time[series.dated(terms, window).start] if series.sequential else np.nan
    end = runs.time[window.end] if window.end < len(runs) else np.inf
    kind: Literal["new", "rate"] = "new" if new else "rate"
    return Cause(
        terms, kind, start, end, p_value, runs.take(before), runs.take(after), expected, also
    )


def _edges(series: Series) -> Indices:
    """Cut the rows into periods of as many runs each, and finer ones towards the present."""
    count, split = len(series.runs), series.question.split
    if split is not None:
        return np.array([0, split, count])
    most = np.clip(_CELLS // count_slices(series.runs.dimensions), 12, _PERIODS)
    periods = int(np.clip(count // 30, 4, most))
    recent = count / periods / 2 ** np.arange(1, 10)
    cuts = np.r_[np.linspace(0, count, periods + 1), count - recent[recent >= FEW]]
    return np.unique(cuts.astype(np.intp))


def _windows(series: Series, edges: Indices) -> NDArray[np.intp]:
    """List the periods to try, as places in the edges: base, start and end."""
    last = len(edges) - 1
    starts = np.flatnonzero(edges[:-1] >= series.earliest)
    spans = [(starts, np.full(len(starts), last))]
    for length in 2 ** np.arange(int(np.log2(last))):
        some = starts[:: max(1, length // 3)]
        spans.append((some[some + length < last], some[some + length < last] + length))
    start, end = np.concatenate(spans, axis=1)
    base = np.searchsorted(edges, series.base_of(edges[start]), "right") - 1
    return np.array([base, start, end])


def _candidates(
    series: Series, cube: Cube, windows: NDArray[np.intp]
) -> tuple[Indices, Indices, Floats]:
    """Return the slices and windows that show some rise, and the evidence for each."""
    base, start, end = windows
    sums = np.zeros((3, cube.sums.shape[2] + 1, cube.sums.shape[1]))
    np.cumsum(cube.sums.transpose(0, 2, 1), axis=1, out=sums[:, 1:])
    # The full test is dear, so it is kept for what is two standard errors up, or has no past.
    rough = sums[:2].astype(np.float32)
    mass, total = rough[:, end] - rough[:, start]
    past, past_total = rough[:, start] - rough[:, base]
    noise = 4 * st.ratio(sums[2, -1], sums[0, -1]).astype(np.float32)
    both, gap = mass * past, total * past - past_total * mass
    up = (gap > series.question.least * both) & (gap * gap > noise * both * (mass + past))
    # What a slice's past would hold had its share been the same. A new one borrows that much.
    owed = (mass * (past[:, :1] / mass[:, :1]) - LEAP * past) * ~cube.tools
    span, place = np.nonzero(up | ((owed > FEW) & (total * past[:, :1] > past_total[:, :1] * mass)))
    kin = cube.parents[place].T
    sizes = np.where(past[span, kin] >= FEW, past[span, kin], np.inf)
    parent = np.where(np.isfinite(sizes.min(0)), kin[sizes.argmin(0), np.arange(len(span))], 0)
    after, before, lent = (
        sums[:, last[span], of] - sums[:, first[span], of]
        for first, last, of in ((start, end, place), (base, start, place), (base, start, parent))
    )
    before += lent * np.clip(st.ratio(owed[span, place], lent[0]), 0, 1)
    return place, span, st.evidence(before, after, series.left.max(), series.floor)


def _scan(series: Series, cube: Cube, edges: Indices) -> Iterator[_Lead]:
    """Yield the slices whose best periods stand out most, as if all runs were independent."""
    windows = _windows(series, edges)
    place, span, gain = _candidates(series, cube, windows)
    # Half of the chance of a false alarm goes to changes that last, of which there are fewer.
    lasting = windows[2] == len(edges) - 1
    periods = np.where(lasting, lasting.sum(), (~lasting).sum()) * 2 / _PERIODS_A_TEST
    tests = 3 * cube.rivals[place] * np.maximum(1, periods[span])
    chance = special.log_ndtr(-np.sqrt(2 * np.maximum(gain, 0))) + np.log(tests)
    # The test of a slice by itself is a little sharper, so near misses get one too.
    order = np.flatnonzero(chance < np.log(series.question.level) + 3)
    order = order[np.argsort(chance[order], kind="stable")]
    for best in order[np.sort(np.unique(place[order], return_index=True)[1])][: 2 * _TRIED]:
        window = Window(*map(int, edges[windows[:, span[best]]]))
        yield _Lead(cube.terms(place[best]), window, tests[best])


def _ranked(
    series: Series, found: Slice, window: Window, doubt: float, cube: Cube | None
) -> list[Slice]:
    """Rank slices by the likelihood of a window's runs, were that slice where they changed."""
    expected, left = series.expected, series.left
    if cube is None:
        expected, left = series.fitted(slice(window.base, window.start))
    columns = np.column_stack([series.mass, series.mass * left, series.mass * expected])
    cube = cube_of(series.runs.dimensions, columns, np.array(window))
    (past, mass), (past_total, total), (_, usual) = np.moveaxis(cube.sums, 2, 1)
    usual, noise = st.ratio(usual, mass), left[window.base : window.start].var()
    if series.binary:
        noise = np.maximum(usual * (1 - usual), noise)
    # Some slices were always worse than their terms suggest.
    steady = mass * past[0] / mass[0]
    chronic = st.shrunk(past_total / (past + FEW), st.ratio(noise, past), 5) * (
        LEAP * past > steady
    )
    rest = np.maximum(mass[0] - mass, 0)
    rises = [st.ratio(total, mass) - chronic, st.ratio(total[0] - total, rest) * (rest > 0.5)]
    if series.binary:
        levels = [usual + chronic, st.ratio(usual[0] * mass[0] - usual * mass, rest)]
        # Rates near zero are poorly known, and would decide the order if they were believed.
        least = 0.5 / (past[0] + 1)
        levels = np.clip(levels, max(least, min(usual[0], 0.5)), 1 - least)
        seen = np.clip(levels + rises, least, 1 - least)
        gains = st.divergence(seen, levels) * (seen > levels)
        odds = special.logit(seen) - special.logit(levels)
        apart = odds[0] - odds[1] > np.minimum(np.log(2), odds[1])
    else:
        spread = left[series.sides(found, window)[1]].var()
        gains = np.maximum(rises, 0) ** 2 / (2 * max(noise, spread, series.floor))
        apart = np.ones(len(mass), bool)
    here, elsewhere = gains * [mass, rest] / doubt
    fit = here + np.maximum(0, elsewhere - 3) - np.log(cube.rivals)
    fit[~(apart & (rises[0] > 2 * rises[1]) & (here > 0))] = -np.inf
    # A tool that is suddenly called more is a symptom, such as a fallback, and not the place.
    symptom = cube.tools & (steady - 1.5 * past > 2 * steady / np.sqrt(mass + 1))
    # Still, a new tool says more than "all runs" does.
    fresh = symptom & (past == 0) & (cube.parents[:, 0] == 0) & (fit > fit[0] + FEW)
    fit = np.where(fresh, fit[0] + 1 - 1 / np.abs(fit), np.where(symptom, -np.inf, fit))
    order = np.argsort(-fit, kind="stable")[: 3 * _TRIED]
    return [cube.terms(place) for place in order if np.isfinite(fit[place])]


def _synonyms(runs: Runs, terms: Slice, window: Window, ranked: list[Slice]) -> list[Slice]:
    """List the slices with much the same runs in a window, the most telling name first.

    What a run was asked names it better than what it did, as a fault also changes what it does.
    """
    rows = runs.take(slice(window.start, window.end, (window.end - window.start) // 50_000 + 1))
    own = rows.within(terms)

    def acts(each: Slice) -> bool:
        return any(runs.dimensions[d].kind in ("tool", "model") for d, _ in each)

    def alike(other: Slice) -> bool:
        theirs = rows.within(other)
        share = st.ratio(np.sum(own & theirs), np.sum(own | theirs))
        return bool(share >= (0.8 if acts(terms) != acts(other) else 0.97))

    def place(each: Slice) -> tuple[object, ...]:
        new = not runs.within(each)[window.base : window.start].any()
        calls = any(runs.dimensions[d].kind == "call" for d, _ in each)
        return not calls, not (each and new) if not terms else acts(each), len(each), each

    names = {terms, *filter(alike, ranked)}
    return sorted((n for n in names if not any(m and set(m) < set(n) for m in names)), key=place)
