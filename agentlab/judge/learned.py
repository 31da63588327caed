"""A model's view of a workspace, and whether the workspace's own model can be trusted."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.errors import AgentlabError
from agentlab.features.consensus import Indices
from agentlab.features.encoder import Vectors, from_column, to_column
from agentlab.gnn import saving
from agentlab.gnn.card import Card, has_degraded
from agentlab.gnn.examples import rows_of, teachable
from agentlab.gnn.saving import Trained
from agentlab.judge.assessment import assessment, assessment_key
from agentlab.loaders.workers import for_job, ordered_map
from agentlab.store.cache import Tables, fingerprint
from agentlab.store.folder import Store
from agentlab.store.scope import Scope

if TYPE_CHECKING:
    from agentlab.gnn.graphs import Graphs

#: Why a model is set aside.
FAULTS = {
    "chance": "it did not clearly beat chance on held-out runs",
    "unchecked": "it has too few labels of each outcome to be checked",
    "inexact": "it is too inexact, or no better than a constant, on held-out runs",
    "degraded": "it does worse on recent runs than its check promised",
    "outdated": "it was trained with another encoder or version of agentlab",
}
_RECENT = 500
_PARTITION = 50_000
_GRAPHS: WeakKeyDictionary[Store, tuple[object, "Graphs"]] = WeakKeyDictionary()


class Standing(NamedTuple):
    """A model, and the key in FAULTS for which it is set aside, if it is."""

    model: Trained
    fault: str | None

    @property
    def card(self) -> Card:
        """The model's card."""
        return self.model.about.card


def standing(scope: Scope, model: Trained) -> Standing:
    """Check a model against a workspace as it is now."""
    if not _fits(scope, model):
        return Standing(model, "outdated")
    if model.about.card.fault:
        return Standing(model, model.about.card.fault)
    key = [_key(scope, model), scope.snapshot.versions["labels"].last_seq]
    checked = scope.snapshot.cached("standing", key, lambda: _recheck(scope, model))["standing"]
    return Standing(model, "degraded" if checked["degraded"][0].as_py() else None)


def own_standing(scope: Scope) -> Standing | None:
    """Check the workspace's model, if it has one."""
    model = saving.saved(scope.snapshot.store)
    return standing(scope, model) if model else None


def trusted(scope: Scope) -> Trained | None:
    """Return the workspace's model, unless it has none or that is set aside."""
    found = own_standing(scope)
    return found.model if found and not found.fault else None


def predictions(scope: Scope, model: Trained) -> pa.Table:
    """Return, for all traces in the order of their ids, ``risk`` and each learner's log-odds."""

    def compute() -> Tables:
        from agentlab.gnn.serving import predict

        graphs, fold = graphs_for(scope, model)
        cuts = np.array_split(np.arange(len(graphs)), 1 + len(graphs) // _PARTITION)
        parts = ((graphs.take(rows), fold[rows]) for rows in cuts)
        workers = for_job(scope.snapshot.settings.workers, large=False)
        return {
            "risk": pa.concat_tables(ordered_map(partial(predict, model), parts, workers=workers))
        }

    return scope.snapshot.cached("predictions", _key(scope, model), compute)["risk"]


def embeddings(scope: Scope, model: Trained) -> tuple[pa.Table, Vectors]:
    """Return all traces' ids, and the model's vector for each."""

    def compute() -> Tables:
        from agentlab.gnn.serving import served

        graphs, fold = graphs_for(scope, model)
        vectors = to_column(served(model).embed(graphs, fold))
        return {"vectors": pa.table({"trace_id": graphs.ids, "vector": vectors})}

    table = scope.snapshot.cached("embeddings", _key(scope, model), compute)["vectors"]
    return table, from_column(table["vector"])


def model_steps(scope: Scope, model: Trained) -> pa.Table:
    """Return the steps that a model would have a person inspect, in the whole workspace."""

    def compute() -> Tables:
        from agentlab.gnn.attribution import steps_to_inspect
        from agentlab.gnn.serving import served

        risk = predictions(scope, model)["risk"].to_numpy()
        return {"steps": steps_to_inspect(served(model), *graphs_for(scope, model), risk)}

    return scope.snapshot.cached("model steps", _key(scope, model), compute)["steps"]


def graphs_for(scope: Scope, model: Trained, ids: Any = None) -> tuple["Graphs", Indices]:
    """Return the graphs of some traces or of all, and the model's fold for each.

    A workspace's graphs stay in memory until it changes, so that explaining one run is quick.
    """
    from agentlab.gnn.building import Builder

    if not _fits(scope, model):
        raise AgentlabError(f"This model cannot be used, as {FAULTS['outdated']}; train again.")
    snapshot, store = scope.snapshot, scope.snapshot.store
    state = snapshot.cache.erasures, snapshot.versions["spans"].last_seq
    key = state, fingerprint(assessment_key(scope))
    held = _GRAPHS.get(store)
    if held is None or held[0] != key:
        held = _GRAPHS[store] = key, Builder(scope, assessment(scope)).graphs()
    graphs = held[1] if ids is None else held[1].take(rows_of(ids, held[1].nodes["query"].about))
    return graphs, model.taught(store, graphs.ids)[0]


def _fits(scope: Scope, model: Trained) -> bool:
    about = model.about
    return (about.design, about.encoder) == (saving.DESIGN, scope.snapshot.settings.encoder)


def _key(scope: Scope, model: Trained) -> object:
    return [model.identity, assessment_key(scope)]


def _recheck(scope: Scope, model: Trained) -> Tables:
    """Test the latest runs whose target the model was not taught."""
    card, runs = model.about.card, teachable(scope.whole, assessment(scope)["signals"])
    runs["risk"] = predictions(scope, model)["risk"].to_numpy()
    fold, taught = model.taught(
        scope.snapshot.store, pa.chunked_array([runs.trace_id], pa.string())
    )
    y: NDArray[Any] = runs[card.target].to_numpy(float)
    news = (fold < 0) | ((taught != y) & (card.target == "outcomes"))
    recent = runs[news & ~np.isnan(y)].sort_values(["start_time", "first_seq"]).tail(_RECENT)
    degraded = has_degraded(card, *recent[["risk", card.target, "request"]].to_numpy(float).T)
    return {"standing": pa.table({"degraded": [degraded]})}
