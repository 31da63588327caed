"""From a scope to a checked model."""

import time
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray

from agentlab.features.consensus import Indices
from agentlab.gnn.baselines import BASELINES
from agentlab.gnn.building import Builder
from agentlab.gnn.card import Card, check
from agentlab.gnn.examples import Examples, choose, teachable
from agentlab.gnn.faults import KINDS
from agentlab.gnn.graphs import Graphs
from agentlab.gnn.inputs import Scales
from agentlab.gnn.learning import Teacher
from agentlab.gnn.network import PathGNN, device
from agentlab.gnn.saving import About, Trained, marks_of
from agentlab.gnn.serving import rule_odds
from agentlab.progress import progress
from agentlab.store.cache import Tables
from agentlab.store.engine import query, rows_of
from agentlab.store.scope import Scope

# Work is planned from the budget and not from the clock, so that a seed gives one model. These
# are steps for each second of it, which leave room for a slower machine.
_TAUGHT, _UNLABELLED, _PLANTED = 3000, 400, 800
_COPIES_OF_A_RUN = 16
_HELD_OUT = 6  # one request in this many, for the planted faults


def train(
    scope: Scope,
    assessed: Tables,
    groups: str | None,
    budget: float,
    seed: int,
    built: Callable[[Graphs], object] = lambda _: None,
    kinds: Collection[str] = KINDS,
    connected: bool = True,
) -> Trained:
    """Train on a scope's runs. Only peers, which have no outcomes, come from outside it.

    ``built`` is given the workspace's graphs, followed by altered copies, to keep for later.
    ``kinds`` and ``connected`` leave out planted faults and edges, to measure what they add.
    """
    runs = teachable(scope, assessed["signals"], groups)
    examples, random = choose(runs, groups, _TAUGHT * budget, seed), np.random.default_rng(seed)
    builder = Builder(scope, assessed)
    drawn = runs.sample(frac=1, random_state=seed)
    drawn = drawn[(drawn.steps.cumsum() <= _UNLABELLED * budget) | (np.arange(len(drawn)) < 10)]
    plain = rows_of(drawn.trace_id, builder.runs)
    tries = min(_PLANTED * budget / drawn.steps.mean(), _COPIES_OF_A_RUN * len(drawn))
    sound = plain[(drawn.rule_verdict != "failure").to_numpy()]
    graphs, positions = builder.planted(sound, kinds, int(tries), seed)
    built(graphs)
    copies, rows = np.arange(len(builder.runs), len(graphs)), rows_of(examples.ids, builder.runs)
    apart = graphs.column("peer_group")[copies] % _HELD_OUT == _HELD_OUT - 1
    blamed = _blamed(runs, builder, len(graphs))
    began, late = time.monotonic(), []

    def ahead(share: float, needed: float) -> bool:
        late.append(time.monotonic() + needed > began + share * budget)
        return not late[-1]

    counted = progress("Training", 1)
    with counted as bar, device() as where, torch.random.fork_rng():
        torch.manual_seed(seed)
        scales = Scales.fit(graphs.take(plain))
        faults = np.r_[np.full(len(builder.runs), -1), positions]
        teacher = Teacher(
            graphs, faults, scales, where, random, ahead, lambda at: bar.update(at - bar.n)
        )
        network = teacher.pretrain(np.r_[plain, copies[~apart]], connected)
        networks = {"locator": network}
        if (blamed >= 0).any():  # a network apart, since a blamed step gives an outcome away
            networks["follower"] = teacher.follow_people(network, blamed)
        members, held_out = teacher.tune(network, rows, examples)
        parts, odds = _baselines(graphs.take(rows), examples, seed)
        planted = teacher.found_first(network, copies[apart]), int(apart.sum())
    networks |= {f"graph/{fold}": member for fold, member in enumerate(members)}
    parts |= {name: _weights(one) for name, one in networks.items()} | {"scales": scales.arrays}
    marks = marks_of(scope.snapshot.store, examples.ids)
    parts["taught"] = {"marks": marks, "fold": examples.fold, "y": examples.y}
    card = Card(
        **check({"graph": held_out} | odds, examples),
        target=examples.target,
        split=examples.split,
        runs=len(rows),
        failures=int(examples.y.sum()) if examples.target == "outcomes" else None,
        folds=examples.folds,
        planted=planted,
        blamed_steps=int((blamed >= 0).sum()),
        trained=datetime.now(UTC),
        seconds=round(time.monotonic() - began, 1),
        cut_short=any(late),
        device=where.type,
        seed=seed,
    )
    fields = {kind: len(nodes.fields) for kind, nodes in graphs.nodes.items()}
    snapshot = scope.snapshot
    return Trained(
        About(card, fields, connected, snapshot.settings.encoder, snapshot.cache.erasures),
        {f"{part}/{name}": a for part, arrays in parts.items() for name, a in arrays.items()},
    )


def _blamed(runs: pd.DataFrame, builder: Builder, graphs: int) -> Indices:
    """Return the position of the step that a person blamed in each graph, or -1."""
    found = query(
        "from flow join runs using (trace_id) where step_id = faulty_step",
        flow=builder.flow.select(["trace_id", "step_id", "position"]),
        runs=pa.table({c: pa.array(runs[c], pa.string()) for c in ("trace_id", "faulty_step")}),
    )
    blamed = np.full(graphs, -1)
    blamed[rows_of(found["trace_id"], builder.runs)] = found["position"].to_numpy()
    return blamed


def _baselines(
    graphs: Graphs, examples: Examples, seed: int
) -> tuple[dict[str, dict[str, NDArray[Any]]], dict[str, NDArray[Any]]]:
    """Fit each for each fold, and return their weights and their held-out log-odds."""
    parts, odds, y, emphasis = {}, {}, examples.y, examples.emphasis
    for name, learner in BASELINES.items():
        x, odds[name] = learner.inputs(graphs), np.zeros(len(y))
        for fold in range(examples.folds):
            own = examples.fold == fold
            parts[f"{name}/{fold}"] = fitted = learner.fit(x[~own], y[~own], emphasis[~own], seed)
            odds[name][own] = learner(fitted)(x[own])
    if examples.target != "quality":  # which is partly made of the rules' risk
        odds["rules"] = rule_odds(graphs)
    return parts, odds


def _weights(network: PathGNN) -> dict[str, NDArray[Any]]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
