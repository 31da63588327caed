"""Score root_cause() on random simulated incidents, and on traffic without any.

python benchmarks/monitoring_causes.py failure_rate
python benchmarks/monitoring_causes.py latency

Each set of runs is loaded and read as root_cause() reads it. Its metric is then drawn afresh for
each trial, which saves loading a workspace for each.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from monitoring_data import SIZES, START, traffic

import agentlab as al
from agentlab.diagnosis.causes.investigation import investigate
from agentlab.diagnosis.causes.reading import read_runs
from agentlab.diagnosis.measures import METRICS

#: What an incident adds to a slice's failure rate, or to its latency as a share of it.
EFFECTS = {"failure_rate": (0.05, 0.1, 0.2, 0.3, 0.5), "latency": (0.1, 0.25, 0.5, 1, 4)}
TRIALS_A_WORKSPACE = 50


def loaded(table):
    with tempfile.TemporaryDirectory() as folder:
        table.to_parquet(file := Path(folder, "runs.parquet"))
        runs, _ = al.load(file)._ask(lambda scope: read_runs(scope, []))
    return runs.take(np.argsort(runs.seq))  # as in the table, where times are equal


def drill_down(runs, late):
    """Return the one value whose runs rose by most standard errors, and that number."""
    scores = []
    for one in runs.dimensions:
        size, total, squares = (
            np.bincount(2 * one.codes + late, runs.value**power).reshape(-1, 2)
            for power in range(3)
        )
        means = total / size
        errors = np.sqrt(((squares / size - means**2) / size).sum(axis=1))
        rises = (means[:, 1] - means[:, 0]) / errors
        scores += [(rise, one.name, value) for rise, value in zip(rises, one.values, strict=True)]
    score, name, value = max(scores)
    return {name: value}, score


def trial(rng, table, odds, runs, metric, effect):
    names = rng.choice(list(SIZES), rng.integers(1, 3), replace=False)
    planted = {str(name): f"{name}-{rng.integers(SIZES[name])}" for name in names}
    began = START + pd.Timedelta(days=rng.uniform(7, 10))
    late = table.timestamp >= began
    hit = effect * (late & (table[list(planted)] == pd.Series(planted)).all(axis=1)).to_numpy()
    if metric == "failure_rate":
        values = (rng.random(len(odds)) < odds / (1 + odds) + hit).astype(float)
    else:
        values = rng.lognormal(8.5, 0.5, len(odds)) * odds**0.5 * (1 + hit)
    runs = runs.measuring(values)
    given, found = (investigate(runs, METRICS[metric], at) for at in (int((~late).sum()), None))
    first = [next(iter(each.table()["slice"]), None) for each in (given, found)]
    drilled, score = drill_down(runs, late.to_numpy())
    if not effect:
        named = [each is not None for each in first]
        return dict(zip(("given", "found", "drill-down"), (*named, score > 1.96), strict=True))
    return {
        "effect": effect,
        "terms": len(planted),
        "given": first[0] == planted,
        "found": first[1] == planted,
        "drill-down": drilled == planted,
        "silent": first[0] is None,
        "minutes off": abs(found.start_time - began).total_seconds() / 60 if first[1] else None,
    }


def main(metric, trials, traces, seed):
    rng, incidents, nulls = np.random.default_rng(seed), [], []
    for number in range(trials):
        if not number % TRIALS_A_WORKSPACE:
            table, odds = traffic(rng, traces)
            runs = loaded(table)
        effect = EFFECTS[metric][number % len(EFFECTS[metric])]
        incidents.append(trial(rng, table, odds, runs, metric, effect))
        nulls.append(trial(rng, table, odds, runs, metric, 0))
    scores = pd.DataFrame(incidents)
    shown = dict.fromkeys(("given", "found", "drill-down", "silent"), "mean")
    shown["minutes off"] = "median"
    print(f"{trials} incidents in {traces:,} runs: the right slice first, with the baseline given")
    print("or the start found. silent: nothing named, with the baseline given")
    for by in ("effect", "terms", lambda _: "all"):
        print(scores.groupby(by).agg(shown).round(3).to_string())
    print(f"{trials} periods with no incident: something named")
    print(pd.DataFrame(nulls).mean().to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("metric", choices=list(EFFECTS))
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--traces", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    main(options.metric, options.trials, options.traces, options.seed)
