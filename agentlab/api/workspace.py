"""A folder of traces, and the calls that change it."""

import os
import warnings
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from agentlab.api import loading
from agentlab.api.active import Active
from agentlab.api.judging import Checking
from agentlab.api.monitoring import Retaining
from agentlab.api.selection import Selection
from agentlab.api.summary import LoadSummary, counted
from agentlab.errors import AgentlabError
from agentlab.loaders.cluster import address_of
from agentlab.progress import progress
from agentlab.settings import Settings
from agentlab.store.erasing import erase
from agentlab.store.filters import Filter
from agentlab.store.folder import Store, is_workspace
from agentlab.store.writing import write_labels


class Workspace(Active, Checking, Retaining):
    """A folder of traces, which notebooks, loaders and scheduled reports may use at once.

    Parameters
    ----------
    path
        The folder, which is created if it is missing. Without one, the workspace is temporary.
    create
        If false, a missing workspace is an error.
    **settings
        Saved in the folder's ``agentlab.toml``, which describes them all. ``workers`` may also be
        a ``dask.distributed.Client``, which this object then uses, and which is not saved.

    Examples
    --------
    >>> ws = Workspace("support-bot", redact_fields=["loyalty_number"])
    >>> ws.load("exports/")
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, create: bool = True, **settings: Any
    ) -> None:
        if not create and not is_workspace(Path(path or "").expanduser()):
            raise AgentlabError(f"There is no workspace at {str(path)!r}; check the path.")
        is_client = hasattr(settings.get("workers"), "scheduler_info")
        cluster = address_of(settings.pop("workers")) if is_client else None
        store = Store.make_temporary(settings) if path is None else Store(Path(path), settings)
        store.cluster = cluster
        super().__init__(store, Filter())

    @property
    def path(self) -> Path:
        """The workspace's folder."""
        return self._store.path

    @property
    def settings(self) -> Settings:
        """The settings in force."""
        return self._store.settings()

    def load(
        self,
        source: Any,
        *,
        fields: Mapping[str, str] | None = None,
        start: str | date | None = None,
        end: str | date | None = None,
    ) -> LoadSummary:
        """Add traces, with personal data redacted. Loading the same ones again changes nothing.

        Parameters
        ----------
        source
            A file, folder, glob, DataFrame, or iterable of dicts. Or ClickHouse, as a URL or a
            clickhouse-connect client, of which each load reads only what is new.
        fields
            For tables whose columns are not recognised: our name for each, then the table's.
        start, end
            For ClickHouse: the spans that began at or after ``start``, and before ``end``.

        Examples
        --------
        >>> ws.load("exports/*.jsonl.gz").rejected
        >>> ws.load("survey.xlsx", fields={"query": "Customer said"})
        >>> ws.load("clickhouse://reader@localhost:8123/otel", start="2026-03-01")
        """
        with progress():
            return LoadSummary(loading.load(self._store, source, fields, start, end))

    def label(self, table: Any, *, fields: Mapping[str, str] | None = None) -> None:
        """Attach outcomes, scores, faulty steps or notes to traces, in place of earlier ones.

        Parameters
        ----------
        table
            A DataFrame, file or list of dicts with a ``trace_id``; or a dict of id to outcome.
        fields
            For columns that are not recognised: our name for each, then the table's.

        Examples
        --------
        >>> ws.label({"r1": "success", "r2": "failure"})
        >>> ws.label("reviews.csv")
        """
        from agentlab.loaders.tables import labels

        with progress():
            unknown = write_labels(self._store, labels(table, fields))["trace_id"].to_pylist()
        if unknown:
            warnings.warn(
                f"Left out {counted(len(unknown), 'label')} whose trace is not in this workspace, "
                f"such as {unknown[0]!r}. Load those traces and label again.",
                stacklevel=2,
            )

    def forget(self, where: str) -> int:
        """Erase the traces that meet a condition, for good, and return their number.

        Cached results, stored reports and the model go too. Loading them again leaves them out.

        Examples
        --------
        >>> ws.forget("user_id = 'someone@example.com'")
        """
        with progress("Erasing"), self._store.writing():
            return erase(Selection(self._store, Filter().where(where))._scope())

    def __repr__(self) -> str:
        place = "(temporary)" if self._store.temporary else str(self.path)
        return f"<Workspace {place}: {counted(len(self), 'trace')}>"


def load(source: Any, *, fields: Mapping[str, str] | None = None, **settings: Any) -> Workspace:
    """Load traces into a temporary workspace, with a warning if any were rejected.

    Examples
    --------
    >>> load("runs.jsonl").report("report.html")
    """
    workspace = Workspace(**settings)
    summary = workspace.load(source, fields=fields)
    if len(summary.rejected):
        warnings.warn(repr(summary), stacklevel=2)
    return workspace
