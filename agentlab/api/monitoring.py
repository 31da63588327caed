"""Metrics, investigations and alerts."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from agentlab.api.asking import Asking
from agentlab.api.tables import Answer
from agentlab.diagnosis.measures import metric_named
from agentlab.diagnosis.metrics import capabilities, daily_totals, metrics
from agentlab.errors import AgentlabError
from agentlab.judge.verdicts import Source
from agentlab.store.filters import Filter, instant
from agentlab.store.retention import expire
from agentlab.store.scope import Scope

if TYPE_CHECKING:
    from agentlab.api.alerts import Alerts
    from agentlab.api.causes import Causes, Drivers
    from agentlab.api.selection import Selection


class Metrics(Answer[list[str]]):
    """A DataFrame of metrics that can draw itself."""

    def plot(self, *columns: str) -> Any:  # type: ignore[override]
        """Draw some columns, or the main four: as lines if there are periods, or else as bars.

        Examples
        --------
        >>> ws.metrics(by="version", every="1d").plot()
        >>> ws.metrics(by="tool").plot("error_rate", "latency_p95_ms")
        """
        from agentlab.charts.monitoring import DRAWABLE, metric_panels

        drawable = [name for name in DRAWABLE if name in self]
        for name in set(columns) - set(drawable):
            raise AgentlabError(f"{name!r} cannot be drawn; use {', '.join(drawable)}.")
        first, *others = ("calls", "error_rate") if "calls" in self else ("volume", "failure_rate")
        known = [name for name in (*others, "latency_p95_ms", "cost") if self[name].notna().any()]
        return metric_panels(pd.DataFrame(self), self._result, columns or [first, *known])


class Capabilities(Answer[None]):
    """A DataFrame of scores from 0 to 1 that can draw itself."""

    def plot(self) -> Any:  # type: ignore[override]
        """Draw the first eight rows as a radar chart.

        Examples
        --------
        >>> ws.capabilities().plot()
        """
        from agentlab.charts.monitoring import radar

        return radar(pd.DataFrame(self))


class Monitoring(Asking):
    """Metrics, investigations and alerts."""

    def metrics(
        self,
        by: str | Sequence[str] | None = None,
        every: str | timedelta | None = None,
        *,
        source: Source | None = None,
    ) -> Metrics:
        """Return volume, failure rate, Reach, latency, tokens and cost, by sampling weights.

        Parameters
        ----------
        by
            One or more of "agent", "version", "scenario", "tool", "model", "pattern_id", "verdict",
            "outcome", "user_id", "conversation_id", "path" and the tags' names. By tool or model,
            errors, latency, tokens and cost are those of its calls.
        every
            The length of a ``period``, such as "15m", "1h", "1d", "1w" or "1mo", in UTC.
        source
            Where outcomes come from. By default labels, if there are enough.

        Examples
        --------
        >>> ws.metrics(by="version", every="1d").plot()
        >>> ws.metrics(by="tool")
        """
        names = list(by) if isinstance(by, list | tuple) else [] if by is None else [by]
        table = self._ask(lambda scope: metrics(scope, list(map(str, names)), every, source))
        return Metrics._of(table, self, list(table.columns[: list(table).index("traces")]))

    def capabilities(self, by: str = "agent") -> Capabilities:
        """Score each agent from 0 to 1: success, reliability, the answers, speed and thrift.

        Examples
        --------
        >>> ws.capabilities().plot()
        >>> ws.capabilities(by="version")
        """
        return Capabilities._of(self._ask(lambda scope: capabilities(scope, str(by))), self, None)

    def root_cause(
        self, metric: str = "failure_rate", baseline: "Selection | None" = None
    ) -> "Causes":
        """Return the slices that explain a change in a metric, or no rows if it has not changed.

        Parameters
        ----------
        metric
            "failure_rate", "reach", "error_rate", "latency", "cost", "tokens", a column of
            :meth:`signals` such as "grounding", or a finding's code.
        baseline
            The runs to compare with. Without them, the start of the change is found too.

        Examples
        --------
        >>> causes = ws.root_cause("failure_rate", baseline=ws.between("2026-03-01", "2026-03-08"))
        >>> causes.errors, causes.changes, causes.plot()
        >>> causes.select(0).diagnose()
        """
        from agentlab.api.causes import Causes
        from agentlab.diagnosis.causes.investigation import root_cause

        known = metric_named(metric)
        ours = isinstance(baseline, Asking) and baseline._store.path == self._store.path
        if baseline is not None and not ours:
            raise AgentlabError(
                f"baseline cannot be {baseline!r}; give a selection of this workspace, such as "
                "ws.between('2026-03-01', '2026-03-08')."
            )

        def ask(scope: Scope) -> Any:
            other = None if baseline is None else scope.beside(baseline._filter)
            return root_cause(scope, known, other)

        found = self._ask(ask)
        return Causes._of(found.table(), self, found)

    def drivers(self, metric: str = "latency") -> "Drivers":
        """Say what makes runs slow or dear, by a shallow decision tree and by SHAP.

        Examples
        --------
        >>> ws.drivers("latency").plot()
        >>> ws.drivers("cost").groups
        """
        from agentlab.api.causes import Drivers
        from agentlab.diagnosis.splitting import split_runs

        known = metric_named(metric)
        splits = self._ask(lambda scope: split_runs(scope, known))
        return Drivers(**vars(splits), _selection=cast("Selection", self))

    def alerts(
        self, *, since: str | date | datetime | None = None, watch: Sequence[str] | None = None
    ) -> "Alerts":
        """Return one alert for each thing that went wrong among these runs, gravest first.

        Each moment is judged against the days before it, so the runs must include those.

        Parameters
        ----------
        since
            Leave out the alerts that had ended by then.
        watch
            Only some of "failure_rate", "reach", "error_rate", "cost", "latency", "tokens",
            "tool_use", "findings", "signals", "patterns", "leaks" and "rules".

        Examples
        --------
        >>> alerts = ws.alerts()
        >>> ws.replay(alerts.examples[0][0])
        """
        from agentlab.api.alerts import Alerts
        from agentlab.diagnosis.alerts.merging import find_alerts
        from agentlab.diagnosis.alerts.watches import WATCHED

        names = WATCHED if watch is None else [watch] if isinstance(watch, str) else list(watch)
        for name in set(names) - set(WATCHED):
            raise AgentlabError(f"watch cannot hold {name!r}; use {', '.join(WATCHED)}.")
        start = instant("since", since)
        raised = self._ask(lambda scope: find_alerts(scope, names, start))
        return Alerts._of(raised.table.copy(), self, raised)


class Retaining(Asking):
    """A workspace's retention."""

    def expire(self, keep_days: int | None = None) -> int:
        """Erase the traces of earlier days for good, keep their totals, and return their number.

        :meth:`metrics` still counts them by day, agent, version and scenario.

        Parameters
        ----------
        keep_days
            How many whole days (UTC) before today to keep. By default, the setting of that name.

        Examples
        --------
        >>> ws.expire(keep_days=90)
        """
        days = self._store.settings().keep_days if keep_days is None else keep_days
        if type(days) is not int or not 0 < days < 100_000:
            raise AgentlabError(
                f"keep_days is {days!r}, so nothing was erased; give a whole number of days from "
                "1, here or in the settings."
            )
        old = Filter().between(None, datetime.now(UTC).date() - timedelta(days))

        def replace_by_totals(scope: Scope) -> int:
            doomed = scope.beside(old)
            return expire(doomed, daily_totals(doomed)) if doomed.count() else 0

        with self._store.writing():
            return self._ask(replace_by_totals)
