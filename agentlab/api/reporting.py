"""Diagnoses for a notebook, and reports for everyone else."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from agentlab.api.selection import Selection
from agentlab.api.templating import COMMON, Report
from agentlab.charts.steps import PathGraph
from agentlab.diagnosis import diagnose
from agentlab.diagnosis.drivers import drivers
from agentlab.diagnosis.paths import path_graph
from agentlab.errors import AgentlabError
from agentlab.patterns.saved import workspace_patterns
from agentlab.reports import saving, sections
from agentlab.reports.periods import read_period
from agentlab.reports.runner import find_template, parameters_of, run_template
from agentlab.reports.voice import Voice, check_reader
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

        voice = Voice(titles=dict(zip(self.findings.code, self.findings.title, strict=True)))
        more = sections.render("drivers", self, drivers=sections.driver_rows(self.drivers))
        details = sections.details(self, voice=voice)
        display(voice.render("style"), *details, more, self.graph)  # type: ignore[no-untyped-call]


def check_parameters(template: Path, asked: Mapping[str, Any]) -> None:
    """Refuse a parameter that a template would ignore: a summary must not be full by mistake."""
    check_reader(asked["language"], asked["audience"])
    if asked["period"]:
        read_period(asked["period"])
    declared = parameters_of(template)
    for name, value in asked.items():
        if name not in declared | {"title"} and value != COMMON.get(name):
            own = ", ".join(sorted(declared - {"workspace", "where", "subtitle", "output"}))
            raise AgentlabError(
                f"The template {template.stem} takes {own or 'nothing'}, not {name}."
            )
        if name in ("workspace", "where", "output"):
            raise AgentlabError(f"{name} is set by the report's own traces and path; leave it out.")


def write_report(scope: Scope, path: Any, template: str | Path, asked: Mapping[str, Any]) -> Path:
    """Run a template on a scope's traces, and return where the page is."""
    store, notebook = scope.snapshot.store, find_template(template)
    check_parameters(notebook, asked)
    file = saving.output_path(store, path, notebook.stem)
    only = store.redactor().text(str(scope.filter)) if asked["audience"] == "full" else ""
    with tempfile.TemporaryDirectory() as folder:
        parameters = {
            "workspace": str(store.path),
            "where": scope.filter.as_condition(Path(folder)),
            "subtitle": only and Voice(asked["language"])("Only: {runs}", runs=only),
            **{name: _spelled(scope, one, Path(folder, name)) for name, one in asked.items()},
            "output": None,
        }
        if not asked["title"] and store.temporary:
            parameters["title"] = Voice(asked["language"])("Agent runs")
        parameters["title"] = parameters["title"] or store.path.name
        # Encoding is done here, where its progress and its errors show.
        outputs = run_template(notebook, parameters, lambda: workspace_patterns(scope))
        results = [output[saving.RESULT] for output in outputs if saving.RESULT in output]
        if results:
            result = msgspec.convert(results[-1], saving.Result)
        else:
            result = Report(notebook.stem, parameters)._result()
    result.entry.template, result.erasures = notebook.stem, scope.snapshot.cache.erasures
    saving.save(store, outputs, result, file)
    return file


def _spelled(scope: Scope, value: Any, folder: Path) -> Any:
    """A selection reaches the template as a SQL condition."""
    if not isinstance(value, Selection):
        return value
    if value._store.path != scope.snapshot.store.path:
        raise AgentlabError("A report covers one workspace; load both sets of traces into it.")
    folder.mkdir()
    return value._filter.as_condition(folder) or "true"
