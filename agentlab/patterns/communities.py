"""Two levels of groups among points, with their number taken from the data."""

import random
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster import hierarchy

from agentlab.features.encoder import Vectors, unit
from agentlab.patterns.space import Space

Labels = NDArray[np.int64]

MOST_BROAD = 12

_GRAPH_NODES = 10_000
_NEIGHBOURS = 15
_COPIES = 6  # of a point that many traces share: enough to weigh, too few to fill its neighbours
_RESOLUTIONS = (0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 16)
_NEARLY_BEST = 0.9
_SAME_CENTRE = 0.93
_LEAST_SIMILARITY = 0.25
_BLOCK = 50_000
_SEEDING = threading.Lock()


@dataclass(frozen=True)
class Communities:
    """Each point's fine group (-1: none) and likeness to its centre; each group's broad group."""

    fine: Labels
    similarity: Vectors
    broad: Labels


def find_communities(space: Space, points: Labels, counts: Labels, seed: int) -> Communities:
    """Group distinct (behaviour, text) points, each of which stands for ``counts`` traces.

    Leiden runs on a neighbour graph of a sample, and every point then joins the nearest centre.
    """
    nodes = space.vectors(points[_sample(points[:, 0], counts, seed)])
    centres = _distinct(_centres(nodes, _leiden(nodes, seed)))
    for _ in range(2):
        centres = _centres(nodes, (nodes @ centres.T).argmax(axis=1))
    fine, similarity = np.empty(len(points), np.int64), np.empty(len(points), np.float32)
    for start in range(0, len(points), _BLOCK):
        block = slice(start, start + _BLOCK)
        likeness = space.vectors(points[block]) @ centres.T
        fine[block], similarity[block] = likeness.argmax(axis=1), likeness.max(axis=1)
    broad = _broad(centres, np.bincount(fine, counts, len(centres)))
    return Communities(np.where(similarity < _LEAST_SIMILARITY, -1, fine), similarity, broad)


def _sample(behaviour: Labels, counts: Labels, seed: int) -> Labels:
    """Pick graph nodes, from each behaviour by the root of its size, so that rare ones stay."""
    rows = np.repeat(np.arange(len(counts)), np.minimum(counts, _COPIES))
    if len(rows) <= _GRAPH_NODES:
        return rows
    chance = np.random.default_rng(seed).random(len(rows))
    sizes = np.bincount(behaviour[rows])[behaviour[rows]]
    return rows[np.sort(np.argsort(chance * np.sqrt(sizes))[:_GRAPH_NODES])]


def _leiden(nodes: Vectors, seed: int) -> Labels:
    """Take the coarsest partition that separates its groups nearly as well as any."""
    import faiss
    import igraph

    reach = min(len(nodes), 1 + int(np.clip(len(nodes) // 20, 2, _NEIGHBOURS)))
    likeness, neighbours = faiss.knn(nodes, nodes, reach, faiss.METRIC_INNER_PRODUCT)
    edges = np.column_stack([np.repeat(np.arange(len(nodes)), reach), neighbours.ravel()])
    real = edges[:, 0] != edges[:, 1]
    graph = igraph.Graph(len(nodes), edges[real])
    weights = np.maximum(likeness.ravel()[real], 0.01) ** 2
    found = []
    with _SEEDING:  # igraph has one generator for the whole process
        try:
            igraph.set_random_number_generator(random.Random(seed))
            for resolution in _RESOLUTIONS:
                partition = graph.community_leiden("modularity", weights, resolution)
                found.append(np.array(partition.membership))
        finally:
            igraph.set_random_number_generator(random)
    scores = np.array([_silhouette(nodes, labels) for labels in found])
    return found[np.argmax(scores >= min(_NEARLY_BEST * scores.max(), scores.max()))]


def _sums(nodes: Vectors, labels: Labels) -> tuple[Vectors, Labels]:
    labels = np.unique(labels, return_inverse=True)[1]
    members = sparse.csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    return members @ nodes, labels


def _centres(nodes: Vectors, labels: Labels) -> Vectors:
    return unit(_sums(nodes, labels)[0])


def _distinct(centres: Vectors) -> Vectors:
    """Merge centres that hardly differ, which Leiden leaves where it cuts a large, even group."""
    if len(centres) < 2:
        return centres
    tree = hierarchy.linkage(centres, "average", metric="cosine").clip(0)
    return _centres(centres, hierarchy.fcluster(tree, 1 - _SAME_CENTRE, "distance"))


def _silhouette(nodes: Vectors, labels: Labels) -> float:
    """The mean silhouette by root mean square distances, which take linear time."""
    sums, labels = _sums(nodes, labels)
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    if len(sizes) < 2:
        return 0.0
    likeness: Any = nodes @ sums.T
    others = sizes[labels] - 1
    within = np.sqrt(np.maximum(1 - (likeness[rows, labels] - 1) / np.maximum(others, 1), 0))
    likeness /= sizes.astype(np.float32)
    likeness[rows, labels] = -1
    between = np.sqrt(np.maximum(1 - likeness.max(axis=1), 0))
    each = (between - within) / np.maximum(np.maximum(within, between), 1e-2)
    return float(np.mean(each * (others > 0)))


def _broad(centres: Vectors, sizes: NDArray[Any]) -> Labels:
    """Merge fine groups by Ward's method until few enough remain."""
    if len(centres) <= MOST_BROAD:
        return np.arange(len(centres))
    # Ward's method takes no weights, so larger groups are repeated.
    copies = np.maximum(1, np.round(4 * sizes / sizes.mean())).astype(np.int64)
    tree = hierarchy.ward(np.repeat(centres, copies, axis=0))
    cut = hierarchy.fcluster(tree, MOST_BROAD, "maxclust")
    return np.asarray(cut[np.cumsum(copies) - 1] - 1, np.int64)
