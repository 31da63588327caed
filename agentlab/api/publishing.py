"""Reports on a set of traces."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.api.asking import Asking


class Publishing(Asking):
    """Reports."""

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        template: str | Path = "diagnosis",
        title: str | None = None,
        period: str | None = None,
        language: str = "en",
        audience: str = "full",
        **parameters: Any,
    ) -> Path:
        """Write a report on these traces: one HTML file that opens with no network.

        A JSON summary goes beside it. If anything fails, the files that were there stay.

        Parameters
        ----------
        path
            By default, a dated file in the workspace's ``reports`` folder.
        template
            "diagnosis", "comparison", "incident", "cost", "decision", or the path of a notebook.
        title
            The heading; by default, the workspace's name.
        period
            Such as "last 7 days", "yesterday", "2026-03" or "2026-03-01 to 2026-03-08", in UTC.
        language
            "en" or "zh".
        audience
            "full", or "summary" for a report that holds no text from any trace.
        **parameters
            The template's own, such as ``baseline``, ``metric`` or ``trace_id``.

        Examples
        --------
        >>> ws.report("week.html", period="last 7 days", audience="summary")
        >>> v2.report("v2.html", template="comparison", baseline=v1)
        """
        from agentlab.api.reporting import write_report

        asked = {"title": title or "", "period": period or "", "language": language}
        asked |= {"audience": audience, **parameters}
        return self._ask(lambda scope: write_report(scope, path, template, asked))

    def reports(self) -> pd.DataFrame:
        """List the reports that were written on this workspace, newest first.

        Examples
        --------
        >>> ws.reports().query("exists and template == 'cost'")
        """
        from agentlab.reports.index import listing

        return listing(self._store)
