"""Rows to Arrow tables, with their text made readable."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from agentlab.loaders.model import Message, Row
from agentlab.loaders.nested import Texts, edit_texts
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
    arrays = [_array(values, kind) for values, kind in zip(columns, schema.types, strict=True)]
    return edit_texts(pa.Table.from_arrays(arrays, schema=schema), _tidied)


def _array(values: tuple[Any, ...], kind: pa.DataType) -> pa.Array:
    """Most columns of most formats are empty, and converting even those takes time."""
    is_empty = values[:1] == (None,) and values.count(None) == len(values)
    return pa.nulls(len(values), kind) if is_empty else pa.array(values, kind)


def _tidied(texts: Texts) -> dict[int, str]:
    """Rewrite the few texts that have escapes or inline files."""
    _, ends, content = texts.values.buffers()
    offsets = np.frombuffer(ends, np.int32, len(texts.values) + 1)
    data = np.frombuffer(content, np.uint8, offsets[-1])
    suspect = np.diff(offsets) >= _BARE_FILE_BYTES
    for mark in (b"\\u", b";base64,"):
        suspect[np.searchsorted(offsets, _find(data, mark), side="right") - 1] = True
    before = {n: texts.values[n].as_py() for n in np.flatnonzero(suspect).tolist()}
    return {n: new for n, old in before.items() if (new := without_media(readable(old))) != old}


def _find(data: NDArray[np.uint8], mark: bytes) -> NDArray[np.intp]:
    """Return where a mark starts. With a rare first byte, this beats any text search tenfold."""
    starts = np.flatnonzero(data[: max(len(data) - len(mark) + 1, 0)] == mark[0])
    for step, byte in enumerate(mark[1:], 1):
        if starts.size:
            starts = starts[data[starts + step] == byte]
    return starts
