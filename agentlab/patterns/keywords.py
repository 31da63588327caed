"""The words that set one group's requests apart from the others'."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from agentlab.features.lexicon import STOP_WORDS
from agentlab.loaders.redaction import PSEUDONYM

_LONGEST_TEXT = 1500
_CLEARLY = 1.5
_NOT_WORDS = re.compile(
    rf"{PSEUDONYM}|https?://\S+|[\w.-]+\.[a-z]{{2,4}}\b|[\w.-]*[\d_#][\w.-]*", re.ASCII
)
_TOKEN = re.compile(r"[\u4e00-\u9fff]+|[^\W\u4e00-\u9fff]+(?:['’]\w+)?|\S")
_STOP = STOP_WORDS | frozenset(
    """hey tell great appreciate assistance proceed think really good got able possible look right
    actually understand try wondering quick question morning afternoon evening always never almost
    anyone someone anywhere somewhere nothing everything myself mine least less several
    instead rather perhaps maybe see seem seems give take put keep two three back
    你好 您好 请问 谢谢 一下 麻烦 问题 可以 需要 知道 帮忙 没有 多谢 感谢
    告诉 客服 我要 我想""".split()  # noqa: SIM905
)


def keywords(groups: Sequence[Sequence[str]], most: int = 4) -> list[list[str]]:
    """Return, for each group of distinct texts, its most telling words and word pairs."""
    shares = []
    for texts in groups:
        found = Counter(term for text in texts for term in _terms(text))
        # A word in one text of several is that text's own, such as a person's name.
        least = min(2, len(texts))
        shares.append({term: n / len(texts) for term, n in found.items() if n >= least})
    total: Counter[str] = Counter()
    for share in shares:
        total.update(share)
    others = max(len(shares) - 1, 1)
    return [_best(share, total, others, most) for share in shares]


def _terms(text: str) -> set[str]:
    tokens: list[str | None] = []
    for token in _TOKEN.findall(_NOT_WORDS.sub(".", text[:_LONGEST_TEXT]).lower()):
        if "\u4e00" <= token[0] <= "\u9fff":
            tokens += [None, *_chinese(token), None]
        else:
            tokens.append(token if token.isalpha() else None)
    # Words of two Latin letters are nearly all grammar.
    kept = [t if t and len(t) > 1 + t.isascii() and t not in _STOP else None for t in tokens]
    pairs = (f"{a} {b}" for a, b in pairwise(kept) if a and b and a.isascii())
    return {*filter(None, kept), *pairs}


def _chinese(text: str) -> Iterable[str]:
    """Segment, and keep the nouns and verbs."""
    import rjieba

    return (word for word, part in rjieba.tag(text) if part[0] in "nv")


def _best(share: dict[str, float], total: Counter[str], others: int, most: int) -> list[str]:
    def score(term: str) -> float:
        """Common here and rare elsewhere. A pair says more than its words."""
        return share[term] * math.sqrt(share[term] / total[term]) * (1.3 if " " in term else 1)

    chosen: list[str] = []
    # What the other groups say nearly as often, such as a currency or a greeting, tells nothing.
    telling = (term for term, own in share.items() if own > _CLEARLY * (total[term] - own) / others)
    for term in sorted(telling, key=lambda term: (-score(term), term)):
        if len(chosen) == most:
            break
        if not _stems(term) & _stems(" ".join(chosen)):
            chosen.append(term)
    return chosen


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:5] for word in text.split()}
