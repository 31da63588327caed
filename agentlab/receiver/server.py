"""The server, on a thread of its own."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from agentlab.errors import AgentlabError
from agentlab.receiver.access import check_address
from agentlab.receiver.grouping import Grouper
from agentlab.receiver.handling import Handler
from agentlab.receiver.intake import Intake
from agentlab.store.folder import Store

_DRAIN_SECONDS = 10


class Receiver:
    """An OTLP/HTTP receiver that feeds a workspace, from when it is made until it is closed.

    Parameters
    ----------
    workspace
        The workspace's folder, which is created if it is missing.
    host, port
        Where to listen. Port 0 takes a free one.
    token
        What senders must give as ``Authorization: Bearer``. Any host but loopback needs one.
    max_body_mb
        The largest request, once it is decompressed.

    Attributes
    ----------
    url
        What to give an exporter as ``OTEL_EXPORTER_OTLP_ENDPOINT``.

    Examples
    --------
    >>> with Receiver("support-bot", port=0) as receiver:
    ...     print(receiver.url)
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        *,
        host: str = "127.0.0.1",
        port: int = 4318,
        token: str | None = None,
        max_body_mb: float = 64,
    ) -> None:
        check_address(host, token)
        if not max_body_mb > 0:
            raise AgentlabError(f"max_body_mb cannot be {max_body_mb}; give a size above 0.")
        self._intake = Intake(Store(Path(workspace)))
        self._grouper = Grouper(self._intake)
        self._handler = Handler(self._grouper, token, int(max_body_mb * 2**20))
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._run(self._listen(host, port))
        except (OSError, OverflowError) as error:
            self.close()
            raise AgentlabError(
                f"Cannot listen on {host}, port {port} ({error}); choose another port or host."
            ) from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._runner.addresses[0][1]}"

    def close(self) -> None:
        """Stop listening, and answer the requests that were already accepted."""
        if self._loop.is_closed():
            return
        self._run(self._runner.cleanup())
        self._grouper.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._intake.audit()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return (
            "{traces:,} traces ({steps:,} steps) stored, {duplicates:,} repeated spans skipped, "
            "{rejected:,} rejected"
        ).format_map(self._intake.totals)

    def __repr__(self) -> str:
        return f"<Receiver at {self.url}: {self}>"

    async def _listen(self, host: str, port: int) -> None:
        # aiohttp would answer a damaged body itself, and not as OTLP says.
        server = web.Server(self._handler.answer, access_log=None, auto_decompress=False)
        self._runner = web.ServerRunner(server, shutdown_timeout=_DRAIN_SECONDS)
        await self._runner.setup()
        await web.TCPSite(self._runner, host, port).start()

    def _run(self, work: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(work, self._loop).result()
