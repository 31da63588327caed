"""The report that a template fills."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import duckdb
import msgspec
import pandas as pd
import pyarrow.compute as pc

from agentlab import judge
from agentlab.api.patterns import Patterns
from agentlab.api.selection import Selection
from agentlab.api.workspace import Workspace
from agentlab.diagnosis import followup
from agentlab.diagnosis.breakdown import pattern_table
from agentlab.diagnosis.compare import newest_versions
from agentlab.diagnosis.diagnose import Diagnoser, Diagnosis
from agentlab.diagnosis.record import Record, record_of
from agentlab.features.codes import CHECK_PREFIX
from agentlab.patterns.saved import workspace_patterns
from agentlab.reports import embedding, index, names, saving, sections
from agentlab.reports.cost import Spending, spending
from agentlab.reports.incident import Incident, worst_runs
from agentlab.reports.periods import find_period, read_period
from agentlab.reports.runner import HOST, VETTED, Host
from agentlab.reports.voice import Voice, check_reader
from agentlab.store.engine import literal
from agentlab.store.scope import Scope
from agentlab.widgets.runs import has_id

_T = TypeVar("_T")
#: The parameters that every template may take, and what they are if it does not.
COMMON: dict[str, Any] = {
    **dict.fromkeys(("workspace", "where", "period", "title", "subtitle", "output"), ""),
    "language": "en",
    "audience": "full",
}


class _Held(Selection):
    """A selection that answers from one snapshot, so that a report's parts agree and share work."""

    def __init__(self, of: Selection, beside: "_Held | None" = None) -> None:
        super().__init__(of._store, of._filter)
        self._held: Scope = beside._held.beside(of._filter) if beside is not None else of._scope()
        # A scope is for one thread, and a template may have several.
        self._turn: RLock = beside._turn if beside is not None else RLock()

    def where(self, condition: str) -> Selection:
        return _Held(super().where(condition), self)

    def _ask(self, question: Callable[[Scope], _T]) -> _T:
        with self._turn:
            try:
                return question(self._held)
            except (duckdb.IOException, FileNotFoundError):  # a writer has removed its files
                self._held = self._scope()
                return super()._ask(question)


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
        self._given = given = {name: parameters.get(name, one) for name, one in COMMON.items()}
        check_reader(given["language"], given["audience"])
        self.ws = Workspace(str(given["workspace"] or ""), create=False)
        self._host: Host | None = parameters.get(HOST)
        if self._host:  # with its cluster, and all that it has read already
            self.ws._store = self._host.store
        self._erasures: int = self.ws._store.state()["erasures"]
        self.selection = self.ws.where(given["where"]) if given["where"] else self.ws
        self._undated, self._newest = self.selection._ask(_dates)
        self.period = read_period(given["period"], self._newest) if given["period"] else None
        self.traces: Selection = _Held(self._during(self.selection))
        self._template, self._outputs = template, list[saving.Output]()
        self._summary: dict[str, Any] = {}

    @cached_property
    def voice(self) -> Voice:
        """Words things in the report's language, and keeps trace text out of a summary."""
        language, summary = self._given["language"], self._given["audience"] == "summary"
        titles = {CHECK_PREFIX + name: one.title for name, one in self.ws.settings.checks.items()}
        voice = Voice(language, self.traces._ask(names.plain_names) if summary else None, titles)
        if summary or language != "en":
            self.traces._ask(lambda scope: names.rename_patterns(scope, voice))
        if str(self.traces._filter):
            voice.covers = lambda id_: self.traces._ask(lambda scope: has_id(scope, id_))
        return voice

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
            theirs = theirs if "start_time" in str(baseline) else self._during(theirs)
        return self.traces.where(_outside(theirs)), theirs

    def investigate(self, metric: str, baseline: object = "") -> tuple[Incident, Selection]:
        """Ask why a metric changed, and return the answer and the runs of its first slice.

        Without a baseline, the change is sought within the period, and then at its start.
        """
        ours, theirs = self.sides(baseline) if baseline else (self.traces, None)
        causes = ours.root_cause(metric, theirs)
        if causes.empty and self.period and not baseline:
            before = self.period.previous
            since = ours.root_cause(metric, self.selection.between(before.start, before.end))
            causes = causes if since.empty else since
        first = ours.where("false") if causes.empty else causes.select(0)
        worst = first._ask(lambda scope: worst_runs(scope, causes._result.metric))
        context = (causes.errors, causes.findings, causes.changes)
        return Incident(causes._result, *context, worst), first

    def spending(self) -> Spending:
        """Return what the runs cost, and what could be saved."""
        return self.traces._ask(spending)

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
        kind, title = voice.term(voice.own(kind)), voice.own(self._title)
        self.show(*sections.heading(kind, title, subtitle, cover, voice, **options))

    def show(self, *things: Any) -> None:
        """Display things in the notebook, and keep them for the page."""
        for output in map(saving.output_of, map(self.voice.vetted, things)):
            self._outputs.append(output)
            self._display(output)

    def patterns(self) -> Patterns:
        """Return the workspace's patterns, with only the report's runs in them."""
        return Patterns._of(self.traces, self.traces._ask(workspace_patterns), True)

    def diagnose(self, broad: pd.DataFrame) -> tuple[Diagnosis, list[tuple[Any, Diagnosis]]]:
        """Diagnose the runs, and the failing rows of the broad patterns' table, all in one go."""

        def both(scope: Scope) -> Any:
            shared = Diagnoser(scope)
            whole, parts = shared.diagnose(scope, explain=False), []
            members = scope.restrict(workspace_patterns(scope).assignments("broad"))
            for row in sections.failing(broad, whole).itertuples():
                its = members.filter(pc.field("pattern_id") == row.pattern_id)
                parts.append((row, shared.diagnose(scope.among(its))))
            return whole, parts

        return self.traces._ask(both)  # type: ignore[no-any-return]

    def variants(self, broad_id: int) -> pd.DataFrame:
        """Return the table of fine patterns for the runs of one broad pattern."""
        fit = self.traces._ask(workspace_patterns)
        members = fit.assignments().filter(pc.field("broad_id") == broad_id)
        runs, source = self.traces._ask(judge.outcomes)
        its = runs.filter(pc.is_in(runs["trace_id"], members["trace_id"]))
        return pattern_table(fit.named("fine"), members, judge.Outcomes(its, source))

    def replay(self, trace_id: str | None, compare: str | bool = False) -> list[Any]:
        """Return the replay of a run to show, if there is one and the report may quote it."""
        if trace_id is None or not self.voice.quotes:
            return []
        return self.traces._ask(lambda s: embedding.replay(s, trace_id, compare, self.voice))

    def explorer(self, patterns: Patterns) -> list[Any]:
        """Return the explorer of a sample of runs to show, if the report may quote them."""
        if not self.voice.quotes:
            return []
        return patterns._selection._ask(lambda s: embedding.explorer(s, patterns, self.voice))

    def follow_up(self, diagnosis: Diagnosis) -> None:
        """Say whether the last report's problems improved, and keep these for the next one."""
        entry = self._entry
        entry.problems = self.traces._ask(lambda scope: followup.remember(scope, diagnosis.fixes))
        if last := index.previous(self.ws._store, entry):
            table = self.traces._ask(
                lambda s: followup.follow_up(last.reach.later(s), last.problems)
            )
            self._summary["follow_up"] = self.voice.data(table)
            if len(table):
                self.show(self.voice.render("followup", problems=table, written=last.written))

    def finish(self, **summary: Any) -> None:
        """Save the page, with these values in its JSON summary."""
        self._summary = self.voice.data(summary) | self._summary
        if self._given["output"] is None:  # the runner saves the page, with the text cells too
            self._display({saving.RESULT: msgspec.to_builtins(self._result())})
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

    def _display(self, output: saving.Output) -> None:
        if self._host:
            self._host.outputs.append(output)
        else:
            from IPython.display import display

            display(output, raw=True, metadata=VETTED)  # type: ignore[no-untyped-call]

    def _during(self, traces: Selection) -> Selection:
        return traces.between(self.period.start, self.period.end) if self.period else traces

    def _result(self) -> saving.Result:
        return saving.Result(self._title, self._entry, self._summary, self._erasures)


def _outside(traces: Selection) -> str:
    return f"not coalesce({traces._filter.as_condition(Path()) or 'true'}, false)"


def _dates(scope: Scope) -> tuple[int, datetime | None]:
    row = scope.query("select count(*) - count(start_time), max(start_time) from traces")
    return row[0][0].as_py(), row[1][0].as_py()
