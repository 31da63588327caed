"""From what the user names to the files or records that it stands for."""

import glob
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.errors import AgentlabError


class Sources(NamedTuple):
    """Files, or else one DataFrame or iterable of records. ``name`` is for messages."""

    name: str
    files: list[Path]
    frame: Any = None
    records: Iterable[Any] | None = None
    single: bool = True


def resolve(source: Any) -> Sources:
    """Work out what to read, and refuse what does not exist before anything is loaded."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        return Sources(str(source), _files(source), single=path.is_file())
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return Sources("<DataFrame>", [], frame=source)
    if isinstance(source, Mapping):
        source = [source]
    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "read"):
        raise AgentlabError(
            f"source must be a file, folder, glob, DataFrame or iterable of dicts, "
            f"not {type(source).__name__}."
        )
    items = iter(source)
    head = list(itertools.islice(items, 1))
    if not head or not isinstance(head[0], str | os.PathLike):
        return Sources("<records>", [], records=itertools.chain(head, items))
    files = list(dict.fromkeys(file for item in (*head, *items) for file in _files(item)))
    return Sources("the files given", files, single=len(files) == 1)


def _files(source: Any) -> list[Path]:
    if not isinstance(source, str | os.PathLike) or not str(source).strip():
        raise AgentlabError("source holds something that is not a path; pass paths or dicts.")
    path = Path(source).expanduser()
    if re.match(r"\s*[\w+]{2,}:/", str(source)) and not os.path.exists(path):  # noqa: PTH110
        # It is not quoted, since it may hold a password.
        raise AgentlabError(
            "The only URL that can be loaded is clickhouse://..., as text by itself."
        )
    if os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long
        matches = [path]
    elif glob.has_magic(str(path)):
        matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    else:
        raise AgentlabError(f"{str(source)[:200]} does not exist; check the path.")
    files = list(dict.fromkeys(file for match in matches for file in _walk(match)))
    if not files and (path / "agentlab.toml").is_file():
        raise AgentlabError(f"{source} is a workspace; open it with Workspace({str(source)!r}).")
    if not files:
        raise AgentlabError(f"There are no files in {source}; check the path.")
    return files


def _walk(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for folder, folders, names in os.walk(path):
        if "agentlab.toml" in names:  # a workspace kept beside the exports is not one of them
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        yield from (file for file in files if not file.is_fifo())
