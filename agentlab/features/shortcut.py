"""A stand-in for the encoder, fitted on a sample of the corpus that it will read.

Each token gets a vector, and a text is the sum of its tokens'. Ridge regression finds the token
vectors that best reproduce the encoder on the sample. The encoder's own input embeddings are
features too, so that a token missing from the sample behaves like the tokens that it resembles.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.features.encoder import (
    Encoder,
    Vectors,
    encode,
    load_encoder,
    run_encoder,
    text_hashes,
    tokenizer_of,
    unit,
)
from agentlab.store.snapshot import Snapshot

_SAMPLE_TOKENS = 24_000
_SECOND_SAMPLE_TOKENS = 8_000
_MOST_TEACHERS = 3000
_TEACHER_CHARACTERS = 500
_UNSEEN_SHARE = 0.2
_RIDGE = 0.2
_BLOCK = 20_000


@dataclass(frozen=True)
class Shortcut:
    """A vector in ``table`` for each of some ``tokens`` of an encoder."""

    model: Encoder
    tokens: NDArray[np.int64]
    table: Vectors

    def encode(self, texts: list[str]) -> Vectors:
        """Return the vectors of other texts; the encoder's own if their tokens are unfamiliar."""
        counts = _counts(self.model, texts)
        if _strange(counts, self._known).any():
            return run_encoder(self.model, texts)
        return self._sum(counts)

    @cached_property
    def _known(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(self.model.tokenizer.get_vocab_size()), self.tokens)

    def _sum(self, counts: Any) -> Vectors:
        return unit(_scaled(counts[:, self.tokens]) @ self.table)


def fit_shortcut(snapshot: Snapshot, texts: Sequence[str]) -> tuple[Shortcut, Iterator[Vectors]]:
    """Fit token vectors on some distinct texts, and give those texts' vectors block by block."""
    model = load_encoder(snapshot.settings.encoder)
    counts = _counts(model, texts)
    # Choosing by hash keeps most of the sample, which is cached, as the corpus grows.
    order = np.argsort(text_hashes(texts))
    teachers = _first(order, texts, counts, _SAMPLE_TOKENS)
    strange = _strange(counts, _counts(model, teachers).sum(axis=0) > 0)
    teachers += _first(order[strange[order]], texts, counts, _SECOND_SAMPLE_TOKENS)
    teachers = sorted(set(teachers))
    tokens = np.flatnonzero(counts.sum(axis=0))
    bags = _scaled(_counts(model, teachers)[:, tokens])
    table = _fit(bags, encode(snapshot, teachers), unit(model.embeddings(tokens)))
    fitted = Shortcut(model, tokens, table)
    return fitted, (fitted._sum(counts[at : at + _BLOCK]) for at in range(0, len(texts), _BLOCK))


def _strange(counts: Any, seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(counts @ ~seen > _UNSEEN_SHARE * counts.sum(axis=1))


def _first(order: NDArray[Any], texts: Sequence[str], counts: Any, budget: int) -> list[str]:
    """Take texts, or the opening of long ones, until their tokens fill the budget."""
    order = order[:_MOST_TEACHERS]
    kept = np.array([min(1, _TEACHER_CHARACTERS / len(texts[i])) for i in order])
    spent = np.cumsum(counts[order].sum(axis=1) * kept)
    return [texts[i][:_TEACHER_CHARACTERS] for i in order[spent <= budget]]


def _counts(model: Encoder, texts: Sequence[str]) -> Any:
    """Count each text's tokens. Words recur, so each is split into tokens only once."""
    words = pc.ascii_split_whitespace(pa.array(texts, pa.large_string()))
    coded, tokenizer = words.flatten().dictionary_encode(), tokenizer_of(model)
    ids = [
        tokens.ids
        for start in range(0, len(coded.dictionary), _BLOCK)
        for tokens in tokenizer.encode_batch_fast(
            coded.dictionary[start : start + _BLOCK].to_pylist(), add_special_tokens=False
        )
    ]
    spelled = _tally(pa.array(ids, pa.list_(pa.int32())), tokenizer.get_vocab_size())
    return _tally(pa.ListArray.from_arrays(words.offsets, coded.indices), len(ids)) @ spelled


def _tally(lists: pa.ListArray, kinds: int) -> Any:
    from scipy import sparse

    columns = lists.values.to_numpy()
    entries = np.ones(len(columns), np.float32), columns, lists.offsets.to_numpy()
    return sparse.csr_array(entries, (len(lists), kinds))


def _scaled(counts: Any) -> Any:
    """Damp repeats and give every text the same length, as the encoder's vectors have."""
    lengths = np.sqrt(np.maximum(counts.sum(axis=1), 1))
    return counts.sqrt().multiply(1 / lengths[:, None]).astype(np.float32).tocsr()


def _fit(bags: Any, targets: Vectors, embeddings: Vectors) -> Vectors:
    """Solve the regression in its dual form, and fold both kinds of weight into token vectors."""
    dense = bags @ embeddings
    kernel = (bags @ bags.T).toarray() + dense @ dense.T + _RIDGE * np.eye(len(dense))
    dual = np.linalg.solve(kernel, targets).astype(np.float32)
    return np.asarray(bags.T @ dual + embeddings @ (dense.T @ dual))
