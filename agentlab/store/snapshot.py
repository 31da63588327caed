"""A workspace at one moment, and the results derived from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from agentlab.progress import progress
from agentlab.store.assembly import assemble
from agentlab.store.cache import Cache, Tables, fingerprint, read_tables
from agentlab.store.delta import ALL_ROWS
from agentlab.store.engine import parquet
from agentlab.store.folder import Store

_CHUNK_STEPS = 100_000
_CHUNK_BYTES = 24 << 20  # as stored; text takes about ten times as much in memory


@dataclass(frozen=True)
class Chunk:
    """Some whole traces, and the range of ``seq`` that holds all their rows."""

    ids: pa.Table
    span: tuple[int, int]


class Snapshot:
    """The tables and settings as they stood when this was made. Later loads do not show in it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.settings = store.settings()
        # In this order: a cache must never be newer than its rows, nor spans than their messages.
        self.cache = Cache(store)
        names = ("spans", "messages", "labels", "forgotten")
        self.versions = {name: getattr(store, name).current() for name in names}
        self._results: dict[tuple[str, str], Tables] = {}

    def attach(self, cursor: duckdb.DuckDBPyConnection, name: str, span: tuple[int, int]) -> None:
        """Show a stored table as ``stored_<name>``; of the spans, only those within a range."""
        if scan := self.versions[name].scan(span if name == "spans" else ALL_ROWS):
            cursor.execute(f"create temp view stored_{name} as {scan}")
        else:
            cursor.register(f"stored_{name}", getattr(self.store, name).schema.empty_table())

    def stored(self, sql: str, span: tuple[int, int] = ALL_ROWS, /, **tables: Any) -> pa.Table:
        """Run SQL over the stored tables and any others given by keyword."""
        with self.store.database.cursor() as cursor:
            for name in self.versions:
                if f"stored_{name}" in sql:
                    self.attach(cursor, name, span)
            for name, table in tables.items():
                cursor.register(name, table)
            return cursor.sql(sql).to_arrow_table()

    def cached(self, name: str, key: object, compute: Callable[[], Tables]) -> dict[str, pa.Table]:
        """Compute a result once for these spans and this key.

        The key holds all else that the result depends on: settings, arguments, and
        ``versions["labels"].last_seq`` if it reads outcomes.
        """
        digest, seq = fingerprint(key), self.versions["spans"].last_seq
        if (name, digest) not in self._results:
            folder, reach = self.cache.newest(name, digest, seq)
            if folder is None or reach != seq:
                folder = self.cache.put(name, digest, seq, [compute()])
            self._results[name, digest] = read_tables(folder)
        return dict(self._results[name, digest])

    def per_trace(
        self, name: str, key: object, compute: Callable[[Iterable[Chunk]], Iterable[Tables]]
    ) -> Path:
        """Keep tables with a ``trace_id`` up to date, computing only new and completed traces.

        ``compute`` gets at least one chunk, which is empty if the workspace is.
        """
        digest, seq = fingerprint(key), self.versions["spans"].last_seq
        folder, reach = self.cache.newest(name, digest, seq)
        if folder is not None and reach == seq:
            return folder
        touched = self._touched(reach)

        def parts() -> Iterator[Tables]:
            if folder is not None:
                yield from self._untouched(folder, touched)
            yield from compute(self._chunks(touched, name))

        return self.cache.put(name, digest, seq, parts())

    @cached_property
    def assembled(self) -> Mapping[str, str]:
        """Scans of ``traces``, ``layout`` and ``extras``, as :func:`assemble` describes them."""
        key = [self.settings.prices, version("genai-prices")]
        folder = self.per_trace("traces", key, lambda chunks: map(self._assemble, chunks))
        return {path.stem: parquet([path]) for path in folder.iterdir()}

    def messages_of(self, steps: pa.Table) -> pa.Table:
        """Fetch the messages in the prompts of some steps."""
        return self.stored(
            "select * exclude (seq) from stored_messages "
            "where message_id in (select unnest(prompt) from steps)",
            steps=steps.select(["prompt"]),
        )

    def _assemble(self, chunk: Chunk) -> Tables:
        sql = "from stored_spans semi join ids using (trace_id)"
        spans = self.stored(sql, chunk.span, ids=chunk.ids).cast(self.store.spans.schema)
        tables = assemble(spans.sort_by("seq"), self.messages_of, self.settings.prices)
        return {name: tables[name] for name in ("traces", "layout", "extras")}

    def _touched(self, after: int) -> pa.Table:
        new = "select distinct trace_id from stored_spans"
        return self.stored(
            "select trace_id, min(seq) as first, max(seq) as last, count(*) as rows "
            "from stored_spans semi join new using (trace_id) group by 1 order by first",
            new=self.stored(new, (after + 1, ALL_ROWS[1])),
        )

    def _untouched(self, folder: Path, touched: pa.Table) -> Iterator[Tables]:
        for path in folder.iterdir():
            with self.store.database.cursor() as cursor:
                cursor.register("touched", touched)
                rows = cursor.sql(f"from {parquet([path])} anti join touched using (trace_id)")
                for batch in rows.to_arrow_reader(_CHUNK_STEPS):
                    yield {path.stem: pa.table(batch)}

    def _chunks(self, touched: pa.Table, name: str) -> Iterator[Chunk]:
        if not touched.num_rows:
            yield Chunk(touched.select(["trace_id"]), (0, 0))
            return
        first, last, rows = (touched[column].to_numpy() for column in ("first", "last", "rows"))
        files = self.versions["spans"].files
        row_size = sum(file.size for file in files) / sum(file.rows for file in files)
        number = np.cumsum(rows) // min(_CHUNK_STEPS, 1 + _CHUNK_BYTES // row_size)
        with progress(f"Working out {name}", len(rows), " traces") as bar:
            for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(number)) + 1):
                span = (int(first[part].min()), int(last[part].max()))
                yield Chunk(touched.select(["trace_id"]).take(part), span)
                bar.update(len(part))
