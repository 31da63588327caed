"""From a source to the store."""

from collections.abc import Iterable, Mapping
from typing import Any

from agentlab import loaders
from agentlab.features.textless import without_text
from agentlab.schema import Batch
from agentlab.store.folder import Store
from agentlab.store.writing import Loaded, add, one_load


def load(store: Store, source: Any, fields: Mapping[str, str] | None) -> Loaded:
    """Read, redact and store a source."""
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
