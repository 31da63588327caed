"""What an app's own fields say about a trace: ids, version, outcome and tags."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from agentlab.errors import AgentlabError
from agentlab.loaders import values
from agentlab.loaders.model import Row
from agentlab.loaders.text import as_text
from agentlab.loaders.values import field_name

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
    alias: (rank, column)
    for column, aliases in ALIASES.items()
    for rank, alias in enumerate(aliases)
}
_SCALARS = (str, int, float, bool)
_LONGEST_TAG = 200

#: Fields that can mean nothing else, so that an odd value is reported rather than made a tag.
_CERTAIN = ("outcome", "reward")


def describe(row: Row, fields: Iterable[tuple[str, Any]]) -> list[Exception]:
    """Fill a row's empty trace columns from fields with the usual names, and tag the other scalars.

    Returns the problems with values that had to be left out.
    """
    scalars = [(name, value) for name, value in fields if type(value) in _SCALARS and value != ""]
    known = [(meaning, name, value) for name, value in scalars if (meaning := _meaning(name))]
    tags, problems = dict(scalars), []
    for (_, column), name, value in sorted(known, key=lambda entry: entry[0]):
        if field_name(name) in values.VAGUE_OUTCOME_FIELDS and not values.is_outcome_word(value):
            continue
        problem = set_column(row, column, value)
        if problem and field_name(name) in _CERTAIN:
            problems.append(problem)
        if not problem or field_name(name) in _CERTAIN:
            del tags[name]
    if tags:
        texts = {name: as_text(value) for name, value in tags.items()}
        row.tags = list((texts | dict(row.tags or ())).items())
    return problems


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[int, str] | None:
    """Return the rank and the column of a name. An id counts under an app's prefix too."""
    plain = field_name(name)
    if plain in values.VAGUE_OUTCOME_FIELDS:
        return len(_COLUMNS), "outcome"
    last = plain.rpartition(".")[2]
    return _COLUMNS.get(last if last.endswith("_id") else plain)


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


def joined(labels: Any) -> Any:
    """Write a list of labels as the value of one tag, the same in any order."""
    return ", ".join(sorted(map(str, labels))) if type(labels) is list else labels


def is_content(value: Any) -> bool:
    """Tell a long text or JSON from a value that runs could be grouped by."""
    return type(value) is str and (len(value) > _LONGEST_TAG or value[:1] in ("{", "["))
