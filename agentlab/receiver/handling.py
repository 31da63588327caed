"""A request's way from its headers to its acknowledgement."""

import asyncio
import logging
import zlib
from typing import Any

from aiohttp import web

from agentlab.errors import AgentlabError
from agentlab.receiver.access import check_sender
from agentlab.receiver.grouping import Grouper
from agentlab.receiver.protocol import JSON, PROTOBUF, SIGNALS, Refusal, Signal, written

#: What may wait, beside one body of the largest size. It takes a few seconds to store, and
#: exporters give up after ten.
_BACKLOG_BYTES = 32 << 20
#: Even an empty request takes as long as this many bytes.
_REQUEST_BYTES = 64 << 10
_UPLOAD_SECONDS = 30
_ENCODINGS = ("identity", "gzip", "deflate")
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    405: {"Allow": "POST"},
    503: {"Retry-After": "1"},
}

_log = logging.getLogger("agentlab.receiver")


class Handler:
    """Answers requests."""

    def __init__(self, grouper: Grouper, token: str | None, max_body: int) -> None:
        self._grouper, self._token, self._max_body = grouper, token, max_body
        self._sizes: dict[int, int] = {}  # of each request that is not yet answered

    async def answer(self, request: web.BaseRequest) -> web.Response:
        """Answer in the request's own encoding, whatever happens."""
        try:
            status, message = 200, await self._accept(request)
        except Exception as error:
            refusal = _as_refusal(error)
            status, message = refusal.status, refusal.message()
        finally:
            self._sizes.pop(id(request), None)
        kind = JSON if request.content_type == JSON else PROTOBUF
        body, headers = written(message, kind), _HEADERS.get(status)
        return web.Response(body=body, status=status, headers=headers, content_type=kind)

    async def _accept(self, request: web.BaseRequest) -> Any:
        check_sender(request.headers, self._token)
        signal = _signal(request)
        body = await self._body(request)
        found = await asyncio.to_thread(signal.read, body, request.content_type)
        receipt = await asyncio.wrap_future(self._grouper.submit(found))
        if receipt.reasons:
            _log.warning("Rejected %d of a request: %s", receipt.rejected, receipt.reasons[0])
        return signal.answer(receipt)

    async def _body(self, request: web.BaseRequest) -> bytes:
        """Read a body and decompress it, a piece at a time, for as long as there is room."""
        body = bytearray()
        inflater = None if _encoding(request) == "identity" else zlib.decompressobj(_GZIP_OR_ZLIB)
        self._make_room(request, request.content_length or 0)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for piece in request.content.iter_any():
                room = self._max_body + 1 - len(body)
                body += inflater.decompress(piece, room) if inflater else piece
                self._make_room(request, len(body))
                if inflater and inflater.unused_data:
                    raise zlib.error
        if inflater and not inflater.eof:
            raise zlib.error
        return bytes(body)

    def _make_room(self, request: web.BaseRequest, size: int) -> None:
        if size > self._max_body:
            limit = f"{self._max_body / 2**20:g} MB"
            raise Refusal(413, f"The body is over {limit}; send smaller batches.")
        self._sizes[id(request)] = max(size, _REQUEST_BYTES)
        if sum(self._sizes.values()) > self._max_body + _BACKLOG_BYTES:
            raise Refusal(503, "The receiver is busy; send this again.")


def _encoding(request: web.BaseRequest) -> str:
    return (request.headers.get("Content-Encoding") or "identity").lower()


def _signal(request: web.BaseRequest) -> Signal:
    if request.path not in SIGNALS:
        raise Refusal(404, f"This receiver takes {' and '.join(SIGNALS)}.")
    if request.method != "POST":
        raise Refusal(405, "Send telemetry by POST.")
    if request.content_type not in (PROTOBUF, JSON):
        raise Refusal(415, f"The Content-Type must be {PROTOBUF} or {JSON}.")
    if _encoding(request) not in _ENCODINGS:
        raise Refusal(415, "The Content-Encoding must be gzip or deflate, or absent.")
    return SIGNALS[request.path]


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, TimeoutError):
        return Refusal(408, f"The body took over {_UPLOAD_SECONDS} seconds to arrive.")
    if isinstance(error, zlib.error | web.RequestPayloadError | ConnectionError):
        return Refusal(400, "The body is cut off, or not compressed as its header says.")
    # A full disk or a broken setting can be put right while the exporter retries.
    passing = isinstance(error, AgentlabError)
    _log.error("Could not store a request: %s", error, exc_info=None if passing else error)
    return Refusal(503 if passing else 500, "Nothing was acknowledged; see the receiver's log.")
