"""Vectors in two or three dimensions."""

import numpy as np

from agentlab.features.encoder import Vectors
from agentlab.features.neighbours import neighbours
from agentlab.patterns.communities import seeded

_NEIGHBOURS = 15
_FEWEST_FOR_UMAP = 20
_UPDATES = 150_000  # points times epochs
_EXTENT = 10


def reduce(vectors: Vectors, dimensions: int, spacing: float, seed: int) -> Vectors:
    """Place unit vectors along their main directions and then, unless they are very few, by UMAP.

    igraph's UMAP comes compiled, where umap-learn's takes a minute to compile after an install.
    """
    import igraph

    distinct, which = np.unique(vectors, axis=0, return_inverse=True)
    size = len(distinct)
    left, strength, _ = np.linalg.svd(distinct - distinct.sum(axis=0) / max(size, 1), False)
    places = np.pad(left * strength, ((0, 0), (0, dimensions)))[:, :dimensions]
    if size >= _FEWEST_FOR_UMAP:
        likeness, near = neighbours(distinct, distinct, _NEIGHBOURS)
        start, nth = np.nonzero(near != np.arange(size)[:, None])
        graph = igraph.Graph(size, np.column_stack([start, near[start, nth]]), directed=True)
        with seeded(seed):
            layout = graph.layout_umap(
                np.maximum(1 - likeness[start, nth], 0).tolist(),
                dim=dimensions,
                seed=(_EXTENT * places / abs(places).max()).tolist(),
                min_dist=spacing,
                epochs=min(_UPDATES // size, 200),
            )
        places = np.array(layout.coords, np.float32)
    return np.asarray(places[which])
