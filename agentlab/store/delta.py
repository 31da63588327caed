"""An append-only Delta table whose rows are numbered in the order they were stored."""

import json
import threading
import time
import uuid
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, RemoveAction

from agentlab.store.engine import parquet
from agentlab.store.files import flush

ROW_GROUP = 4096
#: A row's ``seq`` is the version that added it, shifted by this many bits, plus its offset.
SEQ_BITS = 32
LAST_SEQ = 2**63 - 1
#: Some stretches of ``seq``, each with its first and last.
Ranges = Sequence[tuple[int, int]]
ALL_ROWS: Ranges = [(0, LAST_SEQ)]

# Files are merged with others of their size, so that a row is rewritten only a few times.
_SIZES = (0, 512 << 10, 8 << 20)
_FILES_OF_A_SIZE = 16
_MERGED_BYTES = 32 << 20
_VACUUM_SECONDS = 300
_ACTION = ("size_bytes", "num_records", "min.seq", "max.seq")
_LAST_CHECKPOINT = "_delta_log/_last_checkpoint"
_LOG_RETENTION = "delta.logRetentionDuration"
_CONFIGURATION = {
    # Statistics copy values into the log and the footers, so only the row number has any.
    "delta.dataSkippingStatsColumns": "seq",
    # Every commit lists and replays the log, and nothing reads an old version.
    _LOG_RETENTION: "interval 5 seconds",
    "delta.checkpointInterval": "25",
    "delta.deletedFileRetentionDuration": "interval 1 hours",
}
_REPEATING = ["trace_id", "kind", "name", "status", "model", "provider", "agent", "version", "role"]


@dataclass(frozen=True)
class File:
    """A data file, and the first and last ``seq`` in it."""

    path: Path
    size: int
    rows: int
    first: int
    last: int

    def logged(self) -> str:
        """Spell its statistics for the log."""
        bounds = {"minValues": {"seq": self.first}, "maxValues": {"seq": self.last}}
        return json.dumps({"numRecords": self.rows, "nullCount": {"seq": 0}, **bounds})


@dataclass(frozen=True)
class Version:
    """A table at one moment. Its number is -1 before the first write."""

    number: int
    files: tuple[File, ...] = ()

    @property
    def last_seq(self) -> int:
        """The highest row number, which only new rows raise."""
        return max((file.last for file in self.files), default=0)

    def paths(self, ranges: Ranges) -> list[Path]:
        """List the files that may hold rows in some ranges."""
        return [
            file.path
            for file in self.files
            if any(file.first <= last and file.last >= first for first, last in ranges)
        ]

    def scan(self, ranges: Ranges = ALL_ROWS) -> str | None:
        """Spell a scan of the rows in some ranges, or return None if there are none."""
        paths = self.paths(ranges)
        return f"from {parquet(paths)} where {within(ranges)}" if paths else None


def within(ranges: Ranges, column: str = "seq") -> str:
    """Spell a condition by which DuckDB skips the row groups outside some ranges."""
    return " or ".join(f"{column} between {first} and {last}" for first, last in ranges)


