"""A run's graph, and what a model makes of it."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from agentlab.api.asking import Asking
from agentlab.diagnosis.reliance import explain, run_network
from agentlab.gnn.saving import Trained
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

_SHOWN = 6
_SUBJECTS = {
    "run": "whole run",
    "user": "user's message",
    "message": "agent's message",
    "decision": "model call that picks a tool",
    "inner": "step inside a tool",
    "other": "step of the framework",
}


@dataclass(frozen=True, repr=False)
class RunGraph:
    """One run as the model sees it.

    Attributes
    ----------
    network
        A ``networkx.MultiDiGraph``. Each node is its kind (query, step, tool or source) and its id.
    steps
        Its steps, in order.
    """

    trace_id: str
    network: Any
    steps: pd.DataFrame

    @classmethod
    def _of(cls, scope: Scope) -> Self:
        network, steps = run_network(scope)
        return cls(steps["trace_id"][0].as_py(), network, to_frame(steps))

    def plot(self) -> Any:
        """Draw it as a plotly figure."""
        from agentlab.charts.run_graph import run_graph

        return run_graph(self.network, self.steps)

    def __repr__(self) -> str:
        return f"<Graph of run {self.trace_id}: {len(self.network)} nodes>"

    def _ipython_display_(self) -> None:
        self.plot().show()


@dataclass(frozen=True, repr=False)
class Explanation:
    """What PathGNN's risk rests on, by Integrated Gradients.

    An ``attribution`` is what something adds to the log-odds of failure, against a run of the same
    shape whose steps are all usual ones. Tables begin with the largest.

    Attributes
    ----------
    runs
        Each run's served ``risk``, PathGNN's log-odds (``odds``), and those of the ``usual`` run.
    steps
        Each step's ``attribution`` with its main ``reason``, its share of the ``attention``, and
        ``fault``: the chance that it is out of place.
    sources
        The same for each retrieved document, numbered within its step.
    fields
        The mean ``attribution`` of each ``field`` at each ``subject``: a tool, a kind of step, or
        the run as a whole.
    """

    runs: pd.DataFrame
    steps: pd.DataFrame
    sources: pd.DataFrame
    fields: pd.DataFrame
    _selection: Asking

    @classmethod
    def _of(cls, selection: Asking, scope: Scope, model: Trained) -> Self:
        tables = {name: to_frame(table) for name, table in explain(scope, model).items()}
        for name in ("steps", "sources"):
            tables[name] = tables[name].sort_values(
                "attribution", ascending=False, ignore_index=True
            )
        return cls(**tables, _selection=selection)

    @cached_property
    def graph(self) -> RunGraph | None:
        """The run's graph, if there is one run."""
        if len(self.runs) > 1:
            return None
        ids = pa.table({"trace_id": self.runs.trace_id.tolist()})
        return self._selection._ask(lambda scope: RunGraph._of(scope.among(ids)))

    def plot(self) -> Any:
        """Draw the run's graph with each step's attribution or, for several runs, the fields'."""
        from agentlab.charts.run_graph import field_bars, run_graph

        if self.graph is None:
            return field_bars(self.fields)
        return run_graph(self.graph.network, self.steps.sort_values("position", ignore_index=True))

    def __repr__(self) -> str:
        rows = self._main().itertuples()
        lines = (f"{row.attribution:+.2f} {row.subject}: {row.meaning}" for row in rows)
        return "\n".join([self._headline(), *lines])

    def _ipython_display_(self) -> None:
        from IPython.display import display_html

        table = "" if self.graph is None else self._main().to_html(index=False)
        display_html(f"<p>{escape(self._headline())}</p>{table}", raw=True)  # type: ignore[no-untyped-call]
        self.plot().show()

    def _main(self) -> pd.DataFrame:
        largest = self.fields.attribution.abs().nlargest(_SHOWN).index
        main = self.fields.loc[largest]
        subject = main.subject.where(main.tool, main.subject.replace(_SUBJECTS))
        return main[["subject", "meaning", "attribution"]].assign(subject=subject).round(2)

    def _headline(self) -> str:
        runs = self.runs
        who = f"Run {runs.trace_id[0]}: risk" if len(runs) == 1 else f"{len(runs)} runs: mean risk"
        moved = (runs.odds - runs.usual).mean()
        return (
            f"{who} {runs.risk.mean():.0%}. PathGNN's log-odds are {moved:+.2f} from a usual run's."
        )
