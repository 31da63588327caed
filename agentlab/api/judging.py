"""The questions about what went wrong, which any set of traces answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, Literal

import pandas as pd

from agentlab import judge
from agentlab.api.asking import Asking
from agentlab.api.tables import Answer
from agentlab.judge.assessment import COLUMNS
from agentlab.judge.checks import add_check, remove_check
from agentlab.judge.comparison import compare_with_peers
from agentlab.judge.verdicts import Source
from agentlab.store.frames import to_frame
from agentlab.store.scope import View

VIEWS = {
    "signals": View(judge.signals, (*COLUMNS, "verdict", "verdict_source", "model_risk")),
    "findings": View(judge.findings),
    "suspects": View(judge.suspects),
}


class Standings(Answer[None]):
    """A DataFrame of finding codes, which shows only its main columns in a notebook."""

    def _repr_html_(self) -> str:
        formats: dict[str, Any] = {"failure_rate": "{:.0%}", "effect": "{:+.0%}"}
        shown = self.filter(["code", "title", "standing", "runs", "decisive", *formats])
        others = ", ".join(map(str, self.columns.difference(shown.columns, sort=False)))
        table = shown.style.format(formats, na_rep="", escape="html").to_html()
        return f"{table}<p>Other columns: {escape(others)}</p>"


class Findings(Answer[None]):
    """A DataFrame of findings that can also say which of them matter. A slice is a plain one."""

    def summary(self, *, source: Source | None = None) -> pd.DataFrame:
        """Return each code's rate on failures and on successes, and its effect among peers.

        ``standing`` is "holds" if runs with the finding fail more often than their peers, "noise"
        if they do not, "unproven" if there is too little evidence, and "by rule" if there are no
        labels and the finding itself decides the verdict.

        Parameters
        ----------
        source
            Where outcomes come from: "label", "rule" or "model". By default labels, if there are
            enough.

        Examples
        --------
        >>> ws.findings().summary().query("standing == 'holds'")
        """
        table = self._asked._ask(lambda scope: judge.finding_summary(scope, source))
        return Standings._of(to_frame(table), self._asked, None)

    def _repr_html_(self) -> Any:
        with pd.option_context("display.max_colwidth", 300):  # pandas would cut the evidence
            return pd.DataFrame(self)._repr_html_()  # type: ignore[operator]


@dataclass(frozen=True, repr=False)
class Peers:
    """A run beside the runs that had the same request, or a similar one.

    Attributes
    ----------
    same
        How many other runs had the same request.
    runs
        The nearest fifty peers, with their ``relation``: "same" or "similar".
    tools
        The ``share`` of peers that call each tool, and whether this run ``used`` it.
    departures
        The findings in which this run differs from them.
    """

    trace_id: str
    same: int
    runs: pd.DataFrame
    tools: pd.DataFrame
    departures: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *(f"- {text}" for text in self.departures["evidence"])])

    def _repr_html_(self) -> str:
        tables = {
            "How it departs": self.departures[["step_id", "code", "evidence"]],
            "What they call": self.tools,
            "The nearest ten": self.runs.head(10),
        }
        shown = (
            f"<h4>{title}</h4>{rows.map(_short).to_html(index=False)}"
            for title, rows in tables.items()
            if len(rows)
        )
        return f"<p>{escape(self._headline())}</p>{''.join(shown)}"

    def _headline(self) -> str:
        count = len(self.departures)
        return f"Run {self.trace_id}: other runs of its request: {self.same:,}; departures: {count}"


def _short(value: Any) -> Any:
    return f"{value[:200]}…" if isinstance(value, str) and len(value) > 200 else value


class Judging(Asking):
    """Signals, findings and suspects."""

    def signals(self) -> pd.DataFrame:
        """Return one row for each trace: its scores, ``risk`` and ``verdict``.

        ``risk`` and ``rule_verdict`` come from the traces alone. ``verdict`` is your label where
        there is one; a trusted model, whose estimate is ``model_risk``, fills in unknown ones.
        A score that the data does not allow is null.

        Examples
        --------
        >>> ws.signals().nlargest(20, "risk")
        >>> ws.where("verdict = 'failure' and grounding < 0.5")
        """
        return to_frame(self._ask(judge.signals))

    def findings(self) -> Findings:
        """Return one row for each thing that looks wrong at a step, with its evidence.

        Examples
        --------
        >>> ws.findings().query("decisive")
        >>> ws.findings().summary()
        """
        return Findings._of(to_frame(self._ask(judge.findings)), self, None)

    def suspects(self) -> pd.DataFrame:
        """Return the steps to inspect in each trace, ranked, each with a reason.

        Examples
        --------
        >>> ws.where("verdict = 'failure'").suspects().query("rank == 1")
        """
        return to_frame(self._ask(judge.suspects))

    def peers(self, trace_id: str) -> Peers:
        """Return a run's peers, what they usually do, and how it departs from them.

        Examples
        --------
        >>> ws.peers("r1").tools
        """
        *tables, same = self._ask(lambda scope: compare_with_peers(scope, trace_id))
        return Peers(trace_id, same, *map(to_frame, tables))


class Checking(Judging):
    """A workspace's own checks."""

    def add_check(
        self,
        name: str,
        function: Callable[..., Any] | str | None = None,
        *,
        where: str = "",
        steps: str = "",
        requires: str | Sequence[str] = (),
        tool: str = "",
        arguments: Mapping[str, Any] | None = None,
        tables: Mapping[str, Any] | None = None,
        title: str = "",
        verdict: Literal["failure", "partial", "none"] = "failure",
    ) -> None:
        """Save a check, in place of any of that name. What it finds has the code ``check.<name>``.

        It is run once first, and is not saved if that fails.

        Parameters
        ----------
        name
            Letters, digits and underscores.
        function
            Takes a run, and each table by name. If something is wrong it returns its evidence,
            ``(step, evidence)``, or True; it may also yield several. Or "module:function".
        where
            A SQL condition on ``traces``: the runs that the check applies to or, if it is given
            alone, the runs that fail it.
        steps
            A SQL condition on ``steps``: the steps that fail the check.
        requires
            Regular expressions, each of which some reply must match, in any case.
        tool, arguments
            A tool, and a JSON Schema for each argument that its calls must have.
        tables
            Your own data for the function or the SQL, by name: a DataFrame, which is copied, or a
            CSV, JSON or Parquet file, which is read again when it changes.
        title
            The finding in plain words, for reports.
        verdict
            What failing the check makes of the run.

        Examples
        --------
        >>> ws.add_check("gives_id", where="scenario = 'refund'", requires=r"RF-\\w+")
        >>> ws.add_check("limit", tool="issue_refund", arguments={"amount": {"maximum": 500}})
        >>> def promises_date(run):
        ...     return "guarantee" in run.said and "Promises a delivery date"
        >>> ws.add_check("no_promises", promises_date, verdict="partial")
        """
        fields = {"where": where, "steps": steps, "tool": tool, "title": title} | {
            "verdict": verdict,
            "requires": [requires] if isinstance(requires, str) else list(requires),
            "arguments": dict(arguments or {}),
        }
        self._ask(lambda scope: add_check(scope, name, fields, function, tables or {}))

    def remove_check(self, name: str) -> None:
        """Delete a check, and with it its findings.

        Examples
        --------
        >>> ws.remove_check("limit")
        """
        remove_check(self._store, name)
