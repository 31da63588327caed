"""Vectors for the texts of a corpus of any size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.features.encoder import (
    Packed,
    Vectors,
    encode,
    encoder_identity,
    from_column,
    load_encoder,
    run_encoder,
    to_column,
)
from agentlab.features.shortcut import Shortcut, fit_shortcut
from agentlab.loaders.redaction import PSEUDONYM
from agentlab.store.cache import Tables
from agentlab.store.scope import Scope

#: Up to this many bytes of distinct text, the encoder reads it all.
EXACT_BYTES = 250_000

_IDENTIFIER = r"#?[A-Za-z_-]*[0-9]{4,}[A-Za-z0-9_-]*"


@dataclass(frozen=True)
class TextVectors:
    """Unit vectors of distinct texts, and each item's row. Row 0, all zeros, stands for no text."""

    rows: NDArray[np.int64]
    distinct: Vectors | Packed


def request_vectors(scope: Scope, trace_ids: pa.ChunkedArray) -> TextVectors:
    """Return the vectors of these traces' requests. ``distinct`` covers the whole workspace."""
    stored = stored_vectors(scope)
    rows = stored["rows"]["row"].take(pc.index_in(trace_ids, stored["rows"]["trace_id"]))
    return TextVectors(rows.to_numpy(), Packed(stored["distinct"]["vector"]))


def request_encoder(scope: Scope) -> Callable[[list[str]], Vectors]:
    """Return a function that encodes more blanked texts the way the workspace's requests were."""
    model = load_encoder(scope.snapshot.settings.encoder)
    if (fitted := stored_vectors(scope).get("shortcut")) is None:
        return partial(run_encoder, model)
    return Shortcut(model, fitted["token"].to_numpy(), from_column(fitted["vector"])).encode


def blanked(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Blank pseudonyms and long numbers, which say who or which, not what about."""
    plain = pc.replace_substring_regex(texts.fill_null(""), PSEUDONYM, r"\1")
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(plain, _IDENTIFIER, "#"))


def stored_vectors(scope: Scope) -> Tables:
    """Return the tables behind :func:`request_vectors`."""
    key = encoder_identity(scope.snapshot.settings.encoder)
    return scope.snapshot.cached("requests", key, partial(_encoded, scope), mapped=True)


def _encoded(scope: Scope) -> Tables:
    """Encode each distinct request once, with a fitted shortcut if the corpus is large.

    The result depends on the set of texts alone, not on their order or on the workspace's key.
    """
    traces = scope.whole.query("select trace_id, request from traces")
    plain = blanked(traces["request"])
    distinct = pc.unique(plain.filter(pc.not_equal(plain, ""))).sort()
    rows = pc.index_in(plain, distinct).fill_null(-1).to_numpy().astype(np.int64) + 1
    tables = {"rows": pa.table({"trace_id": traces["trace_id"], "row": rows})}
    blocks: Iterator[Vectors]
    if not len(distinct):
        blocks = iter([np.zeros((0, 1), np.float32)])
    elif pc.sum(pc.binary_length(distinct)).as_py() <= EXACT_BYTES:
        blocks = iter([encode(scope.snapshot, distinct.to_pylist())])
    else:
        fitted, blocks = fit_shortcut(scope.snapshot, distinct.to_pylist())
        tables["shortcut"] = pa.table({"token": fitted.tokens, "vector": to_column(fitted.table)})
    first = next(blocks)
    vectors, end = np.zeros((1 + len(distinct), first.shape[1]), np.float16), 1
    for block in chain([first], blocks):
        vectors[end : end + len(block)] = block
        end += len(block)
    return tables | {"distinct": pa.table({"vector": to_column(vectors)})}
