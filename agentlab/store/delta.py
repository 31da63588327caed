"""An append-only Delta table whose rows are numbered in the order they were stored."""

import threading
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from deltalake import ColumnProperties, DeltaTable, WriterProperties, write_deltalake

from agentlab.store.engine import parquet

ROW_GROUP = 4096
#: A row's ``seq`` is the version that added it, shifted by this many bits, plus its offset.
SEQ_BITS = 32
ALL_ROWS = (0, 2**63 - 1)

_SMALL_FILE = 4 << 20
_SMALL_FILES_ALLOWED = 32
_ACTION = ("size_bytes", "num_records", "min.seq", "max.seq")
_LOG_RETENTION = "delta.logRetentionDuration"
# Statistics copy values into the log and the footers, so only the row number has any.
_CONFIGURATION = {"delta.dataSkippingStatsColumns": "seq"}
_WRITER = WriterProperties(
    compression="ZSTD",
    compression_level=1,
    max_row_group_size=ROW_GROUP,
    default_column_properties=ColumnProperties(statistics_enabled="NONE"),
    column_properties={"seq": ColumnProperties(False, statistics_enabled="CHUNK")},
)


@dataclass(frozen=True)
class File:
    """A data file, and the first and last ``seq`` in it."""

    path: Path
    size: int
    rows: int
    first: int
    last: int


@dataclass(frozen=True)
class Version:
    """A table at one moment. Its number is -1 before the first write."""

    number: int
    files: tuple[File, ...] = ()

    @property
    def last_seq(self) -> int:
        """The highest row number, which only new rows raise."""
        return max((file.last for file in self.files), default=0)

    def scan(self, span: tuple[int, int] = ALL_ROWS) -> str | None:
        """Spell a scan of the rows in a range of ``seq``, or return None if there are none."""
        first, last = span
        paths = [file.path for file in self.files if file.first <= last and file.last >= first]
        return f"from {parquet(paths)} where seq between {first} and {last}" if paths else None


class Table:
    """One table of a workspace. Callers hold the workspace's lock to change it."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self.path = path
        self.schema = schema.append(pa.field("seq", pa.int64()))
        self._delta: DeltaTable | None = None
        self._version = Version(-1)
        self._refreshing = threading.Lock()

    def current(self) -> Version:
        """Read the latest version from the log; the folder may also hold unfinished files."""
        with self._refreshing:
            if not self._exists():
                return self._version
            if self._delta is None or not self._commit(self._delta.version()).exists():
                self._delta = DeltaTable(self.path)  # an erasure shortens the log
            self._delta.update_incremental()
            if self._delta.version() != self._version.number:
                self._version = Version(self._delta.version(), self._files(self._delta))
            return self._version

    def append(self, rows: pa.Table) -> None:
        """Add rows in one commit."""
        if not rows.num_rows:
            return
        if not self._exists():
            self.path.mkdir(mode=0o700, exist_ok=True)
            DeltaTable.create(self.path, self.schema, configuration=_CONFIGURATION)
        first = (self.current().number + 1) << SEQ_BITS
        rows = rows.append_column("seq", pa.array(first + np.arange(rows.num_rows)))
        rows = rows.select(self.schema.names).cast(self.schema)
        write_deltalake(self._delta or self.path, rows, mode="append", writer_properties=_WRITER)

    def compact(self) -> None:
        """Merge small files once there are enough of them to slow queries."""
        if sum(file.size < _SMALL_FILE for file in self.current().files) > _SMALL_FILES_ALLOWED:
            delta = DeltaTable(self.path)
            delta.optimize.compact(target_size=8 * _SMALL_FILE, writer_properties=_WRITER)
            # Queries that are still running keep their files for an hour.
            delta.vacuum(1, enforce_retention_duration=False, dry_run=False, full=True)

    def erase(self, rows: pa.Table) -> None:
        """Delete the rows with these ``seq``, and every file and log entry that held them."""
        if not self._exists():
            return
        delta = DeltaTable(self.path)
        if rows.num_rows:
            merge = delta.merge(
                rows.select(["seq"]), "t.seq = s.seq", "s", "t", writer_properties=_WRITER
            )
            merge.when_matched_delete().execute()
        delta.alter.set_table_properties({_LOG_RETENTION: "interval 0 days"})
        delta.create_checkpoint()
        delta.cleanup_metadata()
        delta.alter.set_table_properties({_LOG_RETENTION: "interval 30 days"})
        # Unlike a vacuum, this also takes what a killed writer left half written.
        live = {file.path for file in self.current().files}
        for path in self.path.iterdir():
            if path.is_file() and path not in live:
                path.unlink()

    def _exists(self) -> bool:
        return self._delta is not None or any(self.path.glob("_delta_log/*.json"))

    def _commit(self, number: int) -> Path:
        return self.path / "_delta_log" / f"{number:020}.json"

    def _files(self, delta: DeltaTable) -> tuple[File, ...]:
        actions = pa.table(delta.get_add_actions(flatten=True)).to_pylist()
        files = [
            File(self.path / unquote(action["path"]), *(action[key] for key in _ACTION))
            for action in actions
            if action["num_records"]
        ]
        return tuple(sorted(files, key=lambda file: file.first))
