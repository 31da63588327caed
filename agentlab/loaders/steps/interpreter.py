"""From a span's attributes to the columns of its step."""

from collections.abc import Sequence
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders.dialects.base import Dialect, Fields
from agentlab.loaders.dialects.vocabulary import Plan, Vocabulary
from agentlab.loaders.messages import Histories
from agentlab.loaders.model import DROPPED, MALFORMED, Row, Span
from agentlab.loaders.records import digest, first, flattened
from agentlab.loaders.steps.context import Context
from agentlab.loaders.steps.failures import set_status
from agentlab.loaders.steps.llm import (
    DETAIL_EVENTS,
    PROMPT_EVENTS,
    REPLY_EVENT,
    read_llm,
    token_stream,
)
from agentlab.loaders.steps.wrappers import read_wrapper
from agentlab.loaders.text import as_text, parsed
from agentlab.loaders.tools import arguments, read_sources, set_result
from agentlab.loaders.usage import read_usage, set_tokens
from agentlab.loaders.values import OUTCOME_FIELDS, amount, field_name, microseconds

_READ_EVENTS = {*PROMPT_EVENTS, REPLY_EVENT, *DETAIL_EVENTS}
_NAMED_KINDS = {"execute_tool": "tool", "invoke_agent": "agent"}
_PROMPT_KEYS = {"messages", "input", "contents", "prompt", "tools", "functions", "instructions"}


class Interpreter:
    """Reads spans by a list of dialects. ``problems`` collects values that were left out."""

    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self.problems: list[Exception] = []
        self._vocabulary = Vocabulary(dialects)
        self._context = Context(self._vocabulary, self.problems)
        self._histories = Histories()

    def row(self, span: Span) -> Row:
        """Return the step that a span records."""
        if not span.trace_id or not (span.span_id or span.fragment):
            raise AgentlabError("a span has no trace id or no span id")
        attributes = _with_details(span) if span.events else span.attributes
        plan = self._vocabulary.plan(tuple(attributes))
        fields = plan.fields(attributes)
        kind = self._kind(span, fields)
        row = Row(span.trace_id, span.span_id, span.parent_id or None, kind, span.name or None)
        outermost = kind == "agent" or row.parent_id is None or span.entry
        _set_basics(row, span, attributes, plan, fields)
        _set_usage(row, fields)
        self._read_content(row, span, fields, outermost)
        own = {name: attributes[name] for name in plan.own} if outermost else None
        self._context.describe(row, fields, own)
        self._context.inherit(row, span.resource, outermost=outermost)
        if outermost:
            _speak_for_trace(row, fields)
        row.fragment = span.fragment
        return row

    def _read_content(self, row: Row, span: Span, fields: Fields, outermost: bool) -> None:
        given = fields.input_messages if fields.input is None else fields.input
        made = fields.output_messages if fields.output is None else fields.output
        try:
            if row.kind == "llm":
                read_llm(row, span, fields, self._histories)
                return
            fields.input, fields.output = given, made
            if fields.token_stream is not None:
                row.token_stream = token_stream(fields.token_stream)
            if fields.documents is not None:
                row.sources = read_sources(fields.documents)
            if row.kind == "tool":
                _read_tool(row, fields)
            elif row.kind == "retrieval":
                _read_retrieval(row, fields)
            else:
                read_wrapper(row, fields, outermost=outermost)
        except MALFORMED:
            # Content of an odd shape is kept as it came, and must not cost the step its figures.
            row.input, row.output = row.input or as_text(given), row.output or as_text(made)

    def _kind(self, span: Span, fields: Fields) -> str:
        """Where no attribute says, as when the SDK's limit evicted it, the others show it."""
        if fields.kind is not None:
            kind = self._vocabulary.kinds.get(str(fields.kind).strip('"').lower())
            if kind is not None:
                return kind
        if named := _NAMED_KINDS.get((span.name or "").partition(" ")[0]):
            return named
        if fields.tool_name is not None:
            return "tool"
        if fields.documents is not None:
            return "retrieval"
        if fields.model is not None and "embed" not in str(fields.model):
            return "llm"
        used = fields.input_tokens is not None or fields.output_tokens is not None
        has_messages = fields.input_messages or fields.output_messages
        return "llm" if has_messages and (used or DROPPED in span.attributes) else "other"


