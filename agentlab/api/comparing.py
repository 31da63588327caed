"""Comparisons of two sets of traces, and of models' prices."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from agentlab.api.asking import Asking
from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab.reports.comparison import Comparison


class Comparing(Asking):
    """Comparisons of two sets of traces, and of models' prices."""

    def compare(
        self, baseline: Asking, *, metrics: Sequence[str] | None = None, paired: bool | None = None
    ) -> "Comparison":
        """Say how these runs differ from a baseline in metrics, findings and patterns.

        If the two are alike, the chance that any difference is claimed is at most 5%.

        Parameters
        ----------
        baseline
            Other traces, of this workspace or another.
        metrics
            Names as in :meth:`metrics`, in place of the usual dozen.
        paired
            Whether to compare only the requests that both sides have, each with itself. By
            default that is done if they make up half of either side.

        Examples
        --------
        >>> ws.where("version = 'v2'").compare(ws.where("version = 'v1'"))
        >>> this_week.compare(last_week).table.query("change == 'worse'")
        """
        from agentlab.diagnosis.compare import USUAL, compare
        from agentlab.diagnosis.measures import metric_named
        from agentlab.reports.comparison import Comparison

        if not isinstance(baseline, Asking):
            raise AgentlabError(
                f"baseline cannot be {baseline!r}; give a selection, such as "
                "ws.where(\"version = 'v1'\")."
            )
        names = [metrics] if isinstance(metrics, str) else metrics or USUAL
        chosen = list(dict.fromkeys(map(metric_named, names)))
        found = self._ask(lambda a: baseline._ask(lambda b: compare(a, b, chosen, paired)))
        return Comparison(**vars(found))

    def savings(self, model: str | None = None) -> pd.DataFrame:
        """Price each job's tokens on a cheaper model, largest ``saving`` first.

        A job is a scenario, or else a broad pattern. ``standing`` says how the cheaper model has
        done on it in this workspace: it ``holds`` if it adds under five points to the failure
        rate, and is otherwise ``unproven``, ``untested`` or ``worse``.

        Parameters
        ----------
        model
            By default, each job gets the one with the best standing among the workspace's models
            and their smaller siblings.

        Examples
        --------
        >>> ws.savings().query("standing == 'holds'")
        >>> ws.savings("gpt-4.1-mini").saving.sum()
        """
        from agentlab.diagnosis.savings import savings

        return self._ask(lambda scope: savings(scope, model))
