"""Tools' names as English: ``cancel_order`` becomes "cancels an order"."""

from collections.abc import Sequence

from agentlab.features.roles import NOUN_VERBS, READ_VERBS, WRITE_VERBS, words

_UNCOUNTABLE = frozenset(
    "money info information data mail content text code stock weather history feedback "  # noqa: SIM905
    "inventory access baggage luggage cash credit shipping help support all".split()
)
_PREPOSITIONS = frozenset({"to", "from", "for", "by", "in", "of", "with", "per", "on"})
_SAID_AS = {"get": "looks up", "fetch": "looks up", "lookup": "looks up", "ls": "lists"}


def does(tool: str) -> str:
    """Say what a tool does, in the third person; "calls X" if its name has no verb."""
    parts = words(tool.rsplit("__", 1)[-1])  # MCP tools are named server__tool
    verbs = [i for i, word in enumerate(parts) if word in READ_VERBS or word in WRITE_VERBS]
    at = 0 if parts[:1] and parts[0] in NOUN_VERBS and not verbs else next(iter(verbs), None)
    if at is None or len(parts) < 2:
        return f"calls {tool}"
    verb, thing = parts[at], parts[at + 1 :] or parts[:at]
    return f"{_SAID_AS.get(verb) or _third_person(verb)} {_with_article(verb, thing)}"


def listed(items: Sequence[str]) -> str:
    """Join words as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def sentence_case(text: str) -> str:
    """Raise the first letter and leave the rest."""
    return text[:1].upper() + text[1:]


def _third_person(verb: str) -> str:
    if verb.endswith("y") and verb[-2] not in "aeiou":
        return verb[:-1] + "ies"
    return verb + ("es" if verb.endswith(("s", "sh", "ch", "x")) else "s")


def _with_article(verb: str, thing: list[str]) -> str:
    end = next((i for i, word in enumerate(thing) if word in _PREPOSITIONS), len(thing))
    head, text = thing[end - 1], " ".join(thing)
    plural = head.endswith("s") and not head.endswith(("ss", "us"))
    if end == 0 or plural or _UNCOUNTABLE.intersection((head, thing[0])):
        return text
    if verb == "search" or thing[0] in ("most", "current", "latest"):
        return f"the {text}"
    vowel = text.startswith(tuple("aeiou")) and not text.startswith(("us", "uni", "url"))
    return f"{'an' if vowel else 'a'} {text}"
