"""Fitting the patterns of a scope."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from agentlab import judge
from agentlab.features.encoder import encoder_identity
from agentlab.features.vectors import TextVectors, request_vectors
from agentlab.patterns.communities import Communities, Labels, find_communities
from agentlab.patterns.naming import name_groups
from agentlab.patterns.profiles import Profiles, profile
from agentlab.patterns.space import build_space, choose_weights
from agentlab.store.cache import Tables
from agentlab.store.engine import query
from agentlab.store.scope import Scope


def workspace_patterns(
    scope: Scope, by: str = "behaviour", weights: Mapping[str, float] | None = None, seed: int = 0
) -> Tables:
    """Return :func:`fit_patterns` of the whole workspace, cached."""
    snapshot, whole = scope.snapshot, scope.whole
    problems = query(
        "select sum(hash(trace_id, code))::text from found where decisive",
        found=judge.findings(whole),
    )[0][0].as_py()
    encoder = encoder_identity(snapshot.settings.encoder)
    key = [choose_weights(by, weights), seed, encoder, snapshot.settings.tool_roles, problems]
    return snapshot.cached("patterns", key, lambda: fit_patterns(whole, by, weights, seed))


def fit_patterns(
    scope: Scope, by: str = "behaviour", weights: Mapping[str, float] | None = None, seed: int = 0
) -> Tables:
    """Group a scope's traces. Outcomes and tags play no part.

    Returns
    -------
    dict
        ``assignments``: ``trace_id``, ``pattern_id``, ``broad_id``, ``similarity``.
        ``fine``: ``pattern_id``, ``name``, ``description``, ``broad_id``. ``broad``: the first
        three of those. Ids count from 1, largest first.
    """
    chosen = choose_weights(by, weights)
    profiles = profile(scope)
    fine = broad = np.empty(0, np.int64)
    similarity = np.empty(0, np.float32)
    if profiles.traces.num_rows:
        found = _group(scope, profiles, chosen, seed)
        similarity = found.similarity
        fine = _by_size(found.fine)
        broad = _by_size(np.where(found.fine < 0, -1, found.broad[found.fine]))
    parent = np.zeros(fine.max(initial=-1) + 1, np.int64)
    parent[fine[fine >= 0]] = broad[fine >= 0]
    assignments = {
        "trace_id": profiles.traces["trace_id"],
        "pattern_id": pa.array(fine + 1, mask=fine < 0),
        "broad_id": pa.array(broad + 1, mask=broad < 0),
        "similarity": similarity,
    }
    return {
        "assignments": pa.table(assignments),
        "fine": _named(profiles, fine, chosen).append_column("broad_id", pa.array(parent + 1)),
        "broad": _named(profiles, broad, chosen),
    }


def _group(
    scope: Scope, profiles: Profiles, weights: Mapping[str, float], seed: int
) -> Communities:
    ids = profiles.traces["trace_id"]
    texts = TextVectors(np.zeros(len(ids), np.int64), np.zeros((1, 1), np.float32))
    if weights["topic"]:
        texts = request_vectors(scope, ids)
    space = build_space(profiles, texts, weights)
    # Behaviours that these weights cannot tell apart are one.
    _, first, same = np.unique(space.deeds, axis=0, return_index=True, return_inverse=True)
    keys = first[same][profiles.behaviour] * len(texts.distinct) + texts.rows
    keys, point, counts = np.unique(keys, return_inverse=True, return_counts=True)
    points = np.column_stack(np.divmod(keys, len(texts.distinct)))
    found = find_communities(space, points, counts, seed)
    return Communities(found.fine[point], found.similarity[point], found.broad)


def _by_size(labels: Labels) -> Labels:
    """Renumber groups from 0, largest first; -1 stays."""
    sizes = np.bincount(labels[labels >= 0], minlength=1)
    return np.where(labels < 0, -1, np.argsort(np.argsort(-sizes, kind="stable"))[labels])


def _named(profiles: Profiles, labels: Labels, weights: Mapping[str, float]) -> pa.Table:
    named = name_groups(profiles, labels, weights) if (labels >= 0).any() else []
    return pa.table(
        {
            "pattern_id": np.arange(1, len(named) + 1),
            "name": pa.array([name for name, _ in named], pa.string()),
            "description": pa.array([description for _, description in named], pa.string()),
        }
    )
