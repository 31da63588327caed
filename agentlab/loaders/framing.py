"""Cuts a source into chunks of whole records, without interpreting them."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agentlab.errors import AgentlabError
from agentlab.loaders import limits
from agentlab.loaders.model import MALFORMED
from agentlab.loaders.streams import BLOCK_BYTES, Stream
from agentlab.loaders.text import encode

Record = tuple[int | None, bytes | memoryview | Exception]

HEAD_BYTES = 1 << 20
# Files that were joined end to end have a byte order mark at each seam.
_BLANK = re.compile(rb"\s*+(?:\xef\xbb\xbf\s*+)?")
_JSON = re.compile(rb'\A(?:\{|\[\s*+(?:[\[\]{]|\Z))|\n(?:\[\s*+)?\{\s*+"[^"]')
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_TOP_LINES = 20
_GAP = re.compile(r"(?:[\s,]++|\[\s*+\]|\xef\xbb\xbf)*+")
_BARE_MESSAGES = re.compile(r'\[\s*\{\s*"(?:role|content)"\s*:')
# Keeps no object that it parses: only where each value ends is wanted.
_skip = json.JSONDecoder(object_pairs_hook=len, parse_int=len, strict=False).raw_decode


class Lines(NamedTuple):
    """Whole lines, either at hand or as a range of a file that a worker reads for itself."""

    data: bytes | tuple[Path, int, int]

    def open(self) -> tuple[Iterable[Record], int]:
        """Return the lines that are not blank, numbered from 1, and the count of all lines."""
        data = self.data
        if isinstance(data, tuple):
            if not data[0].exists():
                raise AgentlabError(f"{data[0]} is gone, or a worker does not see it at that path.")
            with data[0].open("rb") as file:
                file.seek(data[1])
                data = file.read(data[2] - data[1])
        return _numbered(data), int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))

    def size(self) -> int:
        """Return the number of bytes."""
        return len(self.data) if isinstance(self.data, bytes) else self.data[2] - self.data[1]


def _numbered(data: bytes) -> Iterator[Record]:
    view, line, end = memoryview(data), 1, 0
    while (start := _BLANK.match(data, end).end()) < len(data):  # type: ignore[union-attr]
        line += data.count(b"\n", end, start)
        end = data.find(b"\n", start)
        end = len(data) if end < 0 else end
        yield line, view[start:end]


class Records(NamedTuple):
    """Records, or what was wrong with them, each with its line."""

    items: list[Record]
    protobuf: bool = False
    lines: int = 0  # how many it stands for, among chunks of Lines

    def open(self) -> tuple[Iterable[Record], int]:
        """Return the records, and the count of lines."""
        return self.items, self.lines

    def size(self) -> int:
        """Return about the number of bytes."""
        return sum(map(_weight, self.items))


def _weight(record: Record) -> int:
    """Small records cost by their number rather than by their bytes."""
    return max(300, 0 if isinstance(record[1], Exception) else len(record[1]))


def too_large() -> AgentlabError:
    """Return the reason for refusing a record by its size."""
    return AgentlabError(
        f"a record is larger than {limits.RECORD_BYTES >> 20} MB; export it in smaller parts"
    )


def invalid_json(error: json.JSONDecodeError) -> str:
    """Say what is wrong with some JSON, without quoting it."""
    return f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting').lower()})"


def is_json(head: bytes) -> bool:
    """A first line may be broken, or a program's own output, so a later one may show JSON too."""
    top = b"\n".join(_top_lines(head))
    if not top:
        return len(head) == HEAD_BYTES  # blank so far, and the file goes on
    return _JSON.search(top) is not None and not _BINARY.search(head, 0, 16)


def is_line_delimited(head: bytes) -> bool:
    """Tell JSON Lines from values that spread over lines. In doubt, `Values` reads both."""
    lines = _top_lines(head)
    if lines[0].startswith(b"[") or b"{" in lines:
        return False
    if len(lines) == 1 and len(head) == HEAD_BYTES:
        return True
    whole = [line.startswith(b"{") and _is_value(line) for line in lines]
    return whole[0] or sum(whole) > 1


def _top_lines(head: bytes) -> list[bytes]:
    text = head.removeprefix(codecs.BOM_UTF8).strip()
    return [line.rstrip() for line in text.split(b"\n", _TOP_LINES)[:_TOP_LINES]]


def _is_value(line: bytes) -> bool:
    try:
        return _skip(line.decode("latin-1"))[1] == len(line)
    except (ValueError, RecursionError):
        return False


