"""Fitting the patterns of a scope, from nothing or from saved ones."""

import copy

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.features.encoder import unit
from agentlab.patterns import identity
from agentlab.patterns.communities import MOST_BROAD, broaden, find_communities
from agentlab.patterns.embedded import dense_groups, space_of
from agentlab.patterns.model import Fit, History, Known, Level, Words
from agentlab.patterns.naming import name_groups
from agentlab.patterns.recipe import Recipe
from agentlab.patterns.space import Labels, Space
from agentlab.store.scope import Scope

#: Once the traces have grown or shrunk by this factor, the next fit starts from scratch.
_OUTGROWN = 1.5


def fit_patterns(
    scope: Scope, recipe: Recipe, before: Fit | None = None, refit: bool | None = None
) -> Fit:
    """Group a scope's traces. Outcomes and tags play no part.

    Parameters
    ----------
    before
        Saved patterns, whose ids and names carry over.
    refit
        True groups all traces from scratch, and False only adds new traces to saved patterns. None
        also adds new patterns, and starts from scratch once the saved ones are outgrown.
    """
    space = space_of(scope, recipe)
    traces = space.profiles.traces
    history = (
        copy.deepcopy(before.history) if before else History(recipe, {"fine": {}, "broad": {}})
    )
    saved, seen = np.zeros(space.size, np.int64), np.zeros(space.size, bool)
    if before:
        rows = pc.index_in(traces["first_seq"], before.members["first_seq"])
        saved = before.members["cell"].take(rows).fill_null(0).to_numpy()
        seen = rows.is_valid().to_numpy()
    outgrown = not history.fitted_on / _OUTGROWN <= space.size <= history.fitted_on * _OUTGROWN
    if not space.size:
        cells = saved
    elif refit or not saved.any() or (refit is None and outgrown):
        cells, history.fitted_on = _from_scratch(space, saved, history), space.size
    else:
        cells = _extend(space, saved, history, only_join=refit is False or bool(seen.all()))
    similarity = space.likeness(space.centres(cells), cells)
    members = {"cell": cells, "similarity": similarity, "recent": ~seen & seen.any()}
    table = traces.select(["trace_id", "first_seq"])
    for name, column in members.items():
        table = table.append_column(name, [column])
    words = _words(space, _levels(history, cells), history, before.words if before else {})
    return Fit(history, table.sort_by("first_seq"), words)


def _from_scratch(space: Space, saved: Labels, history: History) -> Labels:
    fine, saved_broad = history.known["fine"], _levels(history, saved)["broad"]
    cells = identity.matched(_communities(space, history.recipe), saved, fine)
    live, sizes = np.unique(cells[cells > 0], return_counts=True)
    parent = np.zeros(len(fine) + 1, np.int64)
    parent[live] = broaden(space.without_problems().centres(cells)[live], sizes)
    parent[cells] = identity.matched(parent[cells], saved_broad, history.known["broad"])
    for cell in live.tolist():
        fine[cell].broad_id = int(parent[cell])
    return cells


def _extend(space: Space, saved: Labels, history: History, only_join: bool) -> Labels:
    if only_join:
        return identity.joined(space, saved)
    fine, broad = history.known["fine"], history.known["broad"]
    cells = identity.extended(space, _communities(space, history.recipe, saved == 0), saved, fine)
    old, space = _levels(history, saved)["broad"], space.without_problems()
    live = np.unique(old[old > 0])
    room, centres = MOST_BROAD - len(live), space.centres(old)[live]
    for cell in (cell for cell, one in fine.items() if not one.broad_id):
        if (room := room - 1) >= 0:
            broad[len(broad) + 1] = Known()
            fine[cell].broad_id = len(broad)
        else:
            centre = space.centres((cells == cell).astype(np.int64))[-1]
            fine[cell].broad_id = int(live[np.argmax(centres @ centre)])
    return cells


def _communities(space: Space, recipe: Recipe, new: NDArray[np.bool_] | None = None) -> Labels:
    if recipe.by == "model":
        labels = dense_groups(space, recipe.seed)
    else:
        labels = find_communities(space, recipe.seed, new)
    return labels * (space.likeness(space.centres(labels), labels) >= identity.LEAST_SIMILARITY)


def _levels(history: History, cells: Labels) -> dict[Level, Labels]:
    parent = np.array([0, *(one.broad_id for one in history.known["fine"].values())], np.int64)
    return {"fine": cells, "broad": parent[cells]}


def _words(space: Space, levels: dict[Level, Labels], history: History, old: Words) -> Words:
    """Name the groups and measure their stability. A lost pattern keeps its words."""
    words: Words = {}
    for level, labels in levels.items():
        known, before = history.known[level], old.get(level, {})
        kept = {number: name for number, (name, _) in before.items()}
        kept |= {number: one.name for number, one in known.items() if one.name}
        words[level] = before | name_groups(space.profiles, labels, history.recipe.weights, kept)
        for number, index in _stability(space, labels).items():
            known[number].stability = index
    return words


def _stability(space: Space, labels: Labels) -> dict[int, float | None]:
    """Divide each group's spread by its distance to the nearest other, both as cosine distances."""
    live, sizes = np.unique(labels[labels > 0], return_counts=True)
    if len(live) < 2:
        return dict.fromkeys(live.tolist())
    centres = unit(sums := space.sums(labels)[live])
    spread = 1 - np.linalg.norm(sums, axis=1) / sizes
    apart = 1 - (centres @ centres.T - 2 * np.eye(len(live))).max(axis=1)
    index = np.maximum(spread, 0) / np.maximum(apart, 1e-3)
    return dict(zip(live.tolist(), index.round(3).tolist(), strict=True))
