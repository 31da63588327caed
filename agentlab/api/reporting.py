"""Writing a report from a template."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from agentlab.api.selection import Selection
from agentlab.api.templating import COMMON, Report
from agentlab.errors import AgentlabError
from agentlab.patterns.saved import workspace_patterns
from agentlab.reports import runner, saving
from agentlab.reports.periods import read_period
from agentlab.reports.voice import Voice, check_reader
from agentlab.store.scope import Scope


def check_parameters(template: Path, asked: Mapping[str, Any]) -> None:
    """Refuse a parameter that a template would ignore: a summary must not be full by mistake."""
    check_reader(asked["language"], asked["audience"])
    if asked["period"]:
        read_period(asked["period"])
    declared = runner.parameters_of(template)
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
    store, notebook = scope.snapshot.store, runner.find_template(template)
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
        # Encoding is done in this process, where its progress and its errors show.
        outputs = runner.run_template(
            notebook, parameters, store, lambda: workspace_patterns(scope)
        )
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
