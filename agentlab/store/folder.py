"""The folder of a workspace: its format, key, settings, tables, lock and audit trail."""

import getpass
import json
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import duckdb
import msgspec
import pyarrow as pa
from deltalake.exceptions import DeltaError
from filelock import BaseFileLock, FileLock

from agentlab import schema
from agentlab.errors import AgentlabError
from agentlab.loaders.redaction import Redactor
from agentlab.settings import Settings, check_settings, edit_settings, read_settings
from agentlab.store.delta import Table
from agentlab.store.engine import connect
from agentlab.store.files import replace_file
from agentlab.store.index import Index

FORMAT = 1

_MARKER = "workspace.json"
_OWN_NAMES = (
    "spans",
    "messages",
    "labels",
    "forgotten",
    "patterns",
    "cache",
    "reports",
    "key",
    "audit.jsonl",
)


def is_workspace(path: Path) -> bool:
    """Tell whether a folder is a workspace."""
    return (path / _MARKER).is_file()


class Store:
    """A workspace's folder, created if it is missing. Many processes may have it open."""

    def __init__(self, path: Path, changes: Mapping[str, Any] | None = None) -> None:
        self.path = path.expanduser().resolve()
        self.temporary = False
        self._name = secrets.token_hex(4)
        self.cluster: str | None = None  # a scheduler that stands for ``workers``, and is not saved
        self.spans = Table(self.path / "spans", schema.SPANS)
        self.messages = Table(self.path / "messages", schema.MESSAGES)
        self.labels = Table(self.path / "labels", schema.LABELS)
        self.forgotten = Table(self.path / "forgotten", pa.schema([("mark", pa.string())]))
        self.trace_ids = Index(self.spans, "trace_id")
        self.message_ids = Index(self.messages, "message_id")
        self.cache = self.path / "cache"
        self.patterns = self.path / "patterns"
        self.reports = self.path / "reports"
        # A workspace may share its folder with its user's files, so the name is not a common one.
        self.kept = self.path / "agentlab-state"
        self.models = self.kept / "models"
        self._settings_file = self.path / "agentlab.toml"
        self._lock = FileLock(self.path / ".lock", mode=0o600)
        self._job_locks: dict[str, BaseFileLock] = {}
        check_settings(changes or {})  # so that a bad setting creates nothing
        if not (self.path / "key").exists() or not is_workspace(self.path):
            self._create()
        self._check_format()
        if changes or not self._settings_file.exists():
            self.configure(changes or {})
        self.settings()
        self.key = bytes.fromhex((self.path / "key").read_text())
        self.cache.mkdir(mode=0o700, exist_ok=True)

    @cached_property
    def database(self) -> duckdb.DuckDBPyConnection:
        """The engine for queries. What it spills stays in this folder, where erasures reach it."""
        return connect(spill=self.cache / f"spill-{self._name}")

    @classmethod
    def make_temporary(cls, changes: Mapping[str, Any] | None = None) -> Self:
        """Create a store that is deleted when nothing refers to it, or at exit."""
        check_settings(changes or {})
        store = cls(Path(tempfile.mkdtemp(prefix="agentlab-")), changes)
        store.temporary = True
        weakref.finalize(store, shutil.rmtree, store.path, ignore_errors=True)
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return _on_worker, (self.path, self._name)

    def settings(self) -> Settings:
        """Read the settings afresh, so that an edit to the file counts at once."""
        saved = read_settings(self._settings_file) if self._settings_file.exists() else Settings()
        return msgspec.structs.replace(saved, workers=self.cluster) if self.cluster else saved

    def configure(self, changes: Mapping[str, Any]) -> None:
        """Save settings."""
        with self.writing():
            file = self._settings_file
            self.settings()
            text = file.read_text(encoding="utf-8-sig") if file.exists() else None
            replace_file(file, edit_settings(text, changes).encode())

    def redactor(self) -> Redactor:
        """Make the redactor that this workspace's key and settings define."""
        return Redactor(self.key, self.settings())

    def state(self) -> dict[str, Any]:
        """Read the format, the number of erasures so far, and whether one is unfinished."""
        try:
            return {"erasures": 0, **json.loads((self.path / _MARKER).read_bytes())}
        except (ValueError, TypeError, FileNotFoundError):
            raise AgentlabError(f"{self.path / _MARKER} is missing or damaged.") from None

    def set_state(self, **changes: Any) -> None:
        """Change the state. The caller holds the lock."""
        replace_file(self.path / _MARKER, json.dumps(self.state() | changes).encode())

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the workspace's one write lock, and put a failed write into plain words."""
        try:
            with self._lock:
                yield
        except (OSError, DeltaError) as error:
            cause = " ".join(str(error).split())
            raise AgentlabError(
                f"Could not write to {self.path} ({cause}); what was stored before is intact, "
                "so free some space or fix the folder's permissions, and repeat."
            ) from error

    def alone(self, job: str) -> BaseFileLock:
        """Return the lock of a long job that must not run twice at once, nor hold up loads."""
        return self._job_locks.setdefault(job, FileLock(self.path / f".{job}.lock", mode=0o600))

    def audit(self, action: str, **details: Any) -> None:
        """Record who did what. Details must hold no trace text."""
        entry = {"time": datetime.now(UTC).isoformat(), "user": _user(), "action": action}
        with self.writing():
            file = self.path / "audit.jsonl"
            file.touch(mode=0o600)
            with file.open("a", encoding="utf-8") as trail:
                trail.write(json.dumps(entry | details) + "\n")

    def spelled(self, path: Path) -> str:
        """Name a file for the audit trail. One inside this folder is named from here, so that an
        erasure finds it even after the folder has moved."""
        whole = path.resolve()
        return str(whole.relative_to(self.path) if whole.is_relative_to(self.path) else path)

    def reports_inside(self) -> list[Path]:
        """List the reports and exports that were written anywhere in this folder."""
        trail = self.path / "audit.jsonl"
        lines = trail.read_text(encoding="utf-8").splitlines() if trail.exists() else []
        files = []
        for line in lines:
            with suppress(ValueError):  # a full disk can cut a line short
                entry = json.loads(line)
                if entry["action"] in ("report", "export") and "file" in entry:
                    files.append(Path(entry["file"]))
        return [self.path / file for file in files if not file.is_absolute()]

    def _create(self) -> None:
        if set("[]|") & set(str(self.path)):
            raise AgentlabError(
                f"A workspace's path cannot hold [, ] or |, as {self.path} does; choose another."
            )
        if self.path.is_file():
            raise AgentlabError(f"{self.path} is a file, not a workspace; load it into one.")
        taken = [name for name in _OWN_NAMES if (self.path / name).exists()]
        if taken and not is_workspace(self.path):
            raise AgentlabError(
                f"{self.path} is not a workspace, and one made there would take over its "
                f"{taken[0]!r}; choose a new folder."
            )
        with self.writing():
            if not is_workspace(self.path):
                if {path.name for path in self.path.iterdir()} <= {".lock", "agentlab.toml"}:
                    self.path.chmod(0o700)
                replace_file(self.path / _MARKER, json.dumps({"format": FORMAT}).encode())
            if not (self.path / "key").exists():
                if self.spans.path.exists():
                    raise AgentlabError(
                        f"{self.path / 'key'} is missing, so new pseudonyms would not match the "
                        "stored ones; restore it from a backup."
                    )
                replace_file(self.path / "key", secrets.token_hex(32).encode())

    def _check_format(self) -> None:
        if (found := self.state().get("format")) != FORMAT:
            raise AgentlabError(
                f"{self.path} has workspace format {found} and this agentlab reads format "
                f"{FORMAT}; upgrade agentlab."
            )


@lru_cache(maxsize=1)
def _on_worker(path: Path, name: str) -> Store:
    """Open a store once for all the tasks that one sender's store of this name gives a worker."""
    if not is_workspace(path):
        raise AgentlabError(
            f"A worker has no workspace at {path}; keep it in a folder that every worker sees "
            "at that path."
        )
    return Store(path)


def _user() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under an id with no name
        return None
