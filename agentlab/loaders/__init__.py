"""Reads traces in any supported format, as redacted batches of steps."""

from collections.abc import Iterator, Mapping
from typing import Any

from agentlab.loaders.chunks import Job
from agentlab.loaders.containers import CONTAINERS
from agentlab.loaders.dialects import DIALECTS, Dialect
from agentlab.loaders.model import Container, Event, Span
from agentlab.loaders.pipeline import batches
from agentlab.loaders.redaction import Redactor
from agentlab.loaders.sources import resolve
from agentlab.schema import Batch

__all__ = [
    "Container",
    "Dialect",
    "Event",
    "Span",
    "read",
    "register_container",
    "register_dialect",
]

_dialects: dict[str, Dialect] = {}
_containers: dict[str, Container] = {}


def read(
    source: Any,
    *,
    redactor: Redactor,
    fields: Mapping[str, str] | None = None,
    workers: int | str = 0,
) -> Iterator[Batch]:
    """Read traces, recognising each format by its content.

    Parameters
    ----------
    source
        A file, folder, glob, list of paths, DataFrame, dict or iterable of dicts.
    redactor
        Applied to everything that is returned.
    fields
        For tables and flat JSON records: the columns whose names are not recognised.
    workers
        Processes for large inputs. 0 means one for each core.

    Returns
    -------
    Iterator[Batch]
        In file order. What could not be read is listed in each batch's ``rejected``.

    Raises
    ------
    AgentlabError
        If the source is missing or holds nothing to load. No batch comes before it.

    Examples
    --------
    >>> from agentlab.settings import Settings
    >>> run = {"messages": [{"role": "user", "content": "Hello"}]}
    >>> [batch.spans.num_rows for batch in read(run, redactor=Redactor(b"key", Settings()))]
    [1]
    """
    return batches(resolve(source), make_job(redactor, fields), workers)


def make_job(redactor: Redactor, fields: Mapping[str, str] | None = None) -> Job:
    """Describe a load, with the formats that are registered now."""
    dialects = (*reversed(_dialects.values()), *DIALECTS)
    containers = (*reversed(_containers.values()), *CONTAINERS)
    return Job(redactor, fields, dialects, containers)


def register_dialect(dialect: Dialect) -> None:
    """Make later loads in this process know more attribute names, which win over built-in ones.

    Examples
    --------
    >>> register_dialect(Dialect("acme", {"kind": "acme.op"}, kinds={"ask": "llm"}))
    """
    _dialects[dialect.name] = dialect


def register_container(container: Container) -> None:
    """Make later loads in this process read another kind of JSON record.

    Examples
    --------
    >>> def spans(job):
    ...     return [Span(job["acme_job"], op["n"], attributes=op) for op in job["ops"]]
    >>> register_container(Container("acme", lambda record: "acme_job" in record, spans))
    """
    _containers[container.name] = container
