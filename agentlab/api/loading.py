"""From a source to the store."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from typing import Any

import msgspec

from agentlab import loaders
from agentlab.errors import AgentlabError
from agentlab.features.textless import without_text
from agentlab.loaders import clickhouse
from agentlab.schema import Batch
from agentlab.store.files import replace_file
from agentlab.store.filters import period
from agentlab.store.folder import Store
from agentlab.store.writing import Loaded, add, one_load


def load(
    store: Store, source: Any, fields: Mapping[str, str] | None, start: object, end: object
) -> Loaded:
    """Read, redact and store a source."""
    if clickhouse.is_clickhouse(source):
        return _from_clickhouse(store, source, start, end)
    if start is not None or end is not None:
        raise AgentlabError("start and end are for ClickHouse; load it all, and use between().")
    workers = store.settings().workers
    batches = loaders.read(source, redactor=store.redactor(), fields=fields, workers=workers)
    with one_load(store) as loaded:
        keep(store, batches, loaded)
    return loaded


def keep(store: Store, batches: Iterable[Batch], loaded: Loaded) -> None:
    """Store as much of some batches as the settings allow."""
    settings = store.settings()
    strict = settings.redaction == "strict"
    add(store, without_text(batches, settings) if strict else batches, loaded)


def _from_clickhouse(store: Store, source: Any, start: object, end: object) -> Loaded:
    """Note each slice of time once it is stored, so that the next load goes on from there."""
    with clickhouse.opened(source) as table, one_load(store) as loaded:
        times = period(start or table.options.get("start"), end or table.options.get("end"))
        file = store.kept / "clickhouse" / hashlib.sha256(table.name.encode()).hexdigest()[:20]
        stored: clickhouse.Minutes = {}
        with suppress(FileNotFoundError, msgspec.DecodeError):  # then all is read again
            stored = msgspec.json.decode(file.read_bytes(), type=clickhouse.Minutes)
        job, workers = loaders.make_job(store.redactor()), store.settings().workers
        with closing(clickhouse.read(table, times, stored, job, workers)) as slices:
            for batches in slices:
                keep(store, batches, loaded)
                with store.writing():
                    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    replace_file(file, msgspec.json.encode(stored))
    return loaded
