"""Time the model on simulated traffic, whose signals are already worked out.

python benchmarks/model_speed.py [TRACES] [--workspace FOLDER]
"""

import argparse
import resource
import time
from collections.abc import Callable
from typing import TypeVar

import numpy as np

import agentlab as al
from agentlab import simulate
from agentlab.gnn.serving import served
from agentlab.judge.learned import graphs_for

T = TypeVar("T")


def timed(what: str, work: Callable[[], T], traces: int = 0) -> T:
    began, cpu = time.perf_counter(), time.process_time()
    result = work()
    seconds = time.perf_counter() - began
    rate = f", {traces / seconds:,.0f} traces a second" * bool(traces)
    print(f"{what}: {seconds:.1f} s ({time.process_time() - cpu:.1f} CPU-s here){rate}", flush=True)
    return result


def main(size: int, folder: str | None) -> None:
    ws = al.Workspace(folder)
    if not len(ws):
        truth: list[tuple[str, str]] = []
        ws.load(
            truth.append((t.truth.trace_id, t.truth.outcome)) or t.request
            for t in simulate.generate(traces=size, seed=5)
        )
        ws.label(dict(truth))
    ws.remove_model()
    ids = timed("signals", ws.signals).trace_id
    model = timed(f"train on {len(ids):,} traces, reading their steps included", ws.train)
    graphs, _ = timed("graphs", lambda: graphs_for(ws._scope(), model._trained))
    ready, unseen = served(model._trained), np.full(len(graphs), -1)
    timed("predict from ready graphs", lambda: ready.predict(graphs, unseen), len(graphs))
    timed("predict()", model.predict)
    model.explain(ids[0])
    times = []
    for trace_id in ids.sample(30, random_state=0):
        began = time.perf_counter()
        model.explain(trace_id)
        times.append(1000 * (time.perf_counter() - began))
    print(f"explain(): median {np.median(times):.0f} ms, slowest of 30 {max(times):.0f} ms")
    timed("suspects()", ws.suspects)
    timed('patterns(by="model")', lambda: ws.patterns(by="model"))
    print(
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB\n{model}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="?", type=int, default=100_000)
    parser.add_argument("--workspace", help="Keep the traces here, to use them again.")
    options = parser.parse_args()
    main(options.traces, options.workspace)
