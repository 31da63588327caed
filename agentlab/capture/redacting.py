"""Redaction of spans that stay spans, so that any OTLP endpoint can take them."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import msgspec
import pyarrow as pa

from agentlab import schema
from agentlab.capture.notes import TOKENS
from agentlab.loaders.dialects import DIALECTS
from agentlab.loaders.model import Row, Span, each
from agentlab.loaders.redaction import Redactor
from agentlab.loaders.steps import Interpreter
from agentlab.loaders.text import as_text, parsed, without_media
from agentlab.settings import Settings

_COLUMNS = ("trace_id", "name", "error", "token_stream")


def _attribute_names(field: str) -> list[str]:
    found = (dialect.attributes.get(field, ()) for dialect in DIALECTS)
    return [name for names in found for name in ([names] if isinstance(names, str) else names)]


_STREAMS = frozenset(_attribute_names("token_stream"))


class SpanRedactor:
    """Gives spans the pseudonyms that a workspace with the same key would."""

    def __init__(self, key: bytes, settings: Settings) -> None:
        ids = {"user_id", "conversation_id"}.intersection(settings.redact_fields)
        fields = (*settings.redact_fields, *(name for id in ids for name in _attribute_names(id)))
        settings = msgspec.structs.replace(settings, redact_fields=fields)
        self._redactor = Redactor(key, settings, live=True)

    def redact(self, spans: Sequence[Span]) -> None:
        """Replace the personal data in spans, their events and their resources."""
        interpreter, rows, maps = Interpreter(DIALECTS), [], []
        for span in spans:
            rows.append((span.trace_id, span.name, span.message, _take_tokens(span, interpreter)))
            rows += [(span.trace_id, event.name, None, None) for event in span.events]
            maps += [span.attributes, *(event.attributes for event in span.events)]
        resources = {repr(span.resource): span.resource for span in spans}
        for span in spans:
            span.resource = resources[repr(span.resource)]
        rows += [("", None, None, None)] * len(resources)
        results = self._redacted(rows, [*maps, *resources.values()])
        for span in spans:
            span.name, span.message, tokens = next(results)
            span.events = [event._replace(name=next(results)[0]) for event in span.events]
            if tokens:
                span.attributes[TOKENS] = as_text(tokens)

    def _redacted(self, rows: list[Any], maps: list[dict[str, Any]]) -> Iterator[Any]:
        """Return the rows without their trace, and change the maps in place."""
        before = [without_media(as_text(value) or "") for one in maps for value in one.values()]
        offsets = [0, *accumulate(map(len, maps))]
        keys = pa.array([key for one in maps for key in one], pa.string())
        table = pa.table(
            list(zip(*rows, strict=True)), schema=pa.schema(map(schema.STEP.field, _COLUMNS))
        ).append_column(
            "attributes", pa.MapArray.from_arrays(offsets, keys, pa.array(before, pa.string()))
        )
        table = self._redactor.table(table)
        after = table["attributes"].combine_chunks()
        entries = zip(after.keys.to_pylist(), after.items.to_pylist(), before, strict=True)
        for one in maps:
            values = list(one.values())
            one.clear()
            # A number or a list keeps its type unless it held something.
            for value, (key, new, old) in zip(values, entries, strict=False):
                one[key] = new if new != old or type(value) is str else value
        return zip(*(table[name].to_pylist() for name in _COLUMNS[1:]), strict=True)


def _take_tokens(span: Span, interpreter: Interpreter) -> Any:
    """Take the token stream out of a span's attributes, where a value split up would be missed."""
    attributes = span.attributes
    nested = [key for key, text in attributes.items() if type(text) is str and _has_tokens(text)]
    if not nested and _STREAMS.isdisjoint(attributes):
        return None
    (row,) = each(interpreter.row, [span])
    for key in nested:
        attributes[key] = as_text(_without_tokens(parsed(attributes[key])))
    for key in _STREAMS.intersection(attributes):
        del attributes[key]
    return row.token_stream if isinstance(row, Row) else None


def _has_tokens(text: str) -> bool:
    return '"logprob"' in text or '"token_logprobs"' in text


def _without_tokens(value: Any) -> Any:
    if type(value) is dict:
        return {key: _without_tokens(item) for key, item in value.items() if key != "logprobs"}
    return list(map(_without_tokens, value)) if type(value) is list else value
