"""Writing files so that a reader sees the old content or the new, never a part."""

import os
import tempfile
from pathlib import Path

import pyarrow as pa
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
