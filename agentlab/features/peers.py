"""Which runs had the same request, and which a similar one.

Runs of the *same* request should agree on arguments and answers, and form a group. Runs of
*similar* requests, such as refunds of different orders, should only agree on tools.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.features.encoder import Vectors, encoder_identity
from agentlab.features.neighbours import nearest, projected, reduced
from agentlab.features.stage import examined
from agentlab.features.vectors import TextVectors, request_vectors, stored_vectors
from agentlab.store.cache import Layers, Tables
from agentlab.store.scope import Scope

Indices = NDArray[np.int64]

_NEIGHBOURS = 12
_SIMILAR = 0.6  # the least cosine of similar requests
# The least likeness (the mean of the cosines by meaning and by words) of the same request. Two
# that name the same order or account need less, as people word one request in many ways.
_SAME, _SAME_IF_NAMED = 0.85, 0.55
_RARE = 30  # an identifier in more requests than this does not tie them together
_OWN = 3  # a request that was run this often word for word joins no other
_BLOCK = 50_000


def peers_key(scope: Scope) -> object:
    """Return what peers depend on, apart from the traces."""
    return encoder_identity(scope.snapshot.settings.encoder)


def peer_tables(scope: Scope) -> Layers:
    """Return :func:`find_peers` of the whole workspace."""

    def compute() -> Tables:
        seen = examined(scope, meanwhile=lambda: stored_vectors(scope))
        requests = seen.read("requests").sort_by("trace_id")
        return find_peers(requests, request_vectors(scope, requests["trace_id"]))

    return scope.snapshot.cached("peers", peers_key(scope), compute)


def find_peers(requests: pa.Table, vectors: TextVectors) -> Tables:
    """Relate the runs in a table of REQUESTS, which is in the order of their ids.

    Returns
    -------
    dict
        ``groups``: each trace's ``peer_group``, ``fingerprint`` and ``point`` (its request's
        vector; 0 without text). ``near``: each ``point``, a similar ``other`` and a ``weight``.
    """
    # A run with neither text nor a supplied fingerprint is like no other.
    keys = pc.coalesce(requests["key"], pc.binary_join_element_wise("", requests["trace_id"], " "))
    node = pc.index_in(keys, pc.unique(keys)).to_numpy()
    first = np.unique(node, return_index=True)[1]
    points, space = vectors.rows[first], reduced(vectors.distinct)
    point, other, cosine = nearest(space, _NEIGHBOURS)
    close = (cosine >= _SIMILAR) & (point > 0)
    point, other, cosine = point[close], other[close], cosine[close]
    alike = cosine >= 2 * _SAME - 1
    pairs = _same(requests.take(first), points, space, point[alike], other[alike])
    group = np.unique(_leaders(pairs, np.bincount(node)), return_inverse=True)[1]
    prints = pc.coalesce(requests["fingerprint"], _fingerprints(vectors))
    weight = np.rint(1 + 99 * ((cosine - _SIMILAR) / (1 - _SIMILAR)) ** 2).astype(np.int32)
    return {
        "groups": pa.table(
            {
                "trace_id": requests["trace_id"],
                "peer_group": group[node],
                "fingerprint": prints,
                "point": vectors.rows,
            }
        ),
        "near": pa.table({"point": point, "other": other, "weight": weight}),
    }


def _same(
    nodes: pa.Table, points: Indices, space: Vectors, point: Indices, other: Indices
) -> Indices:
    """Return the pairs of distinct requests that ask the same thing."""
    words, figures, names = (_matrix(nodes[name]) for name in ("terms", "figures", "identifiers"))
    node_at = np.zeros(len(space), np.int64)
    node_at[points[::-1]] = np.arange(len(points))[::-1]
    rare = names[:, names.sum(axis=0) <= _RARE]
    named = (rare @ rare.T).tocoo()
    one, two = np.r_[node_at[point], named.row], np.r_[node_at[other], named.col]
    codes = pd.unique((np.minimum(one, two) * len(points) + np.maximum(one, two))[one != two])
    pairs = np.column_stack(np.divmod(codes, max(1, len(points))))
    if not len(pairs):
        return pairs
    words.data = (1 + np.log((1 + len(points)) / (1 + words.sum(axis=0))))[words.indices]
    words.data /= np.repeat(np.sqrt(words.power(2).sum(axis=1)), np.diff(words.indptr))
    kept = []
    for block in np.array_split(pairs, len(pairs) // _BLOCK + 1):
        shared, fewest = _shared(names, block)
        tied = (shared > 0) & (2 * shared >= fewest)
        # Each having a figure that the other lacks means another date, amount or order.
        possible = tied | np.equal(*_shared(figures, block))
        block, tied = block[possible], tied[possible]
        meaning = np.einsum("ij,ij->i", *space[points[block.T]])
        wording = _shared(words, block)[0]
        likeness = np.round(np.maximum(wording, (meaning + wording) / 2), 4)
        kept.append(block[likeness >= np.where(tied, _SAME_IF_NAMED, _SAME)])
    return np.concatenate(kept)


def _matrix(lists: pa.ChunkedArray) -> Any:
    from scipy import sparse

    items = pc.list_flatten(lists).combine_chunks().dictionary_encode()
    places = (pc.list_parent_indices(lists).to_numpy(), items.indices.to_numpy())
    shape = (len(lists), len(items.dictionary))
    return sparse.csr_array((np.ones(len(items)), places), shape)


def _shared(matrix: Any, pairs: Indices) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """Return the product of each pair of rows, and the number of items in the shorter one."""
    one, two = matrix[pairs[:, 0]], matrix[pairs[:, 1]]
    return one.multiply(two).sum(axis=1), np.minimum(np.diff(one.indptr), np.diff(two.indptr))


def _leaders(pairs: Indices, runs: Indices) -> Indices:
    """Give each request a leader that it matches directly, so that groups cannot chain."""
    matches: dict[int, list[int]] = {}
    for one, two in pairs.tolist():
        matches.setdefault(one, []).append(two)
        matches.setdefault(two, []).append(one)
    leader, counts, taken = np.arange(len(runs)), runs.tolist(), set()
    for node in sorted(matches, key=lambda n: (-counts[n], -len(matches[n]), n)):
        if node not in taken:
            members = [node, *(m for m in matches[node] if m not in taken and counts[m] < _OWN)]
            leader[members] = node
            taken.update(members)
    return leader


def _fingerprints(vectors: TextVectors) -> pa.Array:
    """Take the signs of 64 fixed projections, so that similar requests share most bits."""
    planes = np.random.default_rng(0).standard_normal((vectors.distinct.shape[1], 64), np.float32)
    digits = np.packbits(projected(vectors.distinct, planes) > 0, axis=1).tobytes().hex()
    prints = pa.array(np.frombuffer(digits.encode(), "S16"), pa.string())
    return prints.take(pa.array(vectors.rows, mask=vectors.rows == 0))
