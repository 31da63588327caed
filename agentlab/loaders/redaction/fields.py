"""The values of personal fields in JSON, Python reprs and ``key: value`` lines.

The text is never parsed as a whole, since it is often cut short or set in prose. Only what follows
a personal key is read.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

from agentlab.loaders.redaction.keys import PROPER_NAME, WEAK, Keys, is_named, kind_of
from agentlab.loaders.redaction.view import QUOTE, VALUE_AFTER, Found, depth

_KEY_REVERSED = re.compile(r"""[:=] *(["']\\*)?\**([\w.-]+(?: [\w.-]+){0,3})""")
_WEAK_KEY = re.compile(rf"""(?:{"|".join(WEAK)}|Name|City)\\*["'*]* *[:=]""")
_OPENING = re.compile(r"""(?:\*\*(?= ))?[ \t]*+(?:(\\*+["'])|([{\[])|(\r?\n))?""")
_QUOTED_OPENING = re.compile(r"""\s*+(?:(\\*+["'])|([{\[])|(\n))?""")
# What follows a quote that ends a JSON string.
_CLOSED = re.compile(r"\s*(?:[,:}\]]|\Z)")
_ANY_QUOTE = re.compile(r"""(?<!\\)(\\*+)(["'])""")
_TOKEN = re.compile(
    r"""(?P<quote>(?<!\\)\\*+["'])|(?P<open>[{\[])|(?P<close>[}\]])"""
    r"|(?P<number>-?\d++(?:\.\d++)?)|(?P<word>\w++)"
)
_LETTER = re.compile(r"\w")
_COLON = re.compile(r"\s*[:=]")
_LINE = re.compile(r"([ \t]*+)([-*] )?(?:\**([\w -]{1,40}?)\**:\**(?: +|(?=\r?\n)))?[^\n]*+\n?")
_FIGURE = re.compile(r"\+?\d++(?![.)] )")  # not the number of an item in a list
_BRACKET = re.compile(r"[{}()]")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token) ")
_BUSINESS = re.compile(r"(?i)rating|price|cuisine|stars|hours|review|评分|价格|人均|营业|门票")

_UNTIL = r"(?:(?![!?]| [\w.]+[:=]%s)[^\n\r\"\\;|&<>{}\[\]*`，。；%s])"
_SENTENCE_GOES_ON = (
    r"|(?<![ .][A-Z])(?<!St|Rd|Dr|No|Mt|Ln|Fl)(?<!Ave|Apt|Ste|Str)(?<!Blvd)\. "
    r"| (?:and|but|so|from|for|to|is|with|which|instead|please)\b"
)
_IN_ADDRESS = _UNTIL % (_SENTENCE_GOES_ON, "")
_CODE = r"[A-Za-z]{0,4}\d[0-9A-Za-z]*+(?:[ .-][0-9A-Z]*\d[0-9A-Z]*+){0,8}"
#: How far a value without quotes reaches. Prose follows a colon too, so these are narrow.
_BARE = {
    sort: re.compile(shape)
    for sort, shape in {
        "EMAIL": r"[^\s\"'\\<>()\[\]{},;&，。]{3,200}(?<!\.)",
        "NAME": r"[一-鿿·]{2,4}(?![一-鿿])|(?=[^一-鿿])(?:"
        r"[\w.+-]{1,40}(?: [a-z]{1,20})?(?=[\r\n&\"\\]|\Z)"
        rf"|(?!(?:The|An?|Your|Please|I)\b){PROPER_NAME}(?![\w:]| [a-z]+ [a-z]+ [a-z]))",
        "ADDRESS": rf"(?={_IN_ADDRESS}{{0,60}}(?:\d|[省市区县路街]))(?![a-z]+ [a-z]+ )"
        rf"{_IN_ADDRESS}{{1,200}}(?<![\s.,')])|{PROPER_NAME}(?=[\r\n]|\Z)",
        "POSTCODE": r"[A-Z]{0,2}\d[\dA-Z]{0,6}(?:[ -]\d[\dA-Z]{2,3})?\b",
        "CITY": PROPER_NAME,
        "PHONE": r"\+?\(?\d(?:[ ().-]{0,2}\d){4,14}",
        "DOB": r"\d{1,4}[./年-]\d\d?[./月-]\d{1,4}日?|\d{8}"
        r"|(?:\d\d?\w{0,2} [A-Z][a-z]{2,8}|[A-Z][a-z]{2,8}\.? \d\d?\w{0,2}),? \d{4}",
        "ID": _CODE,
        "CARD": _CODE,
        "ACCOUNT": _CODE,
        "SECRET": r"(?!https?:)(?i:(?:bearer|basic|token) )?"
        r"(?:[^\s\"'\\,;&<>()\[\]{}`\x80-\uffff]{1,4096}+"
        r"(?:(?<![a-z.:])|(?![ (\[]|, ))|(?=[a-z]*\d)\w{4,200}+)",
        "PRIVATE": rf"{_UNTIL % ('', ',)')}{{1,200}}(?<![\s.'])",
    }.items()
}
_BARE |= {"FULL_NAME": _BARE["NAME"], "TOKEN": _BARE["SECRET"]}


