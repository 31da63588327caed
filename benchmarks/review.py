"""Count what the first runs of the review queue hold, beside a random order and one by risk.

AGENTLAB_DATA=../shared python benchmarks/review.py
"""

from itertools import islice

import msgspec
import pandas as pd
from signals_data import agent_runs

import agentlab as al
from agentlab import simulate
from agentlab.judge.review import review_queue

FIRST = 30


def simulated():
    traces = list(simulate.generate(traces=3000))
    truth = pd.DataFrame(msgspec.structs.asdict(trace.truth) for trace in traces)
    truth = truth.assign(
        failed=truth.outcome == "failure",
        task=truth.incident.fillna(0).astype(str) + truth.scenario,
    )
    return "simulated", al.load(trace.request for trace in traces), truth


def held(truth, ids):
    first = truth.set_index("trace_id").loc[list(ids)[:FIRST]]
    return first.failed.sum(), first.task[first.failed].nunique(), first.failed.eq(False).sum()


if __name__ == "__main__":
    print(f"Of the first {FIRST}: failures, distinct failing tasks, successes")
    for name, ws, truth in [*islice(agent_runs(), 3), simulated()]:
        draws = [held(truth, truth.trace_id.sample(frac=1, random_state=n)) for n in range(200)]
        orders = {
            "queue": held(truth, review_queue(ws._scope())["trace_id"].to_pylist()),
            "by risk": held(truth, ws.signals().nlargest(FIRST, "risk").trace_id),
            "random": pd.DataFrame(draws).mean(),
        }
        print(
            name,
            *(f"{order}: {', '.join(f'{n:.3g}' for n in row)}" for order, row in orders.items()),
            sep=" | ",
        )
