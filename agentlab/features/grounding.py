"""Which of the agent's words and arguments come from something that it was given."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from agentlab.features import lexicon
from agentlab.features.run import Run, Step
from agentlab.features.terms import Terms, figures, identifiers, sentences, terms

_MATERIAL = 200  # characters of prompt that count as something to answer from
_SHORT = 5  # terms added to each sentence's length, so that a short one cannot be very doubtful
_FIGURE_WEIGHT = 0.25
_RECORD_WEIGHT = 0.5
_STEEPNESS = 1.5
DISCOURSE = terms(lexicon.DISCOURSE)
_DISCLAIMS = re.compile(lexicon.DISCLAIMS, re.IGNORECASE)
_SUM = re.compile(r"(?i)total|differen|sum|balance|remain|[=$€£¥]|[共差余元]|合计")
_MOST_NUMBERS = 1000
_ENDING = 4  # digits, at least
_NUMBERED = re.compile(r"\d{1,2}[.)、](?!\d)")


class Known(set[str]):
    """The terms that the agent was given, and the figures that follow from them.

    Figures are sorted out once each, and only when asked for, so a long run takes linear time.
    """

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[Terms] = []
        self._amounts: set[int] = set()
        self._endings: set[str] = set()

    def learn(self, *texts: Terms) -> None:
        """Add the terms of some texts."""
        self.update(*texts)
        self._waiting += texts

    def abbreviated(self, new: Iterable[str]) -> set[str]:
        """Return the numbers that end a known identifier, as in "your card ending in 4069"."""
        numbers = {term for term in new if len(term) > _ENDING and term[1:].isdigit()}
        return numbers and numbers & self._sorted_out()._endings

    def calculated(self, new: Iterable[str]) -> set[str]:
        """Return the amounts that are the sum of two known ones, or their difference."""
        wanted = {term: _cents(term) for term in new if term[0] == "#"}
        # Among very many amounts, any figure is a sum by chance.
        if not wanted or len(amounts := self._sorted_out()._amounts) > _MOST_NUMBERS:
            return set()
        return {
            term
            for term, value in wanted.items()
            if any(value + other in amounts or value - other in amounts for other in amounts)
        }

    def _sorted_out(self) -> "Known":
        found = figures(frozenset().union(*self._waiting))
        self._waiting.clear()
        self._amounts.update(_cents(term) for term in found if term[0] == "#")
        for name in identifiers(found):
            digits = min(len(name) - len(name.rstrip("0123456789")), 4 * _ENDING)
            self._endings.update(f"#{name[-size:]}" for size in range(_ENDING, digits + 1))
        return self


class Reply(NamedTuple):
    """A message to the user, set against the sources that came before it."""

    step: Step
    text: str
    claim: str  # its least supported sentence
    share: float  # of that sentence's terms, the part that no source has
    figures: Terms  # the numbers and identifiers, in any sentence, that no source has

    @property
    def doubt(self) -> float:
        """How likely it is to hold something invented, from 0 up."""
        return self.share + _FIGURE_WEIGHT * math.log1p(len(self.figures))


@dataclass
class Support:
    """What the sources lack, at the time of each step."""

    replies: list[Reply] = field(default_factory=list)
    #: Each call that uses identifiers which no source has.
    calls: list[tuple[Step, list[str]]] = field(default_factory=list)
    known: Known = field(default_factory=Known)
    #: Whether there were sources, and their text was recorded.
    checkable: bool = False


def trace_support(run: Run) -> Support:
    """Walk through a run, setting each step against what came before it."""
    support = Support(checkable=_checkable(run))
    known, waiting, result = support.known, run.sent[::-1], None
    opening = run.turns[0].position if run.turns else 0
    # Putting records into sentences takes new words; retelling prose takes fewer.
    records = not run.searches and any((c.output or " ")[0] in "{[" for c in run.calls)
    weight = _RECORD_WEIGHT if records else 1
    if not run.user_steps:
        known.learn(run.request_terms)
    known.learn(terms(run.user_id))
    for step in run.steps:
        while waiting and waiting[-1].position <= step.position:
            sent = waiting.pop()
            # Earlier turns had their own sources. A prompt mostly repeats the last call's result.
            if sent.text != result and (sent.role != "assistant" or sent.position <= opening):
                known.learn(terms(sent.text))
        if step.kind == "llm" and not step.in_tool:
            if not run.sent:
                known.learn(terms(step.input))
            if step.output:
                support.replies.append(_reply(step, step.output, known, weight))
        elif step.kind == "user":
            known.learn(terms(step.input))
        elif step.kind in ("tool", "retrieval"):
            given = terms(step.input)
            if not step.in_tool and not given <= known and (new := identifiers(given - known)):
                support.calls.append((step, new))
            known.learn(terms(result := step.output), terms(step.error), given)
        if step.sources and not step.in_tool:
            known.learn(*(terms(source["text"]) for source in step.sources))
    if run.final and run.final.kind != "llm":
        support.replies.append(_reply(run.final, run.said, known, weight))
    return support


def _checkable(run: Run) -> bool:
    answered = [call for call in run.calls if call.status == "ok"]
    if answered:
        return any(c.output or c.sources == [] or _source_text(c) for c in answered)
    texts = [run.request, *(message.text for message in run.sent)]
    return bool(run.calls and run.request) or any(len(t or "") > _MATERIAL for t in texts)


def _source_text(call: Step) -> bool:
    return any(source["text"] for source in call.sources or ())


def grounding(support: Support) -> float | None:
    """Score a run by its least supported claim, from 0 to 1."""
    if not support.checkable or not support.replies:
        return None
    return math.exp(-_STEEPNESS * max(reply.doubt for reply in support.replies))


def _reply(step: Step, text: str, known: Known, weight: float) -> Reply:
    """Find the sentence with the largest share of terms that no source has."""
    missing = terms(text) - known - DISCOURSE
    claim, most, stated = "", 0.0, set()
    for sentence in sentences(text) if missing else ():
        # A question, a heading and "the sources do not say" claim nothing about the world.
        if sentence[-1] in "?？:：" or (step.admits and _DISCLAIMS.search(sentence)):
            continue
        found = terms(sentence.lstrip("0123456789") if _NUMBERED.match(sentence) else sentence)
        if not (lacking := found & missing):
            continue
        if new := figures(lacking):
            lacking -= known.abbreviated(new)
            if _SUM.search(sentence):
                lacking -= known.calculated(figures(lacking))
            stated.update(figures(lacking))
        # Chinese has about twice the terms for the same content.
        share = len(lacking) / (len(found - DISCOURSE) + _SHORT * (2 - sentence.isascii()))
        if share > most:
            claim, most = sentence, share
    return Reply(step, text, claim, weight * most, frozenset(stated))


def could_be_counted(term: str) -> bool:
    """Small whole numbers are mostly counts, list numbers, months and hours."""
    return term[0] == "#" and len(term) <= 3 and term[1:].isdigit() and int(term[1:]) <= 12


def _cents(term: str) -> int:
    return round(float(term[1:20]) * 100)
