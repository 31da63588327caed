"""Derived tables on disk, each filed under everything that it depends on."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agentlab.store.engine import parquet
from agentlab.store.folder import Store

#: A result: one or more tables, by name.
Tables = Mapping[str, pa.Table]

#: The table that lists the traces of a recent layer.
REDONE = "redone traces"

_KEPT = 4
_ROW_GROUP = 16384
_FIND_ONE_TRACE = {"trace_id": {"ndv": _ROW_GROUP, "fpp": 0.001}}


@cache
def _code_version(code: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(code.rglob("*.py")) if code.is_dir() else [code]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def fingerprint(*parts: object, code: Path = Path(__file__).parents[1]) -> str:
    """Hash JSON-like values, together with the source of this package or of one module."""
    encoded = msgspec.json.encode([_code_version(code), *parts], order="deterministic")
    return hashlib.sha256(encoded).hexdigest()[:20]


class Cache:
    """The results made since the last erasure, as ``<name>/<key>-<seq>/<table>.parquet``."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.erasures = store.state()["erasures"]
        self.path = store.cache / str(self.erasures)

    def newest(self, name: str, key: str, seq: int) -> tuple[Path | None, int]:
        """Find the result that covers most of the rows up to ``seq``, and how far it reaches."""
        found = {int(path.name.split("-")[1]): path for path in self.path.glob(f"{name}/{key}-*")}
        best = max((reach for reach in found if reach <= seq), default=-1)
        return found.get(best), best

    def put(self, name: str, key: str, seq: int, parts: Iterable[Tables]) -> Path:
        """Store a result that arrives in parts. It appears whole or not at all."""
        self._store.cache.mkdir(mode=0o700, exist_ok=True)
        folder = self.path / name
        folder.mkdir(parents=True, exist_ok=True)
        target = folder / f"{key}-{seq}"
        draft = Path(tempfile.mkdtemp(dir=folder, prefix="."))
        try:
            _write(draft, parts)
            try:
                draft.rename(target)
            except OSError:
                if not target.exists():  # otherwise another process made the same result
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if self._store.state()["erasures"] != self.erasures:
                shutil.rmtree(self.path, ignore_errors=True)  # made from rows now erased
        for old in sorted(folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            shutil.rmtree(old, ignore_errors=True)
        return target


class Layers(NamedTuple):
    """A result with rows for each trace: a base, and the traces that were redone since.

    A query on a live workspace thus writes only the small second part.
    """

    base: Path
    recent: Path | None = None

    def redone(self) -> pa.Table:
        """Return the ``trace_id`` of the traces whose rows in the base are out of date."""
        assert self.recent
        return pq.ParquetFile(self.recent / f"{REDONE}.parquet").read()

    def scans(self) -> dict[str, str]:
        """Spell a scan of each table."""
        scans = {path.stem: parquet([path]) for path in self.base.iterdir() if path.stem != REDONE}
        if self.recent is None:
            return scans
        newer = {path.stem: parquet([path]) for path in self.recent.iterdir()}
        return {
            name: f"(from {scan} base anti join {newer[REDONE]} redone using (trace_id) "
            f"union all by name from {newer[name]})"
            for name, scan in scans.items()
        }

    def read(self) -> dict[str, pa.Table]:
        """Read each table."""
        tables = read_tables(self.base)
        if self.recent is not None:
            newer = read_tables(self.recent)
            for name, table in tables.items():
                stale = pc.is_in(table["trace_id"], newer[REDONE]["trace_id"])
                parts = [table.filter(pc.invert(stale)), newer[name].cast(table.schema)]
                tables[name] = pa.concat_tables(parts)
        return tables


def read_tables(folder: Path) -> dict[str, pa.Table]:
    """Read a stored result."""
    files = [path for path in folder.iterdir() if path.suffix == ".parquet"]
    return {path.stem: pq.ParquetFile(path).read() for path in files}


def _write(folder: Path, parts: Iterable[Tables]) -> None:
    with ExitStack() as stack:
        writers: dict[str, pq.ParquetWriter] = {}
        for part in parts:
            for name, table in part.items():
                if name not in writers:
                    writer = pq.ParquetWriter(
                        folder / f"{name}.parquet",
                        table.schema,
                        compression="zstd",
                        bloom_filter_options=_FIND_ONE_TRACE if name == "traces" else None,
                    )
                    writers[name] = stack.enter_context(writer)
                writers[name].write_table(table.cast(writers[name].schema), _ROW_GROUP)
