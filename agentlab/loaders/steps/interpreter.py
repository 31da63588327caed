"""From a span's attributes to the columns of its step."""

from collections.abc import Sequence
from typing import Any

import msgspec
from xxhash import xxh3_64_intdigest

from agentlab.errors import AgentlabError
from agentlab.loaders.about import ALIASES, describe, set_column
from agentlab.loaders.dialects.base import Dialect, Fields
from agentlab.loaders.dialects.vocabulary import Plan, Vocabulary
from agentlab.loaders.messages import first
from agentlab.loaders.model import Row, Span, flattened
from agentlab.loaders.steps.failures import set_status
from agentlab.loaders.steps.llm import DETAIL_EVENTS, PROMPT_EVENTS, REPLY_EVENT, read_llm
from agentlab.loaders.steps.wrappers import read_wrapper
from agentlab.loaders.text import as_text, parsed
from agentlab.loaders.tools import arguments, read_sources, set_result
from agentlab.loaders.usage import read_usage, set_tokens
from agentlab.loaders.values import number

_LONGEST_TAG = 200
_READ_EVENTS = {*PROMPT_EVENTS, REPLY_EVENT, *DETAIL_EVENTS}
_NAMED_KINDS = {"execute_tool": "tool", "invoke_agent": "agent"}
_PROMPT_KEYS = {"messages", "input", "contents", "prompt", "tools", "functions", "instructions"}

_pack = msgspec.msgpack.Encoder(order="sorted").encode


def digest(content: Any) -> int:
    """Hash plain values, whatever the order of their keys, to a signed 64-bit number."""
    try:
        packed = _pack(content)
    except OverflowError:  # MessagePack has no integers beyond 64 bits
        packed = msgspec.json.encode(content, order="sorted")
    return xxh3_64_intdigest(packed) - (1 << 63)


class Interpreter:
    """Reads spans by a list of dialects. ``problems`` collects values that were left out."""

    def __init__(self, dialects: Sequence[Dialect]) -> None:
        self.problems: list[Exception] = []
        self._vocabulary = Vocabulary(dialects)
        self._resource: dict[str, Any] = {}
        self._shared = Row("", "")

    def row(self, span: Span) -> Row:
        """Return the step that a span records."""
        if not span.trace_id or not (span.span_id or span.fragment):
            raise AgentlabError("a span has no trace id or no span id")
        attributes = _with_details(span) if span.events else span.attributes
        plan = self._vocabulary.plan(tuple(attributes))
        fields = plan.fields(attributes)
        kind = self._kind(span, fields)
        row = Row(span.trace_id, span.span_id, span.parent_id or None, kind, span.name or None)
        _set_basics(row, span, attributes, plan, fields)
        _set_usage(row, fields)
        outermost = kind == "agent" or row.parent_id is None
        if kind == "llm":
            read_llm(row, span, fields)
        elif kind == "tool":
            _read_tool(row, fields)
        elif kind == "retrieval":
            _read_retrieval(row, fields)
        else:
            read_wrapper(row, fields, outermost=outermost)
        self._describe(row, attributes, plan, fields, outermost)
        self._inherit(row, span.resource, outermost)
        if span.fragment:
            _as_fragment(row, span.fragment)
        return row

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
        return "llm" if used and (fields.input_messages or fields.output_messages) else "other"

    def _describe(
        self, row: Row, attributes: dict[str, Any], plan: Plan, fields: Fields, outermost: bool
    ) -> None:
        """Fill the columns that describe the trace."""
        if fields.conversation_id is not None:
            row.conversation_id = as_text(fields.conversation_id)
        if fields.agent is not None:
            row.agent = as_text(fields.agent)
        if fields.user_id is not None:
            row.user_id = as_text(fields.user_id)
        if fields.version is not None:
            row.version = as_text(fields.version)
        if fields.scenario is not None:
            row.scenario = as_text(fields.scenario)
        if fields.outcome is not None or fields.weight is not None:
            self._set_judged(row, fields)
        if fields.tags is not None:
            self._tag(row, fields.tags)
        if fields.metadata is not None:
            self._read_metadata(row, parsed(fields.metadata), outermost)
        if fields.labels is not None and type(labels := parsed(fields.labels)) is list:
            self._tag(row, {"tags": ", ".join(sorted(map(str, labels)))})
        if outermost:
            self._tag(row, {name: attributes[name] for name in plan.own})
            row.query = as_text(fields.query) or row.query
            row.answer = as_text(fields.answer) or row.answer
            if row.kind == "agent":
                row.name = row.agent = row.agent or row.name

    def _set_judged(self, row: Row, fields: Fields) -> None:
        for column in ("outcome", "weight"):
            value = getattr(fields, column)
            if value is not None and (problem := set_column(row, column, value)):
                self.problems.append(problem)

    def _read_metadata(self, row: Row, metadata: Any, outermost: bool) -> None:
        if type(metadata) is not dict:
            return
        row.agent = row.agent or as_text(metadata.get("lc_agent_name"))
        if row.kind == "tool":
            row.call_id = row.call_id or as_text(metadata.get("lc_tool_call_id"))
        if outermost:
            self._tag(row, metadata)
        else:
            for column in ("conversation_id", "user_id"):
                set_column(row, column, first(metadata, ALIASES[column]))

    def _tag(self, row: Row, tags: Any) -> None:
        if tags and type(tags := parsed(tags)) is dict:
            plumbing = self._vocabulary.plumbing
            own = [
                (name, value)
                for name, value in tags.items()
                if not name.startswith(plumbing) and not _is_content(value)
            ]
            self.problems += describe(row, own)
            if row.outcome is not None and row.attributes:
                row.attributes = _without_outcome(row.attributes)

    def _inherit(self, row: Row, resource: dict[str, Any], outermost: bool) -> None:
        """Fill the gaps from the resource, which neighbouring spans mostly share."""
        if resource is not self._resource and resource != self._resource:
            self._shared = Row("", "")
            plan = self._vocabulary.plan(tuple(resource))
            self._describe(self._shared, resource, plan, plan.fields(resource), True)
        self._resource, shared = resource, self._shared
        if outermost:
            for column in ALIASES:
                if column != "version" and getattr(row, column) is None:
                    setattr(row, column, getattr(shared, column))
            if shared.tags:
                row.tags = list(dict(shared.tags + (row.tags or [])).items())
        # A gateway's span above the agent must not give the trace its own version or name.
        if row.kind != "other" or row.input or row.output:
            row.version = row.version or shared.version
        if row.kind == "llm" and row.agent is None:
            service = as_text(resource.get("service.name"))
            row.agent = None if not service or service.startswith("unknown_service") else service


