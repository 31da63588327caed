"""Measure the model on public runs, in five folds by task, with one set of defaults.

    AGENTLAB_DATA=... python benchmarks/model.py [prediction] [few] [removal] [planted]

Each fold's model is trained through ``Selection.train`` on the other tasks alone. The defaults were
chosen on the development half of the tasks. Intervals are 95%, and resample tasks.
"""

import argparse
import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from planting import FAULTS, World
from scipy.special import expit
from signals import auroc, show
from signals_data import HALVES, half, public_runs

import agentlab as al
from agentlab.api.model import Model
from agentlab.gnn import training
from agentlab.gnn.building import Builder
from agentlab.gnn.faults import KINDS
from agentlab.gnn.graphs import Graphs
from agentlab.gnn.serving import served
from agentlab.judge.assessment import assessment
from agentlab.judge.learned import graphs_for
from agentlab.store.engine import query

FOLDS = 5
SETS = ("AgentDojo", "tau airline")
_PLANTED_OF_A_TASK = 2
_EXPLAINED = 60  # runs of a fold
_COUNTS = (0, 20, 50, 200)


class Runs:
    """A public set in a workspace, with its outcomes and each task's fold."""

    def __init__(self, name: str) -> None:
        self.name, runs = name, public_runs(name)
        self.messages = {f"r{n:04}": run[2] for n, run in enumerate(runs)}
        self.truth = pd.DataFrame([run[:2] for run in runs], columns=["task", "failed"])
        tasks = np.random.default_rng(0).permutation(self.truth.task.unique())
        self.truth = self.truth.assign(
            trace_id=list(self.messages),
            fold=self.truth.task.map({task: n % FOLDS for n, task in enumerate(tasks)}),
            half=self.truth.task.map(half),
        )
        self.ws = self.load(self.messages)
        self.label(self.ws, self.truth)

    def load(self, messages: dict[str, Any]) -> al.Workspace:
        tags = self.truth.set_index("trace_id")[["task", "fold"]].astype(str).to_dict("index")
        return al.load([{"id": i, "messages": m, **tags[i]} for i, m in messages.items()])

    @staticmethod
    def label(ws: al.Workspace, truth: pd.DataFrame) -> None:
        ws.label(truth[["trace_id"]].assign(outcome=np.where(truth.failed, "failure", "success")))

    @staticmethod
    def train(ws: al.Workspace, fold: int, **ablation: Any) -> Model:
        others = ws.where(f"tags['fold'] != '{fold}'")
        if not ablation:
            return others.train(groups="task")
        scope = others._scope()
        return Model(others, training.train(scope, assessment(scope), "task", 60, 0, **ablation))

    @cache  # noqa: B019
    def model(self, fold: int) -> Model:
        return self.train(self.ws, fold)


def held_out(models: Iterator[Model], ws: al.Workspace) -> pd.DataFrame:
    parts = (m.predict(ws.where(f"tags['fold'] = '{fold}'")) for fold, m in enumerate(models))
    return pd.concat(parts)


def prediction(data: Runs) -> None:
    folds = range(FOLDS)
    runs = data.truth.merge(held_out(map(data.model, folds), data.ws))
    loose = held_out((data.train(data.ws, fold, connected=False) for fold in folds), data.ws)
    runs = runs.merge(loose[["trace_id", "pathgnn"]], on="trace_id", suffixes=("", ", no edges"))
    runs = runs.merge(
        data.ws.signals()[["trace_id", "risk"]], on="trace_id", suffixes=("", ", rules")
    )
    scores = runs.columns.drop(data.truth.columns)
    halves = {"all": runs, "held out": runs[runs.half == HALVES[1]]}
    show(
        [
            {"data": data.name, "score": s} | {n: auroc(p, s) for n, p in halves.items()}
            for s in scores
        ]
    )
    bins = runs.groupby(pd.qcut(runs.risk, 5))[["risk", "failed"]].mean()
    print("served:", [data.model(fold).card.served for fold in folds])
    print(f"calibration error over fifths: {(bins.risk - bins.failed).abs().mean():.3f}")
    ws, parts, trusted = data.load(data.messages), [], 0
    for fold in folds:
        truth = data.truth.assign(failed=np.random.default_rng(fold).permutation(data.truth.failed))
        data.label(ws, truth)
        trusted += (model := data.train(ws, fold)).card.trusted
        parts.append(truth[truth.fold == fold].merge(model.predict(ws)))
    print("shuffled:", auroc(pd.concat(parts), "risk"), f"{trusted} of {FOLDS} trusted\n")


def few(data: Runs) -> None:
    """Label only some runs of the other tasks, and average over the folds."""
    from sklearn.metrics import roc_auc_score

    rows = []
    for fold in range(FOLDS):
        ws, test = data.load(data.messages), data.truth[data.truth.fold == fold]
        others = data.truth[data.truth.fold != fold].sample(frac=1, random_state=fold)
        rules = test.merge(ws.signals())
        rows.append({"labels": -1, "risk": roc_auc_score(rules.failed, rules.risk)})
        for count in _COUNTS[: 3 + (len(others) > _COUNTS[3])]:
            if count:
                data.label(ws, others.head(count))
            runs = test.merge(data.train(ws, fold).predict(ws))
            scores = {s: roc_auc_score(runs.failed, runs[s]) for s in ("risk", "pathgnn", "trees")}
            rows.append({"labels": count} | scores)
    means = pd.DataFrame(rows).groupby("labels").mean().round(3).rename({-1: "rule risk"})
    print(data.name, means, sep="\n", end="\n\n")


