"""The replay and the explorer as parts of a report."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from agentlab.reports.voice import Voice
from agentlab.store.scope import Scope
from agentlab.widgets import offline, pages
from agentlab.widgets.roster import Grouping, mapped, pattern_rows
from agentlab.widgets.runs import check_id

_RUNS_TO_REPLAY = 20
_POINTS = 1500
_MOST_BYTES = 4_000_000  # two of these and the charts' script stay under 15 MB
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True, repr=False)
class Embedded:
    """A widget's data, which the page's bundle brings to life. It must stay out of our styles."""

    fragment: str

    def _repr_html_(self) -> str:
        return self.fragment

    def __repr__(self) -> str:
        return "<a widget, which shows in the report's page>"


def replay(scope: Scope, trace_id: str, compare: str | bool, voice: Voice) -> list[Any]:
    """Put a run's replay under its heading."""
    check_id(scope, trace_id)
    start = {"view": "replay", "trace_id": trace_id, "compare": compare}
    fragment = pages.fragment(start, offline.replay(scope, trace_id, compare))
    about = voice("Play it, or choose a step to see what the agent saw and said.")
    return _headed(voice("Replay of a run"), about, fragment, voice)


def explorer(scope: Scope, patterns: Grouping, voice: Voice) -> list[Any]:
    """Put an explorer of a sample of runs under its heading, if there are any."""
    if not len(runs := patterns.assignments):
        return []
    answers = offline.roster(scope, mapped(_places(runs)), len(runs), _POINTS, _RUNS_TO_REPLAY)
    answers["patterns"] = [
        row | {key: voice.pattern(row.get(key, "")) for key in ("name", "description")}
        for row in pattern_rows(patterns)
    ]
    fragment = pages.fragment({"view": "explorer"}, answers)
    about = voice(
        "Each disc is a pattern, with its most typical runs in the middle. Draw around some runs "
        "to see what sets them apart."
    )
    return _headed(voice("Explore the runs"), about, fragment, voice)


def _headed(title: str, about: str, fragment: str, voice: Voice) -> list[Any]:
    fits = len(fragment.encode()) <= _MOST_BYTES
    heading = voice.render("embedded", title=title, about=about, fits=fits)
    return [heading, Embedded(fragment)] if fits else [heading]


def _places(assignments: pd.DataFrame) -> pd.DataFrame:
    """Lay out a sample of runs as a disc for each pattern, with its most typical in the middle.

    The real map needs UMAP, which would double the time that a report takes.
    """
    runs = assignments.sample(min(_POINTS, len(assignments)), random_state=0)
    runs = runs.fillna(0).sort_values("similarity", ascending=False, kind="stable")
    nth = runs.groupby("pattern_id").cumcount().to_numpy()
    # A disc stays whole, though a fault's runs may lie in several broad patterns.
    runs["broad_id"] = runs.groupby("pattern_id").broad_id.transform("first")
    place = np.sqrt(nth + 0.5) * np.exp(1j * _GOLDEN_ANGLE * nth)
    for level, gap in (("pattern_id", 1.5), ("broad_id", 4)):
        within = runs.broad_id if level == "pattern_id" else np.zeros(len(runs))
        for rows in runs.groupby(within).indices.values():
            groups = runs[level].iloc[rows].to_numpy()
            discs = [rows[groups == group] for group in pd.unique(groups)]
            centres = _packed(np.array([np.abs(place[disc]).max() + gap / 2 for disc in discs]))
            for disc, centre in zip(discs, centres, strict=True):
                place[disc] += centre
            place[rows] -= place[rows].mean()
    return runs.assign(x=place.real, y=place.imag).sort_index()


def _packed(radii: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Put each disc, largest first, at the first free point of a spiral."""
    turns = np.arange(4000)
    spiral = np.sqrt(turns / len(turns)) * np.exp(1j * _GOLDEN_ANGLE * turns)
    spiral *= 3 * np.linalg.norm(radii)
    centres, free = np.zeros(len(radii), complex), np.full(len(spiral), np.inf)
    for disc in np.argsort(-radii, kind="stable"):
        centres[disc] = spiral[np.argmax(free >= radii[disc])]
        free = np.minimum(free, np.abs(spiral - centres[disc]) - radii[disc])
    return centres
