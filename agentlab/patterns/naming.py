"""A name and a one-line description for each group, from what sets it apart."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from agentlab.features.codes import describe
from agentlab.patterns.communities import Labels
from agentlab.patterns.keywords import keywords
from agentlab.patterns.phrases import does, listed, sentence_case
from agentlab.patterns.profiles import Profiles

_USUAL = 0.55  # a name says only what is true of more than this share of the group
_TEXTS_READ = 120
_LONGEST_PATH = 6


@dataclass(frozen=True)
class Traits:
    """The share of a group's runs that has each action, tool and problem; and its words."""

    actions: dict[str, float]
    tools: dict[str, float]
    problems: dict[str, float]
    idle: float  # the share with no action
    path: list[str]
    words: list[str]


def name_groups(
    profiles: Profiles, labels: Labels, weights: Mapping[str, float]
) -> list[tuple[str, str]]:
    """Return a name and a description for groups 0, 1, 2 and so on. No two names are alike."""
    order = np.argsort(labels, kind="stable")
    members = np.split(order, np.searchsorted(labels[order], np.arange(labels.max() + 1)))[1:]
    behaviours = profiles.behaviours.to_pylist()
    words = keywords([_requests(profiles, rows) for rows in members])
    groups = [
        _traits(behaviours, profiles.behaviour[rows], found)
        for rows, found in zip(members, words, strict=True)
    ]
    everywhere: Counter[str] = Counter()
    for group in groups:
        everywhere.update(group.tools)
    options = [list(_names(group, everywhere, profiles.roles, weights)) for group in groups]
    return list(zip(_unique(options), map(_description, groups), strict=True))


def _requests(profiles: Profiles, rows: Labels) -> list[str]:
    spread = rows[:: 1 + len(rows) // _TEXTS_READ]
    return sorted(set(profiles.traces["request"].take(spread).drop_null().to_pylist()))


def _traits(behaviours: list[dict[str, list[str]]], of_members: Labels, words: list[str]) -> Traits:
    counts = Counter(of_members.tolist())

    def shares(part: str) -> dict[str, float]:
        found: Counter[str] = Counter()
        for behaviour, runs in counts.items():
            found.update(dict.fromkeys(behaviours[behaviour][part], runs))
        return {item: runs / len(of_members) for item, runs in found.most_common()}

    idle = sum(runs for b, runs in counts.items() if not behaviours[b]["actions"]) / len(of_members)
    path = behaviours[counts.most_common(1)[0][0]]["path"]
    return Traits(shares("actions"), shares("path"), shares("problems"), idle, path, words)


def _usual(shares: dict[str, float]) -> list[str]:
    return [item for item, share in shares.items() if share > _USUAL]


def _names(
    group: Traits, everywhere: Counter[str], roles: Mapping[str, str], weights: Mapping[str, float]
) -> Iterator[str]:
    """Yield ever more specific names."""
    words = group.words if weights["topic"] else []
    if words and not (everywhere and weights["actions"] + weights["path"]):
        yield from (", ".join(words[:count]) for count in (2, 3, 4))
        return
    telling = sorted(_usual(group.tools), key=lambda t: -(group.tools[t] ** 2) / everywhere[t])
    reads = [does(tool) for tool in telling if roles.get(tool) == "read"]
    deed = _deed(group, reads)
    problems = [describe(code).phrase for code in _usual(group.problems)[:2]]
    trouble = f", {listed(problems)}" if problems and weights["problems"] else ""
    if group.tools:
        yield deed + trouble
    for count in (2, 3):
        if words:
            yield f"{deed}{trouble}: {', '.join(words[:count])}"
    yield f"{deed}{trouble} ({' > '.join(group.path[:_LONGEST_PATH]) or 'no tools'})"


def _deed(group: Traits, reads: list[str]) -> str:
    if actions := _usual(group.actions):
        return listed([does(tool) for tool in actions[:3]])
    if group.idle <= _USUAL:
        return " or ".join(does(tool) for tool in list(group.actions)[:2])
    if reads:
        return f"{reads[0]}, changes nothing" if group.idle > 0.9 else reads[0]
    return "looks things up, changes nothing" if group.tools else "answers without tools"


def _unique(options: list[list[str]]) -> list[str]:
    """Make clashing names more specific until they differ, and number any that never do."""
    level = [0] * len(options)
    for _ in range(max(map(len, options), default=0)):
        taken = Counter(names[at] for names, at in zip(options, level, strict=True))
        level = [
            min(at + (taken[names[at]] > 1), len(names) - 1)
            for names, at in zip(options, level, strict=True)
        ]
    seen: Counter[str] = Counter()
    final = []
    for names, at in zip(options, level, strict=True):
        name = sentence_case(names[at])
        seen[name] += 1
        final.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return final


def _description(group: Traits) -> str:
    path = " > ".join(group.path[:_LONGEST_PATH]) + " > …" * (len(group.path) > _LONGEST_PATH)
    problems = [describe(code).phrase for code in _usual(group.problems)]
    parts = [
        f"Requests mention {listed([f'“{word}”' for word in group.words])}." * bool(group.words),
        f"The commonest path is {path}." if path else "Most often, no tool is called.",
        f"The agent usually {listed(problems)}." * bool(problems),
    ]
    return " ".join(filter(None, parts))
