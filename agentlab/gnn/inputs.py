"""Graphs as tensors: scaled fields and text vectors, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.extmath import randomized_svd
from torch_geometric.data import HeteroData

from agentlab.features.consensus import Indices
from agentlab.features.encoder import Vectors, unit
from agentlab.features.terms import hashes, words
from agentlab.gnn.fields import PARTS
from agentlab.gnn.graphs import Graphs

#: The width of a text's vector, which follows a node's fields.
TEXT = 16
_LEAST_SPREAD = 0.25  # so that a rare flag does not become a huge number
_MOST_DEVIATIONS = 5
_TEXTS_READ = 20_000


@dataclass(frozen=True)
class Scales:
    """What is fitted, with no labels, to bring every input to one size."""

    arrays: dict[str, NDArray[np.float32]]

    @classmethod
    def fit(cls, graphs: Graphs) -> Self:
        """Measure some graphs' fields, and find the main directions of their texts."""
        arrays = {}
        for kind, nodes in graphs.nodes.items():
            x = nodes.x if len(nodes.x) else np.zeros((1, len(nodes.fields)))
            arrays[f"{kind}_mean"] = x.mean(axis=0)
            arrays[f"{kind}_spread"] = x.std(axis=0).clip(_LEAST_SPREAD)
        steps = graphs.nodes["step"].x
        parts = steps[:, : len(PARTS)]
        arrays["usual_step"] = parts.T @ steps / parts.sum(axis=0).clip(1)[:, None]
        bags = graphs.words[:: 1 + graphs.words.shape[0] // _TEXTS_READ]
        seen = bags.sum(axis=0)
        shared, rarity = np.flatnonzero(seen > 1), np.log((1 + bags.shape[0]) / (1 + seen))
        arrays["words"] = np.zeros((len(seen), TEXT))
        arrays["words"][shared] = _axes(bags[:, shared] * rarity[shared]) * rarity[shared, None]
        requests = graphs.requests.distinct[np.unique(graphs.requests.rows)[:_TEXTS_READ]]
        arrays["request_mean"] = requests.mean(axis=0)
        arrays["requests"] = _axes(requests - arrays["request_mean"])
        return cls({name: np.ascontiguousarray(a, np.float32) for name, a in arrays.items()})

    def texts(self, graphs: Graphs) -> dict[str, Vectors]:
        """Return each node's text vector. A tool's comes from its name's words, known or not."""
        requests = graphs.requests.distinct[graphs.requests.rows]
        names = graphs.nodes["tool"].about["name"].combine_chunks().dictionary_encode()
        tools = np.array([_name_vector(name) for name in names.dictionary.to_pylist()], np.float32)
        queries = np.zeros((len(graphs), TEXT), np.float32)
        if requests.shape[1] == len(self.arrays["requests"]):  # or one side has no text at all
            queries = unit((requests - self.arrays["request_mean"]) @ self.arrays["requests"])
        return {
            "query": queries,
            "step": unit(graphs.words @ self.arrays["words"]),
            "tool": unit(tools.reshape(-1, TEXT))[names.indices.to_numpy()],
            "source": np.zeros((len(graphs.nodes["source"].x), TEXT), np.float32),
        }

    def batch(self, graphs: Graphs, device: Any) -> Any:
        """Return some graphs as one ``HeteroData``."""
        data = HeteroData()
        for kind, text in self.texts(graphs).items():
            nodes = graphs.nodes[kind]
            x = np.hstack([self._scaled(kind, nodes.x), text])
            data[kind].x, data[kind].batch = torch.from_numpy(x), torch.tensor(nodes.graph)
        for relation, edges in graphs.edges.items():
            data[relation].edge_index = torch.tensor(edges.ends)
            data[relation].edge_weight = torch.tensor(edges.weight)
        return data.to(device)

    def usual(self, graphs: Graphs) -> dict[str, Vectors]:
        """Return the inputs of the same graphs with no text, and every node a usual one."""
        usual = {kind: np.zeros_like(nodes.x) for kind, nodes in graphs.nodes.items()}
        parts = graphs.nodes["step"].x[:, : len(PARTS)]
        usual["step"] = self._scaled("step", parts @ self.arrays["usual_step"])
        return {kind: np.pad(x, ((0, 0), (0, TEXT))) for kind, x in usual.items()}

    def _scaled(self, kind: str, x: Vectors) -> Vectors:
        x = x - self.arrays[f"{kind}_mean"]
        x /= self.arrays[f"{kind}_spread"]
        return x.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=x)


def alike_in_length(sizes: NDArray[Any], steps: int) -> Iterator[Indices]:
    """Cut graphs into batches of about so many steps, counting those that pad the shorter ones."""
    order = np.argsort(-sizes, kind="stable")
    while order.size:
        batch, order = np.split(order, [max(1, int(steps // max(sizes[order[0]], 1)))])
        yield batch


def _axes(rows: Any) -> NDArray[Any]:
    if not (count := min(TEXT, *rows.shape)):
        return np.zeros((rows.shape[1], TEXT))
    axes = randomized_svd(rows, count, n_iter=3, random_state=0)[2]
    return np.pad(axes.T, ((0, 0), (0, TEXT - count)))


@lru_cache(maxsize=4096)
def _name_vector(name: str) -> NDArray[Any]:
    bits = np.array(hashes([name, *words(name)]))[:, None] >> np.arange(TEXT) & 1
    return np.asarray((2 * bits - 1).sum(axis=0))
