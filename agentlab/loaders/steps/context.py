"""What a span and its resource say about their trace."""

from typing import Any

from agentlab.loaders.about import ALIASES, describe, is_content, joined, set_column
from agentlab.loaders.dialects.base import Fields
from agentlab.loaders.dialects.vocabulary import Vocabulary
from agentlab.loaders.model import Row
from agentlab.loaders.records import first
from agentlab.loaders.text import as_text, parsed


class Context:
    """Fills the columns that describe a trace. ``problems`` collects values that were left out."""

    def __init__(self, vocabulary: Vocabulary, problems: list[Exception]) -> None:
        self._vocabulary, self._problems = vocabulary, problems
        self._resource: dict[str, Any] = {}
        self._shared = Row("", "")

    def describe(self, row: Row, fields: Fields, own: dict[str, Any] | None) -> None:
        """Fill a row from its span. An outermost one gives the app's attributes as ``own``."""
        if fields.conversation_id is not None:
            row.conversation_id = as_text(fields.conversation_id)
        if fields.user_id is not None:
            row.user_id = as_text(fields.user_id)
        if fields.agent is not None:
            row.agent = as_text(fields.agent)
        if fields.version or fields.scenario or not (fields.outcome is fields.weight is None):
            for column in ("version", "scenario", "outcome", "weight"):
                value = getattr(fields, column)
                if value is not None and (problem := set_column(row, column, value)):
                    self._problems.append(problem)
        if fields.tags is not None:
            self._tag(row, parsed(fields.tags))
        if fields.metadata is not None and type(metadata := parsed(fields.metadata)) is dict:
            self._read_metadata(row, metadata, outermost=own is not None)
        if fields.labels is not None:
            self._tag(row, {"tags": joined(parsed(fields.labels))})
        if own:
            self._tag(row, own)

    def _read_metadata(self, row: Row, metadata: dict[str, Any], *, outermost: bool) -> None:
        """Frameworks copy a run's metadata to each span, and add that span's own."""
        row.agent = row.agent or as_text(metadata.get("lc_agent_name"))
        if row.kind == "tool":
            row.call_id = row.call_id or as_text(metadata.get("lc_tool_call_id"))
        if outermost:
            self._tag(row, metadata)
        else:
            for column in ("conversation_id", "user_id"):
                set_column(row, column, first(metadata, ALIASES[column]))

    def _tag(self, row: Row, tags: Any) -> None:
        if type(tags) is dict:
            plumbing = self._vocabulary.plumbing
            own = ((name, value) for name, value in tags.items() if not name.startswith(plumbing))
            self._problems += describe(row, (pair for pair in own if not is_content(pair[1])))

    def inherit(self, row: Row, resource: dict[str, Any], *, outermost: bool) -> None:
        """Fill a row's gaps from its resource, which neighbouring spans mostly share."""
        if resource is not self._resource:
            self._share(resource)
        shared = self._shared
        if outermost:
            for column in ("conversation_id", "user_id", "scenario", "weight", "outcome"):
                if (value := getattr(shared, column)) is not None and getattr(row, column) is None:
                    setattr(row, column, value)
            if shared.tags:
                row.tags = list(dict(shared.tags + (row.tags or [])).items())
        # A gateway's span above the agent must not give the trace its own version or name.
        if row.version is None and (row.kind != "other" or row.input or row.output):
            row.version = shared.version
        if row.agent is None and row.kind == "llm":
            row.agent = shared.agent

    def _share(self, resource: dict[str, Any]) -> None:
        if resource != self._resource:
            given = dict(resource)
            if str(given.get("service.name")).startswith("unknown_service"):  # the SDKs' default
                del given["service.name"]
            plan = self._vocabulary.plan(tuple(given))
            self._shared = shared = Row("", "")
            self.describe(shared, plan.fields(given), {name: given[name] for name in plan.own})
            shared.agent = shared.agent or as_text(given.get("service.name"))
        self._resource = resource
