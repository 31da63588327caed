"""Arrow tables as the DataFrames that users get."""

from itertools import pairwise
from typing import Any

import pandas as pd
import pyarrow as pa

from agentlab.loaders.workers import no_collection


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert a table: maps become dicts, lists stay lists, and counts stay whole beside nulls."""
    with no_collection():
        columns = {i: _series(column) for i, column in enumerate(table.columns)}
    return pd.DataFrame(columns, copy=False).set_axis(table.column_names, axis="columns")


def _series(column: pa.ChunkedArray) -> pd.Series:
    kind = column.type
    if pa.types.is_map(kind) or pa.types.is_list(kind):
        return pd.Series([row for chunk in column.chunks for row in _values(chunk)], dtype=object)
    if pa.types.is_decimal(kind):  # DuckDB's sums of integers, among others
        return _series(column.cast(pa.float64() if kind.scale else pa.int64()))
    gaps = pa.types.is_integer(kind) and column.null_count
    series: pd.Series = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype() if gaps else None)
    return series


def _values(array: pa.Array) -> list[Any]:
    """Do what ``to_pylist`` does, a level at a time, which is several times faster."""
    kind = array.type
    rows: list[Any]
    if pa.types.is_struct(kind):
        names, fields = kind.names, map(_values, array.flatten())
        rows = [dict(zip(names, row, strict=True)) for row in zip(*fields, strict=True)]
    elif pa.types.is_map(kind) or pa.types.is_list(kind):
        offsets = array.offsets.to_numpy()
        inner = array.values[offsets[0] : offsets[-1]]
        spans = pairwise((offsets - offsets[0]).tolist())
        if pa.types.is_map(kind):
            pairs = list(zip(*map(_values, inner.flatten()), strict=True))
            rows = [dict(pairs[start:end]) for start, end in spans]
        else:
            items = _values(inner)
            rows = [items[start:end] for start, end in spans]
    elif pa.types.is_string(kind) or (pa.types.is_integer(kind) and not array.null_count):
        return list(array.to_numpy(zero_copy_only=False).tolist())
    else:
        return list(array.to_pylist())
    present = array.is_valid().to_numpy(zero_copy_only=False).tolist()
    return [row if there else None for row, there in zip(rows, present, strict=True)]
