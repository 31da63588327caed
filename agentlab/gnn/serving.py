"""A trained model at work on graphs."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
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
from agentlab.progress import progress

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
        self.members = [self._network(f"graph/{fold}") for fold in folds]
        self._baselines = {
            name: [learner(model.under(f"{name}/{fold}")) for fold in folds]
            for name, learner in BASELINES.items()
        }

    def predict(self, graphs: Graphs, fold: Indices) -> dict[str, NDArray[Any]]:
        """Return the calibrated ``risk``, and each learner's own log-odds."""
        odds = {name: np.zeros(len(graphs)) for name in ("graph", *BASELINES)}
        with device() as where, torch.inference_mode():
            for rows, some in self.batches(graphs, "Predicting"):
                shares, batch = self.shares(fold[rows]), self.scales.batch(some, where)
                each = {"graph": [member(batch).heads[:, 0].cpu() for member in self.members]}
                for name, learners in self._baselines.items():
                    x = BASELINES[name].inputs(some)
                    each[name] = [learner(x) for learner in learners]
                for name, values in each.items():
                    odds[name][rows] = np.sum(shares * np.stack(values), axis=0)
        odds["rules"] = rule_odds(graphs)
        blended = sum(weight * odds[name] for name, weight in self.card.weights.items())
        return {"risk": expit(blended + self.card.bias).round(5), **odds}

    def embed(self, graphs: Graphs, fold: Indices) -> Vectors:
        """Return each graph's embedding. The members grew from one network, so theirs align."""
        vectors = np.zeros((len(self.members), len(graphs), WIDTH), np.float32)
        with device() as where, torch.inference_mode():
            for rows, some in self.batches(graphs, "Embedding"):
                batch = self.scales.batch(some, where)
                vectors[:, rows] = [
                    member(batch).embedding.cpu().numpy() for member in self.members
                ]
        vectors -= vectors.mean(axis=1, keepdims=True)
        return np.asarray(np.einsum("mg,mgw->gw", self.shares(fold), vectors), np.float32)

    def shares(self, fold: Indices) -> NDArray[Any]:
        """Return each member's say in each graph."""
        members = np.arange(len(self.members))[:, None]
        return np.where(fold < 0, 1 / len(members), members == fold)

    def batches(
        self, graphs: Graphs, what: str, copies: int = 1
    ) -> Iterator[tuple[Indices, Graphs]]:
        """Yield a few graphs at a time, with their rows."""
        with progress(what, len(graphs), " traces") as bar:
            for rows in alike_in_length(graphs.sizes(), _BATCH_STEPS // copies):
                yield rows, graphs.take(rows)
                bar.update(len(rows))

    def _network(self, part: str) -> PathGNN:
        about = self._model.about
        with device() as where, torch.random.fork_rng():
            network = PathGNN(about.fields, about.connected)
            network.load_state_dict(
                {k: torch.tensor(a) for k, a in self._model.under(part).items()}
            )
            return network.to(where).eval().requires_grad_(False)


served = lru_cache(maxsize=2)(Served)


def rule_odds(graphs: Graphs) -> NDArray[Any]:
    """Return the rules' risk as log-odds."""
    return np.asarray(logit(graphs.column("risk").clip(1e-3, 1 - 1e-3)))
