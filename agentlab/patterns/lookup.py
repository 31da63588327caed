"""Finding what one run is like: its pattern, or other runs."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.errors import AgentlabError
from agentlab.patterns.embedded import space_of
from agentlab.patterns.identity import reach
from agentlab.patterns.model import Fit
from agentlab.patterns.recipe import Recipe
from agentlab.patterns.space import Space
from agentlab.store.scope import Scope


class Assigner:
    """Places runs in a set of patterns, one at a time, without storing them.

    A model would need the whole run, so its patterns too are found by their members' behaviour.
    """

    def __init__(self, scope: Scope, fit: Fit) -> None:
        self._space = Space(scope.among(fit.members), fit.history.recipe.weights)
        rows = pc.index_in(self._space.profiles.traces["trace_id"], fit.members["trace_id"])
        cells = fit.members["cell"].take(rows).to_numpy()
        self._centres = self._space.centres(cells)
        self._reach = (
            reach(cells, self._space.likeness(self._centres, cells)) if cells.any() else [2]
        )

    def cell(self, request: str | None, tools: Sequence[str], problems: Sequence[str]) -> int:
        """Return the run's cell, or 0 if it is close to none."""
        likeness = self._centres @ self._space.place(request, tools, problems)
        best = int(likeness.argmax())
        return best if likeness[best] >= self._reach[best] else 0


def similar(scope: Scope, trace_id: str, most: int, recipe: Recipe) -> pa.Table:
    """Return the traces of a scope that are most like one of the workspace, with ``similarity``."""
    space = space_of(scope.whole, recipe)
    ids = space.profiles.traces["trace_id"]
    if (row := pc.index(ids, trace_id).as_py()) < 0:
        raise AgentlabError(f"There is no trace {trace_id!r}; take a trace_id from traces().")
    similarity = space.likeness(space.vectors(np.array([row])), np.zeros(space.size, np.int64))
    others = scope.restrict(pa.table({"trace_id": ids, "similarity": similarity.round(5)}))
    order = [("similarity", "descending"), ("trace_id", "ascending")]
    best = others.filter(pc.field("trace_id") != trace_id).sort_by(order).slice(0, most)
    return scope.among(best).query(
        "from best join traces using (trace_id) order by similarity desc, trace_id", best=best
    )
