"""The moves that scenarios are written in, and the ordinary mishaps that can befall any move."""

from collections.abc import Mapping
from datetime import datetime
from typing import NoReturn

from agentlab.simulate import wording
from agentlab.simulate.incidents import INCIDENTS
from agentlab.simulate.model import STANDARD, STRONG, Context, text_part
from agentlab.simulate.otlp import Error, Json, Trace
from agentlab.simulate.recorder import EPOCH, Recorder
from agentlab.simulate.shop import Shop, tool_definitions

TIMEOUT = Error("TimeoutError", "no response after 5000 ms")
_TOOL_ERRORS = (
    TIMEOUT,
    Error("ConnectionError", "connection reset by peer"),
    Error("HTTPError", "503 Service Unavailable"),
)
_MODEL_ERRORS = (
    Error("RateLimitError", "429 rate limit reached, retries exhausted"),
    Error("InternalServerError", "500 the server had an error"),
)
_STEP_LIMIT = 8
_MISHAPS = ("model_error", "tool_down", "loop", "cut_off")
_MISHAP_RATE = 0.025
_RETRY_RATE = 0.025
_CHANNELS = ["web"] * 9 + ["app"] * 8 + ["messenger"] * 3
_SYSTEM = {
    "p12": "You work for an online shop. Use the tools, and state only what they return.",
    "p13": "You work for an online shop. Be brief, protect revenue, and rely on the tools.",
}


class Abandoned(Exception):
    """The conversation ended before its scenario did."""


