"""What single values mean: outcomes, times and numbers, however a source spells them."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeVar

from agentlab.errors import AgentlabError

_Meaning = TypeVar("_Meaning")

#: Fields that hold a run's outcome, best first.
OUTCOME_FIELDS = (
    *("outcome", "reward", "success", "is_success", "succeeded", "successful", "task_success"),
    *("passed", "resolved", "solved", "is_correct", "correct"),
)
#: Fields that hold the outcome only when their value is one of its words.
VAGUE_OUTCOME_FIELDS = ("label", "result", "verdict")


def lookup(spellings: Mapping[_Meaning, str]) -> dict[str, _Meaning]:
    """Turn each meaning's words, with spaces between them, into a table from word to meaning."""
    return {word: meaning for meaning, words in spellings.items() for word in words.split()}


_OUTCOME_WORDS = {
    "success": "success successful succeeded pass passed ok good correct resolved solved true "
    "yes y 成功 通过 是",
    "partial": "partial partial_success partially_successful partly 部分成功",
    "failure": "failure fail failed unsuccessful error bad incorrect wrong unresolved unsolved "
    "false no n 失败 未通过 否",
    None: "unknown none null nan n/a na - 未知",
}
_OUTCOMES = lookup(_OUTCOME_WORDS)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAST_MICROSECOND = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_YEAR_FIRST = re.compile(r"^(\d{4})[/.-](\d\d?)[/.-](\d\d?)\b")


@lru_cache(maxsize=4096)
def field_name(name: str) -> str:
    """Spell a field's name one way: ``userId`` and ``User ID`` both become ``user_id``."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\s-]+", "_", name.strip()).lower()


def outcome(value: Any) -> str | None:
    """Read a word, a boolean or a reward up to 1 as success, partial or failure.

    Raises
    ------
    AgentlabError
        If the value is neither an outcome nor a way to say that there is none.
    """
    if value is None or value != value:
        return None
    word = "_".join(str(value).lower().split())
    if not word or word in _OUTCOMES:
        return _OUTCOMES.get(word)
    reward = number(value)
    # The margin is for rewards that were summed in floating point.
    if reward is None or reward > 1 + 1e-6:
        raise AgentlabError(
            "the outcome is not success, partial, failure, true, false or a number up to 1"
        )
    return "success" if reward >= 1 - 1e-6 else "partial" if reward > 0 else "failure"


def is_outcome_word(value: Any) -> bool:
    """Tell whether a value is a word such as ``passed``, which can only be an outcome."""
    return isinstance(value, str) and _OUTCOMES.get(value.strip().lower()) is not None


def number(value: Any) -> float | None:
    """Read a finite number from a number or its text. Anything else is unknown."""
    if value is None:
        return None
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return result if math.isfinite(result) else None


def count(value: Any) -> int | None:
    """Read a count. A negative or absurd one is a producer's way to say unknown."""
    result = value if type(value) is int else number(value)
    return int(result) if result is not None and 0 <= result < 1e15 else None


def amount(value: Any) -> float | None:
    """Read a cost or a duration. A negative or absurd one is unknown."""
    result = number(value)
    return result if result is not None and 0 <= result < 1e11 else None


def microseconds(value: Any) -> int | None:
    """Read a time as microseconds since 1970.

    Takes a datetime, ISO 8601 text (UTC unless it has a zone), or an epoch number, whose size
    tells whether it counts seconds, milliseconds, microseconds or nanoseconds.

    Raises
    ------
    AgentlabError
        If the value is not a time.
    """
    if value is None or value == "" or value != value:
        return None
    try:
        if isinstance(value, str):
            value = _parse_time(value.strip())
        if isinstance(value, datetime):
            return ((value if value.tzinfo else value.replace(tzinfo=UTC)) - _EPOCH) // _MICROSECOND
        return _from_epoch(value)
    except (TypeError, ValueError, OverflowError):
        raise AgentlabError(
            "a time is neither ISO 8601 (2026-03-01T10:00:00Z) nor a number of seconds since 1970"
        ) from None


def _parse_time(text: str) -> datetime | float:
    if len(text) != len("20260301") and text.replace(".", "", 1).isdigit():
        return float(text) if "." in text else int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        text = _YEAR_FIRST.sub(lambda day: "{}-{:0>2}-{:0>2}".format(*day.groups()), text)
        return datetime.fromisoformat(text.upper().removesuffix(" UTC"))


def _from_epoch(value: float) -> int | None:
    if value >= 1e17:
        result = int(value) // 1000
    else:
        result = round(value * (1 if value >= 1e14 else 1000 if value >= 1e11 else 1_000_000))
    if not 0 <= result <= _LAST_MICROSECOND:
        raise OverflowError
    return result or None
