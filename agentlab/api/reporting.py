"""Diagnoses for a notebook, and the report that a template fills."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from agentlab.api.selection import Selection
from agentlab.api.workspace import Workspace
from agentlab.charts.steps import PathGraph
from agentlab.diagnosis import diagnose, followup
from agentlab.diagnosis.compare import newest_versions
from agentlab.diagnosis.drivers import drivers
from agentlab.diagnosis.paths import path_graph
from agentlab.diagnosis.record import Record, record_of
from agentlab.errors import AgentlabError
from agentlab.features.codes import CHECK_PREFIX
from agentlab.patterns.saved import workspace_patterns
from agentlab.reports import index, names, saving, sections
from agentlab.reports.periods import find_period, read_period
from agentlab.reports.runner import find_template, parameters_of, run_template
from agentlab.reports.voice import Voice, check_reader
from agentlab.reports.wording import FAILED
from agentlab.store.engine import literal
from agentlab.store.scope import Scope

#: The parameters that every template may take, and what they are if it does not.
_COMMON: dict[str, Any] = {
    **dict.fromkeys(("workspace", "where", "period", "title", "subtitle", "output"), ""),
    "language": "en",
    "audience": "full",
}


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


class Report:
    """What a template fills. It reads the common parameters, and saves the page and the summary.

    Parameters
    ----------
    template
        The template's name, for the index.
    parameters
        The notebook's variables. Those that the reports page lists are read.

    Attributes
    ----------
    ws, selection, traces
        The workspace; the runs that ``where`` selects; and those of them in the ``period``.

    Examples
    --------
    >>> report = Report("slow", globals())
    >>> report.open("Slow runs")
    >>> report.show(report.traces.traces().nlargest(5, "duration_ms"))
    >>> report.finish(slowest_ms=9000)
    """

    def __init__(self, template: str, parameters: Mapping[str, Any]) -> None:
        self._given = given = {name: parameters.get(name, one) for name, one in _COMMON.items()}
        check_reader(given["language"], given["audience"])
        self.ws = Workspace(str(given["workspace"] or ""), create=False)
        self._erasures: int = self.ws._store.state()["erasures"]
        self.selection = self.ws.where(given["where"]) if given["where"] else self.ws
        self._undated, self._newest = self.selection._ask(_dates)
        self.period = read_period(given["period"], self._newest) if given["period"] else None
        self.traces = self.during(self.selection)
        self._template, self._outputs = template, list[saving.Output]()
        self._summary: dict[str, Any] = {}

    @cached_property
    def voice(self) -> Voice:
        """Words things in the report's language, and keeps trace text out of a summary."""
        language, summary = self._given["language"], self._given["audience"] == "summary"
        titles = {CHECK_PREFIX + name: one.title for name, one in self.ws.settings.checks.items()}
        voice = Voice(language, self.ws._ask(names.plain_names) if summary else None, titles)
        if summary or language != "en":
            self.ws._ask(lambda scope: names.rename_patterns(scope, voice))
        if self.traces is not self.ws:
            voice.covers = set(self.traces.sql("select trace_id from traces").trace_id).__contains__
        return voice

    def during(self, traces: Selection) -> Selection:
        """Keep the runs of a selection that fall in the report's period."""
        return traces.between(self.period.start, self.period.end) if self.period else traces

    def sides(self, baseline: object = "") -> tuple[Selection, Selection]:
        """Return the report's runs without a baseline's, and the baseline.

        That is another period, or a SQL condition. Without one, it is the version before the
        newest; failing that, the period before; and failing that, the workspace's other runs.
        """
        if not baseline and len(versions := self.traces._ask(newest_versions)) > 1:
            new, old = (self.traces.where(f"version = {literal(one)}") for one in versions[:2])
            return new, old
        period = find_period(baseline, self._newest) if baseline else self.period
        if period:
            period = period if baseline else period.previous
            theirs = self.selection.between(period.start, period.end)
        else:
            theirs = self.ws.where(str(baseline or _outside(self.selection)))
            theirs = theirs if "start_time" in str(baseline) else self.during(theirs)
        return self.traces.where(_outside(theirs)), theirs

    def record(self, trace_id: object = "") -> Record:
        """Narrow the report to one run, before it is opened, and return all that is known of it."""
        if trace_id != "":
            self.traces = self.traces.where(f"trace_id = {literal(str(trace_id))}")
            self.voice.own(str(trace_id))  # whoever asked for the report knows it already
        self._undated = self.traces._ask(_dates)[0]
        return self.traces._ask(record_of)

    def open(self, kind: str, **options: Any) -> None:
        """Show the heading, which says if there are no runs, few, or no timestamps."""
        voice, entry = self.voice, self._entry
        subtitle = self._given["subtitle"] if voice.quotes else ""
        if self._given["where"] and not subtitle:
            subtitle = voice("Only some of the workspace's runs")
        first = self.traces.sql("select min(start_time) from traces").iloc[0].dropna().tolist()
        ends = (next(iter(first), None), entry.reach.time)
        cover = sections.Cover(entry.traces, *ends, self.period, self._undated, self._newest)
        kind, title = voice.own(voice(kind)), voice.own(self._title)
        self.show(*sections.heading(kind, title, subtitle, cover, voice, **options))

    def show(self, *things: Any) -> None:
        """Display things in the notebook, and keep them for the page."""
        from IPython.core.interactiveshell import InteractiveShell
        from IPython.display import display

        for thing in things:
            if hasattr(thing, "to_plotly_json"):
                output = {saving.CHART: msgspec.json.decode(thing.to_json())}
            else:
                output = InteractiveShell.instance().display_formatter.format(thing)[0]  # type: ignore[union-attr]
            self._outputs.append(output)
            display(output, raw=True)  # type: ignore[no-untyped-call]

    def follow_up(self, diagnosis: diagnose.Diagnosis) -> None:
        """Say whether the last report's problems improved, and keep these for the next one."""
        entry = self._entry
        entry.problems = self.traces._ask(lambda scope: followup.remember(scope, diagnosis.fixes))
        if last := index.previous(self.ws._store, entry):
            table = self.traces._ask(
                lambda s: followup.follow_up(last.reach.later(s), last.problems)
            )
            self._summary["follow_up"] = self.voice.data(table)
            self.show(self.voice.render("followup", problems=table, written=last.written))

    def finish(self, **summary: Any) -> None:
        """Save the page, with these values in its JSON summary."""
        from IPython.display import display

        self._summary = self.voice.data(summary) | self._summary
        if self._given["output"] is None:  # the runner saves the page, with the text cells too
            display({saving.RESULT: msgspec.to_builtins(self._result())}, raw=True)  # type: ignore[no-untyped-call]
        else:
            path = saving.output_path(self.ws._store, self._given["output"], self._template)
            saving.save(self.ws._store, self._outputs, self._result(), path)
            print(f"Wrote {path}")

    def __repr__(self) -> str:
        return f"<Report {self._template!r} on {len(self.traces):,} traces>"

    @property
    def _title(self) -> str:
        return str(self._given["title"] or self.ws.path.name)

    @cached_property
    def _entry(self) -> index.Entry:
        return self.traces._ask(
            lambda scope: index.Entry(
                written=datetime.now(UTC),
                template=self._template,
                language=self._given["language"],
                audience=self._given["audience"],
                start=self.period.start if self.period else None,
                end=self.period.end if self.period else None,
                traces=scope.count(),
                series=index.series_of(scope, self._given["where"]),
                reach=followup.Reach.of(scope),
            )
        )

    def _result(self) -> saving.Result:
        return saving.Result(self._title, self._entry, self._summary, self._erasures)


def _outside(traces: Selection) -> str:
    return f"not coalesce({traces._filter.as_condition(Path()) or 'true'}, false)"


def _dates(scope: Scope) -> tuple[int, datetime | None]:
    row = scope.query("select count(*) - count(start_time), max(start_time) from traces")
    return row[0][0].as_py(), row[1][0].as_py()


def check_parameters(template: Path, asked: Mapping[str, Any]) -> None:
    """Refuse a parameter that a template would ignore: a summary must not be full by mistake."""
    check_reader(asked["language"], asked["audience"])
    if asked["period"]:
        read_period(asked["period"])
    declared = parameters_of(template)
    for name, value in asked.items():
        if name not in declared | {"title"} and value != _COMMON.get(name):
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
