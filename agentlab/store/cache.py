"""Derived tables on disk, each filed under everything that it depends on."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from agentlab.store.engine import parquet
from agentlab.store.files import read_rows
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

    def put(
        self, name: str, key: str, seq: int, parts: Iterable[Tables], mapped: bool = False
    ) -> Path:
        """Store a result that arrives in parts. It appears whole or not at all."""
        self._store.cache.mkdir(mode=0o700, exist_ok=True)
        folder = self.path / name
        folder.mkdir(parents=True, exist_ok=True)
        target = folder / f"{key}-{seq}"
        draft = Path(tempfile.mkdtemp(dir=folder, prefix="."))
        try:
            _write(draft, parts, mapped)
            try:
                draft.rename(target)
            except OSError:
                if not target.exists():  # otherwise another process made the same result
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            if self._store.state()["erasures"] != self.erasures:
                shutil.rmtree(self.path, ignore_errors=True)  # made from rows now erased
        others = sorted(set(folder.glob("[!.]*")) - {target}, key=os.path.getmtime, reverse=True)
        for old in others[0 if mapped else _KEPT - 1 :]:
            shutil.rmtree(old, ignore_errors=True)
        return target


class Layers(Mapping[str, pa.Table]):
    """A stored result, whose tables are read when they are first asked for.

    One with rows for each trace may have a second layer, of the traces that were redone since its
    base was made. A query on a live workspace thus writes only that small part.
    """

    def __init__(self, base: Path, recent: Path | None = None) -> None:
        self._files = {path.stem: path for path in base.iterdir() if path.stem != REDONE}
        self._recent = recent
        self._tables: dict[str, pa.Table] = {}

    def __getitem__(self, name: str) -> pa.Table:
        if name not in self._tables:
            self._tables[name] = self.read(name)
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def read(
        self, name: str, columns: Sequence[str] | None = None, ids: pa.Array | None = None
    ) -> pa.Table:
        """Read a table, or only some columns or some traces' rows, and keep no copy."""
        wanted = None if ids is None else pc.field("trace_id").isin(ids)
        if self._recent is None:
            return _read(self._files[name], columns, wanted)
        valid = ~pc.field("trace_id").isin(self.redone()[0])
        older = _read(self._files[name], columns, valid if wanted is None else wanted & valid)
        newer = _read(self._recent / f"{name}.parquet", columns, wanted)
        return pa.concat_tables([older, newer.cast(older.schema)])

    def scan(self, name: str) -> str:
        """Spell a table for the ``from`` of a query, which then reads only what it needs."""
        base = parquet([self._files[name]])
        if self._recent is None:
            return base
        redone, newer = (parquet([self._recent / f"{one}.parquet"]) for one in (REDONE, name))
        return (
            f"(from {base} base anti join {redone} redone using (trace_id) "
            f"union all by name from {newer})"
        )

    def scans(self) -> dict[str, str]:
        """Spell a scan of each table."""
        return {name: self.scan(name) for name in self}

    def redone(self) -> pa.Table:
        """Return the ``trace_id`` of the traces whose rows in the base are out of date."""
        assert self._recent
        return _read(self._recent / f"{REDONE}.parquet")


def _read(
    path: Path, columns: Sequence[str] | None = None, wanted: pc.Expression | None = None
) -> pa.Table:
    if path.suffix == ".arrow":
        table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
        return (table if wanted is None else table.filter(wanted)).select(
            columns or table.schema.names
        )
    with pq.ParquetFile(path) as file:
        if wanted is None:
            return file.read(columns)
        return read_rows(
            file,
            pa.schema(map(file.schema_arrow.field, columns or file.schema_arrow.names)),
            wanted,
        )


def read_tables(folder: Path) -> dict[str, pa.Table]:
    """Read a stored result."""
    return dict(Layers(folder))


def _write(folder: Path, parts: Iterable[Tables], mapped: bool) -> None:
    with ExitStack() as stack:
        writers: dict[str, tuple[pa.Schema, Any]] = {}
        for part in parts:
            for name, table in part.items():
                if name not in writers:
                    writer = _writer(folder, name, table.schema, mapped)
                    writers[name] = table.schema, stack.enter_context(writer)
                schema, writer = writers[name]
                writer.write_table(table.cast(schema), None if mapped else _ROW_GROUP)


def _writer(folder: Path, name: str, schema: pa.Schema, mapped: bool) -> Any:
    if mapped:
        return pa.ipc.new_stream(str(folder / f"{name}.arrow"), schema)
    return pq.ParquetWriter(
        folder / f"{name}.parquet",
        schema,
        compression="zstd",
        bloom_filter_options=_FIND_ONE_TRACE if name == "traces" else None,
    )
