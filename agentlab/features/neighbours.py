"""Nearest neighbours among unit vectors, in near-linear time."""

import numpy as np
from numpy.typing import NDArray

from agentlab.features.encoder import Packed, Vectors, unit

_EXACT = 5_000
_SAMPLE = 10_000
_DIMENSIONS = 64
_CELL = 400  # vectors in a cell of the index
_PROBES = 2


def reduced(vectors: Vectors | Packed) -> Vectors:
    """Keep the main directions of a large set, which changes its cosines little."""
    if len(vectors) <= _EXACT or vectors.shape[1] <= _DIMENSIONS:
        return vectors[:]
    sample = vectors[:: len(vectors) // _SAMPLE + 1]
    return unit(projected(vectors, np.linalg.eigh(sample.T @ sample)[1][:, -_DIMENSIONS:]))


def projected(vectors: Vectors | Packed, onto: Vectors) -> Vectors:
    """Multiply block by block, so that packed vectors are never unpacked all at once."""
    starts = range(0, len(vectors), _SAMPLE)
    return np.concatenate([vectors[start : start + _SAMPLE] @ onto for start in starts])


def neighbours(queries: Vectors, among: Vectors, count: int) -> tuple[Vectors, NDArray[np.int64]]:
    """Return the similarities and rows of each query's nearest vectors, nearest first."""
    import faiss

    found: tuple[Vectors, NDArray[np.int64]] = faiss.knn(
        queries, among, min(count, len(among)), faiss.METRIC_INNER_PRODUCT
    )
    return found


def nearest(vectors: Vectors, count: int) -> tuple[NDArray[np.int64], NDArray[np.int64], Vectors]:
    """Return pairs of a row and one of its nearest other rows, and the pairs' cosines."""
    import faiss

    reach, width = min(count + 1, len(vectors)), vectors.shape[1]
    if len(vectors) <= _EXACT:
        cosines, others = neighbours(vectors, vectors, reach)
    else:
        index = faiss.index_factory(
            width, f"IVF{len(vectors) // _CELL},Flat", faiss.METRIC_INNER_PRODUCT
        )
        index.cp.max_points_per_centroid = 50
        index.nprobe = _PROBES
        index.train(vectors)
        index.add(vectors)
        cosines, others = index.search(vectors, reach)
    rows = np.repeat(np.arange(len(vectors)), reach)
    kept = (others.ravel() >= 0) & (others.ravel() != rows)
    return rows[kept], others.ravel()[kept], cosines.ravel()[kept]