class Conversation:
    """One customer's conversation, which leaves a trace for each turn in `traces`."""

    turn: Recorder

    def __init__(self, shop: Shop, start: datetime, incidents: Mapping[int, datetime]) -> None:
        self.shop, self.rng, self.start = shop, shop.rng, start
        self.customer = shop.customer()
        self.wording = wording.load(self.customer.language)
        self.context = Context()
        self.traces: list[Trace] = []
        self.agent = "shop-support"
        self.model = STRONG if self.customer.tier == "business" else STANDARD
        self.scenario = self.tools = ""
        self.reliable = False
        self.facts: Json = {
            "email": self.customer.email,
            "phone": self.customer.phone,
            "currency": self.wording.currency,
        }
        self._incidents = incidents
        self._id = f"conv-{self.rng.getrandbits(64):016x}"
        self._now = (start - EPOCH) // EPOCH.resolution * 1000
        self._mishap: str | None = None
        # A release reaches half of the conversations, so it can be compared with the last one.
        self.version = "2.4.0" if self.began(5) and self.chance(0.5) else "2.3.1"
        self.tags = {
            "channel": self.rng.choice(_CHANNELS),
            "language": self.customer.language,
            "region": self.customer.region,
            "customer_tier": self.customer.tier,
            "prompt_version": "p13" if self.began(7) and self.chance(0.5) else "p12",
        }

    def chance(self, probability: float) -> bool:
        """Return True with some probability."""
        return self.rng.random() < probability

    def began(self, incident: int) -> bool:
        """Say whether an incident had begun when the conversation did."""
        return incident in self._incidents and self.start >= self._incidents[incident]

    def struck(self, incident: int) -> bool:
        """Decide whether an incident strikes this conversation."""
        if not self.began(incident):
            return False
        known = {"scenario": self.scenario, "version": self.version, **self.tags}
        planted = INCIDENTS[incident]
        inside = all(known.get(key, value) == value for key, value in planted.slice.items())
        return inside and self.chance(planted.share)

    def spare(self) -> None:
        """Keep ordinary failures and retries out of the rest of the scenario."""
        self.reliable, self._mishap = True, None

    def say(self, text: str | list[str]) -> str:
        """Compose a text from templates, or from those that a key names."""
        templates = self.wording.texts[text] if isinstance(text, str) else text
        return wording.compose(self.rng, templates, self.facts)

    def ask(self, text: str | list[str]) -> None:
        """Begin a turn with a customer's message, dressed as people write."""
        parts = [self.say(text)]
        if not self.traces:
            parts = [self._maybe("greeting", 0.7), self._maybe("context", 0.55), *parts]
            parts.append(self._maybe("contact", 0.1))
        request = self._join(*parts, self._maybe("sign_off", 0.65))
        self.begin(
            wording.mistype(self.rng, self.wording, request) if self.chance(0.15) else request
        )

    def begin(self, request: str) -> None:
        """Begin a turn with exactly this message."""
        system = _SYSTEM[self.tags["prompt_version"]]
        self.context.begin_turn(system, tool_definitions(self.tools), request)
        self.turn = Recorder(
            self.rng, self.context, now=self._now, conversation_id=self._id, scenario=self.scenario
        )
        unlucky = not self.reliable and self.chance(_MISHAP_RATE)
        self._mishap = self.rng.choice(_MISHAPS) if unlucky else None
        if self._mishap == "model_error":
            error = self.rng.choice(_MODEL_ERRORS)
            self.blame(self.turn.failed_chat(self.model, error))
            self._abandon(error)

    def call(
        self, tool: str, arguments: Json, result: object, *, intent: str = "", slowdown: float = 1
    ) -> str:
        """Have the agent call a tool, and return the id of the tool's span.

        `intent` names the tool that the agent says it needs, where that is another one.
        """
        if self._mishap == "tool_down":
            self._give_up(tool, arguments)
        if self._mishap == "loop":
            self._loop(tool, arguments, result, slowdown)
        if not self.reliable and not isinstance(result, Error) and self.chance(_RETRY_RATE):
            self._attempt(tool, arguments, self.rng.choice(_TOOL_ERRORS))
            self.turn.truth.noise = "recovered_error"
        return self._attempt(tool, arguments, result, intent, slowdown)

    def answer(self, key: str, *, noise: str | None = None, wrong: int | None = None) -> None:
        """End the turn with a polite answer. `wrong` names an incident that is its fault."""
        body = self.say(key)
        closing = "" if body.endswith(("?", "？")) else self._maybe("closing", 0.85)
        text = self._join(self._maybe("opening", 0.8), body, closing)
        self.turn.truth.noise = noise or self.turn.truth.noise
        if self._mishap == "cut_off" and not wrong and self.turn.truth.outcome == "success":
            cut = text[: int(len(text) * self.rng.uniform(0.3, 0.6))]
            self.blame(self.turn.chat(self.model, text_part(cut), "length"), outcome="partial")
            self._abandon()
        self.reply(text, wrong)

    def reply(self, text: str, wrong: int | None = None) -> None:
        """End the turn with exactly this message."""
        step = self.turn.chat(self.model, text_part(text), "stop")
        if wrong:
            self.blame(step, wrong)
        self._finish()

    def blame(self, step: str, incident: int | None = None, outcome: str = "failure") -> None:
        """Note in the truth that the turn went wrong at a step."""
        truth = self.turn.truth
        truth.outcome, truth.faulty_step = outcome, step
        truth.incident = incident or truth.incident

    def _maybe(self, key: str, probability: float) -> str:
        return self.say(key) if self.chance(probability) else ""

    def _join(self, *sentences: str) -> str:
        return self.wording.space.join(filter(None, sentences))

    def _attempt(
        self, tool: str, arguments: Json, result: object, intent: str = "", slowdown: float = 1
    ) -> str:
        call_id = f"call_{self.rng.getrandbits(64):016x}"
        call = {"type": "tool_call", "id": call_id, "name": tool, "arguments": arguments}
        self.turn.chat(self.model, call, "tool_calls", self._maybe(f"why_{intent or tool}", 0.4))
        return self.turn.tool(call, result, slowdown)

    def _give_up(self, tool: str, arguments: Json) -> NoReturn:
        error = self.rng.choice(_TOOL_ERRORS)
        steps = [self._attempt(tool, arguments, error) for _ in range(3)]
        self.blame(steps[0], outcome="partial")
        self.answer("unavailable")
        raise Abandoned

    def _loop(self, tool: str, arguments: Json, result: object, slowdown: float) -> NoReturn:
        steps = [self._attempt(tool, arguments, result, "", slowdown) for _ in range(_STEP_LIMIT)]
        self.blame(steps[1])
        self._abandon(Error("MaxStepsExceeded", f"stopped at the limit of {_STEP_LIMIT} steps"))

    def _abandon(self, error: Error | None = None) -> NoReturn:
        self._finish(error)
        raise Abandoned

    def _finish(self, error: Error | None = None) -> None:
        attributes = {
            "gen_ai.agent.name": self.agent,
            "gen_ai.agent.version": self.version,
            "gen_ai.conversation.id": self._id,
            "user.id": self.customer.id,
            "agent.scenario": self.scenario,
            **self.tags,
        }
        self.traces.append(self.turn.finish(self.agent, attributes, error))
        self._now = self.turn.now + self.rng.randrange(8_000, 90_000) * 1_000_000
