"""A two-dimensional map of traces, which holds still as more arrive."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agentlab.features.encoder import Vectors
from agentlab.features.neighbours import neighbours
from agentlab.patterns.communities import sample
from agentlab.patterns.embedded import model_of, space_of
from agentlab.patterns.model import Fit
from agentlab.patterns.reduction import reduce
from agentlab.patterns.saved import write_table
from agentlab.patterns.space import Labels, Space
from agentlab.store.scope import Scope

_LANDMARKS = 3000
_SHARPNESS = 40
_CHARTED = 0.7  # a pattern less like any landmark than this gets a place of its own
_JITTER = 0.004
_ISLAND = 0.03
_OUTGROWN = 10
_BLOCK = 50_000


def map_of(scope: Scope, fit: Fit, saved: bool) -> pa.Table:
    """Return the ``x`` and ``y`` of each member, about within the unit square.

    UMAP lays out a sample of landmarks, and the other traces go beside the ones that they resemble.
    The map of saved patterns is kept, and redrawn only when the traces have grown tenfold.
    """
    store, members = scope.snapshot.store, fit.members
    recipe = fit.history.recipe
    file = store.patterns / f"{recipe.key}.map.parquet"
    if recipe.by == "model":  # each model has a space of its own
        file = scope.snapshot.cache.path / f"{model_of(scope).identity}.map.parquet"
    if saved and file.exists():
        drawn = pq.ParquetFile(file).read()
        basis = int(drawn.schema.metadata[b"note"])
        if pc.all(pc.is_in(members["first_seq"], drawn["first_seq"]), min_count=0).as_py():
            return _for(members, drawn).select(["x", "y"])
    else:
        drawn, basis = None, 0
    space = space_of(scope.among(members), recipe)
    traces = space.profiles.traces
    cells = _for(traces, members)["cell"].to_numpy()
    places = np.full((space.size, 2), np.nan, np.float32)
    if drawn and space.size < _OUTGROWN * basis:
        places = np.column_stack([_for(traces, drawn)[axis].to_numpy() for axis in "xy"])
    if np.isnan(places).all():
        basis, landmarks = space.size, sample(cells, _LANDMARKS)
        places[landmarks] = _lay_out(space.vectors(landmarks))
    _place_rest(space, cells, places)
    drawn = pa.table({"first_seq": traces["first_seq"], "x": places[:, 0], "y": places[:, 1]})
    if saved:
        with store.writing():
            write_table(file, drawn, basis)
    return _for(members, drawn).select(["x", "y"])


def _for(traces: pa.Table, table: pa.Table) -> pa.Table:
    return table.take(pc.index_in(traces["first_seq"], table["first_seq"]))


def _lay_out(vectors: Vectors) -> Vectors:
    places = reduce(vectors, 2, 0.3, 0)
    places = places - places.min(axis=0, initial=np.inf)
    return np.asarray(places / max(places.max(initial=0), 1e-6) + _jitter(len(places)))


def _place_rest(space: Space, cells: Labels, places: Vectors) -> None:
    missing = np.isnan(places[:, 0])
    if not missing.any():
        return
    placed = np.flatnonzero(~missing)
    landmarks = placed[sample(cells[placed], _LANDMARKS)]
    closeness = np.zeros(space.size)
    for rows in _by_cell(np.flatnonzero(missing), cells):
        own = landmarks[(cells[landmarks] == cells[rows[0]]) & (cells[rows[0]] > 0)]
        among = own if len(own) else landmarks
        likeness, near = neighbours(space.vectors(rows), space.vectors(among), 4)
        around = places[among[near]]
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


def _by_cell(rows: Labels, cells: Labels) -> list[Labels]:
    """Cut rows into parts of a bounded size, each within one cell."""
    rows = rows[np.argsort(cells[rows], kind="stable")]
    cuts = np.union1d(np.flatnonzero(np.diff(cells[rows])) + 1, np.arange(0, len(rows), _BLOCK))
    return np.split(rows, cuts[1:])


def _open_water(near: Vectors, taken: Vectors) -> Vectors:
    """Find the closest spot with room for an island."""
    from scipy.spatial import KDTree

    grid = np.mgrid[-0.2:1.2:_ISLAND, -0.2:1.2:_ISLAND].reshape(2, -1).T
    crowded = KDTree(taken).query(grid)[0] < 2 * _ISLAND
    return np.asarray(grid[np.argmin(np.linalg.norm(grid - near, axis=1) + 10 * crowded)])


def _jitter(count: int) -> Vectors:
    """Identical traces would otherwise hide one another."""
    return np.random.default_rng(0).normal(0, _JITTER, (count, 2)).astype(np.float32)
