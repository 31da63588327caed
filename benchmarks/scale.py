"""Time each stage from a file to a report, on simulated traces.

python benchmarks/scale.py --traces 100000
"""

import argparse
import os
import resource
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np

import agentlab as al
from agentlab import simulate
from agentlab.features.stage import examined
from agentlab.features.vectors import request_vectors


def timed(name, work):
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    result = work()
    wall, cpu = time.perf_counter() - wall, sum(os.times()[:4]) - cpu
    print(f"{name:36}{wall:7.1f} s{cpu:7.1f} CPU-s", flush=True)
    return result


def peak_memory():
    own, child = (
        resource.getrusage(who).ru_maxrss / 2**20
        for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(f"  peak memory so far: {own:.1f} GB here, {child:.1f} GB in the largest child")


def milliseconds(work, inputs):
    times = []
    for one in inputs:
        start = time.perf_counter()
        work(one)
        times.append(1000 * (time.perf_counter() - start))
    return f"median {np.median(times):.0f} ms, p99 {np.percentile(times, 99):.0f} ms"


def to_report(ws, file, folder):
    timed("load", lambda: ws.load(file))
    timed("assemble traces", lambda: len(ws))
    print(f"  {len(ws):,} traces of {ws.sql('select avg(steps) from traces').iloc[0, 0]:.1f} steps")
    ids = ws._scope().query("select trace_id from traces")["trace_id"]
    timed("signals: rules and scores", lambda: ws._ask(examined))
    timed("signals: request vectors", lambda: ws._ask(lambda scope: request_vectors(scope, ids)))
    timed("signals: peers, risk and verdicts", ws.signals)
    peak_memory()
    timed("signals again", ws.signals)
    print(f"  {len(timed('patterns', ws.patterns))} patterns")
    timed("report", lambda: ws.report(folder / "report.html"))
    peak_memory()


def main(traces, folder):
    ws = al.Workspace(folder / "workspace")
    to_report(ws, simulate.write(folder / "first.jsonl", traces=traces).traces, folder)
    later = ws.sql("select max(start_time) from traces").iloc[0, 0] + timedelta(days=1)
    more = {"traces": traces // 14, "seed": 1, "start": later.to_pydatetime()}
    print("After a day's worth more:")
    to_report(ws, simulate.write(folder / "more.jsonl", **more).traces, folder)
    patterns = ws.patterns()
    timed("map", patterns.map)
    runs = al.load(trace.request for trace in simulate.generate(traces=500, seed=2)).traces()
    timed("assign, the first time", lambda: patterns.assign("Hello"))
    each = milliseconds(
        lambda run: patterns.assign(run.request, run.path.split(" > ") if run.path else []),
        runs.itertuples(),
    )
    print(f"assign: {each}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="a folder to work in, which is kept")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.traces, options.keep or Path(scratch))
