"""The results of asking why a metric is as it is."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

import pandas as pd

from agentlab.api.tables import Answer
from agentlab.diagnosis.causes import context
from agentlab.diagnosis.causes.investigation import Investigation, Status
from agentlab.diagnosis.causes.reading import ids_of
from agentlab.diagnosis.causes.words import in_words, moment
from agentlab.diagnosis.splitting import Splits
from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab.api.selection import Selection


class Causes(Answer[Investigation]):
    """The slices that explain a change, largest first. ``docs/monitoring.md`` has the columns."""

    @property
    def summary(self) -> str:
        """What was found, in a sentence or two."""
        return self._result.summary()

    @property
    def status(self) -> Status:
        """ "changed" or "unchanged"; or why nothing can be said: "too_few" runs or "no_times"."""
        return self._result.status

    @property
    def overall(self) -> dict[str, Any]:
        """The metric ``before`` and ``after``, the runs, the ``start_time`` and ``source``."""
        found = self._result
        return {
            "metric": found.metric.name,
            "source": found.source,
            "before": found.baseline.mean(),
            "after": found.current.mean(),
            "runs_before": len(found.baseline),
            "runs": len(found.current),
            "start_time": found.start_time,
        }

    @property
    def errors(self) -> pd.DataFrame:
        """Errors by step and message template, with shares of runs ``before`` and ``after``."""
        return self._asked._ask(lambda scope: context.error_templates(scope, self._result))

    @property
    def findings(self) -> pd.DataFrame:
        """Each finding's share of runs ``before`` and ``after``, the most grown first."""
        return self._asked._ask(lambda scope: context.finding_shifts(scope, self._result))

    @property
    def changes(self) -> pd.DataFrame:
        """What else changed: the versions, prompts, models, tools and tags that came or went."""
        return context.other_changes(self._result)

    def select(self, row: int = 0) -> "Selection":
        """Return the runs of a slice that changed.

        Examples
        --------
        >>> ws.root_cause("failure_rate").select(0).diagnose()
        """
        if self.empty:
            raise AgentlabError(f"There is no slice to select. {self.summary}")
        cause, _ = self._result.causes[self._position(row)]
        title = in_words(cause.runs.named(cause.terms))
        return self._selection(lambda scope: ids_of(scope, cause.runs), title)

    def plot(self) -> Any:  # type: ignore[override]
        """Draw the metric over time, in the first slices and in the other runs.

        Examples
        --------
        >>> ws.root_cause("latency").plot()
        """
        from agentlab.charts.monitoring import before_and_after, change_over_time

        found, table = self._result, self._result.table()
        if (timeline := context.timeline(found)).period.nunique() > 1:
            starts = list(table.start_time[: context.DRAWN])
            return change_over_time(timeline, found.metric, found.title, starts)
        rows: list[Any] = [*table.assign(name=table.slice.map(in_words)).to_dict("records")]
        rows.append({"name": "all runs", **self.overall})
        return before_and_after(
            pd.DataFrame(rows).drop_duplicates("name"), found.metric, found.title
        )

    def __repr__(self) -> str:
        if self._origin is None:
            return super().__repr__()
        return self.summary + f"\n{self._shown().to_string()}" * bool(len(self))

    def _repr_html_(self) -> str:
        if self._origin is None:
            return self.to_html()
        return f"<p>{escape(self.summary)}</p>" + self._shown().to_html() * bool(len(self))

    def _shown(self) -> pd.DataFrame:
        table, show = self._result.table(), self._result.metric.show
        shown = {
            "slice": table.slice.map(in_words),
            "explained": table.explained.map("{:.0%}".format),
            "p_value": table.p_value.map("{:.1g}".format),
            "kind": table.kind,
            "start_time": table.start_time.map(moment, na_action="ignore").fillna(""),
            **{side: table[side].map(show) for side in ("before", "after")},
            "runs": table.runs,
        }
        return pd.DataFrame(shown).reindex(self.index)


@dataclass(frozen=True, repr=False)
class Drivers(Splits):
    __doc__ = Splits.__doc__

    _selection: "Selection"

    @property
    def groups(self) -> pd.DataFrame:
        """The tree's leaves, worst first: each one's ``rule``, ``mean`` and ``share_of_total``."""
        leaves = self.nodes[self.nodes.leaf.astype(bool)]
        leaves = leaves.sort_values("mean", ascending=self.metric.worse < 0, ignore_index=True)
        return leaves.drop(columns=["node", "parent", "leaf", "step"])

    def select(self, row: int = 0) -> "Selection":
        """Return the runs of one of the ``groups``.

        Examples
        --------
        >>> ws.drivers("latency").select(0).browse()
        """
        if row not in self.groups.index:
            raise AgentlabError(f"row cannot be {row!r}; there are {len(self.groups)} groups.")
        return self._selection.where(self.groups.condition[row])

    def plot(self) -> Any:
        """Draw a Sankey diagram of where the money goes, or else the worst tenth of the runs.

        Each label has that share, and the mean of all the runs there.

        Examples
        --------
        >>> ws.drivers("cost").plot()
        """
        from agentlab.charts.monitoring import flow_through

        return flow_through(self.nodes, self.metric)

    def __repr__(self) -> str:
        tables = [table.to_string() for table in self._shown() if len(table)]
        return "\n\n".join([self._headline(), *tables])

    def _repr_html_(self) -> str:
        tables = [table.to_html() for table in self._shown() if len(table)]
        return f"<p>{escape(self._headline())}</p>{''.join(tables)}"

    def _headline(self) -> str:
        if self.nodes.empty:
            return f"{self.metric.title} is known for too few runs, or does not vary."
        return f"{self.metric.title}: these fields explain {self.explained:.0%} of its variance."

    def _shown(self) -> list[pd.DataFrame]:
        percent, groups = "{:.0%}".format, self.groups
        shares = {name: groups[name].map(percent) for name in ("share", "share_of_total")}
        fields = self.fields.head(6).fillna({"value": ""})
        return [
            groups[["rule", "runs"]].assign(mean=groups["mean"].map(self.metric.show), **shares),
            fields.assign(share=fields.share.map(percent)),
        ]
