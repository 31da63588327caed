"""Vectors in a few dimensions."""

import warnings

import numpy as np

from agentlab.features.encoder import Vectors
from agentlab.features.neighbours import neighbours

_NEIGHBOURS = 15
_FEWEST_FOR_UMAP = 20


def reduce(vectors: Vectors, dimensions: int, spacing: float, seed: int) -> Vectors:
    """Place unit vectors by UMAP or, if they are very few, along their main directions."""
    distinct, which = np.unique(vectors, axis=0, return_inverse=True)
    if len(distinct) < _FEWEST_FOR_UMAP:
        centred = distinct - distinct.sum(axis=0) / max(len(distinct), 1)
        left, strength, _ = np.linalg.svd(centred, False)
        return np.asarray(np.pad(left * strength, ((0, 0), (0, dimensions)))[which, :dimensions])
    with warnings.catch_warnings():
        # It warns of an optional dependency, and of features that a given graph turns off.
        warnings.simplefilter("ignore")
        from umap import UMAP

        likeness, near = neighbours(distinct, distinct, _NEIGHBOURS)
        places = UMAP(
            _NEIGHBOURS,
            dimensions,
            precomputed_knn=(near, np.maximum(1 - likeness, 0)),
            force_approximation_algorithm=True,
            compatibility_layout=True,  # the newer optimiser takes ten times as long to compile
            init="pca",
            min_dist=spacing,
            n_epochs=200,
            random_state=seed,
        ).fit_transform(distinct)
    return np.asarray(places[which])
