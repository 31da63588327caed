"""Numbers and findings in the words that a report uses."""

import math
import re
from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import Any

from agentlab.features.codes import describe
from agentlab.loaders.redaction import PSEUDONYM
from agentlab.patterns.phrases import does, sentence_case

Row = Mapping[Hashable, Any]

#: What a run that counts against the agent is called, by the source of that judgement.
FAILED = {"label": "failed", "rule": "flagged"}

_IDLE = {
    "handoff": "Hands off, and changes nothing",
    "read": "Only looks things up",
    "none": "Calls no tool",
}


def percent(share: float | None) -> str:
    """Round a share, but never to 0% or 100% unless it is."""
    if share is None or math.isnan(share):
        return "–"
    share = round(share, 9)
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.095 or 0.99 < share < 1 else f"{share:.0%}"


def count(number: int, noun: str = "") -> str:
    """Spell a count, with its noun in the right number."""
    return f"{number:,} {noun}{'s' * (number != 1)}" if noun else f"{number:,}"


def dollars(amount: float) -> str:
    """Spell a sum of money."""
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:.2g}"


def day(time: datetime) -> str:
    """Spell a date that no reader can mistake."""
    return f"{time.day} {time:%B %Y}"


def clip(text: object, most: int) -> str:
    """Make trace text easy to skim: short pseudonyms, no bold marks, and a stated cut."""
    text = text.strip() if isinstance(text, str) else ""
    text = re.sub(PSEUDONYM, lambda m: f"[{m[1].lower()} {m[0][-3:]}]", text)
    text = re.sub(r"\*\*([^*\n]{1,200})\*\*", r"\1", text)
    if len(text) <= most + 30:
        return text
    return f"{text[:most].rstrip()}… ({len(text) - most:,} more characters)"


def action(row: Row) -> str:
    """Name a row of the table of actions."""
    return sentence_case(does(row["tool"])) if row["kind"] == "write" else _IDLE[row["kind"]]


def fact(row: Row, titles: Mapping[str, str]) -> str:
    """Name a row of a contrast."""
    kind, subject = row["kind"], str(row["subject"])
    if kind == "finding":
        return titles.get(subject) or describe(subject).title
    if kind == "dimension":
        return f"{subject} is {row['value']}"
    if kind in ("pattern", "number"):
        return subject
    return sentence_case(does(subject)) + (" more than once" if kind == "repeat" else "")
