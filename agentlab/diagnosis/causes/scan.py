"""A quick look at every slice in every period, for those that deserve a proper test."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.cube import Cube, count_slices, cube_of
from agentlab.diagnosis.causes.runs import Floats, Indices, Slice
from agentlab.diagnosis.causes.series import FEW, LEAP, Series, Window

_MOST_LEADS = 16
_CELLS = 400_000  # slices times periods
_PERIODS = 240
# Overlapping periods are far from separate tests. benchmarks/monitoring_causes.py measures the
# false alarms that this allows.
_PERIODS_A_TEST = 4


class Lead(NamedTuple):
    """A slice and a period, and how many like them were tried."""

    terms: Slice
    window: Window
    tests: float


def scan(series: Series) -> Iterator[Lead]:
    """Yield the slices whose best periods stand out most, as if all runs were independent."""
    edges = _edges(series)
    cube = cube_of(series.runs.dimensions, st.moments(series.left, series.mass), edges)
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
    for best in order[np.sort(np.unique(place[order], return_index=True)[1])][:_MOST_LEADS]:
        window = Window(*map(int, edges[windows[:, span[best]]]))
        yield Lead(cube.terms(place[best]), window, tests[best])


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
