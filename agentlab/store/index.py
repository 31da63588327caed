"""Which ids a table already has, so that a small write need not read all of a large table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from agentlab.store.delta import Table

_Numbers = NDArray[np.int64]


class Index:
    """The ids in one column of each file, as 8 bytes each in memory. Files never change."""

    def __init__(self, table: Table, column: str) -> None:
        self._table, self._column = table, column
        self._by_file: dict[Path, _Numbers] = {}

    def has(self, ids: pa.ChunkedArray) -> NDArray[np.bool_]:
        """Tell which of some ids, which are numbers, are stored."""
        found = np.zeros(len(ids), bool)
        for _, hits in self._hits(_numbers(ids)):
            found |= hits
        return found

    def rows(self, ids: pa.Array, columns: list[str]) -> Iterator[pa.Table]:
        """Yield some columns of the rows that have these ids."""
        for path, hits in self._hits(_numbers(ids)):
            if hits.any():
                rows = self._read(path, columns)
                yield rows.filter(pc.is_in(rows[self._column], ids.filter(hits)))

    def refresh(self) -> None:
        """Read the files that are new, and drop those that are gone."""
        paths = (file.path for file in self._table.current().files)
        self._by_file = {path: self._ids_in(path) for path in paths}

    def _hits(self, wanted: _Numbers) -> Iterator[tuple[Path, NDArray[np.bool_]]]:
        self.refresh()
        for path, ids in self._by_file.items():
            yield path, ids.take(ids.searchsorted(wanted), mode="clip") == wanted

    def _ids_in(self, path: Path) -> _Numbers:
        if (ids := self._by_file.get(path)) is None:
            ids = np.sort(_numbers(pc.unique(self._read(path, [self._column])[0])))
        return ids

    def _read(self, path: Path, columns: list[str]) -> pa.Table:
        rows = pq.ParquetFile(path).read(columns, use_threads=False)
        return rows.cast(pa.schema(map(self._table.schema.field, columns)))


def _numbers(ids: pa.Array) -> _Numbers:
    """A number is its own hash. Texts that collide only cost the reading of a file."""
    if pa.types.is_integer(ids.type):
        return np.asarray(ids)
    return np.fromiter(map(hash, ids.to_pylist()), np.int64, len(ids))
