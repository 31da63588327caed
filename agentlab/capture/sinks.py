"""Where spans go. Only the background thread imports this, and all that it needs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.trace import Link, Status, StatusCode

from agentlab.capture.records import Record
from agentlab.capture.redacting import SpanRedactor
from agentlab.settings import Settings

_SEND_SECONDS = 5  # retries included


class Sink(Protocol):
    """Redacts and delivers spans."""

    def send(self, records: list[Record]) -> int:
        """Deliver a batch and return how many spans of it were rejected, or raise."""

    def close(self) -> None:
        """Finish."""


class WorkspaceSink:
    """Writes to a workspace just as a receiver does, by that workspace's key and settings."""

    def __init__(self, path: Path, changes: Mapping[str, Any]) -> None:
        from agentlab.receiver.intake import Intake
        from agentlab.store.folder import Store

        self._intake = Intake(Store(path, changes))

    def send(self, records: list[Record]) -> int:
        """Store a batch."""
        (receipt,) = self._intake.commit(self._intake.read([[one.span for one in records]]))
        self._intake.tidy()
        return receipt.rejected

    def close(self) -> None:
        """Complete the audit trail."""
        self._intake.audit()


class ReceiverSink:
    """Sends redacted spans by the stock OTLP exporter."""

    def __init__(self, url: str, token: str | None, key: bytes, settings: Settings) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        headers = {"Authorization": f"Bearer {token}"} if token else None
        self._exporter = OTLPSpanExporter(url, headers=headers, timeout=_SEND_SECONDS)
        self._redactor = SpanRedactor(key, settings)

    def send(self, records: list[Record]) -> int:
        """Send a batch. The exporter does not tell what a receiver rejects."""
        self._redactor.redact([one.span for one in records])
        distinct = {id(one.span.resource): one.span.resource for one in records}
        resources = {key: Resource(attributes) for key, attributes in distinct.items()}
        spans = [_readable(one, resources[id(one.span.resource)]) for one in records]
        if self._exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise ConnectionError("the receiver did not take a batch; check its address and token")
        return 0

    def close(self) -> None:
        """Close the connection."""
        self._exporter.shutdown()  # type: ignore[no-untyped-call]


def _readable(record: Record, resource: Resource) -> ReadableSpan:
    original, span = record
    return ReadableSpan(
        span.name or "",
        original.context,
        original.parent,
        resource,
        span.attributes,
        [Event(one.name, one.attributes, 1000 * (one.time or 0)) for one in span.events],
        [Link(link.context) for link in original.links],
        original.kind,
        status=Status(StatusCode.ERROR, span.message) if span.failed else original.status,
        start_time=original.start_time,
        end_time=span.end and 1000 * span.end,
        instrumentation_scope=original.instrumentation_scope,
    )
