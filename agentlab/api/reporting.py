"""Diagnoses for a notebook, and reports for everyone else."""

import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from agentlab.diagnosis import diagnose
from agentlab.patterns.grouping import workspace_patterns
from agentlab.reports import sections
from agentlab.reports.runner import check_output, find_template, run_report
from agentlab.store.scope import Scope


@dataclass(frozen=True, repr=False)
class Diagnosis(diagnose.Diagnosis):
    __doc__ = diagnose.Diagnosis.__doc__

    def __repr__(self) -> str:
        word = sections.wording.FAILED[self.source]
        lines = ["{failures:,} of {judged:,} runs {word}".format(word=word, **self.totals)]
        return "\n".join(lines + [f"- {fix.advice.fix} ({fix.touches:,})" for fix in self.fixes])

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display(sections.render("style"), *sections.details(self))  # type: ignore[no-untyped-call]


def write_report(scope: Scope, path: Path | None, template: str | Path, title: str | None) -> Path:
    """Run a template on a scope's traces, and return where the page is."""
    store, notebook = scope.snapshot.store, find_template(template)
    if path is None:
        folder = Path() if store.temporary else store.reports
        folder.mkdir(mode=0o700, exist_ok=True)
        path = folder / f"{notebook.stem}-{datetime.now(UTC):%Y%m%d-%H%M%S}.html"
    path = path.expanduser().absolute()
    check_output(path)
    # The slow work is done here, where its progress and errors show. The kernel finds it cached.
    workspace_patterns(scope)
    with tempfile.TemporaryDirectory(dir=store.cache) as folder_name:
        parameters = {
            "workspace": str(store.path),
            "where": scope.filter.as_condition(Path(folder_name)),
            "title": title or ("Agent runs" if store.temporary else store.path.name),
            "subtitle": store.redactor().text(str(scope.filter) and f"Only: {scope.filter}"),
        }
        run_report(notebook, parameters, path)
    inside = path.resolve().is_relative_to(store.path)
    file = str(path.resolve().relative_to(store.path) if inside else path)
    store.audit("report", file=file, template=notebook.stem, traces=scope.count())
    return path
