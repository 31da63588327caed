"""Arrow tables as the DataFrames that users get."""

import pandas as pd
import pyarrow as pa


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Convert a table: maps become dicts, lists stay lists, and counts stay whole beside nulls."""
    frame = pd.DataFrame({i: _series(column) for i, column in enumerate(table.columns)}, copy=False)
    return frame.set_axis(table.column_names, axis="columns")


def _series(column: pa.ChunkedArray) -> pd.Series:
    kind = column.type
    if pa.types.is_map(kind) or pa.types.is_list(kind):
        return pd.Series(column.to_pylist(maps_as_pydicts="lossy"), dtype=object)
    if pa.types.is_decimal(kind):  # DuckDB's sums of integers, among others
        return _series(column.cast(pa.float64() if kind.scale else pa.int64()))
    gaps = pa.types.is_integer(kind) and column.null_count
    series: pd.Series = column.to_pandas(types_mapper=lambda _: pd.Int64Dtype() if gaps else None)
    return series
