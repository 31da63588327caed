"""One trace, as rules and users' checks see it."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from agentlab.features.terms import terms
from agentlab.settings import Settings

#: Of a longer text, rules read this many characters.
TEXT_LIMIT = 200_000
#: The attribute in which ``seal`` leaves what a step's text showed.
SEALED = "agentlab.sealed"
_POSITION = attrgetter("position")


class Step(msgspec.Struct, gc=False):
    """A row of ``steps()``, with what its text shows."""

    step_id: str
    parent_id: str | None
    position: int
    kind: str
    name: str | None
    status: str
    error: str | None
    input: str | None
    output: str | None
    reason: str | None
    model: str | None
    finish_reason: str | None
    input_tokens: int | None
    first_token_ms: float | None
    in_tool: bool
    inherited: bool
    sources: list[dict[str, Any]] | None
    token_stream: list[dict[str, Any]] | None
    attributes: dict[str, str] | None  # those that an SDK records for us
    began: float | None  # seconds
    asked_for: int  # the number of tool calls that a model requested
    admits: bool
    claims: bool
    asks: bool
    promises: bool
    falls_back: bool
    upset: bool
    failed: bool  # whatever its status says
    empty: bool  # known to have found nothing, which an unrecorded result is not
    prompt: list[int] | None  # the messages that it was sent, if it asks the user for something
    arguments: Any = None  # a call's input, parsed if it is JSON

    @property
    def problem(self) -> str | None:
        """What a failed step reported."""
        return self.error or self.output

    @property
    def clipped(self) -> bool:
        """Whether a text was too long to be read to its end."""
        return max(len(self.input or ""), len(self.output or "")) >= TEXT_LIMIT


class Sent(msgspec.Struct, gc=False):
    """A message, and the position of the first step that was sent it."""

    position: int
    role: str
    text: str
    message_id: int


class Finding(NamedTuple):
    """Something that looks wrong. If ``firm``, it is enough for its code's verdict."""

    step: Step
    code: str
    evidence: str
    firm: bool = False
    name: str | None = None  # the tool concerned, where that is not the step itself


@dataclass
class Run:
    """One trace: its columns in ``traces()``, and its steps in order."""

    trace_id: str
    conversation_id: str | None
    user_id: str | None
    scenario: str | None
    request: str | None
    answer: str | None
    upset: bool  # whether the user shows annoyance anywhere in the request
    steps: list[Step]
    sent: list[Sent]
    settings: Settings = field(repr=False)

    def __post_init__(self) -> None:
        #: Tool calls, and searches made outside any tool.
        self.calls = [
            s for s in self.steps if s.kind == "tool" or (s.kind == "retrieval" and not s.in_tool)
        ]
        #: The agent's own model calls, and those of them that say something.
        self.turns = [s for s in self.steps if s.kind == "llm" and not s.in_tool]
        self.replies = [s for s in self.turns if s.output]
        self.user_steps = [s for s in self.steps if s.kind == "user"]
        #: What an SDK recorded, by bare name. The latest value counts.
        self.supplied = {k: v for s in self.steps if s.attributes for k, v in s.attributes.items()}
        self.request_terms = terms(self.request)
        #: The last thing that the agent did.
        self.last = max([*self.calls[-1:], *self.turns[-1:]] or self.steps, key=_POSITION)
        #: The step that ends the run with an answer, if any does, and that answer.
        self.final = self._final()
        self.said = (self.final and (self.final.output or self.answer)) or ""
        self.searches = self._searches()
        for call in self.calls:
            call.arguments = parse(call.input)

    def number(self, name: str) -> float | None:
        """Return a number that an SDK recorded."""
        return as_number(self.supplied.get(name))

    def _final(self) -> Step | None:
        reply = self.replies[-1] if self.replies else None
        if reply and not reply.asked_for and reply is self.last:
            return reply
        # A framework may put the answer on the root span alone.
        root = self.steps[0]
        if self.answer and (reply is None or (root.kind != "llm" and root.output == self.answer)):
            return next((s for s in self.steps if s.output == self.answer), root)
        # Structured output may be a call that no tool runs, with the root span returning it.
        returned = root.kind in ("agent", "other") and root.status == "ok" and root.output
        return root if returned and self.last.kind == "llm" and self.last.asked_for else None

    def _searches(self) -> list[Step]:
        """Return the calls that retrieved documents, giving each the sources found inside it."""
        found: list[Step] = []
        call = None
        for step in self.steps:
            if not step.in_tool and step.kind in ("tool", "retrieval"):
                call = step
            if call and step.sources is not None and (step is call or step.in_tool):
                call.sources = step.sources if call.sources is None else call.sources
                found += [call] * (not found or found[-1] is not call)
        return found


def parse(text: str | None) -> Any:
    """Read JSON. Any other text is returned as it is."""
    try:
        return msgspec.json.decode(text) if text else None
    except (msgspec.DecodeError, RecursionError):
        return text


def as_number(text: str | None) -> float | None:
    """Read a finite number, or give None."""
    value = parse(text)
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None
