"""Vectors for the texts of a corpus of any size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.features.encoder import (
    Vectors,
    encode,
    encoder_identity,
    from_column,
    load_encoder,
    run_encoder,
    to_column,
)
from agentlab.features.shortcut import Shortcut
from agentlab.loaders.redaction import PSEUDONYM
from agentlab.store.cache import Tables
from agentlab.store.scope import Scope
from agentlab.store.snapshot import Snapshot

#: Up to this many bytes of distinct text, the encoder reads it all.
EXACT_BYTES = 250_000

_IDENTIFIER = r"#?[A-Za-z_-]*[0-9]{4,}[A-Za-z0-9_-]*"


@dataclass(frozen=True)
class TextVectors:
    """Unit vectors of distinct texts, and each item's row. Row 0, all zeros, stands for no text."""

    rows: NDArray[np.int64]
    distinct: Vectors


def text_vectors(snapshot: Snapshot, texts: pa.ChunkedArray) -> TextVectors:
    """Encode each distinct text once, with a fitted shortcut if the corpus is large.

    The result depends on the set of texts alone, not on their order or on the workspace's key.
    """
    plain = blanked(texts)
    distinct, small = _distinct(plain)
    rows = pc.index_in(plain, distinct).fill_null(-1).to_numpy().astype(np.int64) + 1
    if not len(distinct):
        return TextVectors(rows, np.zeros((1, 1), np.float32))
    listed = distinct.to_pylist()
    vectors = encode(snapshot, listed) if small else Shortcut(snapshot, listed).vectors
    return TextVectors(rows, np.vstack([np.zeros_like(vectors[:1]), vectors]))


def request_encoder(scope: Scope) -> Callable[[list[str]], Vectors]:
    """Return a function that encodes more blanked texts the way the workspace's requests were."""
    distinct, small = _distinct(blanked(scope.whole.query("select request from traces")[0]))
    if small:
        return partial(run_encoder, load_encoder(scope.snapshot.settings.encoder))
    return Shortcut(scope.snapshot, distinct.to_pylist()).encode


def _distinct(plain: pa.ChunkedArray) -> tuple[pa.Array, bool]:
    distinct = pc.unique(plain).sort()
    size = pc.sum(pc.binary_length(distinct), min_count=0).as_py()
    return distinct.filter(pc.not_equal(distinct, "")), size <= EXACT_BYTES


def blanked(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Blank pseudonyms and long numbers, which say who or which, not what about."""
    plain = pc.replace_substring_regex(texts.fill_null(""), PSEUDONYM, r"\1")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(plain, _IDENTIFIER, "#"))


def request_vectors(scope: Scope, trace_ids: pa.ChunkedArray) -> TextVectors:
    """Return the vectors of these traces' requests. ``distinct`` covers the whole workspace."""

    def compute() -> Tables:
        traces = scope.whole.query("select trace_id, request from traces")
        made = text_vectors(scope.snapshot, traces["request"])
        return {
            "rows": pa.table({"trace_id": traces["trace_id"], "row": made.rows}),
            "distinct": pa.table({"vector": to_column(made.distinct)}),
        }

    key = encoder_identity(scope.snapshot.settings.encoder)
    stored = scope.snapshot.cached("requests", key, compute)
    rows = stored["rows"]["row"].take(pc.index_in(trace_ids, stored["rows"]["trace_id"]))
    return TextVectors(rows.to_numpy(), from_column(stored["distinct"]["vector"]))
