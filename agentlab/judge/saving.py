"""Keeping a check's function and tables where another process can use them, without pickle."""

import ast
import dis
import hashlib
import inspect
import json
import os
import re
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from agentlab.errors import AgentlabError
from agentlab.store.engine import literal, query
from agentlab.store.files import replace_file
from agentlab.store.folder import Store

FOLDER = "checks"


def save_function(store: Store, function: Callable[..., Any]) -> str:
    """Return "file.py:function" or "module:function", copying a notebook's function to a file."""
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        raise AgentlabError(f"function cannot be {function!r}; define it with def.")
    if home := _home(function):
        return f"{home.__name__ if home.__package__ else home.__file__}:{function.__name__}"
    parts: dict[str, str] = {}
    _gather(function.__name__, function, parts)
    source = "\n\n".join(["from __future__ import annotations", *parts.values()]) + "\n"
    return f"{_keep(store, source.encode(), '.py')}:{function.__name__}"


def save_table(store: Store, table: Any) -> str:
    """Return the path of a table's file, writing a redacted copy of a DataFrame."""
    if isinstance(table, str | os.PathLike):
        return str(Path(table).expanduser().resolve())
    sink = pa.BufferOutputStream()
    pq.write_table(_redacted(store, query("from given", given=table)), sink)
    return _keep(store, sink.getvalue().to_pybytes(), ".parquet")


def read_table(store: Store, place: str) -> pa.Table:
    """Read a CSV, JSON or Parquet file, with the pseudonyms that its values have in the traces."""
    table = query(f"from {literal(str(store.path / place))}")
    return table if Path(place).parent == Path(FOLDER) else _redacted(store, table)


def remove_unused(store: Store) -> None:
    """Delete the copies that no check uses any more."""
    checks = store.settings().checks.values()
    used = {place for c in checks for place in (c.function.rpartition(":")[0], *c.tables.values())}
    for file in (store.path / FOLDER).glob("saved-*"):
        if f"{FOLDER}/{file.name}" not in used:
            file.unlink()


def _redacted(store: Store, table: pa.Table) -> pa.Table:
    """Redact each text inside JSON, where its field's name counts as well as its shape."""
    redactor = store.redactor()
    for index, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_string(column.type):
            fields = [json.dumps({name: text}, ensure_ascii=False) for text in column.to_pylist()]
            rows = pa.arange(0, len(fields)).cast(pa.string())
            done = redactor.table(
                pa.table({"trace_id": rows, "output": pa.array(fields, pa.string())})
            )
            texts = [json.loads(field).popitem()[1] for field in done["output"].to_pylist()]
            table = table.set_column(index, name, pa.array(texts, pa.string()))
    return table


def _keep(store: Store, content: bytes, suffix: str) -> str:
    place = f"{FOLDER}/saved-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
    with store.writing():
        (store.path / FOLDER).mkdir(mode=0o700, exist_ok=True)
        if not (store.path / place).exists():
            replace_file(store.path / place, content)
    return place


def _home(value: Any) -> ModuleType | None:
    """Return the module that a function or class can be imported from."""
    module = sys.modules.get(getattr(value, "__module__", None) or "__main__")
    found = getattr(module, getattr(value, "__name__", ""), None) is value
    return module if found and module and module.__name__ != "__main__" else None


def _gather(name: str, value: Any, parts: dict[str, str]) -> None:
    """Spell a value as source, after whatever it refers to."""
    if name in parts:
        return
    if isinstance(value, ModuleType):
        parts[name] = f"import {value.__name__} as {name}"
    elif callable(value) and (home := _home(value)):
        parts[name] = f"from {home.__name__} import {value.__name__} as {name}"
    elif isinstance(value, FunctionType) and value.__name__ == name:
        parts[name] = ""  # it may call itself
        source = _source(value)
        outer = value.__globals__ | dict(inspect.getclosurevars(value).nonlocals)
        for used in sorted(_outer_names(compile(source, name, "exec")) & outer.keys()):
            _gather(used, outer[used], parts)
        del parts[name]
        parts[name] = source
    elif isinstance(value, re.Pattern):
        parts[name] = f"import re\n{name} = re.compile({value.pattern!r}, {value.flags})"
    else:
        parts[name] = f"{name} = {_constant(name, value)}"


def _source(function: FunctionType) -> str:
    try:
        return textwrap.dedent(inspect.getsource(function))
    except OSError:
        raise AgentlabError(
            f"The source of {function.__name__} cannot be read; define it in a file or a cell."
        ) from None


def _outer_names(code: CodeType) -> set[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {step.argval for step in dis.get_instructions(code) if step.opname in loads}
    return names.union(*(_outer_names(c) for c in code.co_consts if isinstance(c, CodeType)))


def _constant(name: str, value: Any) -> str:
    try:
        if type(ast.literal_eval(text := repr(value))) is type(value):
            return text
    except (ValueError, SyntaxError):
        pass
    raise AgentlabError(
        f"The function uses {name}, a {type(value).__name__} that cannot be saved with it; pass "
        f"data as tables={{{name!r}: ...}}, or move the function to a module."
    )