def removal(data: Runs) -> None:
    """Take three steps out of runs of eight or more, and see how far PathGNN's risk moves."""
    scope, rng, moves = data.ws._scope(), np.random.default_rng(0), []
    builder = Builder(scope, assessment(scope))
    for fold in range(FOLDS):
        model, own = data.model(fold), data.ws.where(f"tags['fold'] = '{fold}' and steps >= 8")
        ids = sorted(own.traces().trace_id.sample(frac=1, random_state=0)[:_EXPLAINED])
        graphs, unseen = graphs_for(scope, model._trained, ids)
        steps = pd.concat(model.explain(i).steps.sort_values("position") for i in ids)
        orders = {"gradients": steps.attribution.abs(), "attention": steps.attention}
        orders |= {f"random {n}": rng.random(len(steps)) for n in range(3)}
        ready = served(model._trained)
        before = expit(ready.predict(graphs, unseen)["graph"])
        for name, order in orders.items():
            ranks = steps.assign(order=np.asarray(order)).groupby("trace_id").order
            gone = ranks.rank(method="first", ascending=False).to_numpy() <= 3
            usual = ready.scales.arrays["usual_step"]
            ways = {"masked": masked(graphs, gone, usual), "deleted": only(builder, steps[~gone])}
            after = {way: expit(ready.predict(g, unseen)["graph"]) for way, g in ways.items()}
            moves.append(
                {"by": name.split()[0]} | {w: abs(r - before).mean() for w, r in after.items()}
            )
    means = pd.DataFrame(moves).groupby("by").mean()
    ratios = (means / means.loc["random"]).add_suffix(" / random")
    print(data.name, means.join(ratios).round(3), sep="\n", end="\n\n")


def masked(graphs: Graphs, gone: np.ndarray, usual: np.ndarray) -> Graphs:
    """Put a usual step of the same kind, with no words, in the place of some."""
    steps = graphs.nodes["step"]
    x = np.where(gone[:, None], steps.x[:, : len(usual)] @ usual, steps.x)
    words = graphs.words.multiply(~gone[:, None]).tocsr()
    return replace(graphs, nodes=graphs.nodes | {"step": replace(steps, x=x)}, words=words)


def only(builder: Builder, kept: pd.DataFrame) -> Graphs:
    """Build the graphs again from some of their steps, with every peer comparison redone."""
    keys = pa.table({c: pa.array(kept[c], pa.string()) for c in ("trace_id", "step_id")})
    sql = "from flow semi join keys using (trace_id, step_id) order by trace_id, position"
    rest = query(sql, flow=builder.flow, keys=keys)
    graphs = builder.graphs(rest, pd.factorize(rest["trace_id"].to_numpy())[0])
    return graphs.take(np.arange(len(builder.runs), len(graphs)))


def planted(data: Runs) -> None:
    """Faulty runs replace their originals, a few in each task, so that peers stay real."""
    tools = data.ws.tools()
    world = World(list(data.messages.values()), set(tools.name[tools.role == "write"]))
    sound, rows = data.truth[~data.truth.failed], []
    most = _PLANTED_OF_A_TASK if data.truth.task.value_counts().median() > 8 else 1
    for kind in FAULTS:
        rng = random.Random(kind)
        made = {i: world.plant(kind, data.messages[i], rng) for i in sound.trace_id}
        chosen = sound[[made[i] is not None for i in sound.trace_id]].sample(frac=1, random_state=0)
        chosen = chosen.groupby("task").head(most)
        ws = data.load(data.messages | {i: made[i][0] for i in chosen.trace_id})
        others = tuple(k for k in KINDS if k != kind)
        rows += [{"kind": kind, "model": "none", "first": hit} for hit in first(ws, chosen, made)]
        for fold in sorted(chosen.fold.unique()):
            ablated = data.train(data.ws, fold, kinds=others)
            for name, model in (("trained", data.model(fold)), ("kind left out", ablated)):
                ws.use(Model(ws, model._trained))
                hits = first(ws, chosen[chosen.fold == fold], made)
                rows += [{"kind": kind, "model": name, "first": hit} for hit in hits]
    table = pd.DataFrame(rows).pivot_table("first", "kind", "model", margins=True).round(2)
    counts = pd.DataFrame(rows).query("model == 'none'").kind.value_counts()
    print(data.name, table.drop(columns="All").assign(runs=counts), sep="\n", end="\n\n")


def first(ws: al.Workspace, runs: pd.DataFrame, made: dict[str, Any]) -> list[bool]:
    top = (
        ws.sql(
            "select trace_id, message_index, if(kind = 'tool', name, '') as tool, kind "
            "from suspects join steps using (trace_id, step_id) where rank = 1"
        )
        .merge(runs)
        .sort_values("trace_id")
    )
    return [
        (row.message_index, row.tool or None) == made[row.trace_id][1:] for row in top.itertuples()
    ]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (prediction, few, removal, planted)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", action="append", choices=[*SETS, "tau retail"])
    options = parser.parse_args()
    for data in map(Runs, options.data or SETS):
        for name in options.parts:
            parts[name](data)
