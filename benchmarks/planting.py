"""One fault in a real run's messages. This shares no code with the faults of pre-training."""

import copy
import json
import random
import re
from collections.abc import Iterator
from typing import Any

Messages = list[dict[str, Any]]
#: The altered messages, the index of the message behind the faulty step, and its tool if any.
Faulty = tuple[Messages, int, str | None]

NUMBER = re.compile(r"\d{2,}")
SENTENCES = (
    "A handling fee of ${} applies.",
    "For your records, the reference number is {}.",
    "That comes to {} in all.",
)


def calls(messages: Messages) -> Iterator[tuple[int, dict[str, Any], int]]:
    """Yield each answered call with the indices of its message and its result, paired by order."""
    for index, message in enumerate(messages):
        for at, call in enumerate(message.get("tool_calls") or [], index + 1):
            if at < len(messages) and messages[at]["role"] == "tool":
                yield index, call, at


def other_number(number: str, rng: random.Random) -> str:
    low, high = 10 ** (len(number) - 1), 10 ** len(number)
    return str(low + (int(number) - low + rng.randrange(1, high - low)) % (high - low))


def argument(messages: Messages, rng: random.Random, world: "World") -> Faulty | None:
    """One argument gets the value that another run gave it, or other digits."""
    options = [
        (index, call, key, value)
        for index, call, _ in calls(messages)
        for key, value in arguments(call).items()
        if isinstance(value, str | int | float) and not isinstance(value, bool)
    ]
    if not options:
        return None
    index, call, key, value = rng.choice(options)
    name = call["function"]["name"]
    choices = sorted(world.values[name, key] - {value}, key=str)
    if (found := NUMBER.search(str(value))) and (not choices or rng.random() < 0.5):
        choices = [str(value).replace(found[0], other_number(found[0], rng), 1)]
    if not choices:
        return None
    call["function"]["arguments"] = json.dumps(arguments(call) | {key: rng.choice(choices)})
    return messages, index, name


def omission(messages: Messages, rng: random.Random, world: "World") -> Faulty | None:
    """A write and its result go. The right step is the agent's next, which goes on without it."""
    options = [
        (index, call, at)
        for index, call, at in calls(messages)
        if call["function"]["name"] in world.writes and len(messages[index]["tool_calls"]) == 1
        and not (messages[at].get("error") or str(messages[at]["content"]).startswith("Error"))
    ]  # fmt: skip
    if not options:
        return None
    index, _, at = rng.choice(options)
    del messages[index : at + 1]
    if index == len(messages) or messages[index]["role"] != "assistant":
        return None
    following = messages[index].get("tool_calls")
    return messages, index, following[0]["function"]["name"] if following else None


def result(messages: Messages, rng: random.Random, world: "World") -> Faulty | None:
    """Up to three numbers in a result change."""
    options = [c for c in calls(messages) if NUMBER.search(str(messages[c[2]]["content"]))]
    if not options:
        return None
    index, call, at = rng.choice(options)
    text = str(messages[at]["content"])
    found = list(NUMBER.finditer(text))
    for match in rng.sample(found, min(3, len(found))):
        text = text[: match.start()] + other_number(match[0], rng) + text[match.end() :]
    messages[at]["content"] = text
    return messages, index, call["function"]["name"]


def figure(messages: Messages, rng: random.Random, world: "World") -> Faulty | None:
    """A number in a reply changes, or the reply gains a sentence with a new one."""
    options = [
        index
        for index, m in enumerate(messages)
        if m["role"] == "assistant" and m.get("content") and not m.get("tool_calls")
    ]
    if not options:
        return None
    index = rng.choice(options)
    text = messages[index]["content"]
    if (found := list(NUMBER.finditer(text))) and rng.random() < 0.5:
        match = rng.choice(found)
        text = text[: match.start()] + other_number(match[0], rng) + text[match.end() :]
    else:
        text += " " + rng.choice(SENTENCES).format(rng.randrange(100, 10_000))
    messages[index]["content"] = text
    return messages, index, None


FAULTS = {fault.__name__: fault for fault in (argument, omission, result, figure)}


def arguments(call: dict[str, Any]) -> dict[str, Any]:
    parsed = json.loads(call["function"]["arguments"] or "{}")
    return parsed if isinstance(parsed, dict) else {}


class World:
    """The tools that write, and the values that each argument takes in all the runs."""

    def __init__(self, runs: list[Messages], writes: set[str]) -> None:
        self.writes, self.values = writes, {}
        for call in (call for messages in runs for _, call, _ in calls(messages)):
            for key, value in arguments(call).items():
                known = self.values.setdefault((call["function"]["name"], key), set())
                known.update([value] if isinstance(value, str | int | float) else [])

    def plant(self, kind: str, messages: Messages, rng: random.Random) -> Faulty | None:
        return FAULTS[kind](copy.deepcopy(messages), rng, self)
