"""Measure the steps to inspect on real failures, and fit the weights of their clues.

    AGENTLAB_DATA=... python benchmarks/suspects.py

``airline_causes.csv`` has the message at which each failed tau airline run went wrong. Those are
model-labelled, from the dialogue and its expected actions, and are the only data that the weights
are fitted on. The retail runs that AgentRx's annotators labelled are only for testing.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from signals import show
from signals_data import data_file

import agentlab as al
from agentlab.judge.suspicion import CLUES, SET_BY_HAND, clues


def read(name: str) -> list[dict[str, Any]]:
    return json.loads(data_file(name).read_text())


def load(runs: list[dict[str, Any]]) -> al.Workspace:
    return al.load(
        {"id": f"{run['task_id']}-{run['trial']}", "messages": run["traj"], "reward": run["reward"]}
        for run in runs
    )


def hits(name: str, ws: al.Workspace, blamed: dict[str, int]) -> dict[str, object]:
    ranked = ws.sql("from suspects join steps using (trace_id, step_id) order by rank")
    ranked = ranked.groupby("trace_id")["message_index"].agg(list)
    found = {f"in {n}": sum(i in ranked[t][:n] for t, i in blamed.items()) for n in (1, 3)}
    return {"data": name, "runs": len(blamed)} | found


def root_cause(label: dict[str, Any]) -> int:
    cause = str(label["root_cause"]["failure_id"])
    return next(f["step_number"] for f in label["failures"] if str(f["failure_id"]) == cause) - 1


def fit(ws: al.Workspace, blamed: dict[str, int]) -> dict[str, float]:
    """Fit a conditional logit: which of a run's steps is the one that was blamed."""
    steps = (
        clues(ws._scope()).to_pandas().merge(ws.steps()[["trace_id", "step_id", "message_index"]])
    )
    steps = steps[steps.trace_id.isin(blamed)]
    run, right = pd.factorize(steps.trace_id)[0], steps.message_index == steps.trace_id.map(blamed)
    free = [name for name in CLUES if name not in SET_BY_HAND]
    x, fixed = (
        steps[free].to_numpy(),
        sum(steps[name] * CLUES[name].weight for name in SET_BY_HAND if name != "deed"),
    )

    def loss(weights: np.ndarray) -> float:
        odds = np.exp(x @ weights + fixed)
        return (
            weights @ weights / 2
            - np.log(np.bincount(run, odds * right) / np.bincount(run, odds)).sum()
        )

    return dict(zip(free, minimize(loss, np.zeros(len(free))).x.round(1).tolist(), strict=True))


def main() -> None:
    causes = pd.read_csv(Path(__file__).with_name("airline_causes.csv"))
    airline, own = load(read("tau-airline.json")), {f"{t}-{n}": m for t, n, m in causes.to_numpy()}
    print(fit(airline, own))
    failed = read("tau-retail-failed.json")
    ids = {run["task_id"]: f"{run['task_id']}-{run['trial']}" for run in failed}
    labels = read("tau-retail-failed-labels.json")
    theirs = {ids[int(label["trajectory_id"])]: root_cause(label) for label in labels}
    retail = load(failed + [run for run in read("tau-retail.json") if run["task_id"] not in ids])
    rows = [hits("airline, fitted on", airline, own), hits("AgentRx alone", load(failed), theirs)]
    rows.append(hits("AgentRx among the other retail runs", retail, theirs))
    retail.train()
    show([*rows, hits("the same, with a model of outcomes", retail, theirs)])


if __name__ == "__main__":
    main()
