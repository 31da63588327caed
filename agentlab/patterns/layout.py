"""A two-dimensional map of traces, which holds still as more arrive."""

import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agentlab.features.encoder import Vectors
from agentlab.patterns.communities import neighbours, sample
from agentlab.patterns.model import Fit
from agentlab.patterns.saved import write_table
from agentlab.patterns.space import Labels, Space
from agentlab.store.scope import Scope

_LANDMARKS = 3000
_NEIGHBOURS = 15
_FEWEST_FOR_UMAP = 20
_SHARPNESS = 40
_CHARTED = 0.7  # a pattern less like any landmark than this gets a place of its own
_JITTER = 0.004
_ISLAND = 0.03
_OUTGROWN = 10


def map_of(scope: Scope, fit: Fit, saved: bool) -> pa.Table:
    """Return the ``x`` and ``y`` of each member, about within the unit square.

    UMAP lays out a sample of landmarks, and the other traces go beside the ones that they resemble.
    The map of saved patterns is kept, and redrawn only when the traces have grown tenfold.
    """
    store, members = scope.snapshot.store, fit.members
    file = store.patterns / f"{fit.history.recipe.key}.map.parquet"
    if saved and file.exists():
        drawn = pq.ParquetFile(file).read()
        basis = int(drawn.schema.metadata[b"note"])
        if pc.all(pc.is_in(members["first_seq"], drawn["first_seq"]), min_count=0).as_py():
            return _for(members, drawn).select(["x", "y"])
    else:
        drawn, basis = None, 0
    space = Space(scope.among(members), fit.history.recipe.weights)
    traces = space.profiles.traces
    cells = _for(traces, members)["cell"].to_numpy()
    places = np.full((space.size, 2), np.nan, np.float32)
    if drawn and space.size < _OUTGROWN * basis:
        places = np.column_stack([_for(traces, drawn)[axis].to_numpy() for axis in "xy"])
    if np.isnan(places).all():
        basis, landmarks = space.size, sample(cells, _LANDMARKS)
        places[landmarks] = _umap(space.vectors(landmarks))
    _place_rest(space, cells, places)
    drawn = pa.table({"first_seq": traces["first_seq"], "x": places[:, 0], "y": places[:, 1]})
    if saved:
        with store.writing():
            write_table(file, drawn, basis)
    return _for(members, drawn).select(["x", "y"])


def _for(traces: pa.Table, table: pa.Table) -> pa.Table:
    return table.take(pc.index_in(traces["first_seq"], table["first_seq"]))


def _umap(vectors: Vectors) -> Vectors:
    distinct, which = np.unique(vectors, axis=0, return_inverse=True)
    if len(distinct) < _FEWEST_FOR_UMAP:
        left, strength, _ = np.linalg.svd(
            distinct - distinct.sum(axis=0) / max(len(distinct), 1), False
        )
        places = np.pad(left * strength, ((0, 0), (0, 2)))[:, :2]
    else:
        with warnings.catch_warnings():
            # It warns of an optional dependency, and of features that a given graph turns off.
            warnings.simplefilter("ignore")
            from umap import UMAP

            likeness, near = neighbours(distinct, distinct, _NEIGHBOURS)
            places = UMAP(
                _NEIGHBOURS,
                precomputed_knn=(near, np.maximum(1 - likeness, 0)),
                force_approximation_algorithm=True,
                compatibility_layout=True,  # the newer optimiser takes ten times as long to compile
                init="pca",
                min_dist=0.3,
                n_epochs=200,
                random_state=0,
            ).fit_transform(distinct)
    places = places - places.min(axis=0, initial=np.inf)
    return np.asarray(places[which] / max(places.max(initial=0), 1e-6) + _jitter(len(which)))


def _place_rest(space: Space, cells: Labels, places: Vectors) -> None:
    missing = np.isnan(places[:, 0])
    if not missing.any():
        return
    placed = np.flatnonzero(~missing)
    landmarks = placed[sample(cells[placed], _LANDMARKS)]
    vectors, closeness = space.vectors(landmarks), np.zeros(space.size)
    for rows in np.array_split(np.flatnonzero(missing), 1 + missing.sum() // 50_000):
        likeness, near = neighbours(space.vectors(rows), vectors, 4)
        around = places[landmarks[near]]
        # Averaging landmarks on two islands would put a trace in the sea between them.
        together = np.linalg.norm(around - around[:, :1], axis=2) < 2 * _ISLAND
        weights = np.exp(_SHARPNESS * (likeness - likeness[:, :1])) * together
        places[rows] = np.einsum("ij,ijk->ik", weights, around) / weights.sum(axis=1, keepdims=True)
        closeness[rows] = likeness[:, 0]
    places[missing] += _jitter(missing.sum())
    for cell in np.setdiff1d(cells, [0, *cells[placed]]):
        if closeness[own := cells == cell].mean() < _CHARTED:
            places[own] = _open_water(places[own].mean(axis=0), places[~own])
            places[own] += _jitter(own.sum()) * _ISLAND / _JITTER / 3


def _open_water(near: Vectors, taken: Vectors) -> Vectors:
    """Find the closest spot with room for an island."""
    from scipy.spatial import KDTree

    grid = np.mgrid[-0.2:1.2:_ISLAND, -0.2:1.2:_ISLAND].reshape(2, -1).T
    crowded = KDTree(taken).query(grid)[0] < 2 * _ISLAND
    return np.asarray(grid[np.argmin(np.linalg.norm(grid - near, axis=1) + 10 * crowded)])


def _jitter(count: int) -> Vectors:
    """Identical traces would otherwise hide one another."""
    return np.random.default_rng(0).normal(0, _JITTER, (count, 2)).astype(np.float32)
