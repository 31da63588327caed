"""Reports on a set of traces."""

import os
from pathlib import Path

from agentlab.api.asking import Asking


class Publishing(Asking):
    """Reports."""

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        template: str | Path = "diagnosis",
        title: str | None = None,
    ) -> Path:
        """Write a report on these traces: one HTML file that opens with no network.

        Parameters
        ----------
        path
            By default, a dated file in the workspace's ``reports`` folder.
        template
            A built-in template's name, or the path of a notebook of your own.
        title
            The heading; by default, the workspace's name.

        Examples
        --------
        >>> ws.between("2026-03-01", "2026-03-08").report("week.html")
        """
        from agentlab.api.reporting import write_report

        file = None if path is None else Path(path)
        return self._ask(lambda scope: write_report(scope, file, template, title))
