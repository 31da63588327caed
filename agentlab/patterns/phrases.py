"""Tools' names as English: ``cancel_order`` becomes "cancels an order"."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile

from agentlab.features.roles import NOUN_VERBS, READ_VERBS, WRITE_VERBS
from agentlab.features.terms import words

_UNCOUNTABLE = frozenset(
    "money info information data mail content text code stock weather history feedback "  # noqa: SIM905
    "inventory access baggage luggage cash credit shipping help support sql all".split()
)
_PREPOSITIONS = frozenset({"to", "from", "for", "by", "in", "of", "with", "per", "on"})
_ONE_OF_A_KIND = frozenset({"most", "current", "latest", "web", "center", "base", "inbox"})
_VERBS = READ_VERBS | WRITE_VERBS | {"run", "execute"}
_GENERIC = frozenset({"all", "detail", "info", "information", "id", "name", "day"})
_NOT_SUBJECTS = _VERBS | _PREPOSITIONS | _ONE_OF_A_KIND | _GENERIC
_SAID_AS = {"get": "looks up", "fetch": "looks up", "lookup": "looks up", "ls": "lists"}


def does(tool: str) -> str:
    """Say what a tool does, in the third person; "calls X" if its name has no verb."""
    return " ".join(_clause(tool))


def does_all(tools: Sequence[str], joiner: str = "and") -> str:
    """Say what several tools do, with a verb that they share said once."""
    clauses = sorted(map(_clause, tools), key=lambda clause: clause[0])
    before = [None, *(verb for verb, _ in clauses)]
    said = [
        thing if verb == last else f"{verb} {thing}"
        for (verb, thing), last in zip(clauses, before, strict=False)
    ]
    return listed(said, joiner)


def subjects(shares: Mapping[str, float], most: int = 3) -> list[str]:
    """Return the things that tools are mostly about, by the words that their names share."""
    weight: Counter[str] = Counter()
    for tool, share in shares.items():
        nouns = {re.sub(r"(?<![su])s$", "", word) for word in words(tool)} - _NOT_SUBJECTS
        weight.update({noun: share for noun in sorted(nouns) if noun.isalpha()})
    chosen: list[str] = []
    covered: set[str] = set()
    for noun, share in weight.most_common():
        about = {tool for tool in shares if noun in tool.lower()}
        minor = share < max(weight.values()) / 4
        if len(chosen) < most and not minor and len(about - covered) > len(about) / 2:
            chosen.append(noun if noun in _UNCOUNTABLE else _with_s(noun))
            covered |= about
    return chosen


def _clause(tool: str) -> tuple[str, str]:
    parts = words(tool.rsplit("__", 1)[-1])  # MCP tools are named server__tool
    verbs = [i for i, word in enumerate(parts) if word in _VERBS]
    at = 0 if parts[:1] and parts[0] in NOUN_VERBS and not verbs else next(iter(verbs), None)
    if at is None or len(parts) < 2:
        return "calls", tool
    verb, thing = parts[at], parts[at + 1 :] or parts[:at]
    return _SAID_AS.get(verb) or _with_s(verb), _with_article(thing)


def listed(items: Sequence[str], joiner: str = "and") -> str:
    """Join words as "a, b and c"."""
    return f" {joiner} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence_case(text: str) -> str:
    """Raise the first letter and leave the rest."""
    return text[:1].upper() + text[1:]


def _with_s(verb: str) -> str:
    """Inflect a verb for the third person, or a noun for the plural."""
    if re.search(r"[^aeiou]y$", verb):
        return verb[:-1] + "ies"
    return verb + ("es" if verb.endswith(("s", "sh", "ch", "x")) else "s")


def _with_article(thing: list[str]) -> str:
    if len(thing) > 1 and thing[0] in _PREPOSITIONS:
        return f"{thing[0]} {_with_article(thing[1:])}"
    phrase = list(takewhile(lambda word: word not in _PREPOSITIONS, thing))
    text = " ".join(thing)
    plural = any(word.endswith("s") and not word.endswith(("ss", "us")) for word in phrase)
    if _ONE_OF_A_KIND.intersection(phrase):
        return f"the {text}"
    if not phrase or plural or _UNCOUNTABLE.intersection((phrase[0], phrase[-1])):
        return text
    vowel = text.startswith(tuple("aeiou")) and not text.startswith(("us", "uni", "url"))
    return f"{'an' if vowel else 'a'} {text}"
