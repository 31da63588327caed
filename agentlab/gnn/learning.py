"""Teaching the network: first with no labels, then with whatever there are."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch_geometric.utils import softmax

from agentlab.features.consensus import Indices
from agentlab.gnn.examples import Examples
from agentlab.gnn.graphs import Graphs
from agentlab.gnn.inputs import TEXT, Scales, alike_in_length
from agentlab.gnn.network import HEADS, PathGNN

_EPOCHS, _FEWEST_UPDATES = 8, 150
_ROUNDS, _PATIENCE = 12, 3
_BATCH_STEPS, _READING_STEPS = 1000, 8000
_MOST_BATCHES = 80
_MOST_BLAMED, _BLAME_UPDATES = 1000, 40
_LEAST_GAIN = 0.003  # in log loss


@dataclass
class Teacher:
    """Holds what all stages of one training share.

    ``graphs`` ends with the faulty copies, and ``faults`` has each graph's faulty position, or -1.
    ``ahead(share, seconds)`` says whether that share of the budget still has so long left, and
    ``report`` takes the share of the work that is done.
    """

    graphs: Graphs
    faults: Indices
    scales: Scales
    device: torch.device
    random: np.random.Generator
    ahead: Callable[[float, float], bool]
    report: Callable[[float], object]

    def pretrain(self, rows: Indices, connected: bool) -> PathGNN:
        """Learn to find planted faults, and to tell real runs' rule risk and scores."""
        fields = {kind: len(nodes.fields) for kind, nodes in self.graphs.nodes.items()}
        network = PathGNN(fields, connected).to(self.device)
        torch.nn.init.constant_(network.fault.bias, -3)
        # With its findings the original of a copy would look the more faulty, so they wait.
        names = self.graphs.nodes["step"].fields
        unseen = torch.tensor([name.startswith("finding.") for name in names] + [False] * TEXT)
        network.get_parameter("enter.step.weight").data[:, unseen] = 0
        batches = self._with_faults(rows, self.faults)
        for batch in batches:
            batch["step"].x[:, unseen] = 0
        updates = max(_FEWEST_UPDATES, _EPOCHS * len(batches))
        optimiser = _optimiser(network, 1e-2)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, updates, pct_start=0.15)
        for done, batch in enumerate(islice(self._endless(batches), updates), 1):
            _update(network, optimiser, _fault_loss(network, batch))
            schedule.step()
            self.report(0.4 * done / updates)
            if not self.ahead(0.4, 0):
                break
        return network.eval()

    def follow_people(self, network: PathGNN, blamed: Indices) -> PathGNN:
        """Return a copy that says which of a run's steps people blame, given their positions."""
        network = copy.deepcopy(network).train()
        optimiser = _optimiser(network, 3e-3)
        rows = self.random.permutation(np.flatnonzero(blamed >= 0))[:_MOST_BLAMED]
        batches = self._with_faults(rows, blamed)
        for batch in islice(self._endless(batches), max(_BLAME_UPDATES, 4 * len(batches))):
            shares = softmax(network(batch).fault, batch["step"].batch)[batch["step"].y > 0]
            _update(network, optimiser, -shares.clamp(1e-9).log().mean())
            if not self.ahead(0.5, 0):
                break
        return network.eval()

    def tune(
        self, network: PathGNN, rows: Indices, examples: Examples
    ) -> tuple[list[PathGNN], NDArray[Any]]:
        """Return a copy for each fold that learnt from the others, and the held-out log-odds.

        All stop at one round, so that the folds choose a single number and stay a fair test.
        """
        targets = torch.tensor(np.c_[examples.y, examples.emphasis], dtype=torch.float32)
        by_fold = [np.flatnonzero(examples.fold == fold) for fold in range(examples.folds)]
        steps = max(_BATCH_STEPS // 2, self.graphs.sizes()[rows].sum() // _MOST_BATCHES)
        lessons = [self._with_targets(rows, own, targets, steps) for own in by_fold]
        tests = [self._with_targets(rows, own, targets, _READING_STEPS) for own in by_fold]
        members = [copy.deepcopy(network) for _ in by_fold]
        optimisers = [_optimiser(member, 1e-3) for member in members]
        others = [
            [b for n, own in enumerate(lessons) if n != fold for b in own]
            for fold in range(len(members))
        ]
        streams = list(map(self._endless, others))
        least, waited, best = np.inf, 0, (members, np.zeros(len(rows)))
        for done in range(1, _ROUNDS + 1):
            began = time.monotonic()
            for member, optimiser, stream, own in zip(
                members, optimisers, streams, others, strict=True
            ):
                for batch in islice(stream, max(3 * done, len(own))):
                    y, weight = batch["query"].y.T
                    loss = cross_entropy(
                        member.train()(batch).heads[:, 0], y, weight, reduction="sum"
                    )
                    _update(member, optimiser, loss / 30)
            held_out = _held_out(members, tests, len(rows))
            loss = cross_entropy(held_out, *targets.T)
            waited += 1
            if loss < least - _LEAST_GAIN:
                least, waited, best = float(loss), 0, (copy.deepcopy(members), held_out.numpy())
            self.report(0.4 + 0.5 * done / _ROUNDS)
            done_well = waited == _PATIENCE or least < 5 * _LEAST_GAIN
            if done_well or not self.ahead(0.85, time.monotonic() - began):
                break
        return best

    def found_first(self, network: PathGNN, rows: Indices) -> int:
        """Count the faulty copies in which the network blames the right step."""
        found = 0
        with torch.inference_mode():
            for batch in self._with_faults(rows, self.faults):
                graph, odds = batch["step"].batch, network(batch).fault
                right = batch["step"].y > 0
                bar = odds.new_full([batch["query"].num_nodes], torch.inf)
                bar[graph[right]] = odds[right]
                found += int((torch.bincount(graph[odds >= bar[graph]]) == 1).sum())
        return found

    def _batches(self, rows: Indices, steps: int) -> Iterator[tuple[Indices, Graphs, Any]]:
        sizes = self.graphs.sizes()[rows] * self.random.uniform(1, 1.3, len(rows))
        for chosen in alike_in_length(sizes, steps):
            graphs = self.graphs.take(rows[chosen])
            yield chosen, graphs, self.scales.batch(graphs, self.device)

    def _with_faults(self, rows: Indices, faults: Indices) -> list[Any]:
        batches = []
        for chosen, graphs, batch in self._batches(rows, _BATCH_STEPS):
            at = faults[rows[chosen]]
            scores = np.column_stack([graphs.column(name) for name in HEADS])
            scores[at >= 0] = np.nan
            batch["step"].y = self._tensor(
                graphs.column("position", "step") == at[graphs.nodes["step"].graph]
            )
            batch["query"].y = self._tensor(scores)
            batches.append(batch)
        return batches

    def _with_targets(self, rows: Indices, own: Indices, targets: Tensor, steps: int) -> list[Any]:
        batches = []
        for chosen, _, batch in self._batches(rows[own], steps):
            batch["query"].y, batch["query"].row = targets[own[chosen]].to(self.device), own[chosen]
            batches.append(batch)
        return batches

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def _endless(self, batches: Sequence[Any]) -> Iterator[Any]:
        while True:
            yield from (batches[n] for n in self.random.permutation(len(batches)))


def _optimiser(network: PathGNN, rate: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)


def _update(network: PathGNN, optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.5)
    optimiser.step()


def _fault_loss(network: PathGNN, batch: Any) -> Tensor:
    output, scores = network(batch), batch["query"].y
    known = ~scores.isnan()
    guesses = torch.cat([output.fault, output.heads[known]])
    return cross_entropy(guesses, torch.cat([batch["step"].y, scores[known]]), reduction="sum") / 50


def _held_out(members: Sequence[PathGNN], tests: Sequence[Sequence[Any]], size: int) -> Tensor:
    odds = torch.zeros(size)
    with torch.no_grad():
        for member, batches in zip(members, tests, strict=True):
            for batch in batches:
                odds[batch["query"].row] = member.eval()(batch).heads[:, 0].cpu()
    return odds
