"""How often compare() claims a difference that is not there, and how often it finds one that is.

AGENTLAB_DATA=... python benchmarks/compare.py
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from scipy import stats
from signals_data import data_file

import agentlab as al
from agentlab import simulate
from agentlab.diagnosis.compare import USUAL, Side, common_source, compare_sides, gather
from agentlab.diagnosis.measures import METRICS
from agentlab.patterns.saved import workspace_patterns

USED = [METRICS[name] for name in USUAL]


class Trials:
    """Compares sets of one workspace's runs, as compare() does and by a t-test on each metric.

    The runs are fetched once, since that is most of the time that a comparison takes.
    """

    def __init__(self, ws):
        self.all = ws._ask(lambda s: gather(s, USED, common_source(s), workspace_patterns(s)))

    def run(self, a, b):
        sides = [
            Side(*(table.filter(pc.field("trace_id").isin(list(x.trace_id))) for table in self.all))
            for x in (a, b)
        ]
        plain = (side.runs.select(USUAL).to_pandas() for side in sides)
        p_values = stats.ttest_ind(*plain, equal_var=False, nan_policy="omit").pvalue
        return compare_sides(*sides, USED)[0], p_values


def halves(runs, by, rng, share=0.5):
    units = runs[by].unique()
    chosen = runs[by].isin(rng.choice(units, round(share * len(units)), replace=False))
    return runs[chosen], runs[~chosen]


def swapped(runs, rng):
    """Two versions' runs, dealt to the sides at random for each task."""
    two = runs[runs.version.isin(rng.choice(runs.version.unique(), 2, replace=False))]
    two = two[two.duplicated("task", keep=False)].sample(frac=1, random_state=rng)
    return two[~two.duplicated("task")], two[two.duplicated("task")]


def one_version(runs, rng):
    return runs[runs.version == rng.choice(runs.version.unique())]


def false_claims(trials, splits, repeats):
    rng = np.random.default_rng(1)
    for name, split in splits.items():
        results = [trials.run(*split(rng)) for _ in range(repeats)]
        ours = sum((table.p_value < 0.05).any() for table, _ in results)
        plain = sum((p_values < 0.05).any() for _, p_values in results)
        print(f"{name:52}{ours:4} of {repeats}; a t-test on each metric: {plain}", flush=True)


def power(trials, runs, repeats):
    """Pairs of real versions, by the gap between their failure rates on the same 97 tasks."""
    versions = [one for _, one in runs.groupby("version") if len(one) == runs.task.nunique()]
    pairs = list(itertools.combinations(versions, 2))
    rows = []
    for number in np.random.default_rng(1).permutation(len(pairs))[:repeats]:
        a, b = pairs[number]
        table, p_values = trials.run(a, b)
        rate = table.iloc[0]
        rows.append(
            {
                "gap": abs(rate.difference),
                "in the failure rate": rate.p_value < 0.05,
                "in anything": (table.p_value < 0.05).any(),
                "t-test of the rate alone": p_values[0] < 0.05,
                "corrected t-tests": p_values[0] < 0.05 / len(table),
            }
        )
    found = pd.DataFrame(rows)
    gaps = found.groupby(pd.cut(found.pop("gap"), [0, 0.1, 0.15, 0.2, 0.3, 1], right=False))
    print(gaps.sum().assign(pairs=gaps.size()).to_string())


def main(repeats):
    ws = al.load(data_file("agentdojo.jsonl.gz"))
    runs = ws.sql("select trace_id, version, tags['task'] as task from traces order by 1")
    trials = Trials(ws)
    print("A/A on AgentDojo: comparisons that claim any difference")
    splits = {
        "All runs, halved at random": lambda rng: halves(runs, "trace_id", rng),
        "One run of each task a side": lambda rng: swapped(runs, rng),
        "All runs, halved by task": lambda rng: halves(runs, "task", rng),
        "One version, halved by task": lambda rng: halves(one_version(runs, rng), "task", rng),
        "One version, a fifth of its tasks against the rest": lambda rng: halves(
            one_version(runs, rng), "task", rng, 0.2
        ),
    }
    false_claims(trials, splits, repeats)
    print("Pairs of versions in which a difference is found")
    power(trials, runs, repeats)
    print("A/A on quiet simulated traffic, which has times and costs")
    quiet = al.load(trace.request for trace in simulate.generate(traces=1000, incidents=()))
    turns = quiet.sql("select trace_id, conversation_id from traces order by 1")
    split = {"Halved by conversation": lambda rng: halves(turns, "conversation_id", rng)}
    false_claims(Trials(quiet), split, repeats)


if __name__ == "__main__":
    warnings.filterwarnings(
        "ignore", module="scipy|__main__"
    )  # of metrics that are constant or absent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    main(parser.parse_args().repeats)