class Table:
    """One table of a workspace. Callers hold the workspace's lock to change it."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        self.schema = schema.append(pa.field("seq", pa.int64()))
        self._delta: DeltaTable | None = None
        self._version = Version(-1)
        self._refreshing = threading.Lock()
        self._next_vacuum = 0.0

    def current(self) -> Version:
        """Read the latest version from the log; the folder may also hold unfinished files."""
        with self._refreshing:
            if not self._exists():
                return self._version
            known = self._version.number
            newer = self._entry(known + 1).exists()
            # Entries before the last checkpoint may be gone, so their absence says nothing.
            if self._delta and self._checkpoint() <= known and self._entry(known).exists():
                if not newer:
                    return self._version
                with suppress(DeltaError, OSError):  # a writer may shorten the log meanwhile
                    self._delta.update_incremental()
                    return self._read(self._delta)
            return self._read(DeltaTable(self.path))

    def append(self, rows: pa.Table) -> None:
        """Add rows in one commit, which is on the disk when this returns."""
        if not rows.num_rows:
            return
        if not self._exists():
            self.path.mkdir(mode=0o700, exist_ok=True)
            DeltaTable.create(self.path, self.schema, configuration=_CONFIGURATION)
            flush(self._entry(0), self.path.parent)
        first = (self.current().number + 1) << SEQ_BITS
        rows = rows.append_column("seq", pa.array(first + np.arange(rows.num_rows)))
        self._commit([self._write([rows])])

    def compact(self) -> None:
        """Merge small files once there are enough of them to slow queries."""
        for least, most in pairwise(_SIZES):
            files = [file for file in self.current().files if least <= file.size < most]
            while len(files) >= _FILES_OF_A_SIZE:
                fitting = bisect_right(list(accumulate(file.size for file in files)), _MERGED_BYTES)
                merged, files = files[:fitting], files[fitting:]
                self._commit([self._write(self._row_groups(merged))], merged)
                self._tidy()

    def erase(self, rows: pa.Table) -> None:
        """Delete the rows with these ``seq``, and every file and log entry that held them."""
        if not self._exists():
            return
        doomed, rewritten = np.sort(rows["seq"].to_numpy()), {}
        for file in self.current().files:
            if len(own := doomed[(file.first <= doomed) & (doomed <= file.last)]):
                rewritten[file] = self._write(
                    _without(rows, own) for rows in self._row_groups([file])
                )
        if rewritten:
            self._commit([file for file in rewritten.values() if file.rows], list(rewritten))
        delta = DeltaTable(self.path)
        delta.alter.set_table_properties({_LOG_RETENTION: "interval 0 days"})
        delta.create_checkpoint()
        delta.cleanup_metadata()
        delta.alter.set_table_properties(_CONFIGURATION)
        # Unlike a vacuum, this also takes what a killed writer left half written.
        live = {file.path for file in self.current().files}
        for path in self.path.iterdir():
            if path.is_file() and path not in live:
                path.unlink()

    def _commit(self, added: Sequence[File], replaced: Sequence[File] = ()) -> None:
        """Log files that are written. deltalake's own writer does not wait for the disk."""
        now = time.time_ns() // 10**6
        changed = sum(file.rows for file in added) != sum(file.rows for file in replaced)
        actions: list[AddAction | RemoveAction] = [
            *(AddAction(new.path.name, new.size, {}, now, changed, new.logged()) for new in added),
            *(RemoveAction(old.path.name, changed, now, old.size) for old in replaced),
        ]
        with self._refreshing:
            assert self._delta
            self._delta.create_write_transaction(actions, "append", self._delta.schema())
            self._delta.update_incremental()
            files = {*self._version.files, *added}.difference(replaced)
            self._version = Version(self._delta.version(), _in_order(files))
        entry = self._entry(self._version.number)
        if (checkpoint := entry.with_suffix(".checkpoint.parquet")).exists():
            # Before the entries that it replaces go.
            flush(checkpoint, self.path / _LAST_CHECKPOINT)
        flush(entry, entry.parent)

    def _write(self, parts: Iterable[pa.Table]) -> File:
        path, numbers = self.path / f"part-{uuid.uuid4()}.parquet", []
        options = {"write_statistics": ["seq"], "use_dictionary": _REPEATING, "store_schema": False}
        try:
            with pq.ParquetWriter(path, self.schema, compression="zstd", **options) as writer:
                for part in filter(len, parts):
                    writer.write_table(part.select(self.schema.names).cast(self.schema), ROW_GROUP)
                    numbers += part["seq"].chunks
            flush(path, self.path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise
        seq = pa.chunked_array(numbers, pa.int64())
        return File(path, path.stat().st_size, len(seq), pc.min(seq).as_py(), pc.max(seq).as_py())

    def _row_groups(self, files: Sequence[File]) -> Iterator[pa.Table]:
        held = self.schema.empty_table()
        for file in files:
            for batch in pq.ParquetFile(file.path).iter_batches(ROW_GROUP, use_threads=False):
                held = pa.concat_tables([held, pa.table(batch).cast(self.schema)])
                if len(held) >= ROW_GROUP:
                    yield held[:ROW_GROUP]
                    held = held[ROW_GROUP:]
        if len(held):
            yield held

    def _tidy(self) -> None:
        """Delete merged files, though queries that are still running keep theirs for an hour."""
        if time.monotonic() >= self._next_vacuum:
            self._next_vacuum = time.monotonic() + _VACUUM_SECONDS
            delta = DeltaTable(self.path)
            if _CONFIGURATION.items() - delta.metadata().configuration.items():
                delta.alter.set_table_properties(_CONFIGURATION)
            delta.vacuum(1, enforce_retention_duration=False, dry_run=False, full=True)

    def _exists(self) -> bool:
        return self._delta is not None or any(self.path.glob("_delta_log/*.json"))

    def _entry(self, number: int) -> Path:
        return self.path / "_delta_log" / f"{number:020}.json"

    def _checkpoint(self) -> int:
        with suppress(FileNotFoundError, ValueError):
            return int(json.loads((self.path / _LAST_CHECKPOINT).read_bytes())["version"])
        return -1

    def _read(self, delta: DeltaTable) -> Version:
        files = (
            File(self.path / unquote(action["path"]), *(action[key] for key in _ACTION))
            for action in pa.table(delta.get_add_actions(flatten=True)).to_pylist()
            if action["num_records"]
        )
        self._delta, self._version = delta, Version(delta.version(), _in_order(files))
        return self._version


def _in_order(files: Iterable[File]) -> tuple[File, ...]:
    return tuple(sorted(files, key=lambda file: file.first))


def _without(rows: pa.Table, doomed: np.ndarray) -> pa.Table:
    """Search sorted numbers, where ``isin`` would hash them all again for each row group."""
    seq = rows["seq"].to_numpy()
    return rows.filter(doomed.take(doomed.searchsorted(seq), mode="clip") != seq)
