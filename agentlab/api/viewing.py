"""Widgets and exports."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd

from agentlab.api.asking import Asking
from agentlab.errors import AgentlabError
from agentlab.store.filters import Filter

if TYPE_CHECKING:
    from agentlab.api.selection import Selection
    from agentlab.widgets.browser import Browser
    from agentlab.widgets.explorer import Explorer
    from agentlab.widgets.replay import Replay
    from agentlab.widgets.roster import Grouping


class Viewing(Asking):
    """Widgets and exports."""

    def replay(self, trace_id: str, *, compare: str | bool = False) -> "Replay":
        """Show one run step by step, with its findings in place.

        Parameters
        ----------
        trace_id
            As in :meth:`traces`.
        compare
            True opens it beside its nearest successful peer, and an id beside that run.

        Examples
        --------
        >>> ws.replay("r1")
        >>> ws.replay("r1", compare="r2").to_html("r1.html")
        """
        from agentlab.widgets.replay import Replay

        if isinstance(trace_id, pd.Series | pd.DataFrame):
            raise AgentlabError(
                f"trace_id cannot be a {type(trace_id).__name__}; give one id, such as "
                "traces().trace_id.iloc[0]."
            )
        return Replay(
            self._ask, str(trace_id), compare if isinstance(compare, bool) else str(compare)
        )

    def browse(self, *, queue: bool = False) -> "Browser":
        """List these runs to sort, filter, open and label.

        Parameters
        ----------
        queue
            Start on the review queue, which puts the most useful runs to label first.

        Examples
        --------
        >>> browser = ws.where("version = 'v2'").browse()
        >>> browser.selection.export("cases.jsonl")
        """
        from agentlab.widgets.browser import Browser

        ids = self._ask(
            lambda scope: scope.query("select trace_id from located order by first_seq")
        )
        return Browser(self._ask, _selector(self), ids, len(ids), queue=bool(queue))

    def export(self, path: str | os.PathLike[str]) -> Path:
        """Save these runs with their verdicts and labels, and return where the file is.

        Parameters
        ----------
        path
            A .jsonl file gets an evaluation set, with each run's messages. A .csv file gets one
            row for each run, in which no cell can run as a formula.

        Examples
        --------
        >>> ws.where("outcome = 'failure'").export("regressions.jsonl")
        """
        from agentlab.widgets import exports

        form = Path(path).suffix.lower().removeprefix(".")
        if form not in ("jsonl", "csv"):
            raise AgentlabError(f"path cannot be {str(path)!r}; name a .jsonl or a .csv file.")
        content, count = self._ask(lambda scope: (exports.export(scope, form), scope.count()))
        return exports.save(self._store, Path(path), content, count)


class Exploring:
    """The explorer of a result of ``patterns()``."""

    _selection: "Selection"

    def explore(self, *, places: pd.DataFrame | None = None) -> "Explorer":
        """Show the map of these patterns, on which to choose runs and see what sets them apart.

        Parameters
        ----------
        places
            A layout of your own in place of ``map()``: ``trace_id``, ``x`` and ``y`` of some runs.

        Examples
        --------
        >>> explorer = ws.patterns().explore()
        >>> explorer.selection.diagnose()  # after drawing a lasso
        """
        from agentlab.widgets.explorer import Explorer

        of = self._selection
        return Explorer(of._ask, _selector(of), cast("Grouping", self), places)


def _selector(of: Asking) -> Callable[[Filter], "Selection"]:
    from agentlab.api.selection import Selection

    return lambda chosen: Selection(of._store, chosen)