def file_lines(path: Path) -> Iterator[tuple[Lines | Records, int]]:
    """Cut a plain file at line ends, reading almost none of it. Also yields the bytes done."""
    size, start = path.stat().st_size, 0
    with path.open("rb") as file:
        while start < size:
            end = min(start + limits.CHUNK_BYTES, size)
            file.seek(end - 1)
            while (part := file.readline(BLOCK_BYTES)) and not part.endswith(b"\n"):
                pass
            end = min(file.tell(), size)
            if end - start > limits.RECORD_BYTES + limits.CHUNK_BYTES:
                file.seek(start)
                before = file.read(limits.CHUNK_BYTES).rfind(b"\n") + 1
                yield Lines((path, start, start + before)), start + before
                yield Records([(1, too_large())], lines=1), end
            else:
                yield Lines((path, start, end)), end
            start = end


def stream_lines(stream: Stream) -> Iterator[Lines | Records]:
    """Cut a stream at line ends."""
    held: list[bytes] = []
    while block := stream.read(limits.CHUNK_BYTES):
        cut = block.rfind(b"\n") + 1
        if cut:
            yield Lines(b"".join([*held, block[:cut]]))
            held = []
        held.append(block[cut:])
        if sum(map(len, held)) > limits.RECORD_BYTES:
            yield Records([(1, AgentlabError(f"{too_large()} (the rest was skipped)"))])
            return
    if any(held) and (not stream.damage or held[-1].endswith(b"}")):
        yield Lines(b"".join(held))


class Values:
    """Finds JSON values laid end to end, and the elements of arrays, in bounded memory."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        # Latin-1 maps bytes to characters one to one, which keeps offsets and defers decoding.
        self._text = ""
        self._at = 0
        self._line = 1
        self._ended = False

    def __iter__(self) -> Iterator[Record]:
        in_array = False
        while self._skip_gap():
            mark = self._text[self._at]
            if mark == "[" and not in_array and not _BARE_MESSAGES.match(self._text, self._at):
                in_array, self._at = True, self._at + 1
            elif mark == "]" and in_array:
                in_array, self._at = False, self._at + 1
            else:
                line, indent = self._line, self._indent()
                value = (
                    self._value() if in_array or mark in "{[" else AgentlabError("not valid JSON")
                )
                if isinstance(value, AgentlabError) and in_array and indent is None:
                    value = AgentlabError(f"{value}; any later elements on its line were skipped")
                yield line, value
                if isinstance(value, Exception):
                    in_array &= self._resume(indent or "") and indent is not None
        if in_array and not self._stream.damage:
            yield self._line, AgentlabError("the file ends in the middle of its JSON array")

    def _fill(self) -> None:
        """Drop what is done, apart from the line's indentation, and double the rest."""
        keep = max(self._at - 80, 0)
        block = self._stream.read(max(limits.CHUNK_BYTES, len(self._text) - keep))
        self._text, self._at = self._text[keep:] + block.decode("latin-1"), self._at - keep
        self._ended = not block

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _skip_gap(self) -> bool:
        while True:
            gap = _GAP.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._ended or len(self._text) - self._at > 80:
                return self._at < len(self._text)
            self._fill()

    def _value(self) -> bytes | Exception:
        while True:
            try:
                end = _skip(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                cut = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if self._ended and cut and self._stream.damage:
                    raise self._stream.damage from None
                if self._ended or not cut:
                    return AgentlabError(invalid_json(error))
                if len(self._text) - self._at > limits.RECORD_BYTES:
                    raise too_large() from None
                self._fill()
            except RecursionError as error:
                return error
            else:
                value = self._text[self._at : end].encode("latin-1")
                self._advance(end)
                return value

    def _indent(self) -> str | None:
        """Return the space before the next value, or None if it does not start its line."""
        before = self._text[max(self._at - 80, 0) : self._at].rpartition("\n")[2]
        return None if before.strip() else before

    def _resume(self, indent: str) -> bool:
        """Go to the next line that opens a value with this indentation. Tell if there is one."""
        start = re.compile(rf"\n(?={indent}[{{\[])")
        while not (match := start.search(self._text, self._at)) and not self._ended:
            self._advance(max(self._at, len(self._text) - 100))
            self._fill()
        self._advance(match.end() if match else len(self._text))
        return match is not None


def encoded(records: Iterable[tuple[int, Any]]) -> Iterator[Record]:
    """Write Python records as JSON, so that they take the same path as a file's."""
    for line, record in records:
        try:
            yield line, record if isinstance(record, Exception) else encode(record)
        except MALFORMED as error:
            yield line, error


def grouped(records: Iterable[Record], *, protobuf: bool = False) -> Iterator[Records]:
    """Gather records into chunks. An error from the source comes after what preceded it."""
    items: list[Record] = []
    size = 0
    try:
        for record in records:
            items.append(record)
            size += _weight(record)
            if size >= limits.CHUNK_BYTES:
                yield Records(items, protobuf)
                items, size = [], 0
    except AgentlabError:
        if items:
            yield Records(items, protobuf)
        raise
    if items:
        yield Records(items, protobuf)
