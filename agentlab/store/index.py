"""Where a table has each id, so that finding a few need not read all of a large table."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from agentlab.store.delta import Table

_Numbers = NDArray[np.int64]


class _Entries(NamedTuple):
    """The ids of one file, in order, each with a row group that has it."""

    ids: _Numbers
    groups: NDArray[np.int32]

    def has(self, wanted: _Numbers) -> NDArray[np.bool_]:
        return np.asarray(self.ids.take(self.ids.searchsorted(wanted), mode="clip") == wanted)

    def groups_of(self, present: _Numbers) -> list[int]:
        """List the row groups from each id's first to its last."""
        first = self.groups[self.ids.searchsorted(present)]
        last = self.groups[self.ids.searchsorted(present, "right") - 1]
        reaches = set(zip(first.tolist(), last.tolist(), strict=True))
        return sorted({group for start, end in reaches for group in range(start, end + 1)})


class Index:
    """The ids in one column of a table, as 12 bytes each in memory. Its files never change."""

    def __init__(self, table: Table, column: str) -> None:
        self._table, self._column = table, column
        self._by_file: dict[Path, _Entries] = {}

    def has(self, ids: pa.ChunkedArray) -> NDArray[np.bool_]:
        """Tell which of some ids, which are numbers, are stored."""
        found, wanted = np.zeros(len(ids), bool), _numbers(ids)
        for entries in self.refresh().values():
            found |= entries.has(wanted)
        return found

    def rows(self, ids: pa.ChunkedArray, columns: list[str]) -> pa.Table:
        """Return some columns of the rows that have these ids."""
        ids = pc.unique(ids).drop_null()
        kept = pa.schema(map(self._table.schema.field, columns))
        return pa.concat_tables([kept.empty_table(), *self._rows(ids, kept)])

    def refresh(self) -> dict[Path, _Entries]:
        """Read the files that are new, and drop those that are gone."""
        known, paths = self._by_file, (file.path for file in self._table.current().files)
        self._by_file = known = {path: known.get(path) or self._read(path) for path in paths}
        return known

    def _rows(self, ids: pa.Array, kept: pa.Schema) -> Iterator[pa.Table]:
        wanted = _numbers(ids)
        for path, entries in self.refresh().items():
            if (hits := entries.has(wanted)).any():
                groups = entries.groups_of(wanted[hits])
                rows = pq.ParquetFile(path).read_row_groups(groups, kept.names, use_threads=False)
                rows = rows.cast(kept)
                yield rows.filter(pc.is_in(rows[self._column], ids.filter(hits)))

    def _read(self, path: Path) -> _Entries:
        file, kind = pq.ParquetFile(path), self._table.schema.field(self._column).type
        parts = [
            _numbers(file.read_row_group(group, [self._column], False)[0].cast(kind).unique())
            for group in range(file.num_row_groups)
        ]
        groups = np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))
        order = (ids := np.concatenate(parts)).argsort(kind="stable")
        return _Entries(ids[order], groups[order])


def _numbers(ids: pa.Array) -> _Numbers:
    """A number is its own hash. Texts that collide only cost the reading of a row group."""
    if pa.types.is_integer(ids.type):
        return np.asarray(ids)
    return np.fromiter(map(hash, ids.to_pylist()), np.int64, len(ids))
