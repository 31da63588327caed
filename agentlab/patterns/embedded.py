"""Patterns in the space that the workspace's model has learnt."""

import numpy as np

from agentlab.errors import AgentlabError
from agentlab.features.encoder import unit
from agentlab.gnn.saving import Trained, saved
from agentlab.judge.learned import embeddings
from agentlab.patterns.communities import sample
from agentlab.patterns.identity import joined
from agentlab.patterns.profiles import profile
from agentlab.patterns.recipe import Recipe
from agentlab.patterns.reduction import reduce
from agentlab.patterns.space import Labels, Space
from agentlab.store.engine import rows_of
from agentlab.store.scope import Scope

_MOST_POINTS = 4000
_DIMENSIONS = 3
_FEWEST = 5
_SMALLEST_SHARE = 0.01


class Embedded(Space):
    """Each run's embedding, from a network that never saw its outcome or those of its request."""

    def __init__(self, scope: Scope, recipe: Recipe) -> None:
        self._scope, self.profiles, self.weights = scope, profile(scope), recipe.weights
        self.size = self.profiles.traces.num_rows
        table, vectors = embeddings(scope, model_of(scope))
        self._by_text = unit(vectors[rows_of(self.profiles.traces["trace_id"], table)])
        self._by_deed = np.zeros((1, 0), np.float32)
        self._weighs_problems = False  # they cannot be taken out of an embedding
        self.text, self.deed = np.arange(self.size), np.zeros(self.size, np.int64)


def model_of(scope: Scope) -> Trained:
    """Return the workspace's model."""
    if not (model := saved(scope.snapshot.store)):
        raise AgentlabError('by="model" needs a model; call train() on the workspace first.')
    return model


def space_of(scope: Scope, recipe: Recipe) -> Space:
    """Return the vectors that a recipe groups."""
    return Embedded(scope, recipe) if recipe.by == "model" else Space(scope, recipe.weights)


def dense_groups(space: Space, seed: int) -> Labels:
    """Label a sample by UMAP and HDBSCAN, and join the rest to a centre that is near enough."""
    from sklearn.cluster import HDBSCAN

    labels, chosen = np.zeros(space.size, np.int64), sample(space.profiles.behaviour, _MOST_POINTS)
    smallest = max(_FEWEST, round(_SMALLEST_SHARE * len(chosen)))
    if len(chosen) >= 2 * smallest:
        places = reduce(space.vectors(chosen), _DIMENSIONS, 0.0, seed)
        labels[chosen] = HDBSCAN(smallest, _FEWEST, copy=True).fit_predict(places) + 1
    return joined(space, labels) if labels.any() else labels + 1
