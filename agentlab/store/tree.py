"""Questions about ancestors, answered for many traces at once."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Forest:
    """Steps by row number, each with its parent's row, or -1. A cycle is cut at its first row.

    Every method doubles its reach on each pass, so depth costs only its logarithm.
    """

    def __init__(self, parent: Indices) -> None:
        self.parent = parent.copy()
        rows = np.arange(len(parent))
        self.parent[self._highest_above(-rows) == -rows] = -1

    def depth(self) -> Indices:
        """Count each step's ancestors."""
        total, up = (self.parent >= 0).astype(np.int64), self.parent.copy()
        while (active := np.flatnonzero(up >= 0)).size:
            total[active] += total[up[active]]
            up[active] = up[up[active]]
        return total

    def highest(self, values: Indices) -> Indices:
        """Return the highest value among each step and its ancestors."""
        return np.maximum(values, self._highest_above(values))

    def nearest(self, mask: Mask) -> Indices:
        """Return the row of each step's closest ancestor in the mask, or -1."""
        up = self.parent.copy()
        while (active := np.flatnonzero((up >= 0) & ~mask[up])).size:
            up[active] = up[up[active]]
        return up

    def root(self) -> Indices:
        """Return the row of each step's outermost ancestor, or -1."""
        return self.nearest(self.parent < 0)

    def _highest_above(self, values: Indices) -> Indices:
        up = self.parent.copy()
        best = np.where(up >= 0, values[up], np.iinfo(np.int64).min)
        for _ in range(len(up).bit_length()):
            active = np.flatnonzero(up >= 0)
            best[active] = np.maximum(best[active], best[up[active]])
            up[active] = up[up[active]]
        return best
