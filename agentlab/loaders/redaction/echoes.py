"""Values that a field shows to be personal, and that the free text of its trace repeats."""

import re
from collections.abc import Iterator

from agentlab.loaders.redaction.view import Found, View

#: The kind of each value, by its lower-case spelling.
Known = dict[str, str]

# Names that are more often dates or the start of a sentence.
_EVERYDAY = {"april", "may", "june", "august", "jan", "will", "an", "do", "he", "so", "no", "the"}
_EVERYDAY |= {"mr", "mrs", "ms", "dr", "user", "customer", "guest", "test", "agent", "assistant"}
_CHINESE = re.compile("[一-鿿]")
_JOINED_BEFORE = re.compile(r"(?<=[0-9A-Za-zÀ-ɏ_$])|(?<=\d[.-])")
_JOINED_AFTER = re.compile(r"[0-9A-Za-zÀ-ɏ_]|[.-]\d")
# Every value costs a search of every text of its trace.
MOST = 500


def learn(value: str, kind: str, sort: str) -> Known:
    """Return the spellings of a field's value that are distinctive enough to look for."""
    value = value.strip()
    if sort == "CITY" or len(value) > 200 or re.search(r'["\\\[\]{}]', value):
        return {}
    if kind == "NAME":
        parts = value.split() if value.istitle() and value.count(" ") <= 2 else []
        names = [_lower(name) for name in [value, *filter(str.isalpha, parts)] if len(name) > 1]
        return {name: kind for name in names if name not in _EVERYDAY and not name.isdigit()}
    is_distinctive = len(value) >= (3 if _CHINESE.search(value) else 5)
    is_word = kind == "ADDRESS" and value.isascii() and value.isalpha()
    return {_lower(value): kind} if is_distinctive and not is_word else {}


def may_occur(text: str, known: Known) -> bool:
    """Rule out most texts without decoding them."""
    if "\\u" in text or "%" in text or not text.isascii():
        text = View(text).text
    return any(map(_lower(text).__contains__, known))


def find(text: str, known: Known) -> Iterator[Found]:
    """Find known values as whole words. A single word counts only with its capital."""
    lower = _lower(text)
    for value, kind in known.items():
        end = 0
        while (start := lower.find(value, end)) >= 0:
            end = start + len(value)
            is_plain_word = value.isalpha() and text[start].islower()
            if _CHINESE.search(value) or not (
                is_plain_word or _JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end)
            ):
                yield Found(start, end, kind)


def _lower(text: str) -> str:
    """Keep positions: this is the one letter whose lower case is longer than itself."""
    return text.replace("İ", "I").lower()
