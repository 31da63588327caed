"""Fit the weights of ``risk`` on the development half of the public runs, and print them.

AGENTLAB_DATA=... python benchmarks/signals_fit.py
"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from signals_data import HALVES, agent_runs

from agentlab.judge.assessment import assessment
from agentlab.judge.risk import FACTORS, SET_BY_HAND

#: Each set's say in the fit, whatever its number of runs.
SAY = {"tau airline": 0.8, "tau retail": 0.5, "AgentDojo, no peers": 0.7}
RIDGE = 0.03


def main() -> None:
    runs = pd.concat(
        ws._ask(assessment)["factors"].to_pandas().merge(truth).assign(data=name)
        for name, ws, truth in agent_runs()
    )
    runs = runs[runs["half"] == HALVES[0]]
    free = [name for name in FACTORS if name not in SET_BY_HAND]
    spread, failed = runs[free].std(), runs["failed"].to_numpy()
    x = np.column_stack([runs[free] / spread, np.ones(len(runs))])
    fixed = sum(runs[name].to_numpy() * FACTORS[name].weight for name in SET_BY_HAND)
    say = (
        runs["data"].map(SAY).fillna(1) / runs.groupby("data")["task"].transform("size")
    ).to_numpy()

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds, shrunk = x @ weights + fixed, np.append(weights[:-1], 0)
        value = say @ (np.logaddexp(0, odds) - failed * odds) + RIDGE * shrunk @ shrunk
        return value, x.T @ (say * (expit(odds) - failed)) + 2 * RIDGE * shrunk

    # No weight may be negative: each factor is there because it should make a run riskier.
    bounds = [(0, None)] * len(free) + [(None, None)]
    fitted = minimize(loss, np.zeros(x.shape[1]), jac=True, bounds=bounds).x
    print((fitted[:-1] / spread).round(1).to_string(), f"intercept {fitted[-1]:.1f}", sep="\n")


if __name__ == "__main__":
    main()
