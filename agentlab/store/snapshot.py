"""A workspace at one moment, and the results derived from it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib.metadata import version
from itertools import chain
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agentlab.loaders.workers import for_job, ordered_map
from agentlab.progress import progress
from agentlab.schema import MESSAGES
from agentlab.store.assembly import assemble
from agentlab.store.cache import REDONE, Cache, Layers, Tables, fingerprint
from agentlab.store.delta import ALL_ROWS, LAST_SEQ, ROW_GROUP, Ranges
from agentlab.store.engine import fetch
from agentlab.store.files import read_rows
from agentlab.store.folder import Store

_FEW_TRACES = 500
_CHUNK_STEPS = 100_000
_CHUNK_BYTES = 24 << 20  # as stored; text takes about ten times as much in memory
#: Traces redone for each stored span, past which a result is written afresh as a whole.
_RECENT_SHARE = 0.01
_installed = cache(version)


@dataclass(frozen=True)
class Chunk:
    """Some whole traces: the ``trace_id``, ``first_seq`` and ``last_seq`` of each."""

    ids: pa.Table

    @cached_property
    def ranges(self) -> Ranges:
        """Where all their rows are. Only a few traces are worth a range each."""
        if not len(self.ids):
            return [(0, 0)]
        first, last = (self.ids[name].to_numpy() for name in ("first_seq", "last_seq"))
        if len(first) > _FEW_TRACES:
            return [(int(first.min()), int(last.max()))]
        first, last = np.sort(first), np.sort(last)
        apart = first[1:] - last[:-1] > ROW_GROUP
        starts, ends = first[np.r_[True, apart]], last[np.r_[apart, True]]
        return list(zip(starts.tolist(), ends.tolist(), strict=True))


class Snapshot:
    """The tables and settings as they stood when this was made. Later loads do not show in it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.settings = store.settings()
        # In this order: a cache must never be newer than its rows, nor spans than their messages.
        self.cache = Cache(store)
        names = ("spans", "messages", "labels", "forgotten")
        self.versions = {name: getattr(store, name).current() for name in names}
        self._results: dict[tuple[str, str], Layers] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads the same moment from the same folder."""
        return vars(self) | {"_results": {}}

    def attach(self, cursor: duckdb.DuckDBPyConnection, name: str, ranges: Ranges) -> None:
        """Show a stored table as ``stored_<name>``; of the spans, only those within some ranges."""
        if scan := self.versions[name].scan(ranges if name == "spans" else ALL_ROWS):
            cursor.execute(f"create temp view stored_{name} as {scan}")
        else:
            cursor.register(f"stored_{name}", getattr(self.store, name).schema.empty_table())

    def stored(self, sql: str, ranges: Ranges = ALL_ROWS, /, **tables: Any) -> pa.Table:
        """Run SQL over the stored tables and any others given by keyword."""
        with self.store.database.cursor() as cursor:
            for name in self.versions:
                if f"stored_{name}" in sql:
                    self.attach(cursor, name, ranges)
            for name, table in tables.items():
                cursor.register(name, table)
            return fetch(cursor, sql)

    def cached(
        self, name: str, key: object, compute: Callable[[], Tables], mapped: bool = False
    ) -> Layers:
        """Compute a result once for these spans and this key.

        The key holds all else that the result depends on: settings, arguments, and
        ``versions["labels"].last_seq`` if it reads outcomes. A ``mapped`` result is stored
        uncompressed and read without a copy, and only the newest of its name is kept.
        """
        digest, seq = fingerprint(key), self.versions["spans"].last_seq
        if (name, digest) not in self._results:
            folder, reach = self.cache.newest(name, digest, seq)
            if folder is None or reach != seq:
                folder = self.cache.put(name, digest, seq, [compute()], mapped)
            self._results[name, digest] = Layers(folder)
        return self._results[name, digest]

    def has(self, name: str, key: object) -> bool:
        """Tell whether :meth:`cached` has this result ready."""
        seq = self.versions["spans"].last_seq
        return bool(self.cache.newest(name, fingerprint(key), seq)[1] == seq)

    def per_trace(
        self, name: str, key: object, compute: Callable[[Iterable[Chunk]], Iterable[Tables]]
    ) -> Layers:
        """Keep tables with a ``trace_id`` up to date, computing only new and completed traces.

        ``compute`` gets at least one chunk, which is empty if the workspace is.
        """
        digest, seq = fingerprint(key), self.versions["spans"].last_seq
        base, settled = self.cache.newest(name, digest, seq)
        if base is not None and settled == seq:
            return Layers(base)
        recent_name, recent_key = f"{name} (recent)", fingerprint(key, settled)
        recent, reach = self.cache.newest(recent_name, recent_key, seq)
        if base is not None and reach == seq:
            return Layers(base, recent)
        touched = self._touched(max(settled, reach))
        fresh = compute(self._chunks(touched, name))
        if base is None:
            return Layers(self.cache.put(name, digest, seq, fresh))
        redone = touched.select(["trace_id"])
        if recent is not None:
            redone = pa.concat_tables([redone, Layers(base, recent).redone()])
        if len(redone) > _RECENT_SHARE * sum(file.rows for file in self.versions["spans"].files):
            parts = chain(self._untouched(Layers(base, recent).scans(), touched), fresh)
            return Layers(self.cache.put(name, digest, seq, parts))
        kept = self._untouched(Layers(recent).scans() if recent else {}, touched)
        parts = chain([{REDONE: redone}], kept, fresh)
        return Layers(base, self.cache.put(recent_name, recent_key, seq, parts))

    @cached_property
    def assembled(self) -> Mapping[str, str]:
        """Scans of ``traces``, ``layout`` and ``extras``, as :func:`assemble` describes them."""
        key = [self.settings.prices, _installed("genai-prices")]
        # On one machine, DuckDB's threads already use the cores.
        work = partial(ordered_map, self._assemble, workers=for_job(self.settings.workers, False))
        return self.per_trace("traces", key, work).scans()

    def messages_of(self, steps: pa.Table) -> pa.Table:
        """Fetch the messages in the prompts of some steps."""
        return self.store.message_ids.rows(pc.list_flatten(steps["prompt"]), MESSAGES.names)

    def _assemble(self, chunk: Chunk) -> Tables:
        schema, wanted = self.store.spans.schema, pc.field("trace_id").isin(chunk.ids["trace_id"])
        files = map(pq.ParquetFile, self.versions["spans"].paths(chunk.ranges))
        spans = pa.concat_tables(
            [read_rows(file, schema, wanted) for file in files] or [schema.empty_table()]
        )
        if (np.diff(spans["seq"]) < 0).any():  # files are merged by size, and not in order
            spans = spans.sort_by("seq")
        tables = assemble(spans, self.messages_of, self.settings.prices)
        return {name: tables[name] for name in ("traces", "layout", "extras")}

    def _touched(self, after: int) -> pa.Table:
        """List the traces that have rows after one, and where all their rows are."""
        sql = (
            "select trace_id, min(seq) as first_seq, max(seq) as last_seq, count(*) as rows "
            "from stored_spans {} group by 1 order by first_seq"
        )
        if after < 0:
            return self.stored(sql.format(""))
        new = self.stored("select distinct trace_id from stored_spans", [(after + 1, LAST_SEQ)])
        return self.stored(sql.format("semi join new using (trace_id)"), new=new)

    def _untouched(self, scans: Mapping[str, str], touched: pa.Table) -> Iterator[Tables]:
        for name, scan in scans.items():
            with self.store.database.cursor() as cursor:
                cursor.register("touched", touched)
                rows = cursor.sql(f"from {scan} anti join touched using (trace_id)")
                for batch in rows.to_arrow_reader(_CHUNK_STEPS):
                    yield {name: pa.table(batch)}

    def _chunks(self, touched: pa.Table, name: str) -> Iterator[Chunk]:
        ids = touched.drop_columns("rows")
        if not touched.num_rows:
            yield Chunk(ids)
            return
        rows = touched["rows"].to_numpy()
        files = self.versions["spans"].files
        row_size = sum(file.size for file in files) / sum(file.rows for file in files)
        number = np.cumsum(rows) // min(_CHUNK_STEPS, 1 + _CHUNK_BYTES // row_size)
        with progress(f"Working out {name}", len(rows), " traces") as bar:
            for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(number)) + 1):
                yield Chunk(ids.take(part))
                bar.update(len(part))
