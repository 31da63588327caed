"""Texts composed from the templates in ``en.toml`` and ``zh.toml``.

In a template, ``[a|b|]`` is a choice and ``{name}`` is a fact of the conversation.
"""

import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from random import Random

import msgspec


class Product(msgspec.Struct, frozen=True):
    """Something that the shop sells. Devices can be diagnosed remotely."""

    name: str
    price: int | float
    device: bool = False


class Topic(msgspec.Struct, frozen=True):
    """A help-centre article, with ways to ask about it and to answer truly or falsely."""

    article: str
    query: str
    questions: list[str] = []
    true: list[str] = []
    false: list[str] = []
    clause: str = ""
    year: int = 0


class Wording(msgspec.Struct, frozen=True):
    """Everything that depends on the language."""

    space: str
    currency: str
    typos: list[tuple[str, str]]
    products: list[Product]
    texts: dict[str, list[str]]
    policies: dict[str, Topic]
    problems: dict[str, Topic]


@cache
def load(language: str) -> Wording:
    """Read a language's data file."""
    text = files("agentlab.simulate").joinpath(f"{language}.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Wording)


def compose(rng: Random, templates: list[str], facts: Mapping[str, object]) -> str:
    """Pick a template, make its choices and fill in its facts."""
    parts = _choices(rng.choice(templates))
    text = "".join([part[0] if len(part) == 1 else rng.choice(part) for part in parts])
    return text.format_map(facts)


def mistype(rng: Random, wording: Wording, text: str) -> str:
    """Make one of the language's common slips, if the text has room for one."""
    slips = [slip for slip in wording.typos if slip[0] in text]
    return text.replace(*rng.choice(slips), 1) if slips else text


@cache
def _choices(template: str) -> list[list[str]]:
    return [part.split("|") for part in re.split(r"[\[\]]", template) if part]
