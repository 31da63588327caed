"""Slices that moved a metric by becoming more or less common, with no change in their runs."""

from dataclasses import replace

import numpy as np

from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.cube import Cube, cube_of
from agentlab.diagnosis.causes.runs import Dimension, Floats, Runs, dot
from agentlab.diagnosis.causes.search import Cause
from agentlab.diagnosis.causes.series import FEW, Question, Series, Window, newcomers

_MOST = 3
_LEAST = 0.1  # of the change
# What else must add to be preferred to a slice of one term that grew.
_HANDICAP = 1.25


def mix_shifts(runs: Runs, question: Question, window: Window) -> list[tuple[Cause, float]]:
    """Return each such slice, and how far it moved the metric."""
    base, start, end = window
    before, after = np.arange(base, start), np.arange(start, end)
    change = question.sign * (runs.mean(after) - runs.mean(before))
    places = [place for place, dimension in enumerate(runs.dimensions) if dimension.given]
    if not places or change <= 0:
        return []
    given = tuple(runs.dimensions[place] for place in places)
    if question.split is None:
        given = tuple(_without_newcomers(runs, dimension) for dimension in given)
    series = Series(runs.bare(), question)
    if st.tail(series.test(before, after)[0], 1) > 0.025:
        return []
    # Related runs are of one kind, so they count as one when shares are compared.
    related = max(1, st.lopsidedness(runs.conversation, before, after))
    related *= max(1, dot(series.mass, series.mass) / series.mass.sum())
    mass = series.mass.copy()
    found: list[tuple[Cause, float]] = []
    while len(found) < _MOST:
        columns = np.column_stack([st.moments(series.left, mass), mass * runs.value])
        cube = cube_of(given, columns, np.array(window))
        was, share = (cube.sums[0] / cube.sums[0, 0]).T
        moved, p_values = _moved(cube, question.sign), _p_values(cube, series, related)
        worth = moved * ((p_values < question.level) & (moved > _LEAST * change))
        worth /= _HANDICAP ** ((share < was).astype(int) + (cube.parents[:, 0] > 0))
        if worth[best := int(np.round(worth / change, 9).argmax())] <= 0:
            break
        terms = tuple((places[dimension], value) for dimension, value in cube.terms(best))
        inside = runs.within(terms)
        past, now = (runs.take(side[inside[side]]) for side in (before, after))
        times = runs.time[start], runs.time[end] if end < len(runs) else np.inf
        cause = Cause(terms, "mix", *times, p_values[best], past, now, past.mean())
        found.append((cause, question.sign * moved[best]))
        # With the baseline weighted to the new share, what is left is the doing of other slices.
        factors = share[best] / was[best], (1 - share[best]) / (1 - was[best])
        mass[before] *= np.maximum(np.where(inside[before], *factors), 1e-9)
    return found


def _moved(cube: Cube, sign: int) -> Floats:
    """Return how far each slice's change of share moved the metric, at the baseline's rates."""
    past, (was, share) = cube.sums[..., 0], (cube.sums[0] / cube.sums[0, 0]).T
    # A slice must differ from the rest of each slice around it, which may be what shrank.
    around = past[:, cube.parents.T] - past[:, None]
    gaps = st.ratio(past[3], past[0]) - st.ratio(around[3], around[0])
    # Shrinking counts for one term only, and only if the traffic went to values with a past.
    singles, of = slice(1, len(cube.singles) + 1), [dimension for dimension, _ in cube.singles]
    kept = np.zeros(len(was), bool)
    kept[singles] = (np.bincount(of, ((share - was) * (past[0] >= FEW))[singles]) > -0.01)[of]
    return np.asarray((sign * (share - was) * gaps).min(axis=0) * (kept | (share > was)))


def _p_values(cube: Cube, series: Series, related: float) -> Floats:
    """Test both that a slice's share changed, and that its runs always differed from the rest."""
    past, level = cube.sums[..., 0], series.question.level
    rest = past[:, :1] - past
    grew = st.shift_of_shares(cube.sums[0]) / related
    of_share = st.tail(grew, 4 * cube.rivals)
    of_share[np.minimum(past[0], rest[0]) < FEW] = 1
    top = series.left.max()
    differs = st.evidence(past, rest, top, series.floor) + st.evidence(
        rest, past, top, series.floor
    )
    of_rate = st.tail(differs, np.sum(of_share < level))
    return np.asarray(np.maximum(of_share, of_rate))


def _without_newcomers(runs: Runs, dimension: Dimension) -> Dimension:
    """A release that came out just before a window has no past to speak of."""
    unknown = len(dimension.values)
    new = newcomers(runs, dimension.codes, unknown + 1)[dimension.codes]
    return replace(dimension, codes=np.where(new, unknown, dimension.codes))
