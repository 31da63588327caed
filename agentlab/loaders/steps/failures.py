"""Whether a span failed, and its error as one line of the form ``Type: message``."""

import re

from agentlab.loaders.dialects.base import Fields
from agentlab.loaders.model import Row, Span
from agentlab.loaders.text import as_text

_TRACEBACK = "Traceback (most recent call last)"
_REPR = re.compile(r"""([A-Z]\w*)\((['"])(.*)\2,?\)""", re.DOTALL)
#: Exceptions that frameworks raise to wait for a person or to hand control over.
_PAUSE = re.compile(
    r"[(\[]*(?:\w+\.)*(?:GraphInterrupt|NodeInterrupt|GraphBubbleUp|ParentCommand|ApprovalRequired"
    r"|CallDeferred|Interrupt(?=\(value=))\b"
)


def set_status(row: Row, span: Span, fields: Fields) -> None:
    """Mark a row as failed if its span says so in any way."""
    raised = [event.attributes for event in span.events if event.name == "exception"]
    level = str(fields.level).upper() if fields.level else None
    # Without a status, an exception is a failure; beside an explicit OK it was handled.
    hinted = raised or fields.error_type or (fields.error and level is None)
    if not (span.failed or level == "ERROR" or (hinted and span.failed is None)):
        return
    exception = raised[-1] if raised else {}
    kind = as_text(exception.get("exception.type") or fields.error_type)
    message = as_text(exception.get("exception.message") or span.message or fields.error)
    error = _line(kind, message)
    if error and _PAUSE.match(error):
        row.attributes = [*(row.attributes or ()), ("otel.interrupt", error)]
    else:
        row.status, row.error = "error", error


def _line(kind: str | None, message: str | None) -> str | None:
    if message:
        before, _, after = message.partition(_TRACEBACK)
        message = before.strip() or after.strip().rpartition("\n")[2]
        if match := _REPR.fullmatch(message):
            kind, message = kind or match[1], match[3]
    kind = kind and kind.rpartition(".")[2]
    if kind and message and not message.startswith(kind):
        return f"{kind}: {message}"
    return message or kind
