"""PathGNN."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch_geometric.nn import SimpleConv
from torch_geometric.utils import scatter, softmax, to_dense_batch

from agentlab.gnn.inputs import TEXT

#: What the network says of a whole run, as log-odds.
HEADS = ("risk", "coverage", "grounding")
WIDTH = 32
_DROPOUT, _TEXT_DROPOUT = 0.15, 0.3


class Output(NamedTuple):
    """What the network makes of a batch."""

    heads: Tensor  # by graph
    embedding: Tensor  # by graph
    fault: Tensor  # by step: the log-odds that something was changed there
    attention: Tensor  # by step, summing to one in each graph
    source_attention: Tensor  # by source, summing to one at each step


class _Round(nn.Module):
    """One GraphSAGE layer: each node joins its state to the mean of each kind of neighbour."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = SimpleConv("mean")
        self.step, self.tool = nn.Linear(7 * WIDTH, WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, h: Mapping[str, Tensor], context: Tensor, data: Any) -> dict[str, Tensor]:
        def hear(name: str, end: str, backwards: bool) -> Tensor:
            edges = data["step", name, end]
            index, pair = edges.edge_index, (h["step"], h[end])
            if backwards:
                index, pair = index.flip(0), pair[::-1]
            return self.mean(pair, index, edges.edge_weight)  # type: ignore[no-any-return]

        steps = [
            hear(name, "step", way) for name in ("precedes", "informs") for way in (False, True)
        ]
        step = torch.cat([h["step"], context, hear("calls", "tool", True), *steps], 1)
        tool = torch.cat([h["tool"], hear("calls", "tool", False)], 1)
        return {
            "step": h["step"] + self.step(step).relu(),
            "tool": h["tool"] + self.tool(tool).relu(),
        }


class PathGNN(nn.Module):
    """Two rounds of messages, an LSTM along the steps, and a readout by attention.

    Parameters
    ----------
    fields
        How many fields each kind of node has.
    connected
        False for the same network with no edges and no order, as a baseline.
    """

    def __init__(self, fields: Mapping[str, int], connected: bool = True) -> None:
        super().__init__()
        self.connected = connected
        self.enter = nn.ModuleDict({kind: nn.Linear(n + TEXT, WIDTH) for kind, n in fields.items()})
        self.rounds = nn.ModuleList([_Round(), _Round()])
        self.path = nn.LSTM(WIDTH, WIDTH, batch_first=True)
        self.weigh_source, self.weigh_step = nn.Linear(2 * WIDTH, 1), nn.Linear(WIDTH, 1)
        self.settle = nn.Linear(2 * WIDTH, WIDTH)
        self.fault = nn.Linear(WIDTH, 1)
        self.embed, self.heads = nn.Linear(4 * WIDTH, WIDTH), nn.Linear(WIDTH, len(HEADS))

    def forward(self, data: Any, x: Mapping[str, Tensor] | None = None) -> Output:
        """Read a batch, or the same graphs with other inputs."""
        h = {k: self.enter[k](self._thinned(v)).relu() for k, v in (x or data.x_dict).items()}
        graph, graphs, steps = data["step"].batch, len(h["query"]), len(h["step"])
        finder = data["step", "finds", "source"].edge_index[0]
        pairs = torch.cat([h["source"], h["step"][finder]], 1)
        source_attention = softmax(self.weigh_source(pairs), finder, num_nodes=steps)
        context = h["query"][graph] + scatter(source_attention * h["source"], finder, 0, steps)
        if self.connected:
            for layer in self.rounds:
                h |= layer(h, context, data)
            padded, real = to_dense_batch(h["step"], graph, batch_size=graphs)
            context = self.path(padded)[0][real]
        state = self.settle(torch.cat([h["step"], context], 1)).relu()
        attention = softmax(self.weigh_step(state), graph, num_nodes=graphs)
        parts = [
            h["query"],
            scatter(attention * state, graph, 0, graphs),
            scatter(state, graph, 0, graphs, "max"),
            scatter(h["tool"], data["tool"].batch, 0, graphs, "mean"),
        ]
        embedding = self.embed(nn.functional.dropout(torch.cat(parts, 1), _DROPOUT, self.training))
        fault = self.fault(state)[:, 0]
        heads = self.heads(embedding.relu())
        return Output(heads, embedding, fault, attention[:, 0], source_attention[:, 0])

    def _thinned(self, x: Tensor) -> Tensor:
        """In training, drop whole fields, and texts more often: they are easily learnt by heart."""
        if not self.training:
            return x
        kept = torch.full((x.shape[1],), 1 - _DROPOUT, device=x.device)
        kept[-TEXT:] = 1 - _TEXT_DROPOUT
        return x * (torch.bernoulli(kept) / kept)


@contextmanager
def device() -> Iterator[torch.device]:
    """Give a GPU if there is one, with torch set up for many small tensors.

    Those are quickest on one thread each. cuDNN's LSTM would give gradients only in training.
    """
    before = torch.get_num_threads(), torch.backends.cudnn.enabled
    torch.set_num_threads(1)
    torch.backends.cudnn.enabled = False
    try:
        yield torch.device("cuda" if torch.cuda.is_available() else "cpu")
    finally:
        torch.set_num_threads(before[0])
        torch.backends.cudnn.enabled = before[1]
