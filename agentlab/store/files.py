"""Writing files so that a reader never sees a part of one, and reading parts of Parquet files."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


def replace_file(path: Path, content: bytes) -> None:
    """Write a file that only its owner can read, in place of any that is there."""
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def flush(*paths: Path) -> None:
    """Wait until files, or the names in folders, are on the disk."""
    for path in paths:
        handle = os.open(path, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def replace_table(path: Path, table: pa.Table, compression: str = "snappy") -> None:
    """Write a table as Parquet, in place of any file that is there."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression=compression)
    replace_file(path, sink.getvalue().to_pybytes())


def read_rows(file: pq.ParquetFile, schema: pa.Schema, wanted: pc.Expression) -> pa.Table:
    """Read the rows that meet a condition on ``trace_id``, skipping the row groups with none."""
    ids = file.read(["trace_id"])[0].cast(pa.string())
    mask = np.zeros(len(ids), bool)
    mask[
        pa.table({"trace_id": ids, "n": pa.arange(0, len(ids))}).filter(wanted)["n"].to_numpy()
    ] = True
    sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    parts = []
    for group, own in enumerate(np.split(mask, np.cumsum(sizes)[:-1])):
        if own.any():
            rows = file.read_row_group(group, schema.names).cast(schema)
            parts.append(rows if own.all() else rows.filter(own))
    return pa.concat_tables(parts or [schema.empty_table()])
