"""Two levels of groups among traces, with their number taken from the data."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from agentlab.features.encoder import Vectors, unit
from agentlab.features.neighbours import neighbours
from agentlab.patterns.space import Labels, Space

MOST_BROAD = 12

_GRAPH_NODES = 10_000
_NEIGHBOURS = 12
_COPIES = 6  # of a vector that many traces share: enough to weigh, too few to fill its neighbours
_RESOLUTIONS = (0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 16)
_NEARLY_BEST = 0.95
_VOTES = 4
_FEWEST = 5
_SAME_CENTRE = 0.88
_TEMPLATE = 0.8  # the mean cosine to a group's centre; that of a real topic is lower
_MOST_TEMPLATES = 250  # an agent may well have 150 real intents
_SEEDING = threading.Lock()


def find_communities(space: Space, seed: int, new: NDArray[np.bool_] | None = None) -> Labels:
    """Label each trace with its fine group, from 1.

    Leiden runs on a graph of neighbours. Unless that holds every trace and follows topics, each
    trace then joins the nearest centre. If only groups of ``new`` traces matter, a smaller graph
    that favours those will do.
    """
    _, first, point, counts = np.unique(
        space.deed * (space.text.max() + 1) + space.text, True, True, True
    )
    copies = np.repeat(np.arange(len(first)), np.minimum(counts, _COPIES))
    kinds, most = space.deed, _GRAPH_NODES
    if new is not None:
        kinds, most = 2 * kinds + new, most // 2
    chosen = copies[sample(kinds[first[copies]], most)]
    nodes = space.vectors(first[chosen])
    # Topics shade into one another, so only a clear gain justifies more of them. What an agent
    # does is sharper, and a run belongs with those that did the same, whatever its request.
    by_topic = space.weights["topic"] >= 0.5
    labels = _leiden(nodes, seed, _NEARLY_BEST if by_topic else 1)
    if by_topic:
        labels = _beyond_templates(nodes, labels, seed)
    if space.weights["topic"] < 1:
        labels = _sharpened(labels, space.kinds()[first[chosen]])
    labels = _merged(nodes, labels)
    if len(chosen) < len(copies) or not by_topic:
        return space.nearest(unit(_sums(nodes, labels)))[0] + 1
    return np.asarray(labels[np.searchsorted(copies, point)] + 1)


def sample(kinds: Labels, most: int) -> Labels:
    """Pick rows, from each kind by the root of its size, so that rare kinds stay."""
    chance = np.random.default_rng(0).random(len(kinds))
    return np.sort(np.argsort(chance * np.sqrt(np.bincount(kinds)[kinds]))[:most])


def broaden(centres: Vectors, sizes: Labels) -> Labels:
    """Merge fine groups by Ward's method until few enough remain. Labels count from 1."""
    from scipy.cluster import hierarchy

    if len(centres) <= MOST_BROAD:
        return np.arange(1, len(centres) + 1)
    # Ward's method takes no weights, so larger groups are repeated.
    copies = np.maximum(1, np.round(4 * sizes / sizes.mean())).astype(np.int64)
    tree = hierarchy.ward(np.repeat(centres, copies, axis=0))
    tree[:, 2] = np.arange(len(tree))  # merges of equal height would otherwise all happen at once
    return np.asarray(
        hierarchy.fcluster(tree, MOST_BROAD, "maxclust")[np.cumsum(copies) - 1], np.int64
    )