def _is_content(value: Any) -> bool:
    return type(value) is str and (len(value) > _LONGEST_TAG or value[:1] in ("{", "["))


def _without_outcome(attributes: list[tuple[str, Any]]) -> list[tuple[str, Any]] | None:
    return [pair for pair in attributes if pair[0] not in ALIASES["outcome"]] or None


def _with_details(span: Span) -> dict[str, Any]:
    details = (event.attributes for event in span.events if event.name in DETAIL_EVENTS)
    return {key: value for part in (*details, span.attributes) for key, value in part.items()}


def _set_basics(
    row: Row, span: Span, attributes: dict[str, Any], plan: Plan, fields: Fields
) -> None:
    start, end, events = span.start, span.end, span.events
    row.start_time = start
    if start and end and end >= start:
        row.duration_ms = (end - start) / 1000
    # A span that has only begun leaves its status to the record that ends it.
    row.status = "ok" if end or not (start or span.fragment) else None
    if fields.name is not None:
        row.name = as_text(fields.name)
    if fields.reason is not None:
        row.reason = as_text(fields.reason)
    if plan.kept:
        row.attributes = [(name, as_text(attributes[name])) for name in plan.kept]
    if fields.parameters is not None and row.attributes:
        row.attributes = _with_bare_parameters(row.attributes, as_text(fields.parameters))
    if kept := events and [event._asdict() for event in events if event.name not in _READ_EVENTS]:
        row.attributes = [*(row.attributes or ()), ("events", as_text(kept))]
    if span.failed or events or fields.error_type or fields.level or fields.error:
        set_status(row, span, fields)
    # Exporters round times differently, so only whole seconds count as content.
    seconds = (start and start // 1_000_000, end and end // 1_000_000)
    happened = events and [(event.name, event.attributes) for event in events]
    content = (row.parent_id, span.name, seconds, span.attributes, happened or None, row.error)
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
        return number(cost)
    total = number(first(cost, ("total", "total_cost")))
    parts = [part for _, value in flattened(cost) if (part := number(value)) is not None]
    return total if total is not None or not parts else sum(parts)


def _read_tool(row: Row, fields: Fields) -> None:
    name = as_text(fields.tool_name) or row.name or ""
    row.name = name.removeprefix("execute_tool ").removesuffix(".tool") or None
    row.call_id = as_text(fields.call_id)
    row.input = as_text(arguments(fields.input))
    if fields.documents is not None:
        row.sources = read_sources(fields.documents)
    set_result(row, fields.output)


def _read_retrieval(row: Row, fields: Fields) -> None:
    given = parsed(arguments(fields.input))
    if type(given) is dict and type(query := given.get("query")) is str and len(given) == 1:
        given = query
    row.input = as_text(given)
    row.sources = read_sources(fields.output if fields.documents is None else fields.documents)
    if not row.sources or not all(text for _, text, _ in row.sources):
        row.output = as_text(fields.output)


def _as_fragment(row: Row, name: str) -> None:
    row.fragment = name
    if not row.step_id:
        row.kind = row.name = row.input = row.output = None
