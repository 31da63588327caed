"""Requests as short vectors, in the directions that tell them apart."""

from typing import Any

import numpy as np
import pyarrow as pa

from agentlab.features.encoder import Vectors, unit
from agentlab.features.vectors import blanked

FITTING_SAMPLE = 20_000

_WIDTH = 64
# Evens out the strongest directions a little, which otherwise follow style more than subject.
_WHITENING = 0.3
_SPELLING_WEIGHT = 0.6
_MOST_SPELLED = 10_000
_INTENT = 5


class Topics:
    """The directions in which some texts differ, in meaning and perhaps in spelling.

    Parameters
    ----------
    meanings, texts
        A sample of the distinct texts, which is all of them if they are few.
    """

    def __init__(self, meanings: Vectors, texts: pa.ChunkedArray, spelled: bool) -> None:
        self.has_text = len(meanings) > 0
        self.centre = meanings.sum(axis=0) / max(len(meanings), 1)
        centred = meanings - self.centre
        spread, axes = np.linalg.eigh(centred.T @ centred)
        kept = np.argsort(-spread)[: np.clip(len(meanings) - 1, 0, _WIDTH)]
        self._axes = axes[:, kept] * np.maximum(spread[kept], 1e-3) ** (-_WHITENING / 2)
        # A larger corpus has vectors from the shortcut, which already follow its tokens.
        worthwhile = spelled and 2 * _WIDTH <= len(meanings) < _MOST_SPELLED
        self._spelling = _fit_spelling(_openings(texts)) if worthwhile else None

    def place(self, meanings: Vectors, texts: pa.ChunkedArray) -> Vectors:
        """Having no text is a direction of its own, and so is being the only text."""
        placed, real = unit(meanings @ self._axes - self.centre @ self._axes), meanings.any(axis=1)
        if self._spelling:
            spelling = unit(self._spelling(_openings(texts)))
            placed = unit(np.hstack([placed, _SPELLING_WEIGHT * spelling]))
        placed[~real] = 0
        return np.column_stack([placed, ~real, real & ~placed.any(axis=1)])


def lens(topics: Vectors, deeds: Vectors) -> Vectors:
    """Stretch the directions of a request that predict what the agent does.

    So "cancel" against "track" counts for more than which product is meant.
    """
    same = np.eye(topics.shape[1], dtype=np.float32)
    deeds = deeds - deeds.sum(axis=0) / max(len(deeds), 1)
    if (spread := np.sum(deeds**2)) < 1e-3 * max(len(deeds), 1):
        return same
    effects = np.linalg.solve(topics.T @ topics + (3 + len(topics) / 500) * same, topics.T @ deeds)
    values, axes = np.linalg.eigh(same + _INTENT * len(deeds) / spread * effects @ effects.T)
    return np.asarray(axes * np.sqrt(values), np.float32)


def _openings(texts: pa.ChunkedArray) -> list[str]:
    """Take the start of each text, with spaces between Chinese words as between others."""
    import rjieba

    openings = (text[:600] for text in blanked(texts).to_pylist())
    return [text if text.isascii() else " ".join(rjieba.cut(text)) for text in openings]


def _fit_spelling(texts: list[str]) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd

    grams = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True, dtype=np.float32
    )
    counts = grams.fit_transform(texts)
    shared = np.flatnonzero(counts.getnnz(axis=0) > 1)
    if not len(shared):
        return None
    axes = randomized_svd(counts[:, shared], _WIDTH, random_state=0)[2].T.copy()
    return lambda some: grams.transform(some)[:, shared] @ axes