def _speak_for_trace(row: Row, fields: Fields) -> None:
    row.query = as_text(fields.query) or row.query
    row.answer = as_text(fields.answer) or row.answer
    if row.outcome and row.attributes:  # a label must not be there for a model to find
        kept = [pair for pair in row.attributes if field_name(pair[0]) not in OUTCOME_FIELDS]
        row.attributes = kept or None
    if row.kind == "agent":
        row.name = row.agent = row.agent or (row.name and row.name.removeprefix("invoke_agent "))


def _with_details(span: Span) -> dict[str, Any]:
    details = (event.attributes for event in span.events if event.name in DETAIL_EVENTS)
    return {key: value for part in (*details, span.attributes) for key, value in part.items()}


def _set_basics(
    row: Row, span: Span, attributes: dict[str, Any], plan: Plan, fields: Fields
) -> None:
    start, end, events = span.start, span.end, span.events
    if type(start) is not int or type(end) is not int:
        start, end = span.start, span.end = microseconds(start), microseconds(end)
    row.start_time = start
    if start and end and end >= start:
        row.duration_ms = (end - start) / 1000
    row.status = None if span.pending or (span.fragment and not end) else "ok"
    if fields.name is not None:
        row.name = as_text(fields.name)
    if fields.reason is not None:
        row.reason = as_text(fields.reason)
    if plan.kept:
        row.attributes = [(name, as_text(attributes[name])) for name in plan.kept]
    if fields.parameters is not None and row.attributes:
        row.attributes = _with_bare_parameters(row.attributes, as_text(fields.parameters))
    if events and (kept := [event._asdict() for event in events if event.name not in _READ_EVENTS]):
        row.attributes = [*(row.attributes or ()), ("otel.events", as_text(kept))]
    if span.failed or events or fields.error_type or fields.level or fields.error:
        set_status(row, span, fields)
    # Exporters round times differently, so only whole seconds count as content.
    seconds = (start and start // 1_000_000, end and end // 1_000_000)
    happened = [(event.name, event.attributes) for event in events] if events else None
    content = (row.parent_id, span.name, seconds, span.attributes, happened, row.error)
    row.digest = digest(content)


def _with_bare_parameters(
    attributes: list[tuple[str, Any]], text: str | None
) -> list[tuple[str, Any]]:
    """Some instrumentors repeat the tools, or even the prompt, among a request's parameters."""
    options = parsed(text)
    if type(options) is not dict or _PROMPT_KEYS.isdisjoint(options):
        return attributes
    bare = as_text({key: value for key, value in options.items() if key not in _PROMPT_KEYS})
    return [(name, bare if value == text else value) for name, value in attributes]


def _set_usage(row: Row, fields: Fields) -> None:
    if fields.model is not None:
        row.model = as_text(parsed(fields.model))
    if fields.provider is not None:
        row.provider = str(fields.provider).strip('"').lower()
    if fields.input_tokens is not None or fields.output_tokens is not None:
        set_tokens(
            row,
            fields.input_tokens,
            fields.output_tokens,
            fields.cached_tokens,
            fields.cache_write_tokens,
            fields.reasoning_tokens,
            fields.total_tokens,
        )
    if fields.usage is not None:
        read_usage(row, parsed(fields.usage))
    if fields.cost is not None:
        row.cost = _cost(parsed(fields.cost))


def _cost(cost: Any) -> float | None:
    if type(cost) is not dict:
        return amount(cost)
    total = amount(first(cost, ("total", "total_cost")))
    parts = [part for _, value in flattened(cost) if (part := amount(value)) is not None]
    return total if total is not None or not parts else sum(parts)


def _read_tool(row: Row, fields: Fields) -> None:
    name = as_text(fields.tool_name) or row.name or ""
    row.name = name.removeprefix("execute_tool ").removesuffix(".tool") or None
    row.call_id = as_text(fields.call_id)
    row.input = as_text(arguments(fields.input))
    set_result(row, fields.output)


def _read_retrieval(row: Row, fields: Fields) -> None:
    row.name = row.name and row.name.removeprefix("retrieval ")
    given = parsed(arguments(fields.input))
    if type(given) is dict and type(query := given.get("query")) is str and len(given) == 1:
        given = query
    row.input = as_text(given)
    if row.sources is None:
        row.sources = read_sources(fields.output)
    if not row.sources or not all(text for _, text, _ in row.sources):
        row.output = as_text(fields.output)
