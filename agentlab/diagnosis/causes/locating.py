"""Which slice a known change is in, and which of its names to use."""

import numpy as np
from scipy import special

from agentlab.diagnosis.causes import statistics as st
from agentlab.diagnosis.causes.cube import cube_of
from agentlab.diagnosis.causes.runs import Floats, Mask, Runs, Slice
from agentlab.diagnosis.causes.series import FEW, LEAP, Series, Window

_MOST = 64
_SECOND_CHANGE = 3  # the log-odds against the other runs having changed too
_SAMPLE = 50_000


def rank_slices(series: Series, found: Slice, window: Window, related: float) -> list[Slice]:
    """Rank slices by the likelihood of a window's runs, were that slice where they changed.

    A slice must have risen twice as much as the other runs. If none has, "all runs" comes first.
    """
    expected, left = series.expected, series.left
    if series.question.split is None:
        expected, left = series.fitted(slice(window.base, window.start))
    columns = np.column_stack([series.mass, series.mass * left, series.mass * expected])
    cube = cube_of(series.runs.dimensions, columns, np.array(window))
    (past, mass), (past_total, total), (_, expected_total) = np.moveaxis(cube.sums, 2, 1)
    # Row 0 is each slice, and row 1 the runs outside it.
    masses = np.array([mass, np.maximum(mass[0] - mass, 0)])
    rises, levels = (
        st.ratio([t, t[0] - t], masses) * (masses > 1e-6) for t in (total, expected_total)
    )
    noise = left[window.base : window.start].var()
    steady = mass * past[0] / mass[0]  # what the past would hold, had the share been the same
    # Some slices were always worse than their terms suggest.
    doubt = np.maximum(levels[0] * (1 - levels[0]) * series.binary, noise)
    chronic = st.shrunk(past_total / (past + FEW), st.ratio(doubt, past), 5) * (
        LEAP * past > steady
    )
    rises[0] -= chronic
    levels[0] += chronic
    if series.binary:
        gains, apart = _of_shares(levels, rises, past[0])
    else:
        spread = max(noise, left[series.sides(found, window)[1]].var(), series.floor)
        gains, apart = np.maximum(rises, 0) ** 2 / (2 * spread), np.ones(len(mass), bool)
    here, elsewhere = gains * masses / related
    fit = here + np.maximum(0, elsewhere - _SECOND_CHANGE) - np.log(cube.rivals)
    fit[~(apart & (rises[0] > 2 * rises[1]) & (here > 0))] = -np.inf
    # A tool that is suddenly called more is a symptom, such as a fallback, and not the place.
    symptom = cube.tools & (steady - 1.5 * past > 2 * steady / np.sqrt(mass + 1))
    # Still, a new tool says more than "all runs" does, so it comes just before that.
    fresh = symptom & (past == 0) & (cube.parents[:, 0] == 0) & (fit > fit[0] + FEW)
    fit = np.where(fresh, fit[0] + 1 - 1 / (1 + here), np.where(symptom, -np.inf, fit))
    order = np.argsort(-fit, kind="stable")[:_MOST]
    return [cube.terms(place) for place in order if np.isfinite(fit[place])]


def _of_shares(levels: Floats, rises: Floats, past: float) -> tuple[Floats, Mask]:
    """Return the gain for each run, and whether a slice stands out in odds as well as in points."""
    # Rates below the average are poorly known, and would decide the order if they were believed.
    least = 0.5 / (past + 1)
    levels = np.clip(levels, max(least, min(levels[0, 0], 0.5)), 1 - least)
    seen = np.clip(levels + rises, least, 1 - least)
    here, elsewhere = special.logit(seen) - special.logit(levels)
    apart = here - elsewhere > np.minimum(np.log(2), elsewhere)
    return st.divergence(seen, levels) * (seen > levels), apart


def synonyms(runs: Runs, terms: Slice, window: Window, ranked: list[Slice]) -> list[Slice]:
    """List the slices with much the same runs in a window, the most telling name first.

    What a run was asked names it better than what it did, as a fault also changes what it does.
    """
    rows = runs.take(slice(window.start, window.end, (window.end - window.start) // _SAMPLE + 1))
    own = rows.within(terms)

    def has(each: Slice, *kinds: str) -> bool:
        return any(runs.dimensions[d].kind in kinds for d, _ in each)

    def alike(other: Slice) -> bool:
        theirs = rows.within(other)
        shared = np.sum(own & theirs)
        if has(terms, "tool") == has(other, "tool") or len(terms) != len(other):
            return bool(shared >= 0.97 * np.sum(own | theirs))
        did, asked = (own, theirs) if has(terms, "tool") else (theirs, own)
        return bool(shared >= max(0.9 * did.sum(), 0.7 * asked.sum()))

    def place(each: Slice) -> tuple[object, ...]:
        # A release that took over all the traffic says more than "all runs" does.
        release = not terms and not runs.within(each)[window.base : window.start].any()
        return not has(each, "call"), not release, has(each, "tool", "model"), len(each), each

    names = {terms, *filter(alike, ranked)}
    return sorted((n for n in names if not any(m and set(m) < set(n) for m in names)), key=place)
