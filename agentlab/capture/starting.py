"""The one call that turns capture on."""

import atexit
import concurrent.futures.thread  # noqa: F401 - a short script needs it at exit, too late to import
import logging
import os
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from agentlab.capture.processor import Capture
from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab.capture.holding import Holder
    from agentlab.capture.sinks import Sink
    from agentlab.settings import Settings

# At the SDK's limit of 128, some instrumentors lose the end of a long prompt, and the reply.
_ATTRIBUTES = 10_000
_current: list[Capture] = []


def start(
    destination: Any,
    *,
    sample: float = 1,
    key: str | os.PathLike[str] | None = None,
    token: str | None = None,
    queue_size: int = 20_000,
    **settings: Any,
) -> Capture:
    """Send this process's spans, redacted, to a workspace or a receiver.

    It joins the OpenTelemetry SDK if that is set up, and sets it up if not. A second call takes
    the place of the first.

    Parameters
    ----------
    destination
        A workspace or its folder, or a receiver's URL.
    sample
        The share of conversations to keep, among those in which nothing failed.
    key
        For a receiver: its workspace's ``key`` file, or that file's text. The default is the
        environment's ``AGENTLAB_KEY``.
    token
        For a receiver that needs one. The default is the environment's ``AGENTLAB_TOKEN``.
    queue_size
        How many spans may wait. Further ones are dropped and counted.
    **settings
        ``redaction``, ``redact_fields`` and ``recogniser``, as for a workspace.

    Examples
    --------
    >>> start("support-bot")
    >>> start("http://localhost:4318", key="support-bot/key", sample=0.1)
    """
    from agentlab.settings import check_settings

    if not (isinstance(sample, int | float) and 0 < sample <= 1):
        raise AgentlabError(f"sample cannot be {sample!r}; give a share above 0, and at most 1.")
    if not (isinstance(queue_size, int) and queue_size > 0):
        raise AgentlabError(f"queue_size cannot be {queue_size!r}; give a number of spans above 0.")
    checked = check_settings(settings)
    if isinstance(destination, str) and "://" in destination:
        open_sink = _to_receiver(destination, key, token, checked)
    else:
        open_sink = _to_workspace(getattr(destination, "path", destination), settings)

    def open_holder() -> "Holder":
        from agentlab.capture.holding import Holder

        return Holder(sample, queue_size)

    provider = _provider()
    _stop()
    _current.append(capture := Capture(open_sink, open_holder, queue_size))
    provider.add_span_processor(capture)
    return capture


def _to_workspace(folder: Any, settings: dict[str, Any]) -> Callable[[], "Sink"]:
    if not isinstance(folder, str | os.PathLike) or Path(folder).is_file() or folder == "":
        raise AgentlabError(
            f"destination cannot be {folder!r}; give a workspace's folder or a URL."
        )
    path = Path(folder).expanduser().resolve()

    def open_sink() -> "Sink":
        from agentlab.capture.sinks import WorkspaceSink

        return WorkspaceSink(path, settings)

    return open_sink


def _to_receiver(
    url: str, key: object, token: str | None, checked: "Settings"
) -> Callable[[], "Sink"]:
    if not re.match(r"https?://[^/\s]", url):
        raise AgentlabError("A receiver's URL must be like http://localhost:4318.")
    endpoint = url.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    secret = b"" if checked.redaction == "off" else _secret(key or os.environ.get("AGENTLAB_KEY"))
    token = token or os.environ.get("AGENTLAB_TOKEN")

    def open_sink() -> "Sink":
        from agentlab.capture.sinks import ReceiverSink

        return ReceiverSink(endpoint, token, secret, checked)

    return open_sink


def _secret(key: Any) -> bytes:
    if not key:
        logging.getLogger("agentlab.capture").warning(
            "With no key, this process's pseudonyms match no other's, and where() and forget() "
            "cannot find them by their real values. Give key= or AGENTLAB_KEY."
        )
        return secrets.token_bytes(32)
    text = Path(key).read_text() if os.path.isfile(key) else str(key)  # noqa: PTH113
    if not re.fullmatch(r"\s*[0-9a-fA-F]{64}\s*", text):
        raise AgentlabError("key must be a workspace's key file, or the 64 hex digits in it.")
    return bytes.fromhex(text)


def _provider() -> TracerProvider:
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        limits = SpanLimits(max_span_attributes=_ATTRIBUTES)
        trace.set_tracer_provider(TracerProvider(span_limits=limits))
    if not isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        raise AgentlabError(
            f"The tracer provider is a {type(provider).__name__}, which capture cannot join; send "
            "its spans to `agentlab receive` with an OTLP exporter."
        )
    return provider


def _stop() -> None:
    while _current:
        _current.pop().stop()


def _after_fork() -> None:
    for capture in _current:
        capture.restart()


atexit.register(_stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
