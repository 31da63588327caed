"""A model's view of a workspace, and whether the workspace's own model can be trusted."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.errors import AgentlabError
from agentlab.features.consensus import Indices
from agentlab.features.encoder import Vectors, from_column, to_column
from agentlab.features.spreading import steps_in
from agentlab.features.vectors import request_vectors
from agentlab.gnn import saving
from agentlab.gnn.card import Card, has_degraded
from agentlab.gnn.examples import FEWEST_RUNS, ids_of, teachable
from agentlab.gnn.saving import Trained
from agentlab.judge.assessment import assessment, assessment_key
from agentlab.loaders.workers import for_job, ordered_map
from agentlab.store.cache import Tables
from agentlab.store.engine import rows_of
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
_FEWEST_RECENT, _RECENT = 30, 500
_PARTITION = 50_000
_LARGE = 10_000  # steps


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


def learn(scope: Scope, groups: str | None, budget: float, seed: int) -> Trained:
    """Train a model on a scope, and keep the graphs that this builds."""
    if not isinstance(budget, int | float) or not 0 < budget < np.inf:
        raise AgentlabError(f"budget cannot be {budget!r}; give a number of seconds above 0.")
    if not isinstance(seed, int) or not 0 <= seed < 2**31:
        raise AgentlabError(f"seed cannot be {seed!r}; give a whole number from 0 up.")
    if (count := scope.count()) < FEWEST_RUNS:
        raise AgentlabError(f"Training needs at least {FEWEST_RUNS} traces, not {count}.")
    from agentlab.gnn.training import train

    return train(scope, assessment(scope), groups, budget, seed, partial(_graph_tables, scope))


def predictions(scope: Scope, model: Trained) -> pa.Table:
    """Return ``risk`` and each learner's log-odds for a scope's traces, in the order of ids."""

    def compute(scope: Scope) -> pa.Table:
        from agentlab.gnn.serving import predict

        graphs, fold = graphs_for(scope, model)
        cuts = np.array_split(np.arange(len(graphs)), 1 + len(graphs) // _PARTITION)
        parts = ((graphs.take(rows), fold[rows]) for rows in cuts)
        workers = for_job(scope.snapshot.settings.workers, large=False)
        return pa.concat_tables(ordered_map(partial(predict, model), parts, workers=workers))

    return _result(scope, model, "predictions", compute)


def embeddings(scope: Scope, model: Trained) -> tuple[pa.Table, Vectors]:
    """Return all traces' ids, and the model's vector for each."""

    def compute(scope: Scope) -> pa.Table:
        from agentlab.gnn.serving import served

        graphs, fold = graphs_for(scope, model)
        vectors = to_column(served(model).embed(graphs, fold))
        return pa.table({"trace_id": graphs.ids, "vector": vectors})

    table = _result(scope.whole, model, "embeddings", compute)
    return table, from_column(table["vector"])


def model_steps(scope: Scope, model: Trained) -> pa.Table:
    """Return the steps that a model would have a person inspect in a scope's traces."""

    def compute(scope: Scope) -> pa.Table:
        from agentlab.gnn.attribution import steps_to_inspect
        from agentlab.gnn.serving import served

        risk = predictions(scope, model)["risk"].to_numpy()
        return steps_to_inspect(served(model), *graphs_for(scope, model), risk)

    return _result(scope, model, "model steps", compute)


def graphs_for(scope: Scope, model: Trained, ids: Any = None) -> tuple["Graphs", Indices]:
    """Return the graphs of some traces, or of a scope's by id, and the model's fold for each."""
    from agentlab.gnn.graphs import Graphs

    if not _fits(scope, model):
        raise AgentlabError(f"This model cannot be used, as {FAULTS['outdated']}; train again.")
    tables = _graph_tables(scope)
    runs = tables["query"].select(["trace_id"])
    graphs = Graphs.of(tables, request_vectors(scope, runs["trace_id"]))
    if ids is not None or scope is not scope.whole:
        graphs = graphs.take(rows_of(scope.restrict(runs)[0] if ids is None else ids, runs))
    return graphs, model.taught(scope.snapshot.store, graphs.ids)[0]


def _graph_tables(scope: Scope, built: "Graphs | None" = None) -> Tables:
    """Each graph is compared with all the others, so any new trace means building them all."""

    def compute() -> Tables:
        from agentlab.gnn.building import Builder

        graphs = built or Builder(scope, assessment(scope)).graphs()
        return graphs.tables(scope.whole.count())

    return scope.snapshot.cached("graphs", assessment_key(scope), compute, mapped=True)


def _result(
    scope: Scope, model: Trained, name: str, compute: Callable[[Scope], pa.Table]
) -> pa.Table:
    """Keep a result for the whole workspace, unless only a small part of a large one is wanted."""
    snapshot, key = scope.snapshot, _key(scope, model)
    if not snapshot.has(name, key) and steps_in(scope.whole) > max(_LARGE, 10 * steps_in(scope)):
        return compute(scope)
    return scope.restrict(snapshot.cached(name, key, lambda: {name: compute(scope.whole)})[name])


def _fits(scope: Scope, model: Trained) -> bool:
    about = model.about
    return (about.design, about.encoder) == (saving.DESIGN, scope.snapshot.settings.encoder)


def _key(scope: Scope, model: Trained) -> object:
    return [model.identity, assessment_key(scope)]


def _recheck(scope: Scope, model: Trained) -> Tables:
    """Test the latest runs whose target the model was not taught."""
    card, runs = model.about.card, teachable(scope.whole, assessment(scope)["signals"])
    runs = runs[runs[card.target].notna()]
    fold, taught = model.taught(scope.snapshot.store, ids_of(runs))
    y: NDArray[Any] = runs[card.target].to_numpy(float)
    news = (fold < 0) | ((taught != y) & (card.target == "outcomes"))
    recent = runs[news].sort_values(["start_time", "first_seq"]).tail(_RECENT)
    degraded = False
    if len(recent) >= _FEWEST_RECENT:
        found = predictions(scope.among(pa.table({"trace_id": recent.trace_id})), model)
        risk = found["risk"].to_numpy()[rows_of(recent.trace_id, found)]
        degraded = has_degraded(card, risk, *recent[[card.target, "request"]].to_numpy(float).T)
    return {"standing": pa.table({"degraded": [degraded]})}
