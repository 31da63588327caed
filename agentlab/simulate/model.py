"""The language model's side of a conversation: its context, token counts and latency."""

from random import Random
from typing import NamedTuple

import msgspec

from agentlab.simulate.otlp import Attributes, Json

# The application's own budget, far below what the models allow.
CONTEXT_WINDOW = 4096
# A style guide stored with the provider: billed on every call, but not in the recorded messages.
_STORED_PROMPT_TOKENS = 1100
_CACHE_BLOCK = 128


class Model(NamedTuple):
    """A model, with its median speed and the tokens that it spends on thinking."""

    name: str
    release: str
    first_token_ms: int
    ms_per_token: int
    reasoning_tokens: int = 0


STANDARD = Model("gpt-4.1-mini", "2025-04-14", 380, 11)
STRONG = Model("gpt-4.1", "2025-04-14", 460, 14)
CHEAPEST = Model("gpt-4.1-nano", "2025-04-14", 260, 6)
DEAREST = Model("o1", "2024-12-17", 900, 9, reasoning_tokens=260)


def count_tokens(encoded: bytes) -> int:
    """Estimate tokens. Four UTF-8 bytes to a token is close for both English and Chinese."""
    return len(encoded) // 4 + 1


def text_part(content: str) -> Json:
    """Return the part of a message that holds plain text."""
    return {"type": "text", "content": content}


class Context:
    """The messages that are resent with each call. The oldest turns drop out when it is full."""

    def __init__(self) -> None:
        # Messages are encoded once, because each is resent many times.
        self._turns: list[list[bytes]] = []
        self._system = b""
        self._tools = ""
        self._cached = 0

    def begin_turn(self, system: str, tools: str, request: str) -> None:
        """Start a turn with the user's request."""
        if tools != self._tools:
            self._cached = 0
        self._system, self._tools = _message("system", text_part(system)), tools
        self._turns.append([_message("user", text_part(request))])

    def add(self, role: str, part: Json) -> None:
        """Append a message to the current turn."""
        self._turns[-1].append(_message(role, part))

    def room(self) -> int:
        """Return the tokens that the current turn could still take, were it the only one."""
        return CONTEXT_WINDOW - self._prompt(self._turns[-1:])[1]

    def request(self, model: Model) -> tuple[Attributes, int]:
        """Return the attributes of a call's request, and its input tokens."""
        messages, tokens = self._prompt(self._turns)
        while tokens > CONTEXT_WINDOW:
            del self._turns[0]
            self._cached = 0
            messages, tokens = self._prompt(self._turns)
        return {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": model.name,
            "gen_ai.input.messages": messages.decode(),
            "gen_ai.tool.definitions": self._tools,
            "agent.context_window": CONTEXT_WINDOW,
        }, tokens

    def respond(
        self, rng: Random, model: Model, input_tokens: int, part: Json, finish: str
    ) -> tuple[Attributes, int]:
        """Add the model's reply, and return the response's attributes and its median latency."""
        self.add("assistant", part)
        reasoning = int(model.reasoning_tokens * rng.lognormvariate(0, 0.4))
        output = count_tokens(msgspec.json.encode(part.get("content", part))) + reasoning
        cached = max(self._cached, _STORED_PROMPT_TOKENS) if rng.random() < 0.85 else 0
        self._cached = input_tokens
        message = {"role": "assistant", "parts": [part], "finish_reason": finish}
        attributes: dict[str, str | int | list[str]] = {
            "gen_ai.response.model": f"{model.name}-{model.release}",
            "gen_ai.response.id": f"chatcmpl-{rng.getrandbits(96):024x}",
            "gen_ai.response.finish_reasons": [finish],
            "gen_ai.output.messages": msgspec.json.encode([message]).decode(),
            "gen_ai.usage.input_tokens": input_tokens,
            "gen_ai.usage.cache_read.input_tokens": cached - cached % _CACHE_BLOCK,
            "gen_ai.usage.output_tokens": output,
        }
        if reasoning:
            attributes["gen_ai.usage.reasoning.output_tokens"] = reasoning
        return attributes, model.first_token_ms + output * model.ms_per_token

    def _prompt(self, turns: list[list[bytes]]) -> tuple[bytes, int]:
        messages = b"[%b]" % b",".join([self._system, *(m for turn in turns for m in turn)])
        return messages, _STORED_PROMPT_TOKENS + len(self._tools) // 4 + count_tokens(messages)


def _message(role: str, part: Json) -> bytes:
    return msgspec.json.encode({"role": role, "parts": [part]})
