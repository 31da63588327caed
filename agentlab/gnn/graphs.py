"""The graphs of many traces, as whole arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from agentlab.features.consensus import Indices
from agentlab.features.vectors import TextVectors
from agentlab.store.cache import Tables

#: A kind of edge: the kind of node that it leaves, its name, and the kind that it reaches.
Relation = tuple[str, str, str]

#: Words are hashed into this many columns.
BUCKETS = 1 << 15


@dataclass(frozen=True)
class Nodes:
    """All nodes of one kind. Those of a graph are together, and steps are in order."""

    graph: Indices
    x: NDArray[np.float32]
    fields: list[str]
    about: pa.Table  # what a person would call each one


@dataclass(frozen=True)
class Edges:
    """All edges of one kind, in the order of their graphs."""

    graph: Indices
    ends: Indices  # two rows, of node numbers
    weight: NDArray[np.float32]


@dataclass(frozen=True)
class Graphs:
    """Graphs with query, step, tool and source nodes. Graph ``n`` has query node ``n``."""

    nodes: dict[str, Nodes]
    edges: dict[Relation, Edges]
    words: sparse.csr_array  # of each step
    requests: TextVectors

    def __len__(self) -> int:
        return len(self.nodes["query"].graph)

    @property
    def ids(self) -> pa.ChunkedArray:
        """Each graph's ``trace_id``."""
        return self.nodes["query"].about["trace_id"]

    def column(self, name: str, kind: str = "query") -> NDArray[Any]:
        """Return something known about each node of a kind, which need not be an input."""
        return np.asarray(self.nodes[kind].about[name])

    def sizes(self) -> Indices:
        """Count each graph's steps."""
        return np.bincount(self.nodes["step"].graph, minlength=len(self))

    def take(self, graphs: Indices) -> "Graphs":
        """Return some of the graphs, in any order and any number of times."""
        nodes, shift, rows = {}, {}, {}
        for kind, old in self.nodes.items():
            rows[kind], graph, shift[kind] = _rows(old.graph, graphs)
            nodes[kind] = Nodes(graph, old.x[rows[kind]], old.fields, old.about.take(rows[kind]))
        edges = {}
        for relation, links in self.edges.items():
            chosen, graph, _ = _rows(links.graph, graphs)
            moved = links.ends[:, chosen] + np.stack([shift[kind][graph] for kind in relation[::2]])
            edges[relation] = Edges(graph, moved, links.weight[chosen])
        used, text = np.unique(np.r_[0, self.requests.rows[graphs]], return_inverse=True)
        requests = TextVectors(text[1:], self.requests.distinct[used])
        return Graphs(nodes, edges, self.words[rows["step"]], requests)

    def tables(self, count: int) -> Tables:
        """Return the first graphs, apart from their requests, as tables in the same memory."""
        tables = {}
        for kind, nodes in self.nodes.items():
            size = np.searchsorted(nodes.graph, count)
            tables[kind] = nodes.about[:size].append_column("graph", [nodes.graph[:size]])
            tables[f"{kind} x"] = pa.table({"x": nodes.x[:size].ravel()})
            tables[f"{kind} fields"] = pa.table({"name": nodes.fields})
        for relation, edges in self.edges.items():
            columns = {"graph": edges.graph, "weight": edges.weight}
            size = np.searchsorted(edges.graph, count)
            tables["-".join(relation)] = pa.table(columns)[:size]
            tables[f"{relation[1]} ends"] = pa.table({"node": edges.ends[:, :size].ravel()})
        starts = self.words.indptr[: len(tables["step"]) + 1]
        words = pa.table({"word": self.words.indices, "count": self.words.data})[: starts[-1]]
        return tables | {"words": words, "word starts": pa.table({"start": starts})}

    @classmethod
    def of(cls, tables: Tables, requests: TextVectors) -> Self:
        """Undo :meth:`tables` with no copy, so that of mapped files only the used rows are read."""

        def arrays(name: str) -> list[NDArray[Any]]:
            return [column.to_numpy() for column in tables[name].columns]

        nodes, edges = {}, {}
        for kind in ("query", "step", "tool", "source"):
            fields, about = tables[f"{kind} fields"][0].to_pylist(), tables[kind]
            x = arrays(f"{kind} x")[0].reshape(-1, len(fields))
            nodes[kind] = Nodes(about["graph"].to_numpy(), x, fields, about.drop_columns("graph"))
        for start, name, end in (key.split("-") for key in sorted(tables) if "-" in key):
            (graph, weight), (ends,) = arrays(f"{start}-{name}-{end}"), arrays(f"{name} ends")
            edges[start, name, end] = Edges(graph, ends.reshape(2, -1), weight)
        words = *arrays("words")[::-1], *arrays("word starts")
        return cls(nodes, edges, sparse.csr_array(words, (len(tables["step"]), BUCKETS)), requests)


def _rows(owner: Indices, graphs: Indices) -> tuple[Indices, Indices, Indices]:
    """Return the rows of some graphs, each row's new graph, and how far each graph's rows move."""
    start = np.searchsorted(owner, graphs)
    sizes = np.searchsorted(owner, graphs, "right") - start
    graph, shift = np.repeat(np.arange(len(graphs)), sizes), np.cumsum(sizes) - sizes - start
    return np.arange(len(graph)) - shift[graph], graph, shift
