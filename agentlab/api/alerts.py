"""The result of asking what needs attention."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from agentlab.api.tables import Answer
from agentlab.diagnosis.alerts.merging import Raised
from agentlab.diagnosis.alerts.sending import send_new
from agentlab.diagnosis.alerts.webhooks import Webhook, lines_of
from agentlab.diagnosis.causes.reading import ids_of
from agentlab.diagnosis.causes.words import in_words
from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab.api.selection import Selection


class Alerts(Answer[Raised]):
    """One row for each cause, gravest first. ``docs/alerts.md`` has the columns."""

    def select(self, row: int = 0) -> "Selection":
        """Return an alert's runs: those of its slice, while it lasted.

        Examples
        --------
        >>> ws.alerts().select(0).diagnose()
        """
        alert = self._result.alerts[self._position(row)]
        runs = self._result.runs.bare().take(alert.inside)
        title = f"{alert.metric} alerted in {in_words(alert.slice)}"
        return self._selection(lambda scope: ids_of(scope, runs), title)

    def send(
        self,
        webhook: str | None = None,
        *,
        format: str | None = None,
        secret: str | None = None,
        severity: str = "P2",
        dry_run: bool = False,
    ) -> pd.DataFrame:
        """Post the alerts that a webhook has not had yet, and return them.

        Parameters
        ----------
        webhook
            Its address. Without one, the alerts are only returned, also once each.
        format
            "slack", "feishu" or "plain" (JSON). By default, the address decides.
        secret
            A Feishu bot's signing secret, if it has one.
        severity
            The least grave to send.
        dry_run
            Return them, but neither post nor remember them.

        Examples
        --------
        >>> ws.alerts().send(os.environ["AGENTLAB_WEBHOOK"], severity="P1")
        """
        if severity not in ("P0", "P1", "P2"):
            raise AgentlabError(f"severity cannot be {severity!r}; use P0, P1 or P2.")
        store, table = self._asked._store, self._result.table
        hook = None if webhook is None else Webhook.checked(webhook, format, secret)

        def deliver(places: Sequence[int]) -> Iterator[Sequence[int]]:
            for batch in hook.deliver(store.path.name, table, places) if hook else [places]:
                yield batch
                if hook:
                    store.audit("alert", format=hook.format, alerts=len(batch))

        places = [place for place in self.index if table.severity[place] <= severity]
        new = send_new(store, self._result, places, webhook or "", None if dry_run else deliver)
        return table.iloc[new]

    def __repr__(self) -> str:
        return super().__repr__() if self._origin is None else in_lines(self) or "No alerts."

    def _repr_html_(self) -> str:
        if self._origin is None:
            return self.to_html()
        table = self._result.table.reindex(self.index)
        shown = table[["severity", "message", "runs", "fix"]].fillna("")
        return shown.to_html() if len(self) else "<p>No alerts.</p>"


def in_lines(alerts: pd.DataFrame) -> str:
    """Spell alerts for a terminal, with no control character from a trace."""
    spelled = (lines_of(row) for _, row in alerts.iterrows())
    return "\n".join(
        "\n   ".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
        for lines in spelled
    )
