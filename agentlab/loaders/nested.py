"""A walk over every text in an Arrow table, however it is nested."""

from collections.abc import Callable
from operator import is_
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


class Texts(NamedTuple):
    """All the texts at one place in a table's schema."""

    path: str  # such as "input", "calls.id" or "tags.key"
    values: pa.Array
    rows: NDArray[np.intp]  # the table row of each value
    keys: pa.Array | None = None  # for the values of a map, their keys


#: Returns the new value of each text that changes, by its index.
Edit = Callable[[Texts], dict[int, str]]


def edit_texts(table: pa.Table, edit: Edit) -> pa.Table:
    """Return a table with edits made to its texts."""
    rows = np.arange(len(table))
    columns = table.columns
    for index, (name, column) in enumerate(zip(table.column_names, columns, strict=True)):
        if column.null_count < len(rows) and not pa.types.is_primitive(column.type):
            columns[index] = _edited(Texts(name, whole(column), rows), edit)
    return pa.Table.from_arrays(columns, schema=table.schema)


def whole(column: pa.ChunkedArray) -> pa.Array:
    """Make one array. Concatenating also drops a slice's offset, which nested arrays ignore."""
    is_flat = column.num_chunks == 1 and not column.type.num_fields and not column.chunk(0).offset
    return (
        column.chunk(0) if is_flat else pa.concat_arrays([*column.chunks, pa.nulls(0, column.type)])
    )


def _edited(texts: Texts, edit: Edit) -> pa.Array:
    path, array, rows, _ = texts
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        return _changed(array, edit(texts) if array.null_count < len(array) else {})
    if pa.types.is_struct(array.type):
        before = array.flatten()
        members = [
            _edited(Texts(f"{path}.{field.name}", member, rows), edit)
            for field, member in zip(array.type, before, strict=True)
        ]
        if all(map(is_, members, before)):
            return array
        return pa.StructArray.from_arrays(members, fields=list(array.type), mask=array.is_null())
    if not isinstance(array, pa.ListArray | pa.LargeListArray):
        return array
    rows = np.repeat(rows, np.diff(array.offsets.to_numpy()))
    if pa.types.is_map(array.type):
        parts = [Texts(f"{path}.key", array.keys, rows), Texts(path, array.items, rows, array.keys)]
    else:
        parts = [Texts(path, array.values, rows)]
    children = [_edited(part, edit) for part in parts]
    if all(child is part.values for child, part in zip(children, parts, strict=True)):
        return array
    return type(array).from_arrays(array.offsets, *children, type=array.type, mask=array.is_null())


def _changed(array: pa.Array, changes: dict[int, str]) -> pa.Array:
    if not changes:
        return array
    mask = np.zeros(len(array), dtype=bool)
    mask[list(changes)] = True
    values = pa.array([changes[index] for index in sorted(changes)], array.type)
    return pc.replace_with_mask(array, pa.array(mask), values)


def distinct(array: pa.Array) -> tuple[pa.Array, NDArray[np.intp]]:
    """Return an array's distinct values, and each element's index among them (-1 for null)."""
    encoded = array.dictionary_encode()
    return encoded.dictionary, encoded.indices.fill_null(-1).to_numpy()
