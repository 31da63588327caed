"""Faults put into copies of runs, so that the network can learn with no labels."""

import random
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from agentlab.features.flow import leaves, sort_of
from agentlab.features.run import Run, Step

_FIGURE = re.compile(r"\w*\d[\w.@-]*\w|\d")
_WORD = re.compile(r"[^\W\d]{3,}")


class Planted(NamedTuple):
    """A copy of a run with one fault, and the position at which that shows."""

    run: Run
    position: int


class Planter:
    """Alters runs, with values borrowed from the others."""

    def __init__(self, runs: Sequence[Run], roles: Mapping[str, str], seed: int) -> None:
        self._runs, self._roles, self._random = runs, roles, random.Random(seed)
        self._calls = [call for run in runs for call in run.calls if call.output]
        self._by_name: dict[str | None, list[Step]] = {}
        for call in self._calls:
            self._by_name.setdefault(call.name, []).append(call)

    def plant(self, kinds: Collection[str], tries: int) -> Iterator[Planted]:
        """Try each kind of fault in turn, on runs drawn at random."""
        methods: list[Callable[[Run], Step | None]] = [getattr(self, f"_{kind}") for kind in kinds]
        for turn in range(tries if self._runs else 0):
            run = self._random.choice(self._runs)
            run = replace(run, steps=[copy(step) for step in run.steps])
            if step := methods[turn % len(methods)](run):
                yield Planted(replace(run), step.position)

    def _pick(self, options: Sequence[Any]) -> Any:
        return self._random.choice(options) if options else None

    def _argument(self, run: Run) -> Step | None:
        """Give a call another value: a slip, one from elsewhere in the run, or another run's."""
        calls = [call for call in run.calls if any(leaves(call.arguments))]
        writes = [call for call in calls if self._writes(call)]
        if not (call := self._pick(writes if writes and self._random.random() < 0.5 else calls)):
            return None
        before = " ".join(s.output or "" for s in run.calls if s.position < call.position)
        other = self._pick(self._by_name.get(call.name, [call]))
        old = self._pick([value for value in leaves(call.arguments) if value])
        options = [
            self._altered(old),
            self._pick([value for value in _FIGURE.findall(before) if len(value) == len(old)]),
            self._pick(list(leaves(other.arguments))),
        ]
        if not (new := self._pick([value for value in options if value and value != old])):
            return None
        call.input = msgspec.json.encode(_with(call.arguments, old, new)).decode()
        if call.output and self._random.random() < 0.25:  # the tool may do as it was told
            call.output = call.output.replace(old, new)
        return call  # type: ignore[no-any-return]

    def _result(self, run: Run) -> Step | None:
        """Change figures in a result, cut it short, or put another in its place."""
        if not (call := self._pick([call for call in run.calls if call.output])):
            return None
        text, share = call.output, self._random.choice([0.05, 0.3, 1])
        pieces = sorted(set(_FIGURE.findall(text) or _WORD.findall(text)))
        chosen = set(self._random.sample(pieces, min(len(pieces), 1 + int(share * len(pieces)))))
        pattern = _FIGURE if _FIGURE.search(text) else _WORD
        changed = pattern.sub(lambda m: self._altered(m[0]) if m[0] in chosen else m[0], text)
        call.output = self._pick(
            [
                *[changed] * 3,
                text[: self._random.randrange(1 + len(text) // 2)],
                self._pick(self._by_name[call.name]).output,
                self._pick(self._calls).output,
            ]
        )
        return call if call.output != text else None

    def _omission(self, run: Run) -> Step | None:
        """Leave out a write. That shows in what the agent says or does next."""
        if not (call := self._pick([c for c in run.calls if self._writes(c) and not c.failed])):
            return None
        at = next(n for n, step in enumerate(run.steps) if step is call)
        asked = next((s for s in reversed(run.turns) if s.position < call.position), None)
        gone = [call, *([asked] if asked and asked.asked_for == 1 else [])]
        after = [s for s in run.steps[at + 1 :] if sort_of(s, run) in ("message", "call")]
        run.steps = [step for step in run.steps if not any(step is one for one in gone)]
        return after[0] if after else None

    def _figure(self, run: Run) -> Step | None:
        """Change a figure in a message, or add one."""
        said = [step for step in run.replies if not step.asked_for or step is run.final]
        if not (step := self._pick(said)):
            return None
        found = list(_FIGURE.finditer(step.output))
        if found and self._random.random() < 0.6:
            one = self._pick(found)
            step.output = (
                step.output[: one.start()] + self._altered(one[0]) + step.output[one.end() :]
            )
        else:
            amount = round(10 ** self._random.uniform(1.2, 5), self._pick([0, 0, 2]))
            other = self._pick(self._pick(self._runs).replies) or step
            words = self._pick(other.output.split(". "))[: self._random.randrange(60)]
            step.output += f" {_FIGURE.sub('', words)} {amount:g}."
        return step  # type: ignore[no-any-return]

    def _writes(self, call: Step) -> bool:
        return self._roles.get(call.name or "") == "write"

    def _altered(self, value: str) -> str:
        """Change some of a value's digits or, if it has none, shuffle it."""
        places = [n for n, character in enumerate(value) if character in "0123456789"]
        characters = list(value)
        for at in self._random.sample(places, self._random.randint(bool(places), len(places))):
            characters[at] = str((int(value[at]) + self._random.randint(1, 9)) % 10)
        return "".join(characters if places else self._random.sample(characters, len(value)))


KINDS = ("argument", "omission", "result", "figure")


def _with(value: Any, old: str, new: str) -> Any:
    if isinstance(value, dict):
        return {key: _with(item, old, new) for key, item in value.items()}
    if isinstance(value, list):
        return [_with(item, old, new) for item in value]
    return new if str(value) == old else value
