"""A file as a stream of bytes, whether or not it is compressed."""

import gzip
import io
import zlib

from agentlab.errors import AgentlabError
from agentlab.loaders import limits

BLOCK_BYTES = 1 << 20


class Stream:
    """A file's bytes, gunzipped if need be. Damage ends it early and is kept in ``damage``."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.damage: AgentlabError | None = None
        self.zipped = file.peek(2)[:2] == b"\x1f\x8b"
        self._file = file
        self._source = gzip.GzipFile(fileobj=file) if self.zipped else file
        self._held = b""
        self._size = 0

    def peek(self, size: int) -> bytes:
        """Return the next bytes without using them up."""
        self._held = self.read(size) + self._held
        return self._held[:size]

    def read(self, size: int) -> bytes:
        """Return the next bytes; fewer than asked for only at the end."""
        parts, self._held = [self._held[:size]], self._held[size:]
        size -= len(parts[0])
        while size > 0 and (part := self._more(min(size, BLOCK_BYTES))):
            parts.append(part)
            size -= len(part)
        return b"".join(parts)

    def _more(self, size: int) -> bytes:
        if self.damage:
            return b""
        try:
            part = self._source.read1(size)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.damage = AgentlabError("the gzip data is cut off or damaged")
            return b""
        self._size += len(part)
        suspect = self.zipped and self._size > limits.GZIP_FREE_BYTES and self._file.seekable()
        if suspect and self._size > limits.GZIP_RATIO * self._file.tell():
            self.damage = AgentlabError(
                f"the gzip data expands more than {limits.GZIP_RATIO}-fold; if it is real, "
                "unpack it first"
            )
        return part
