"""Slices that moved a metric by becoming more or less common, with no change in their runs."""

import numpy as np
from scipy import special

from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.cube import cube_of
from agentlab.diagnosis.causes.runs import Runs
from agentlab.diagnosis.causes.search import Cause
from agentlab.diagnosis.causes.series import FEW, Question, Series, Window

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
    series = Series(runs.bare(), question)
    if st.tail(series.test(before, after)[0], 1) > 0.025:
        return []
    # Related runs are of one kind, so they count as one when shares are compared.
    related = max(1, st.lopsidedness(runs.conversation, before, after))
    mass, left = series.mass.copy(), series.left
    found: list[tuple[Cause, float]] = []
    while len(found) < _MOST:
        columns = np.column_stack([st.moments(left, mass), mass * runs.value * question.sign])
        cube = cube_of(given, columns, np.array(window))
        past, now = np.moveaxis(cube.sums, 2, 0)
        rest = past[:, :1] - past
        was, share = past[0] / past[0, 0], now[0] / now[0, 0]
        # A slice must differ from the rest of each slice around it, which may be what shrank.
        around = past[:, cube.parents.T] - past[:, None]
        gaps = st.ratio(past[3], past[0]) - st.ratio(around[3], around[0])
        moved = ((share - was) * gaps).min(axis=0)
        # Traffic that left for a value with no past says nothing about the mix.
        unknown = [
            d
            for place, (d, _) in enumerate(cube.singles, 1)
            if past[0, place] < FEW <= now[0, place]
        ]
        replaced = np.isin([-1, *(d for d, _ in cube.singles)], unknown)
        replaced = np.r_[replaced, np.ones(len(was) - len(replaced), bool)]
        moved[replaced & (share < was)] = 0
        pooled = (past[0] + now[0]) / (past[0, 0] + now[0, 0])
        grew = past[0, 0] * st.divergence(was, pooled) + now[0, 0] * st.divergence(share, pooled)
        grew /= related * max(1, st.sampling(np.ones(len(mass)), mass))
        p_values = special.ndtr(-np.sqrt(2 * grew)) * 4 * cube.rivals
        shifted = (p_values < question.level) & (np.minimum(past[0], rest[0]) >= FEW)
        differs = sum(
            st.evidence(*s, left.max(), series.floor) for s in ((past, rest), (rest, past))
        )
        p_values = np.maximum(p_values, special.ndtr(-np.sqrt(2 * differs)) * shifted.sum())
        worth = moved * (shifted & (p_values < question.level) & (moved > _LEAST * change))
        worth /= _HANDICAP ** ((share < was).astype(int) + (cube.parents[:, 0] > 0))
        if worth[best := int(np.round(worth / change, 9).argmax())] <= 0:
            break
        terms = tuple((places[dimension], value) for dimension, value in cube.terms(best))
        inside = runs.within(terms)
        rows = [runs.take(side[inside[side]]) for side in (before, after)]
        times = runs.time[start], runs.time[end] if end < len(runs) else np.inf
        cause = Cause(terms, "mix", *times, p_values[best], rows[0], rows[1], rows[0].mean())
        found.append((cause, question.sign * moved[best]))
        # With the baseline weighted to the new share, what is left is the doing of other slices.
        factors = share[best] / was[best], (1 - share[best]) / (1 - was[best])
        mass[before] *= np.maximum(np.where(inside[before], *factors), 1e-9)
    return found
