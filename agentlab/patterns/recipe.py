"""What a user chooses about how traces are grouped."""

import hashlib
import math
from collections.abc import Mapping
from typing import Self

import msgspec

from agentlab.errors import AgentlabError

PARTS = ("topic", "actions", "path", "problems")
WEIGHTS = {
    "behaviour": {"topic": 0.25, "actions": 0.4, "path": 0.15, "problems": 0.2},
    "topic": {"topic": 1.0},
    "path": {"actions": 0.3, "path": 0.7},
}
WEIGHTS["model"] = WEIGHTS["behaviour"]  # only for its patterns' names


class Recipe(msgspec.Struct, frozen=True):
    """The arguments of ``patterns()``. A workspace saves one set of patterns for each recipe."""

    by: str = "behaviour"
    changes: dict[str, float] = {}
    seed: int = 0

    @classmethod
    def checked(cls, by: str, changes: Mapping[str, float] | None, seed: int) -> Self:
        """Make a recipe from a user's arguments."""
        by = "behaviour" if by == "behavior" else by
        if by not in WEIGHTS:
            raise AgentlabError(f"by cannot be {by!r}; use {', '.join(map(repr, WEIGHTS))}.")
        if by == "model" and changes:
            raise AgentlabError('weights do not apply to by="model"; leave them out.')
        try:
            numbers = {part: float(weight) for part, weight in dict(changes or {}).items()}
        except (TypeError, ValueError):
            numbers = {"topic": math.nan}
        merged = WEIGHTS[by] | numbers
        usable = min(merged.values()) >= 0 and 0 < sum(merged.values()) < math.inf
        if not usable or merged.keys() - set(PARTS):
            raise AgentlabError(
                f"weights cannot be {changes!r}; give numbers from 0 up, not all 0, for any of "
                f"{', '.join(PARTS)}."
            )
        return cls(by, numbers, int(seed))

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each part, summing to one."""
        merged = dict.fromkeys(PARTS, 0.0) | WEIGHTS[self.by] | self.changes
        return {part: weight / sum(merged.values()) for part, weight in merged.items()}

    @property
    def key(self) -> str:
        """A file name for this recipe, which every version of the code must spell alike."""
        spelled = repr((sorted(self.changes.items()), self.seed))
        return f"{self.by}-{hashlib.sha256(spelled.encode()).hexdigest()[:10]}"
