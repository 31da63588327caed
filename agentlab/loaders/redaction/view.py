"""A text as a person would read it, and the way back to how it was written."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

#: An RE2 pattern for disguises that can hide any kind of value from a search of the raw text.
DISGUISED = (
    r"(?i:\\u(?:00[2-7a]|20[01]|202f|3000|ff(?:0[bde]|1[0-9d]|[2-5]))|%(?:[2-4][0-9a-f]|[c-e].%))"
    r"|[＋－．０-９＝＠-Ｚａ-ｚ　\x{a0}\x{2009}-\x{2013}\x{202f}]"
)

# Each branch starts with a literal or a set, which lets Python skip ahead to it.
_ESCAPE = re.compile(
    r"([\\%（）＋－．０-：＝＠-Ｚａ-ｚ　\xa0\u2009-\u2013\u202f\ud800-\udfff]"
    r"(?:(?<=\\)(?<!\\\\)\\*+(?:[nrt/]|u[0-9a-fA-F]{4})"
    r"|(?<=%)(?:[2-7][0-9a-fA-F]|0[9aAdD]|[cdCD][0-9a-fA-F]%[89abAB][0-9a-fA-F]"
    r"|[eE][0-9a-fA-F](?:%[89abAB][0-9a-fA-F]){2})"
    r"|(?<![\\%])))"
)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "/": "/"}
# A decoded double quote or backslash would pass for part of the JSON around it.
_PLAIN = str.maketrans('"\\\u2010\u2011\u2012\u2013', "'/----", "\u200b\u200c\u200d")

QUOTE = re.compile(r'(?<!\\)(\\*+)"')
_JSON_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_VALUE_BEFORE = re.compile(r"""(?:(["'] *:)|[\[,])\s*\Z""")
VALUE_AFTER = re.compile(r"\s*[,}\]]")
_JSON_START = re.compile(r"\s*[{\[]")


class Found(NamedTuple):
    """Where a personal value lies in a view."""

    start: int
    end: int
    kind: str


class Swap(NamedTuple):
    """A replacement for a part of a raw text."""

    start: int
    end: int
    word: str


class View:
    """A text with its JSON escapes, percent-encoding and full-width forms decoded.

    Quotes keep their backslashes, which tell how deeply nested a JSON string is.
    """

    def __init__(self, raw: str) -> None:
        self._written = _ESCAPE.split(raw)
        self._read = self._written.copy()
        self._read[1::2] = map(_decode, self._written[1::2])
        self.text = "".join(self._read)

    def swaps(self, spans: list[Found], words: Iterable[str]) -> list[Swap]:
        """Say how to put a word in the place of each span. The spans are in order."""
        if not spans:
            return []
        read = [0, *accumulate(map(len, self._read))]
        written = [0, *accumulate(map(len, self._written))]

        def raw(position: int) -> int:
            piece = bisect_left(read, position)
            if read[piece] == position:
                return written[piece]
            return written[piece - 1] + position - read[piece - 1]

        return [
            Swap(raw(span.start), raw(span.end), quote + word + quote)
            for span, word, quote in zip(spans, words, _quotes(self.text, spans), strict=True)
        ]


def swapped(text: str, swaps: list[Swap]) -> str:
    """Return a text with replacements made."""
    parts, done = [], 0
    for start, end, word in swaps:
        parts += [text[done:start], word]
        done = end
    return "".join([*parts, text[done:]])


def depth(backslashes: int) -> int:
    """Tell how many JSON strings lie around a quote that has so many backslashes before it."""
    return ((backslashes + 1) & ~backslashes).bit_length() - 1


@lru_cache(maxsize=1 << 15)
def _decode(escape: str) -> str:
    code = escape.lstrip("\\")
    if code in _CONTROLS:
        return _CONTROLS[code]
    if code[0] == "%":
        code = bytes.fromhex(code.replace("%", "")).decode(errors="replace")[0]
    elif code[0] == "u":
        code = chr(int(code[1:], 16))
    plain = unicodedata.normalize("NFKC", code.encode(errors="replace").decode())
    # Chinese commas and the like stay, as they end a value where ASCII ones do not.
    return (code if len(plain) > 1 or code in "，；" else plain).translate(_PLAIN)


def _quotes(text: str, spans: list[Found]) -> Iterator[str]:
    """Yield what each replacement needs around it: a bare JSON number must become a string."""
    opened, done = [0], 0  # where the text and each string that is still open begin
    for start, end, _ in spans:
        before = (
            _JSON_NUMBER.fullmatch(text, start, end)
            and VALUE_AFTER.match(text, end)
            and _VALUE_BEFORE.search(text, max(0, start - 80), start)
        )
        if not before:
            yield ""
            continue
        for quote in QUOTE.finditer(text, done, start):
            level = depth(len(quote[1])) + 1
            opened = opened[:level] if level < len(opened) else [*opened, quote.end()]
        done = start
        is_value = before[1] or _JSON_START.match(text, opened[-1])
        yield "\\" * (2 ** (len(opened) - 1) - 1) + '"' if is_value else ""
