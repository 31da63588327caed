"""Texts as sets of terms: word stems, Chinese character pairs, numbers and identifiers.

A number is spelled ``#12.5`` and an identifier ``@so-1234``, so that formatting does not count.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from operator import add

from xxhash import xxh32_intdigest

from agentlab.features.lexicon import CHINESE_STOP, NUMBER_WORDS, STOP_WORDS
from agentlab.loaders.redaction import PSEUDONYM

Terms = frozenset[str]

_BREAKS = b"\"'`{}[]()<>=|;!?*\\"
_SPACED = bytes.maketrans(_BREAKS, b" " * len(_BREAKS))
_ESCAPE = re.compile(r"\\u([0-9a-c][0-9a-f]{3}|[ef][0-9a-f]{3})|\\[ntr]")
_PIECE = re.compile(
    rf"(?P<han>[\u3040-\u30ff\u4e00-\u9fff]+)|(?P<name>{PSEUDONYM.lower()}"
    r"|[a-z0-9._+-]{1,64}+@[a-z0-9-]+(?:\.[a-z0-9-]+)+)"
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
        if len(self) > 100_000:
            self.clear()
        bare = token.rstrip(b".,")
        found = _pieces(token.decode(errors="ignore")) if bare == token else self[bare]
        if len(token) < 400:
            self[token] = found
        return found


_TERMS_OF = _Memo().__getitem__


def sequence(text: str) -> Iterator[str]:
    """Yield a text's terms in order."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda match: chr(int(match[1] or "20", 16)), text)
    if not text.isascii():
        text = text.replace("，", " ").replace("。", " ").replace("？", " ").replace("！", " ")
    tokens = text.encode(errors="ignore").translate(_SPACED).split()
    return chain.from_iterable(map(_TERMS_OF, tokens))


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


def hashes(found: Iterable[str]) -> list[int]:
    """Hash terms, alike in every process."""
    return list(map(_hash, found))


@lru_cache(maxsize=4096)
def _hash(term: str) -> int:
    return xxh32_intdigest(term.encode())


def words(name: str) -> list[str]:
    """Split a tool's name into lower-case words, whatever its style."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name).lower())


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


def spelled(found: Collection[str], text: str, limit: int = 4) -> str:
    """List some of a text's figures as it spells them, in its order."""
    if len(found) > 1:
        found = dict.fromkeys(filter(set(found).__contains__, sequence(text)))
    return ", ".join([spelling(term, text) for term in islice(found, limit)])


def spelling(term: str, text: str) -> str:
    """Spell a figure as a text does."""
    start = text.lower().find(term[1:]) if term[0] == "@" else -1
    return term[1:] if start < 0 else text[start : start + len(term) - 1]


def _pieces(token: str) -> tuple[str, ...]:
    found: list[str] = []
    for han, name, *_, number, code, word in _PIECE.findall(token.lower()):
        if word in NUMBER_WORDS:
            found.append(f"#{NUMBER_WORDS[word]}")
        elif len(word) > 2 and word not in STOP_WORDS:
            found.append(_stem(word))
        elif number:
            found.append(_number(number))
        elif han:
            for part in _HAN_BREAK.split(han):
                found += map(add, part, part[1:])
        elif piece := name or code:
            found.append(f"@{piece}" if len(piece) > 4 else piece)
    return tuple(found)


@lru_cache(maxsize=16384)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)[:_STEM_LENGTH]


def _number(digits: str) -> str:
    whole, _, fraction = digits.replace(",", "").partition(".")
    return f"#{whole.lstrip('0') or 0}.{fraction}".rstrip("0").rstrip(".")