def _leiden(nodes: Vectors, seed: int, nearly: float) -> Labels:
    """Find the coarsest resolution that is nearly as good as any, and a consensus at it."""
    import igraph

    likeness, near = neighbours(nodes, nodes, 1 + int(np.clip(len(nodes) // 20, 2, _NEIGHBOURS)))
    edges = np.column_stack([np.repeat(np.arange(len(nodes)), near.shape[1]), near.ravel()])
    real = (edges[:, 0] != edges[:, 1]) & (likeness.ravel() > 0)
    edges, weights = edges[real], likeness.ravel()[real].astype(float) ** 2
    if not len(edges):
        return np.arange(len(nodes))
    graph = igraph.Graph(len(nodes), zip(*edges.T.tolist(), strict=True))

    def run(weights: Any, resolution: float) -> Labels:
        found = graph.community_leiden("modularity", weights.tolist(), resolution)
        return np.array(found.membership)

    def merit(labels: Labels) -> float:
        """The silhouette alone likes tiny groups of paraphrases, so cut edges count against it."""
        uncut = np.average(labels[edges[:, 0]] == labels[edges[:, 1]], weights=weights)
        return float(_silhouette(nodes, labels) * uncut**0.25)

    # How fine the groups are should not depend on the seed.
    with seeded(0):
        scores = np.array([merit(run(weights, r)) for r in _RESOLUTIONS])
    resolution = _RESOLUTIONS[np.argmax(scores >= min(nearly * scores.max(), scores.max()))]
    with seeded(seed):
        votes = (run(weights, resolution)[edges] for _ in range(_VOTES))
        agreed = np.mean([ends[:, 0] == ends[:, 1] for ends in votes], axis=0)
        return run(weights * agreed**2 + 1e-6, resolution)


def _beyond_templates(nodes: Vectors, labels: Labels, seed: int) -> Labels:
    """Group the groups, if very many of them are just one request with other details.

    Requests that differ only in a date or a name fill one another's neighbours.
    """
    sums = _sums(nodes, labels)
    tight = np.linalg.norm(sums, axis=1) >= _TEMPLATE * np.bincount(labels)
    if tight.sum() <= _MOST_TEMPLATES:
        return labels
    return np.asarray(_leiden(unit(sums), seed, _NEARLY_BEST)[labels])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make igraph repeat itself."""
    import igraph

    with _SEEDING:  # igraph has one generator for the whole process
        igraph.set_random_number_generator(random.Random(seed))
        try:
            yield
        finally:
            igraph.set_random_number_generator(random)


def _sums(nodes: Vectors, labels: Labels) -> Vectors:
    from scipy import sparse

    members = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    return np.asarray(members @ nodes)


def _sharpened(labels: Labels, kinds: Labels) -> Labels:
    """Give a kind of behaviour that is too rare to fill a neighbourhood a group of its own."""

    def enough(keys: Labels) -> Any:
        _, group, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        return sizes[group] >= _FEWEST

    width = kinds.max() + 2
    pure = (labels + 1) * width + kinds + 1
    gathered = np.where(enough(pure), pure, kinds + 1)
    # The rest are too few for any group, and join whichever is nearest.
    main = {label: np.bincount(pure[labels == label]).argmax() for label in np.unique(labels)}
    keys = np.where(enough(gathered), gathered, [main[label] for label in labels])
    return np.unique(keys, return_inverse=True)[1]


def _merged(nodes: Vectors, labels: Labels) -> Labels:
    """Merge groups that hardly differ, which Leiden leaves where it cuts a large, even one."""
    from scipy.cluster import hierarchy

    if not labels.any():
        return labels
    tree = hierarchy.linkage(_sums(nodes, labels), "average", metric="cosine").clip(0)
    return np.asarray(hierarchy.fcluster(tree, 1 - _SAME_CENTRE, "distance")[labels] - 1, np.int64)


def _silhouette(nodes: Vectors, labels: Labels) -> float:
    """The mean silhouette by root mean square distances, which take linear time."""
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    if len(sizes) < 2:
        return 0.0
    likeness = nodes @ _sums(nodes, labels).T
    others = sizes[labels] - 1
    within = np.sqrt(np.maximum(1 - (likeness[rows, labels] - 1) / np.maximum(others, 1), 0))
    likeness /= sizes.astype(np.float32)
    likeness[rows, labels] = -1
    between = np.sqrt(np.maximum(1 - likeness.max(axis=1), 0))
    each = (between - within) / np.maximum(np.maximum(within, between), 1e-2)
    return float(np.mean(each * (others > 0)))
