"""What an app's own fields say about a trace: ids, version, outcome and tags."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders import values
from agentlab.loaders.model import Row
from agentlab.loaders.text import as_text

#: The usual names of each column that describes a trace, best first.
ALIASES = {
    "conversation_id": ("conversation_id", "session_id", "thread_id"),
    "user_id": ("user_id",),
    "agent": ("agent", "agent_name"),
    "version": ("version", "agent_version"),
    "scenario": ("scenario",),
    "weight": ("weight", "sample_weight", "sampling_weight"),
    "outcome": values.OUTCOME_FIELDS,
}
_COLUMNS = {
    alias: (column, rank)
    for column, aliases in ALIASES.items()
    for rank, alias in enumerate(aliases)
}
_SCALARS = (str, int, float, bool)

field_name = lru_cache(maxsize=4096)(values.field_name)


def describe(row: Row, fields: Iterable[tuple[str, Any]], *, tag: bool = True) -> list[Exception]:
    """Fill a row's empty trace columns from fields with the usual names, and tag the other scalars.

    Returns the problems with values that had to be left out.
    """
    known: list[tuple[int, str, Any]] = []
    tags = {}
    for name, value in fields:
        if type(value) not in _SCALARS or value == "":
            continue
        plain = field_name(name)
        if plain in _COLUMNS:
            column, rank = _COLUMNS[plain]
            known.append((rank, column, value))
        elif plain in values.VAGUE_OUTCOME_FIELDS and values.is_outcome_word(value):
            known.append((len(_COLUMNS), "outcome", value))
        elif tag:
            tags[name] = as_text(value)
    if tags:
        row.tags = list((tags | dict(row.tags or ())).items())
    known.sort(key=lambda entry: entry[0])
    problems = (set_column(row, column, value) for _, column, value in known)
    return [problem for problem in problems if problem]


def outcomes_among(scores: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    """Keep the named scores that are outcomes. The others must not become tags."""
    return {name: value for name, value in scores if field_name(str(name)) in values.OUTCOME_FIELDS}


def set_column(row: Row, column: str, value: Any) -> Exception | None:
    """Set a trace column unless it is set. Return the problem, if the value does not fit."""
    if getattr(row, column) is not None:
        return None
    if column == "outcome":
        try:
            row.outcome = values.outcome(value)
        except AgentlabError as error:
            return AgentlabError(f"{error}; the run was loaded without it")
    elif column == "weight":
        weight = values.number(value)
        if weight is None or weight <= 0:
            return AgentlabError(
                "the weight is not a positive number; the run was loaded without it"
            )
        row.weight = weight
    else:
        setattr(row, column, as_text(value))
    return None