class _Key(NamedTuple):
    name: str
    quote: str  # with its backslashes; empty for a bare key
    end: int  # just after the colon or equals sign


class FieldReader:
    """Finds the values of personal fields in one text."""

    def __init__(self, text: str, keys: Keys) -> None:
        self._text = text
        self._keys = keys
        self._walked: dict[str, int] = {}  # by quote, where the last object that was read ends
        self._evidence: list[tuple[_Key, str]] = []

    def read(self, hints: Iterator[Any]) -> Iterator[tuple[Found, str]]:
        """Yield each personal value with the sort of its field, given the matches of the hints."""
        for hint in hints:
            sign = _COLON.search(self._text, hint.start())
            if sign and (key := self._key(sign.end())):
                sort = self._keys.sort(key.name)
                found = list(self._value(key, sort))
                if sort and found:
                    self._evidence.append((key, found[0][0].kind))
                yield from found
        if self._evidence:
            yield from self._weak_values()

    def whole(self, name: str, sort: str | None) -> Iterator[tuple[Found, str]]:
        """Read the whole text as the value of a field."""
        if re.match(r"""\s*(?:\{\s*["'}]|\[\s*["'{\[\]\d])""", self._text):
            yield from self._members(0, name, sort, '"')
        elif self._text.startswith('"') and self._text.endswith('"'):
            yield from self._leaf(1, len(self._text) - 1, sort)
        else:
            yield from self._leaf(0, len(self._text), sort)

    def _key(self, end: int) -> _Key | None:
        match = _KEY_REVERSED.match(self._text[max(0, end - 100) : end][::-1])
        return match and _Key(match[2][::-1].lstrip("-. "), (match[1] or "")[::-1], end)

    def _value(self, key: _Key, sort: str | None) -> Iterator[tuple[Found, str]]:
        opening = (_QUOTED_OPENING if key.quote else _OPENING).match(self._text, key.end)
        assert opening
        quote, bracket, newline = opening.groups()
        start = opening.end()
        if quote:
            if (end := self._string_end(start, quote, key.quote)) is not None:
                yield from self._leaf(start, end, sort)
        elif bracket or newline:
            if start > self._walked.get(key.quote, -1):
                yield from (
                    self._members(start - 1, key.name, sort, key.quote)
                    if bracket
                    else self._block(start, key, sort)
                )
        elif key.quote:
            token = _TOKEN.match(self._text, start)
            if token and token["number"] and VALUE_AFTER.match(self._text, token.end()):
                yield from self._leaf(*token.span(), sort)
        else:
            yield from self._bare(start, sort)

    def _leaf(self, start: int, end: int, sort: str | None) -> Iterator[tuple[Found, str]]:
        if sort and (kind := kind_of(sort, self._text[start:end].strip())):
            scheme = kind == "SECRET" and _SCHEME.match(self._text, start, end)
            yield Found(scheme.end() if scheme else start, end, kind), sort

    def _bare(self, start: int, sort: str | None) -> Iterator[tuple[Found, str]]:
        shape = sort and _BARE.get("PRIVATE" if is_named(sort) else sort)
        if shape and (value := shape.match(self._text, start)):
            yield from self._leaf(*value.span(), sort)

    def _string_end(self, start: int, quote: str, key_quote: str) -> int | None:
        """Find where a string ends, unless its quote in fact closes the string around the key."""
        text = self._text
        if quote != key_quote and _CLOSED.match(text, start):
            return None
        if quote[-1] == '"':
            level = depth(len(quote) - 1)
            for match in QUOTE.finditer(text, start):
                if (found := depth(len(match[1]))) <= level:
                    return match.end() - (1 << found)
        else:
            for match in _ANY_QUOTE.finditer(text, start):
                if match[2] == '"' and _CLOSED.match(text, match.end()):
                    return match.start()
                is_inside = text[match.start() - 1].isalpha() and _LETTER.match(text, match.end())
                if match[2] == "'" and not is_inside:
                    return match.start()
        return len(text)

    def _members(
        self, position: int, name: str, sort: str | None, key_quote: str
    ) -> Iterator[tuple[Found, str]]:
        """Read an object or a list from its opening bracket."""
        text, parents = self._text, []
        while token := _TOKEN.search(text, position):
            start, end = token.span()
            position = end
            if quote := token["quote"]:
                closing = self._string_end(end, quote, key_quote)
                if closing is None or not text.startswith(quote, closing):
                    yield from self._leaf(end, closing or end, sort)
                    break
                start, end, position = end, closing, closing + len(quote)
            if token["open"]:
                parents.append((name, sort))
            elif token["close"]:
                name, sort = parents.pop()
                if not parents:
                    break
                name, sort = parents[-1]
            elif _COLON.match(text, position):
                name = text[start:end][-100:]
                sort = self._keys.member(parents[-1][0], name, parents[-1][1])
            elif quote or (token["number"] and VALUE_AFTER.match(text, position)):
                yield from self._leaf(start, end, sort)
        self._walked[key_quote] = position if token else len(text)

    def _block(self, position: int, key: _Key, sort: str | None) -> Iterator[tuple[Found, str]]:
        """Read the lines under a key that has nothing after it: YAML, or a list in prose."""
        text, first, indent = self._text, True, self._column(key)
        while position < len(text) and (line := _LINE.match(text, position)):
            nested = len(line[1]) > indent
            if line[3]:
                if not (nested or line[2]):
                    break
                # The bullets after "ship to this address:" need not be parts of the address.
                member = self._keys.member(key.name, line[3], None if line[2] else sort)
                end = text.index(":", line.end(3)) + 1
                if member and not self._keys.sort(line[3]):
                    self._walked[key.quote] = line.end()
                    yield from self._value(_Key(line[3], "", end), member)
            elif first or nested or line[2]:
                start = line.end(2) if line[2] else line.end(1)
                if (line[2] and sort and is_named(sort)) or _FIGURE.match(text, start):
                    yield from self._bare(start, sort)
            else:
                break
            position, first = line.end(), False
        self._walked[key.quote] = position

    def _column(self, key: _Key) -> int:
        """Count the spaces and dashes that start a key's line."""
        line = re.split(r"[\n\"']", self._text[max(0, key.end - 200) : key.end])[-1]
        return len(line) - len(line.lstrip(" -"))

    def _weak_values(self) -> Iterator[tuple[Found, str]]:
        """Read a bare name or city that stands beside personal fields."""
        owners = _Owners(self._text)
        ends = [key.end for key, _ in self._evidence]
        for match in _WEAK_KEY.finditer(self._text):
            key = self._key(match.end())
            if not key or not (sort := WEAK.get(key.name.lower())):
                continue
            index = bisect_right(ends, key.end)
            beside = {
                kind
                for other, kind in self._evidence[max(0, index - 8) : index + 8]
                if owners.of(other.end) == owners.of(key.end) and self._adjacent(key, other)
            }
            context = self._text[max(0, key.end - 150) : key.end + 250]
            if is_vouched_for(sort, beside, context):
                yield from self._value(key, sort)

    def _adjacent(self, key: _Key, other: _Key) -> bool:
        if key.quote or other.quote:
            return key.quote == other.quote
        start, end = sorted((key.end, other.end))
        is_near = end - start < 400 and "\n\n" not in self._text[start:end]
        return is_near and self._column(key) == self._column(other)


def is_vouched_for(sort: str, beside: set[str], context: str) -> bool:
    """Tell whether the kinds of its siblings make a bare name or city a person's."""
    if sort == "CITY":
        return "ADDRESS" in beside
    # Shops and hotels have addresses and phones too.
    return bool(
        beside & {"EMAIL", "DOB", "ID", "CARD"}
        or (beside & {"ADDRESS", "PHONE", "ACCOUNT"} and not _BUSINESS.search(context))
    )


class _Owners:
    """Tells which pair of brackets lies nearest around a position."""

    def __init__(self, text: str) -> None:
        self._starts, self._owners, opened = [-1], [-1], [-1]
        for bracket in _BRACKET.finditer(text):
            if bracket[0] in "{(":
                opened.append(bracket.start())
            elif len(opened) > 1:
                opened.pop()
            self._starts.append(bracket.start())
            self._owners.append(opened[-1])

    def of(self, position: int) -> int:
        return self._owners[bisect_right(self._starts, position - 1) - 1]
