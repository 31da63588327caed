"""The bodies of OTLP/HTTP requests and responses."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from agentlab.loaders.containers import otlp, protobuf
from agentlab.loaders.model import MALFORMED, Found
from agentlab.loaders.text import decode
from agentlab.receiver.intake import Receipt

PROTOBUF, JSON = "application/x-protobuf", "application/json"

_REASONS_SHOWN = 5


class Refusal(Exception):
    """Why a whole request is not accepted, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    def message(self) -> Any:
        """Return the body that OTLP prescribes for a failure."""
        return Status(message=str(self))


class Signal(NamedTuple):
    """A kind of telemetry, and its messages."""

    request: Any
    response: Any
    read_group: Callable[[Any], Iterable[Found]]
    rejected: str  # the field that counts what was refused

    def read(self, body: bytes, content_type: str) -> list[Found]:
        """Decode a request. A bad span becomes an exception in the list; a bad body is refused."""
        groups = self.request.DESCRIPTOR.fields[0]
        try:
            if content_type == JSON:
                return list(otlp.read_standard(body) or _read_json(body, groups.json_name))
            parsed = getattr(self.request.FromString(body), groups.name)
            return [item for group in parsed for item in self.read_group(group)]
        except (DecodeError, *MALFORMED):  # their messages may quote the body
            expected = self.request.DESCRIPTOR.name
            raise Refusal(400, f"The body is not an {expected} in {content_type}.") from None

    def answer(self, receipt: Receipt) -> Any:
        """Return a success, which is partial if anything was wrong."""
        if not receipt.reasons:
            return self.response()
        why = "; ".join(receipt.reasons[:_REASONS_SHOWN])
        partial = {self.rejected: receipt.rejected, "error_message": why}
        return self.response(partial_success=partial)


SIGNALS = {
    "/v1/traces": Signal(
        traces.ExportTraceServiceRequest,
        traces.ExportTraceServiceResponse,
        protobuf.read_spans,
        "rejected_spans",
    ),
    # Some instrumentors put a model call's messages in log records.
    "/v1/logs": Signal(
        logs.ExportLogsServiceRequest,
        logs.ExportLogsServiceResponse,
        protobuf.read_logs,
        "rejected_log_records",
    ),
}


def written(message: Any, content_type: str) -> bytes:
    """Encode a response."""
    if content_type == JSON:
        return str(MessageToJson(message, indent=None)).encode()
    return bytes(message.SerializeToString())


def _read_json(body: bytes, groups: str) -> Iterable[Found]:
    request = decode(body or b"{}")
    if type(request.get(groups) or []) is not list:
        raise TypeError(groups)
    return otlp.OTLP.read(request)
