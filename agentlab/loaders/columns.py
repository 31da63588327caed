"""Rows to Arrow tables, with their text made readable."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from agentlab.loaders.model import Message, Row
from agentlab.loaders.text import readable, without_media
from agentlab.schema import MESSAGES, SPANS

LINED_SPANS = SPANS.append(pa.field("line", pa.int64()))
#: What Arrow raises for a value that does not fit its column.
UNFIT = (pa.ArrowException, OverflowError, TypeError, ValueError)

#: Shorter texts are not searched for base64 that has no data URL around it.
_BARE_FILE_BYTES = 2048

_pack = msgspec.msgpack.Encoder().encode


class Prompts:
    """The distinct messages of a batch."""

    def __init__(self, seed: int) -> None:
        self._seed = seed % (1 << 64)
        self._messages: dict[int, tuple[Any, ...]] = {}
        self._ids: dict[Message, int] = {}  # by identity, since resent messages are shared

    def ids(self, prompt: Iterable[Message]) -> list[int]:
        """Keep a prompt's messages, and return their ids."""
        known = self._ids.get
        return [known(message) or self._add(message) for message in prompt]

    def _add(self, message: Message) -> int:
        content = (message.role, message.text, message.calls, message.call_id)
        key = self._ids[message] = xxh3_64_intdigest(_pack(content), self._seed) - (1 << 63)
        self._messages[key] = content
        return key

    def table(self) -> pa.Table:
        """Return the messages kept so far."""
        return _table([(key, *content) for key, content in self._messages.items()], MESSAGES)


def spans_table(rows: Sequence[Row]) -> pa.Table:
    """Return rows as SPANS, with their lines."""
    return _table(list(map(msgspec.structs.astuple, rows)), LINED_SPANS)


def _table(rows: list[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    arrays = [_array(values, field.type) for values, field in zip(columns, schema, strict=True)]
    return pa.Table.from_arrays(arrays, schema=schema)


def _array(values: tuple[Any, ...], kind: pa.DataType) -> pa.Array:
    array = pa.array(values, kind)
    return array if array.null_count == len(array) else _tidy(array)


def _tidy(array: pa.Array) -> pa.Array:
    """Rewrite the few texts that have escapes or inline files, at any depth of a new array."""
    kind = array.type
    if pa.types.is_string(kind):
        return _tidy_texts(array)
    if pa.types.is_struct(kind):
        return pa.StructArray.from_arrays([_tidy(part) for part in array.flatten()], fields=kind)
    if pa.types.is_map(kind):
        items = _tidy(array.items)
        return pa.MapArray.from_arrays(array.offsets, array.keys, items, kind, mask=array.is_null())
    if pa.types.is_list(kind):
        values = _tidy(array.values)
        return pa.ListArray.from_arrays(array.offsets, values, kind, mask=array.is_null())
    return array


def _tidy_texts(texts: pa.Array) -> pa.Array:
    if not texts.buffers()[2]:
        return texts
    offsets = np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1)
    data = np.frombuffer(texts.buffers()[2], np.uint8, offsets[-1])
    suspect = np.diff(offsets) >= _BARE_FILE_BYTES
    for mark in (b"\\u", b";base64,"):
        suspect[np.searchsorted(offsets, _find(data, mark), side="right") - 1] = True
    if not suspect.any():
        return texts
    changed = [without_media(readable(text)) for text in texts.filter(suspect).to_pylist()]
    return pc.replace_with_mask(texts, pa.array(suspect), pa.array(changed, texts.type))


def _find(data: NDArray[np.uint8], mark: bytes) -> NDArray[np.intp]:
    """Return where a mark starts. With a rare first byte, this beats any text search tenfold."""
    starts = np.flatnonzero(data[: max(len(data) - len(mark) + 1, 0)] == mark[0])
    for step, byte in enumerate(mark[1:], 1):
        if starts.size:
            starts = starts[data[starts + step] == byte]
    return starts
