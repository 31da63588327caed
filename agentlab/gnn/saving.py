"""A trained model as plain arrays and JSON, and the one that a workspace keeps."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.errors import AgentlabError
from agentlab.features.consensus import Indices
from agentlab.features.encoder import text_hashes
from agentlab.gnn.card import Card
from agentlab.store.files import replace_file
from agentlab.store.folder import Store

#: Rises whenever a field or a layer changes, since older weights then mean something else.
DESIGN = 1
#: What a model says of steps. It is here so that a workspace with no model needs no torch.
STEPS_TO_INSPECT = pa.schema(
    [
        *((name, pa.string()) for name in ("trace_id", "step_id", "signal")),
        ("strength", pa.float64()),
        ("reason", pa.string()),
    ]
)


class About(msgspec.Struct, frozen=True):
    """What a model needs of a workspace, and its card."""

    card: Card
    fields: dict[str, int]
    connected: bool
    encoder: str
    erasures: int
    design: int = DESIGN


@dataclass(frozen=True, eq=False)
class Trained:
    """A model. ``arrays`` has the weights, and each run that it learnt from by a keyed hash."""

    about: About
    arrays: dict[str, NDArray[Any]]

    @cached_property
    def identity(self) -> str:
        """A hash of all that decides its results."""
        card = self.about.card
        digest = hashlib.sha256(msgspec.json.encode([card.weights, card.bias, card.fault]))
        for name in sorted(self.arrays):
            digest.update(self.arrays[name].tobytes())
        return digest.hexdigest()[:16]

    def under(self, prefix: str) -> dict[str, NDArray[Any]]:
        """Return the arrays of one part."""
        names = (name for name in self.arrays if name.startswith(f"{prefix}/"))
        return {name.removeprefix(f"{prefix}/"): self.arrays[name] for name in names}

    def taught(self, store: Store, ids: pa.ChunkedArray) -> tuple[Indices, NDArray[Any]]:
        """Return each run's fold and the target that it was taught, or -1 and NaN."""
        known, marks = self.arrays["taught/marks"], marks_of(store, ids)
        order = np.argsort(known)
        rows = order[np.searchsorted(known, marks, sorter=order).clip(max=len(known) - 1)]
        found, taught = known[rows] == marks, self.under("taught")
        return np.where(found, taught["fold"][rows], -1), np.where(found, taught["y"][rows], np.nan)


def marks_of(store: Store, ids: pa.ChunkedArray) -> NDArray[np.uint64]:
    """Hash ids so that those of another workspace never match."""
    salt = hashlib.blake2b(b"taught", key=store.key).hexdigest()[:16]
    return text_hashes([salt + trace_id for trace_id in ids.to_pylist()])


def save(store: Store, model: Trained) -> None:
    """Keep a model in place of the workspace's last."""
    from safetensors.numpy import save as pack

    content = pack(model.arrays, {"about": msgspec.json.encode(model.about).decode()})
    with store.writing():
        if store.state()["erasures"] != model.about.erasures:
            raise AgentlabError("Traces were erased since this model read them; train it again.")
        store.models.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(_file(store), content)
        store.audit("train", target=model.about.card.target, traces=model.about.card.runs)


def discard(store: Store) -> None:
    """Delete the workspace's model, if it has one."""
    with store.writing():
        _file(store).unlink(missing_ok=True)


def saved(store: Store) -> Trained | None:
    """Return the workspace's model, if it has one."""
    file = _file(store)
    return _read(file, (stat := file.stat()).st_ino, stat.st_mtime_ns) if file.exists() else None


def _file(store: Store) -> Path:
    return store.models / "active.safetensors"


@lru_cache(maxsize=1)
def _read(file: Path, *version: int) -> Trained:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(file, "numpy") as stored:
            about = msgspec.json.decode(stored.metadata()["about"], type=About)
            return Trained(about, {name: stored.get_tensor(name) for name in stored.keys()})  # noqa: SIM118
    except (SafetensorError, msgspec.DecodeError) as error:
        raise AgentlabError(f"The model {file} is damaged ({error}); train again.") from None
