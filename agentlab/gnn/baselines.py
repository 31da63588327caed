"""Two simpler learners on the same graphs, which PathGNN has to beat or join."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from agentlab.gnn.graphs import Graphs, Nodes

Arrays = dict[str, NDArray[Any]]

_TREES, _TREES_IF_MANY, _MANY = 300, 100, 5000
_TREE_OPTIONS = {
    "objective": "cross_entropy",
    "num_leaves": 8,
    "extra_trees": True,
    "feature_fraction": 0.2,
    "lambda_l2": 10,
    "max_bin": 31,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


class Trees:
    """Boosted trees on the query's fields, the final step's, and the others' means and maxima."""

    @staticmethod
    def inputs(graphs: Graphs) -> NDArray[np.float32]:
        """Pool each graph into one row."""
        steps, columns = graphs.nodes["step"], [graphs.nodes["query"].x]
        for nodes in (steps, graphs.nodes["tool"], graphs.nodes["source"]):
            members, most = (
                _members(nodes, len(graphs)),
                np.zeros((len(graphs), nodes.x.shape[1]), np.float32),
            )
            filled, starts = np.unique(nodes.graph, return_index=True)
            most[filled] = np.maximum.reduceat(nodes.x, starts)
            columns += [most, members @ nodes.x / members.sum(axis=1).clip(1)[:, None]]
        final = steps.x[:, steps.fields.index("final")]
        return np.hstack([*columns, _members(steps, len(graphs), final) @ steps.x])

    @staticmethod
    def fit(x: Any, y: NDArray[Any], weight: NDArray[Any], seed: int) -> Arrays:
        """Return the trees in LightGBM's own text format."""
        import lightgbm

        count = _TREES if len(y) < _MANY else _TREES_IF_MANY
        leaf = int(np.clip(len(y) / 50, 3, 20))
        options = {"seed": seed, "min_data_in_leaf": leaf, "learning_rate": 9 / count}
        trees = lightgbm.train(
            _TREE_OPTIONS | options, lightgbm.Dataset(x, y, weight=weight), count
        )
        return {"text": np.frombuffer(trees.model_to_string().encode(), np.uint8)}

    def __init__(self, fitted: Arrays) -> None:
        import lightgbm

        self._trees = lightgbm.Booster(model_str=fitted["text"].tobytes().decode())

    def __call__(self, x: Any) -> NDArray[Any]:
        """Return log-odds."""
        return np.asarray(self._trees.predict(x, raw_score=True, num_threads=1))


class Words:
    """Logistic regression on the TF-IDF of what the user and the agent said."""

    @staticmethod
    def inputs(graphs: Graphs) -> Any:
        """Count each graph's words, on a logarithmic scale."""
        counts = _members(graphs.nodes["step"], len(graphs)) @ graphs.words
        counts.data = 1 + np.log(counts.data)
        return counts

    @staticmethod
    def fit(x: Any, y: NDArray[Any], weight: NDArray[Any], seed: int) -> Arrays:
        """Return each word's rarity and weight. Every run is taught as partly of each class."""
        from sklearn.linear_model import LogisticRegression

        seen = np.bincount(x.indices, minlength=x.shape[1])
        rarity = (1 + np.log((1 + len(y)) / (1 + seen))).astype(np.float32)
        used, y = np.union1d(np.flatnonzero(seen), 0), y.clip(1e-3, 1 - 1e-3)
        rows = _tf_idf(x, rarity)[:, used]
        fitted = LogisticRegression(C=3, max_iter=1000, tol=1e-3).fit(
            sparse.vstack([rows, rows]),
            np.repeat([1, 0], len(y)),
            np.r_[y * weight, (1 - y) * weight],
        )
        weights = np.zeros_like(rarity)
        weights[used] = fitted.coef_[0]
        return {"rarity": rarity, "weights": weights, "bias": fitted.intercept_}

    def __init__(self, fitted: Arrays) -> None:
        self._fitted = fitted

    def __call__(self, x: Any) -> NDArray[Any]:
        """Return log-odds."""
        fitted = self._fitted
        return np.asarray(_tf_idf(x, fitted["rarity"]) @ fitted["weights"] + fitted["bias"])


BASELINES: dict[str, type[Trees] | type[Words]] = {"trees": Trees, "words": Words}


def _members(nodes: Nodes, graphs: int, weights: NDArray[Any] | None = None) -> Any:
    size = len(nodes.graph)
    values = np.ones(size, np.float32) if weights is None else weights
    return sparse.csr_array((values, (nodes.graph, np.arange(size))), (graphs, size))


def _tf_idf(counts: Any, rarity: NDArray[Any]) -> Any:
    from sklearn.preprocessing import normalize

    values = (counts.data * rarity[counts.indices], counts.indices, counts.indptr)
    return normalize(sparse.csr_array(values, counts.shape))
