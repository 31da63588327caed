"""Texts as sets of terms: word stems, Chinese character pairs, numbers and identifiers.

A number is spelled ``#12.5`` and an identifier ``@so-1234``, so that formatting does not count.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice

from agentlab.features.lexicon import CHINESE_STOP, NUMBER_WORDS, STOP_WORDS
from agentlab.loaders.redaction import PSEUDONYM

Terms = frozenset[str]

_BREAKS = b"\"'`{}[]()<>=|;!?*\\"
_SPACED = bytes.maketrans(_BREAKS, b" " * len(_BREAKS))
_ESCAPE = re.compile(r"\\u([0-9a-c][0-9a-f]{3}|[ef][0-9a-f]{3})|\\[ntr]")
_PIECE = re.compile(
    rf"(?P<han>[\u3040-\u30ff\u4e00-\u9fff]+)|(?P<name>{PSEUDONYM.lower()}"
    r"|[a-z0-9._+-]{1,64}@[a-z0-9-]+(?:\.[a-z0-9-]+)+)"
    r"|(?P<number>\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)|\d+(?:\.\d+)?(?=t\d\d:|[a-z]*(?![a-z0-9_])))"
    r"|(?<=\d)t(?=\d\d:)|(?P<code>(?:[a-z]{1,12}[_-]){0,3}[a-z]{0,12}\d[a-z0-9]*(?:[_-][a-z]*\d[a-z0-9]*)*)"
    r"|(?P<word>[^\W\d_\u3040-\u30ff\u4e00-\u9fff]+)"
)
_ENDING = re.compile(r"(?<=...)(?:ations?|ings?|ie[sd]|e[sd]|ly|(?<!s)s|[ey])$")
_HAN_BREAK = re.compile(f"[{CHINESE_STOP}]")
_SENTENCE_END = re.compile(r"[.!?。！？；](?:(?<![.!?])|(?<!\s\d\.)(?<!^\d\.) )")
_STEM_LENGTH = 6
_QUOTE_LENGTH = 200


class _Memo(dict[bytes, tuple[str, ...]]):
    """The terms of each token. Most tokens recur, so most text is read without any regex."""

    def __missing__(self, token: bytes) -> tuple[str, ...]:
        if len(self) > 200_000:
            self.clear()
        found = tuple(_pieces(token.decode(errors="ignore")))
        if len(token) < 400:
            self[token] = found
        return found


_TERMS_OF = _Memo().__getitem__


@lru_cache(maxsize=64)
def sequence(text: str) -> tuple[str, ...]:
    """Return a text's terms in order."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), text)
    if not text.isascii():
        text = text.replace("，", " ").replace("。", " ").replace("？", " ").replace("！", " ")
    tokens = text.encode(errors="ignore").translate(_SPACED).split()
    return tuple(chain.from_iterable(map(_TERMS_OF, tokens)))


@lru_cache(maxsize=512)
def terms(text: str | None) -> Terms:
    """Return the terms of a text, without the words that carry no content.

    Examples
    --------
    >>> sorted(terms("Refunded $1,200.50 for the order SO-1234."))
    ['#1200.5', '@so-1234', 'order', 'refund']
    """
    return frozenset(sequence(text or ""))


def identifiers(found: Iterable[str]) -> list[str]:
    """Keep the terms that name one thing: codes, addresses and long whole numbers."""
    return [t for t in found if t[0] == "@" or (t[0] == "#" and len(t) > 6 and "." not in t)]


def figures(found: Iterable[str]) -> list[str]:
    """Keep the numbers and identifiers."""
    return [term for term in found if term[0] in "#@"]


def overlap(one: Terms, other: Terms) -> float:
    """Return the share of the terms in either set that are in both."""
    return len(one & other) / len(one | other) if one and other else 0.0


@lru_cache(maxsize=256)
def sentences(text: str) -> tuple[str, ...]:
    """Split a text into sentences and lines."""
    lines = _SENTENCE_END.sub(lambda end: end[0] + "\n", text).split("\n")
    return tuple(filter(None, map(str.strip, lines)))


def quote(text: str | None) -> str:
    """Put a text on one line, shortened, in quotation marks."""
    line = " ".join((text or "")[: 4 * _QUOTE_LENGTH].split())
    return f"“{line[:_QUOTE_LENGTH]}…”" if len(line) > _QUOTE_LENGTH else f"“{line}”"


def spelled(found: Iterable[str], text: str, limit: int = 4) -> str:
    """List some figures as the text spells them, in its order."""
    wanted = dict.fromkeys(filter(set(found).__contains__, sequence(text)))
    return ", ".join(spelling(term, text) for term in islice(wanted, limit))


def spelling(term: str, text: str) -> str:
    """Spell a figure as a text does."""
    start = text.lower().find(term[1:]) if term[0] == "@" else -1
    return term[1:] if start < 0 else text[start : start + len(term) - 1]


def _pieces(token: str) -> Iterator[str]:
    for match in _PIECE.finditer(token.lower()):
        piece, kind = match[0], match.lastgroup
        if kind == "word":
            yield from _word(piece)
        elif kind == "number":
            yield _number(piece)
        elif kind == "han":
            for part in _HAN_BREAK.split(piece):
                yield from map(str.__add__, part, part[1:])
        elif kind:
            yield f"@{piece}" if len(piece) > 4 else piece


def _word(word: str) -> Iterator[str]:
    if word in NUMBER_WORDS:
        yield f"#{NUMBER_WORDS[word]}"
    elif len(word) > 2 and word not in STOP_WORDS:
        yield _ENDING.sub("", word)[:_STEM_LENGTH]


def _number(digits: str) -> str:
    whole, _, fraction = digits.replace(",", "").partition(".")
    return f"#{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip(".")
