"""A name and a one-line description for each group, from what sets it apart."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from agentlab.features.codes import describe
from agentlab.patterns.keywords import keywords
from agentlab.patterns.phrases import does, does_all, listed, sentence_case, subjects
from agentlab.patterns.profiles import Behaviour, Profiles
from agentlab.patterns.space import Labels
from agentlab.store.assembly import PATH_SEPARATOR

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
    sound: float  # the share with no problem
    silent: float  # the share with no tool call
    path: list[str]
    words: list[str]


def name_groups(
    profiles: Profiles, labels: Labels, weights: Mapping[str, float], kept: Mapping[int, str]
) -> dict[int, tuple[str, str]]:
    """Return each group's name and description. Kept names stay, and no two are alike."""
    order = np.argsort(labels, kind="stable")
    order = order[labels[order] > 0]
    ids, starts = np.unique(labels[order], return_index=True)
    members = np.split(order, starts)[1:]
    words = keywords([_requests(profiles, rows) for rows in members])
    groups = [
        _traits(profiles.behaviours, profiles.behaviour[rows], found)
        for rows, found in zip(members, words, strict=True)
    ]
    everywhere: Counter[str] = Counter()
    for group in groups:
        everywhere.update(group.tools)
    options = [
        [kept[number]]
        if number in kept
        else list(_names(group, everywhere, profiles.roles, weights))
        for number, group in zip(ids.tolist(), groups, strict=True)
    ]
    return dict(
        zip(
            ids.tolist(), zip(_unique(options), map(_description, groups), strict=True), strict=True
        )
    )


def _requests(profiles: Profiles, rows: Labels) -> list[str]:
    spread = rows[:: 1 + len(rows) // _TEXTS_READ]
    return sorted(set(profiles.traces["request"].take(spread).drop_null().to_pylist()))


def _traits(behaviours: list[Behaviour], of_members: Labels, words: list[str]) -> Traits:
    counts = Counter(of_members.tolist())

    def shares(part: str) -> dict[str, float]:
        found: Counter[str] = Counter()
        for behaviour, runs in counts.items():
            found.update(dict.fromkeys(getattr(behaviours[behaviour], part), runs))
        return {item: runs / len(of_members) for item, runs in found.most_common()}

    def without(part: str) -> float:
        return sum(n for b, n in counts.items() if not getattr(behaviours[b], part)) / len(
            of_members
        )

    path = list(behaviours[counts.most_common(1)[0][0]].path)
    return Traits(
        shares("actions"),
        shares("path"),
        shares("problems"),
        without("actions"),
        without("problems"),
        without("path"),
        path,
        words,
    )


def _usual(shares: dict[str, float]) -> list[str]:
    return [item for item, share in shares.items() if share > _USUAL]


def _names(
    group: Traits, everywhere: Counter[str], roles: Mapping[str, str], weights: Mapping[str, float]
) -> Iterator[str]:
    """Yield ever more specific names."""
    words = group.words if weights["topic"] else []
    if words and not (everywhere and weights["actions"] + weights["path"]):
        yield from (sentence_case(", ".join(words[:count])) for count in (2, 3, 4))
        return
    problems = _trouble(group)
    trouble = f", {problems}" if problems and weights["problems"] else ""
    reads = {
        tool: share**2 / everywhere[tool]  # common here, and rare elsewhere
        for tool, share in group.tools.items()
        if roles.get(tool) == "read" and not does(tool).startswith("calls")
    }
    deed = sentence_case(_deed(group, reads, only=not trouble))
    if trouble and deed in ("Answers", "Answers without tools"):
        deed, trouble = sentence_case(problems), ""
    if group.tools or problems:
        yield deed + trouble
    for count in (2, 3):
        if words:
            yield f"{deed}{trouble}: {', '.join(words[:count])}"
    route = PATH_SEPARATOR.join(group.path[:_LONGEST_PATH])
    yield f"{deed}{trouble}" + f" ({route})" * bool(route)


def _trouble(group: Traits) -> str:
    """Say what usually goes wrong, which may be one thing or another."""
    if usual := _usual(group.problems):
        return listed([describe(code).phrase for code in usual[:2]])
    if 1 - group.sound <= _USUAL:
        return ""
    if sum(list(group.problems.values())[:2]) <= _USUAL:
        return "goes wrong in various ways"
    return listed([describe(code).phrase for code in list(group.problems)[:2]], "or")


def _deed(group: Traits, reads: dict[str, float], only: bool) -> str:
    if actions := _usual(group.actions):
        return does_all(actions[:3])
    if group.idle <= _USUAL:
        rest = sum(list(group.actions.values())[2:]) > 1 - _USUAL
        return does_all(list(group.actions)[:2], "or") + ", among other changes" * rest
    if group.silent > _USUAL:
        return "answers without tools"
    usual = [tool for tool in _usual(group.tools) if tool in reads]
    if not usual and not only:
        return "answers"  # what goes wrong says more than a list of lookups
    usual.sort(key=reads.__getitem__, reverse=True)
    if usual and (len(usual) < 3 or reads[usual[0]] > 1.5 * reads[usual[1]]):
        reading = does(usual[0])
    elif about := subjects({tool: group.tools[tool] for tool in reads}):
        reading = f"looks up {listed(about, 'or')}"
    else:
        reading = does_all(list(group.tools)[:2], "or")
    return f"only {reading}" if only and group.idle > 0.8 else reading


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
        name = names[at]
        seen[name] += 1
        final.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return final


def _description(group: Traits) -> str:
    path = PATH_SEPARATOR.join(group.path[:_LONGEST_PATH]) + " and more" * (
        len(group.path) > _LONGEST_PATH
    )
    problems = [describe(code).phrase for code in _usual(group.problems)]
    parts = [
        f"Requests mention {listed([f'“{word}”' for word in group.words])}." * bool(group.words),
        f"The commonest path is {path}." * bool(path),
        f"In {group.silent:.0%} of runs, no tool is called." * (not path),
        f"The agent usually {listed(problems)}." * bool(problems),
    ]
    return " ".join(filter(None, parts))
