"""The replay of one run."""

import os
from typing import Any

from agentlab.store.scope import Scope
from agentlab.widgets import offline, pages
from agentlab.widgets.runs import Ask, Json, check_id
from agentlab.widgets.viewer import Viewer


class Replay(Viewer):
    """One run, step by step. It shows when it is the last value of a cell."""

    _ready: tuple[object, Json] | None = None

    def __init__(self, ask: Ask, trace_id: str, compare: str | bool = False) -> None:
        def check(scope: Scope) -> None:
            check_id(scope, trace_id)
            if isinstance(compare, str):
                check_id(scope.whole, compare)

        ask(check)
        super().__init__(ask, view="replay", trace_id=trace_id, compare=compare)
        self.trace_id = trace_id

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Return a page that needs no kernel or network, and save it if there is a path.

        It holds the run and, of the selection that it was opened from, the other turns of its
        conversation and the nearest successful peer of each.

        Examples
        --------
        >>> ws.replay("r1").to_html("r1.html")
        """
        return self._page(f"Run {self.trace_id}", self._answers(), path)

    def fragment(self) -> str:
        """Return the same as a part of a page, which must also include ``pages.bundle()``."""
        return pages.fragment(self._start, self._answers())

    def __repr__(self) -> str:
        return f"<Replay of {self.trace_id}>"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        # The browser is about to ask for this, and is still busy with the cell.
        self._ready = self._state(), super()._answer_run(self.trace_id, brief=True)
        return super()._repr_mimebundle_(**options)

    def _answer_run(self, trace_id: str, brief: bool = False) -> Json:
        ready, self._ready = self._ready, None
        if ready and brief and trace_id == self.trace_id and ready[0] == self._state():
            return ready[1]
        return super()._answer_run(trace_id, brief)

    def _answers(self) -> Json:
        def answer(scope: Scope) -> Json:
            check_id(scope.whole, self.trace_id)  # it may have been erased since
            return offline.replay(scope, self.trace_id, self._start["compare"])

        return self._ask(answer)
