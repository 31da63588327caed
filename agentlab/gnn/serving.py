"""A trained model at work on graphs."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy.special import expit, logit

from agentlab.features.consensus import Indices
from agentlab.features.encoder import Vectors
from agentlab.gnn.baselines import BASELINES
from agentlab.gnn.graphs import Graphs
from agentlab.gnn.inputs import Scales, alike_in_length
from agentlab.gnn.network import WIDTH, PathGNN, device
from agentlab.gnn.saving import Trained
from agentlab.loaders.workers import threaded_map
from agentlab.progress import progress

_T = TypeVar("_T")
_BATCH_STEPS = 6000


class Served:
    """A model's learners, one for each fold.

    Methods take each graph's ``fold``. A run that the model learnt from is read only by the
    learners that held it out, and any other run (-1) by them all.
    """

    def __init__(self, model: Trained) -> None:
        self._model, self.card = model, model.about.card
        self.scales, folds = Scales(model.under("scales")), range(self.card.folds)
        self.locator = self._network("locator")
        self.follower = self._network("follower") if self.card.blamed_steps else None
        self.members = [self._network(f"graph/{fold}") for fold in folds]
        self._baselines = {
            name: [learner(model.under(f"{name}/{fold}")) for fold in folds]
            for name, learner in BASELINES.items()
        }

    def predict(self, graphs: Graphs, fold: Indices) -> dict[str, NDArray[Any]]:
        """Return the calibrated ``risk``, and each learner's own log-odds."""
        odds = {name: np.zeros(len(graphs)) for name in ("graph", *BASELINES)}

        def read(rows: Indices, some: Graphs, batch: Any) -> None:
            own = fold[rows[0]]
            asked = range(len(self.members)) if own < 0 else [own]
            each = {"graph": [self.members[n](batch).heads[:, 0].cpu() for n in asked]}
            for name, learners in self._baselines.items():
                x = BASELINES[name].inputs(some)
                each[name] = [learners[n](x) for n in asked]
            for name, values in each.items():
                odds[name][rows] = np.mean(values, axis=0, dtype=float)

        self.each_batch(read, graphs, "Predicting", apart=fold)
        odds["rules"] = rule_odds(graphs)
        blended = sum(weight * odds[name] for name, weight in self.card.weights.items())
        return {"risk": expit(blended + self.card.bias).round(5), **odds}

    def embed(self, graphs: Graphs, fold: Indices) -> Vectors:
        """Return each graph's embedding. The members grew from one network, so theirs align."""
        vectors = np.zeros((len(self.members), len(graphs), WIDTH), np.float32)

        def read(rows: Indices, _: Graphs, batch: Any) -> None:
            vectors[:, rows] = [member(batch).embedding.cpu().numpy() for member in self.members]

        self.each_batch(read, graphs, "Embedding")
        vectors -= vectors.mean(axis=1, keepdims=True)
        return np.asarray(np.einsum("mg,mgw->gw", self.shares(fold), vectors), np.float32)

    def shares(self, fold: Indices) -> NDArray[Any]:
        """Return each member's say in each graph."""
        members = np.arange(len(self.members))[:, None]
        return np.where(fold < 0, 1 / len(members), members == fold)

    def each_batch(
        self,
        read: Callable[[Indices, Graphs, Any], _T],
        graphs: Graphs,
        what: str,
        apart: Indices | None = None,
    ) -> list[_T]:
        """Apply a function to the rows, the graphs and the tensors of each batch, on threads.

        Graphs with different numbers in ``apart`` are in different batches.
        """
        sizes, apart = graphs.sizes(), np.zeros(len(graphs), int) if apart is None else apart
        groups = (np.flatnonzero(apart == number) for number in np.unique(apart))
        batches = (
            own[rows] for own in groups for rows in alike_in_length(sizes[own], _BATCH_STEPS)
        )

        def work(rows: Indices) -> _T:
            result = read(rows, some := graphs.take(rows), self.scales.batch(some, where))
            bar.update(len(rows))
            return result

        counted = progress(what, len(graphs), " traces")
        with counted as bar, device() as where:
            return list(threaded_map(work, batches))

    def _network(self, part: str) -> PathGNN:
        about = self._model.about
        with device() as where, torch.random.fork_rng():
            network = PathGNN(about.fields, about.connected)
            network.load_state_dict(
                {k: torch.tensor(a) for k, a in self._model.under(part).items()}
            )
            return network.to(where).eval().requires_grad_(False)


served = lru_cache(maxsize=2)(Served)


def predict(model: Trained, part: tuple[Graphs, Indices]) -> pa.Table:
    """Tabulate the predictions for some graphs and their folds. A worker can do this."""
    return pa.table({"trace_id": part[0].ids} | served(model).predict(*part))


def rule_odds(graphs: Graphs) -> NDArray[Any]:
    """Return the rules' risk as log-odds."""
    return np.asarray(logit(graphs.column("risk").clip(1e-3, 1 - 1e-3)))
