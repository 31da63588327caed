"""Fitting the patterns of a scope, from nothing or from saved ones."""

import copy

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.features.encoder import unit
from agentlab.patterns import identity
from agentlab.patterns.communities import MOST_BROAD, broaden, find_communities
from agentlab.patterns.embedded import dense_groups, space_of
from agentlab.patterns.model import PLACED_BY, Fit, History, Known, Level, Words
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
    saved_broad = saved
    if before:
        rows = pc.index_in(traces["first_seq"], before.members["first_seq"])
        saved, hosts = (
            before.members[n].take(rows).fill_null(0).to_numpy() for n in PLACED_BY.values()
        )
        saved_broad, seen = _parents(history)[hosts], rows.is_valid().to_numpy()
    outgrown = not history.fitted_on / _OUTGROWN <= space.size <= history.fitted_on * _OUTGROWN
    plain = space.without_problems()
    if not space.size:
        cells = hosts = saved
    elif refit or not saved.any() or (refit is None and outgrown):
        cells = identity.matched(_communities(space, recipe), saved, history.known["fine"])
        hosts, history.fitted_on = _hosts(plain, cells), space.size
        _broaden(plain, hosts, saved_broad, history)
    else:
        cells = _extend(space, saved, history, only_join=refit is False or bool(seen.all()))
        hosts = _hosts(plain, cells)
        _place_new(plain, hosts, saved_broad, history)
    levels: dict[Level, Labels] = {"fine": cells, "broad": _parents(history)[hosts]}
    _place_guests(cells, hosts, levels["broad"], history)
    similarity = space.likeness(space.centres(cells), cells)
    members = {"cell": cells, "host": hosts, "similarity": similarity, "recent": ~seen & seen.any()}
    table = traces.select(["trace_id", "first_seq"])
    for name, column in members.items():
        table = table.append_column(name, [column])
    words = _words(space, levels, history, before.words if before else {})
    return Fit(history, table.sort_by("first_seq"), words)


def _extend(space: Space, saved: Labels, history: History, only_join: bool) -> Labels:
    if only_join:
        return identity.joined(space, saved)
    fresh = _communities(space, history.recipe, saved == 0)
    return identity.extended(space, fresh, saved, history.known["fine"])


def _hosts(plain: Space, cells: Labels) -> Labels:
    """Give each run that went wrong the cell that it is most like, problems aside.

    Its own cell may gather one fault from many kinds of request. A broad pattern that took all of
    them would seem to fail more than it does, and the others less.
    """
    hosts, live = cells.copy(), np.unique(cells[cells > 0])
    if len(rows := np.flatnonzero(plain.troubled & (cells > 0))):
        hosts[rows] = live[plain.nearest(plain.centres(cells)[live], rows)[0]]
    return hosts


def _broaden(plain: Space, hosts: Labels, saved_broad: Labels, history: History) -> None:
    """Make the broad patterns afresh."""
    fine = history.known["fine"]
    live, sizes = np.unique(hosts[hosts > 0], return_counts=True)
    parent = np.zeros(len(fine) + 1, np.int64)
    parent[live] = broaden(plain.centres(hosts)[live], sizes)
    parent[hosts] = identity.matched(parent[hosts], saved_broad, history.known["broad"])
    for cell in live.tolist():
        fine[cell].broad_id = int(parent[cell])


def _place_new(plain: Space, hosts: Labels, saved_broad: Labels, history: History) -> None:
    """Give each new host a broad pattern: its own while there is room, and then the nearest."""
    fine, broad = history.known["fine"], history.known["broad"]
    live = np.unique(saved_broad[saved_broad > 0])
    room, centres = MOST_BROAD - len(live), plain.centres(saved_broad)[live]
    for cell in np.unique(hosts[hosts > 0]).tolist():
        if fine[cell].broad_id:
            continue
        if (room := room - 1) >= 0:
            broad[len(broad) + 1] = Known()
            fine[cell].broad_id = len(broad)
        else:
            centre = plain.centres((hosts == cell).astype(np.int64))[-1]
            fine[cell].broad_id = int(live[np.argmax(centres @ centre)])


def _place_guests(cells: Labels, hosts: Labels, broad: Labels, history: History) -> None:
    """List a cell that hosts no run under the broad pattern that has most of its members."""
    for cell in np.setdiff1d(cells[cells > 0], hosts).tolist():
        history.known["fine"][cell].broad_id = int(np.bincount(broad[cells == cell]).argmax())


def _communities(space: Space, recipe: Recipe, new: NDArray[np.bool_] | None = None) -> Labels:
    if recipe.by == "model":
        labels = dense_groups(space, recipe.seed)
    else:
        labels = find_communities(space, recipe.seed, new)
    return labels * (space.likeness(space.centres(labels), labels) >= identity.LEAST_SIMILARITY)


def _parents(history: History) -> Labels:
    return np.array([0, *(one.broad_id for one in history.known["fine"].values())], np.int64)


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
