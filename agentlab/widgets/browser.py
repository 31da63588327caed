"""The list of runs, with its review queue. The explorer adds a map to it."""

import os
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import traitlets

from agentlab import judge
from agentlab.errors import AgentlabError
from agentlab.store.filters import Filter
from agentlab.store.scope import Scope
from agentlab.widgets import exports, offline, pages
from agentlab.widgets.roster import Roster
from agentlab.widgets.runs import Ask, Json, records
from agentlab.widgets.viewer import Viewer

#: Makes the ``Selection`` of the workspace's traces that pass a filter.
Select = Callable[[Filter], Any]

_MOST_DOWNLOADED = 20_000


class Browser(Viewer):
    """Runs to sort, filter, open and label. It shows when it is the last value of a cell.

    Attributes
    ----------
    selection
        The ``Selection`` that is chosen in the widget now; all its runs if nothing is.
        ``observe(function, "selection")`` follows it.
    """

    selection = traitlets.Any(read_only=True)
    _view = "browser"

    def __init__(self, ask: Ask, select: Select, runs: pa.Table, total: int, **start: Any) -> None:
        ask(judge.signals)  # slow the first time, so it is done where its progress shows
        super().__init__(ask, view=self._view, **start)
        self._select, self._roster = select, Roster(ask, runs, total)
        self._choose(self._roster.ids)

    def to_html(
        self, path: str | os.PathLike[str] | None = None, *, points: int = 5000, runs: int = 200
    ) -> str:
        """Return a page that needs no kernel or network, and save it if there is a path.

        Parameters
        ----------
        path
            A file ending in .html.
        points
            The most runs to show. Of more, the page has a random sample and says so.
        runs
            How many of them can be replayed, failures first, as far as 3 MB allow.

        Examples
        --------
        >>> ws.patterns().explore().to_html("map.html")
        """
        return self._page(f"agentlab {self._view}", self._answers(points, runs), path)

    def fragment(self, *, points: int = 5000, runs: int = 60) -> str:
        """Return the same as a part of a page, which must also include ``pages.bundle()``."""
        return pages.fragment(self._start, self._answers(points, runs))

    def __repr__(self) -> str:
        chosen, total = self._chosen.num_rows, len(self._roster)
        return f"<{type(self).__name__} of {total:,} traces, {chosen:,} selected>"

    def _answer_open(self) -> object:
        return self._roster.opening()

    def _answer_column(self, name: str) -> object:
        return self._roster.columns([name])[name]

    def _answer_queue(self) -> object:
        return self._roster.queue()

    def _answer_rows(self, rows: list[int]) -> object:
        return self._roster.rows(rows)

    def _answer_search(self, text: str) -> object:
        return np.packbits(self._roster.search(text)).tobytes()

    def _answer_facts(self) -> object:
        return records(self._roster.facts.about)

    def _answer_having(self, fact: int) -> object:
        return np.packbits(self._roster.having(fact)).tobytes()

    def _answer_select(self, bits: bytes) -> None:
        self._choose(self._roster.ids.filter(self._roster.unpacked(bits)))

    def _answer_export(self, form: Literal["jsonl", "csv"]) -> object:
        def download(scope: Scope) -> bytes:
            content = exports.export(scope, form)
            scope.snapshot.store.audit("export", traces=scope.count())
            return content

        if self._chosen.num_rows > _MOST_DOWNLOADED:
            raise AgentlabError(
                f"A download holds at most {_MOST_DOWNLOADED:,} runs; for more, call "
                f'.selection.export("runs.{form}") on this widget.'
            )
        return self._ask(lambda scope: download(scope.among(self._chosen)))

    def _choose(self, ids: pa.Table) -> None:
        self._chosen = ids
        self.set_trait(
            "selection", self._select(Filter(ids=ids, title=f"chosen in the {self._view}"))
        )

    def _answers(self, points: int, runs: int) -> Json:
        of = self._roster
        return self._ask(lambda scope: offline.roster(scope, of.runs, of.total, points, runs))
