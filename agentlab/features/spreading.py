"""Applying a function of whole traces to a workspace, on workers if that is worth it."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice

import pyarrow as pa

from agentlab.features.reading import inputs
from agentlab.loaders.workers import for_job, no_collection, ordered_map
from agentlab.settings import Settings
from agentlab.store.cache import Layers, Tables
from agentlab.store.scope import Scope

_Work = Callable[[pa.Table, pa.Table, pa.Table, Settings], Tables]

_PIECE = 34_000  # steps
_WORTH_WORKERS = 3  # pieces


def each_trace(
    scope: Scope,
    name: str,
    key: object,
    function: _Work,
    meanwhile: Callable[[], object] = lambda: None,
) -> Layers:
    """Apply a function of whole traces to all that are new to it, on workers if they are many.

    ``meanwhile`` is other work, for this process to do while workers start on the first pieces.
    """

    def compute(scopes: Iterable[Scope]) -> Iterator[Tables]:
        work = chain.from_iterable(map(_pieces, scopes))
        first = list(islice(work, _WORTH_WORKERS))
        workers = for_job(scope.snapshot.settings.workers, len(first) == _WORTH_WORKERS)

        def pieces() -> Iterator[Scope]:
            yield from first
            if workers != 1:
                meanwhile()
            yield from work

        return ordered_map(partial(_apply, function), pieces(), workers=workers)

    return scope.whole.per_trace(name, key, compute)


def steps_in(scope: Scope) -> int:
    """Count a scope's steps without reading them."""
    return scope.query("select sum(steps)::bigint from traces")[0][0].as_py() or 0


def _pieces(chunk: Scope) -> Iterator[Scope]:
    """Cut a chunk smaller, so that no worker idles for long at the end."""
    count = math.ceil(steps_in(chunk) / _PIECE) or 1
    return chunk.pieces(math.ceil(chunk.count() / count) or 1)


def _apply(function: _Work, piece: Scope) -> Tables:
    with no_collection():
        return function(*inputs(piece))
