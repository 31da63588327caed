"""DuckDB, set up the same way everywhere, and the few things that SQL text needs."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_WORD = re.compile(rb'"?(\w+|[,(.])')
_BEFORE_TABLE = frozenset(
    {"from", "join", ",", "(", ".", "table", "describe", "show", "summarize", "pivot", "unpivot"}
)
_STRING = re.compile(rb"'((?:[^']|'')*)'")


def connect(spill: Path | None = None) -> duckdb.DuckDBPyConnection:
    """Open an in-memory database that works in UTC, and spills only where it is told to."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": str(spill or ""),
        }
    )
    connection.execute("set global TimeZone = 'UTC'; set global parquet_metadata_cache = true")
    return connection


@cache
def _scratch() -> duckdb.DuckDBPyConnection:
    return connect()


def fetch(cursor: duckdb.DuckDBPyConnection, sql: str) -> pa.Table:
    """Run SQL on a thread of its own. Here, DuckDB would often miss a Ctrl-C."""

    def run() -> pa.Table:
        result = cursor.sql(sql)
        return pa.table({}) if result is None else result.to_arrow_table()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        try:
            return running.result()
        finally:
            while not running.done():
                cursor.interrupt()
                wait([running], 0.05)


def query(sql: str, /, **tables: Any) -> pa.Table:
    """Run SQL over Arrow tables or DataFrames, each under its keyword."""
    with _scratch().cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, table)
        return fetch(cursor, sql)


def to_table(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    """Make a table from rows."""
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def rows_of(ids: Any, table: pa.Table) -> NDArray[np.intp]:
    """Return the row of each id in a table with a ``trace_id``, or -1."""
    wanted = ids if isinstance(ids, pa.ChunkedArray) else pa.array(ids, pa.string())
    return np.asarray(pc.index_in(wanted, table["trace_id"]).fill_null(-1), np.intp)


def cause_of(error: Exception) -> str:
    """Put DuckDB's message on one line, without its quotation of our own SQL."""
    return " ".join(str(error).split("\n\nLINE")[0].split())


def literal(text: str) -> str:
    """Spell a text as a SQL string."""
    return "'" + text.replace("'", "''") + "'"


def parquet(paths: Iterable[Path]) -> str:
    """Spell a scan of exactly these files, whatever characters their folders' names hold."""
    names = ", ".join(literal(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{names}], union_by_name = true, hive_partitioning = false)"


def names_in(sql: str) -> list[str]:
    """Return the words and marks of SQL text, in lower case, without its strings and comments."""
    kinds = (duckdb.token_type.identifier, duckdb.token_type.keyword, duckdb.token_type.operator)
    return [word.lower() for word in _tokens(sql, kinds, _WORD)]


def tables_in(sql: str) -> set[str]:
    """Return the words of SQL text that stand where a table's name can."""
    return {word for before, word in pairwise(names_in(sql)) if before in _BEFORE_TABLE}


def strings_in(sql: str) -> set[str]:
    """Return the values of the string literals in SQL text."""
    kinds = (duckdb.token_type.string_const,)
    return {text.replace("''", "'") for text in _tokens(sql, kinds, _STRING)}


def _tokens(sql: str, kinds: tuple[object, ...], shape: re.Pattern[bytes]) -> Iterator[str]:
    encoded = sql.encode()  # the tokenizer counts bytes
    for offset, kind in duckdb.tokenize(sql):
        if kind in kinds and (match := shape.match(encoded, offset)):
            yield match[1].decode()
