"""Diagnoses for a notebook, and reports for everyone else."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.charts.steps import PathGraph
from agentlab.diagnosis import diagnose
from agentlab.diagnosis.drivers import drivers
from agentlab.diagnosis.paths import path_graph
from agentlab.patterns.saved import workspace_patterns
from agentlab.reports import sections
from agentlab.reports.runner import check_output, find_template, run_report
from agentlab.reports.wording import FAILED
from agentlab.store.scope import Scope


@dataclass(frozen=True, repr=False)
class Diagnosis(diagnose.Diagnosis):
    __doc__ = diagnose.Diagnosis.__doc__

    _ask: Callable[[Callable[[Scope], Any]], Any]

    @cached_property
    def drivers(self) -> pd.DataFrame:
        """The fields that set these runs apart from the rest, each with its ``share`` by SHAP."""
        table: pd.DataFrame = self._ask(drivers)
        return table

    @cached_property
    def graph(self) -> PathGraph:
        """The routes through the tools, with counts and failure rates on the edges."""
        return PathGraph(self._ask(path_graph), FAILED[self.source])

    def __repr__(self) -> str:
        word = FAILED[self.source]
        lines = ["{failures:,} of {judged:,} runs {word}".format(word=word, **self.totals)]
        return "\n".join(lines + [f"- {fix.advice.fix} ({fix.touches:,})" for fix in self.fixes])

    def _ipython_display_(self) -> None:
        from IPython.display import display

        more = sections.render("drivers", self, drivers=sections.driver_rows(self.drivers))
        display(sections.render("style"), *sections.details(self), more, self.graph)  # type: ignore[no-untyped-call]


def write_report(scope: Scope, path: Path | None, template: str | Path, title: str | None) -> Path:
    """Run a template on a scope's traces, and return where the page is."""
    store, notebook = scope.snapshot.store, find_template(template)
    if path is None:
        folder = Path() if store.temporary else store.reports
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"{notebook.stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}.html"
    path = path.expanduser().absolute()
    check_output(path)
    with tempfile.TemporaryDirectory() as folder_name:
        parameters = {
            "workspace": str(store.path),
            "where": scope.filter.as_condition(Path(folder_name)),
            "title": title or ("Agent runs" if store.temporary else store.path.name),
            "subtitle": store.redactor().text(str(scope.filter) and f"Only: {scope.filter}"),
        }
        # Encoding is done here, where its progress and its errors show.
        run_report(notebook, parameters, path, lambda: workspace_patterns(scope))
    inside = path.resolve().is_relative_to(store.path)
    file = str(path.resolve().relative_to(store.path) if inside else path)
    store.audit("report", file=file, template=notebook.stem, traces=scope.count())
    return path
