"""The sentence encoder, and a cache that spares it any text that it has seen."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.errors import AgentlabError
from agentlab.loaders.workers import no_collection
from agentlab.progress import progress
from agentlab.settings import Settings
from agentlab.store.cache import fingerprint, read_tables
from agentlab.store.snapshot import Snapshot

if TYPE_CHECKING:
    from agentlab.features.bert import Bert

Vectors = NDArray[np.float32]

_WIDEST = 512


class AnyModel:
    """A model that sentence-transformers runs."""

    def __init__(self, name: str, *, local_files_only: bool) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        self._model: Any = SentenceTransformer(name, local_files_only=local_files_only)
        self.window = int(min(self._model.max_seq_length or _WIDEST, _WIDEST))
        self.width: int = self._model.get_embedding_dimension()
        self.batch_tokens = 1024 if self._model.device.type == "cpu" else 32_768
        self.tokenizer = getattr(self._model.tokenizer, "backend_tokenizer", self._model.tokenizer)

    def embeddings(self, tokens: NDArray[np.int64]) -> Vectors:
        """Return what the network is given for some tokens."""
        from torch.nn import Embedding, EmbeddingBag

        tables = (m for m in self._model.modules() if isinstance(m, Embedding | EmbeddingBag))
        weight = max(tables, key=lambda table: table.num_embeddings).weight
        return np.asarray(weight.detach()[tokens].float().cpu())

    def run(self, batches: list[list[str]]) -> Iterator[Vectors]:
        """Yield the vectors of each batch of texts."""
        return (self._model.encode(texts, batch_size=len(texts)) for texts in batches)


Encoder: TypeAlias = "AnyModel | Bert"


@lru_cache(maxsize=2)
def load_encoder(name: str) -> Encoder:
    """Load a sentence-transformers model, which is downloaded only if it is not on disk."""
    with progress("Loading the text encoder"), no_collection():
        import torch

        from agentlab.features.bert import Bert

        plain = name == Settings().encoder and not torch.cuda.is_available()
        return _loaded(Bert if plain else AnyModel, name)


def _loaded(kind: type[Encoder], name: str) -> Encoder:
    try:
        try:
            return kind(name, local_files_only=True)
        except OSError:
            return kind(name, local_files_only=False)
    except Exception as error:  # the hub's client raises its transport's own exceptions
        raise AgentlabError(
            f"Could not load the text encoder {name!r} ({type(error).__name__}); to work offline, "
            "copy the model's folder here and pass it as --encoder FOLDER, or as "
            "Workspace(..., encoder=FOLDER), or set encoder in agentlab.toml."
        ) from error


def encoder_identity(name: str) -> list[object]:
    """Identify an encoder for a cache key. A folder's model may be replaced under its name."""
    files = sorted(Path(name).glob("*.*")) if Path(name).is_dir() else []
    return [name, *(file.stat().st_mtime_ns for file in files)]


def text_hashes(texts: Sequence[str]) -> NDArray[np.uint64]:
    """Hash texts, alike in every process."""
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), np.uint64)


def unit(vectors: NDArray[Any]) -> Vectors:
    """Scale rows to length one; a row of zeros stays so."""
    vectors = vectors.astype(np.float32, copy=False)
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.asarray(vectors / np.maximum(lengths, 1e-9)[:, None])


def encode(snapshot: Snapshot, texts: Sequence[str]) -> Vectors:
    """Return the encoder's own vectors for distinct texts, and remember them in the workspace."""
    key = fingerprint(encoder_identity(snapshot.settings.encoder), code=Path(__file__))
    folder, _ = snapshot.cache.newest("encoded", key, 2**62)
    known = read_tables(folder)["vectors"] if folder else None
    hashes = text_hashes(texts)
    new = np.flatnonzero(~np.isin(hashes, known["hash"].to_numpy() if known else hashes[:0]))
    if new.size or known is None:
        made = run_encoder(
            load_encoder(snapshot.settings.encoder), [texts[i] for i in new.tolist()]
        )
        added = pa.table({"hash": hashes[new], "vector": to_column(made)})
        known = pa.concat_tables([known, added.cast(known.schema)]) if known else added
        snapshot.cache.put("encoded", key, known.num_rows, [{"vectors": known}])
    stored = known["hash"].to_numpy()
    order = np.argsort(stored)
    return Packed(known["vector"])[order[np.searchsorted(stored, hashes, sorter=order)]]


def to_column(vectors: NDArray[Any]) -> pa.Array:
    """Pack vectors for storage, as one binary value of half-precision floats each."""
    data = pa.py_buffer(np.ascontiguousarray(vectors, np.float16))
    return pa.Array.from_buffers(pa.binary(2 * vectors.shape[1]), len(vectors), [None, data])


class Packed:
    """What :func:`to_column` packed. Only the rows that are asked for are unpacked."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        array = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        width = column.type.byte_width // 2
        flat = np.frombuffer(array.buffers()[1] or b"", np.float16)[array.offset * width :]
        self.shape = len(array), width
        self._halves = flat[: len(array) * width].reshape(self.shape)

    def __getitem__(self, rows: Any) -> Vectors:
        return np.asarray(self._halves[rows], np.float32)

    def __len__(self) -> int:
        return len(self._halves)


def from_column(column: pa.ChunkedArray) -> Vectors:
    """Unpack all that :func:`to_column` packed."""
    return Packed(column)[:]


def run_encoder(model: Encoder, texts: list[str]) -> Vectors:
    """Encode texts whole: one longer than the model's window is the mean of its pieces."""
    owners, pieces, sizes = _pieces(model, texts)
    order, batches = np.argsort(-sizes, kind="stable"), []
    while order.size:
        batch, order = np.split(order, [max(1, model.batch_tokens // sizes[order[0]])])
        batches.append(batch)
    total = np.zeros((len(texts), model.width), np.float32)
    with progress("Encoding texts", sizes.sum(), " tokens") as bar:
        made = model.run([[pieces[i] for i in batch] for batch in batches])
        for batch, vectors in zip(batches, made, strict=True):
            np.add.at(total, owners[batch], unit(vectors) * sizes[batch, None])
            bar.update(sizes[batch].sum())
    return unit(total)


def _pieces(
    model: Encoder, texts: list[str]
) -> tuple[NDArray[np.int64], list[str], NDArray[np.int64]]:
    window = model.window - 4
    owners, pieces, sizes = [], [], []
    split = tokenizer_of(model).encode_batch(texts, add_special_tokens=False)
    for owner, (text, tokens) in enumerate(zip(texts, split, strict=True)):
        count = max(1, -(-len(tokens) // window))
        offsets = tokens.offsets if count > 1 else []
        cuts = [0, *(offsets[len(tokens) * i // count][0] for i in range(1, count)), len(text)]
        pieces += [text[start:end] for start, end in pairwise(cuts)]
        owners += [owner] * count
        sizes += [2 + len(tokens) // count] * count
    return np.array(owners, np.int64), pieces, np.array(sizes, np.int64)


def tokenizer_of(model: Encoder) -> Any:
    """Return the encoder's tokenizer, set to split texts whole."""
    model.tokenizer.no_truncation()  # running the model sets both again
    model.tokenizer.no_padding()
    return model.tokenizer
