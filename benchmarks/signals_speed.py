"""Time ``signals()`` on simulated traces: with nothing cached, again, and after one more day.

python benchmarks/signals_speed.py --traces 100000
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import agentlab as al
from agentlab import simulate
from agentlab.features.stage import examined
from agentlab.features.vectors import request_vectors


def timed(name: str, work: Callable[[], object]) -> None:
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    print(f"{name:32}{time.perf_counter() - wall:7.1f} s{sum(os.times()[:4]) - cpu:7.1f} CPU-s")


def judge(ws: al.Workspace) -> None:
    ids = ws._ask(lambda scope: scope.query("select trace_id from traces"))["trace_id"]
    timed("  per-trace rules and scores", lambda: ws._ask(examined))
    timed("  request vectors", lambda: ws._ask(lambda scope: request_vectors(scope, ids)))
    timed("  peers, risk and verdicts", ws.signals)
    timed("  a second call", ws.signals)


def main(traces: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ws = al.Workspace(Path(folder, "workspace"))
        ws.load(simulate.write(Path(folder, "a.jsonl.gz"), traces=traces).traces)
        steps = ws.sql("select avg(steps) from traces").iloc[0, 0]
        print(f"{len(ws):,} traces of {steps:.1f} steps")
        judge(ws)
        later = ws.sql("select max(start_time) from traces").iloc[0, 0] + timedelta(days=1)
        more = {"traces": traces // 14, "seed": 1, "start": later.to_pydatetime()}
        ws.load(simulate.write(Path(folder, "b.jsonl.gz"), **more).traces)
        print(f"After a day's worth more, {len(ws):,} traces")
        judge(ws)
    own, worker = (
        resource.getrusage(w).ru_maxrss / 2**20
        for w in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    )
    print(f"Peak memory: {own:.1f} GB in this process and {worker:.1f} GB in the largest worker")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    main(parser.parse_args().traces)
