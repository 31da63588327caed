"""Carrying ids from saved patterns over to a new fit. Label 0 means no group."""

import numpy as np

from agentlab.patterns.model import Known
from agentlab.patterns.space import Labels, Space

#: A trace less similar than this to its pattern's centre fits no pattern.
LEAST_SIMILARITY = 0.15

_MOSTLY = 0.5
_CLEARLY_CLOSER = 0.1
_JOINING_QUANTILE = 0.02
_JOINING_SLACK = 0.1
_SURELY_JOINS = 0.7


def matched(fresh: Labels, saved: Labels, known: dict[int, Known]) -> Labels:
    """Give each fresh group the id of the saved one that it continues, or a new id.

    A group continues a saved pattern if their overlap is at least half of either, counting old
    traces only; the largest overlap wins. Other groups made mostly of that pattern are splits.
    """
    both = (fresh > 0) & (saved > 0)
    shape = (fresh.max(initial=0) + 1, len(known) + 1)
    overlap = np.zeros(shape)
    np.add.at(overlap, (fresh[both], saved[both]), 1)
    sizes, ids = np.bincount(fresh), np.zeros(shape[0], np.int64)
    of_fresh = overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1)
    of_saved = overlap / np.maximum(overlap.sum(axis=0), 1)
    pairs = np.argwhere((of_fresh >= _MOSTLY) | (of_saved >= _MOSTLY)).tolist()
    # Where two saved patterns fall together, one that a person named keeps its place.
    pairs.sort(key=lambda p: (not (known[p[1]].name and of_saved[*p] >= _MOSTLY), -overlap[*p]))
    for group, old in pairs:
        if not ids[group] and old not in ids:
            ids[group] = old
    for number, one in known.items():
        one.lost, one.split_from = bool(overlap[:, number].any() and number not in ids), None
    usual = both.mean() if len(both) else 0
    for group in np.argsort(-sizes, kind="stable"):
        if group and sizes[group] and not ids[group]:
            parent = int(overlap[group].argmax())
            split = parent and overlap[group, parent] >= _MOSTLY * usual * sizes[group]
            ids[group] = len(known) + 1
            known[len(known) + 1] = Known(split_from=parent if split else None)
            # A part of a pattern that a person merged away stays merged.
            known[len(known)].merged_into = known[parent].merged_into if split else None
    return np.asarray(ids[fresh])


def joined(space: Space, saved: Labels) -> Labels:
    """Keep saved members, and add each other trace to a pattern if it is as close as they are."""
    if not saved.any():
        return saved
    centres = space.centres(saved)
    nearest, similarity = space.nearest(centres)
    own = space.likeness(centres, saved)
    newcomer = np.where(similarity >= reach(saved, own)[nearest], nearest, 0)
    # A member moves only if it has changed, as when late spans complete it.
    stays = (saved > 0) & ((own >= similarity - 2 * _CLEARLY_CLOSER) | (newcomer == 0))
    return np.where(stays, saved, newcomer)


def reach(labels: Labels, similarity: np.ndarray) -> np.ndarray:
    """Return, by label, the least similarity that lets a new trace join."""
    order = np.lexsort((similarity, labels))
    sizes = np.bincount(labels)
    low = np.minimum(
        np.cumsum(sizes) - sizes + (sizes * _JOINING_QUANTILE).astype(int), len(order) - 1
    )
    return np.asarray(
        np.clip(similarity[order[low]] - _JOINING_SLACK, LEAST_SIMILARITY, _SURELY_JOINS)
    )


def extended(space: Space, fresh: Labels, saved: Labels, known: dict[int, Known]) -> Labels:
    """Join traces to the saved patterns, and add the fresh groups that are really new."""
    labels = joined(space, saved)
    sizes = np.maximum(np.bincount(fresh), 1)
    gain = space.likeness(space.centres(fresh), fresh) - space.nearest(space.centres(saved))[1]
    newcomers = np.bincount(fresh, saved == 0)
    distinct = np.bincount(fresh, gain) / sizes > _CLEARLY_CLOSER
    for one in known.values():
        one.lost, one.split_from = False, None
    for group in np.flatnonzero(distinct & (newcomers / sizes > _MOSTLY) & (newcomers >= 3)):
        known[len(known) + 1] = Known()
        labels[(fresh == group) & ((saved == 0) | (gain > 2 * _CLEARLY_CLOSER))] = len(known)
    return labels
