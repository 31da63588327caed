"""Time a day of simulated traffic from files to a report, with the memory of all processes.

    python benchmarks/day.py --traces 1500000 --files /tmp/day

The files take about 1 kB a trace, and are not timed. ``--files`` keeps them for another run.
``--dask 2`` gives the work to a cluster on this machine; "here" is then what no worker can take.
"""

import argparse
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import psutil

import agentlab as al
from agentlab import simulate
from agentlab.features.stage import examined
from agentlab.loaders.workers import ordered_map

TRACES_A_FILE = 50_000


class Meter:
    """Samples this process and all its descendants. Shared pages count once in each."""

    def __init__(self):
        self.peak, self.seconds, self.worst, self.cpu = 0, 0.0, 0, {}
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self):
        while True:
            self.sample()
            time.sleep(0.2)

    def sample(self):
        memory = 0
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                memory += process.memory_info().rss
                self.cpu[process] = sum(process.cpu_times()[:2])
        self.peak = max(self.peak, memory)
        return sum(list(self.cpu.values()))

    def stage(self, name, work):
        self.peak = 0
        wall, here, cpu = time.perf_counter(), time.process_time(), self.sample()
        result = work()
        wall, here, cpu = (
            time.perf_counter() - wall,
            time.process_time() - here,
            self.sample() - cpu,
        )
        self.seconds, self.worst = self.seconds + wall, max(self.worst, self.peak)
        print(
            f"{name:28}{wall:7.1f} s{cpu:7.0f} CPU-s ({here:4.0f} here){self.peak / 1e9:6.1f} GB",
            flush=True,
        )
        return result


def write_part(folder, part):
    seed, traces = part
    path, truth = folder / f"{seed}-{traces}.jsonl.gz", folder / f"{seed}-{traces}.csv"
    if not path.exists():
        simulate.write(folder / f".{path.name}", truth=truth, traces=traces, seed=seed)[0].rename(
            path
        )
    return path


def main(traces, files, folder, workers):
    sizes = [min(TRACES_A_FILE, traces - done) for done in range(0, traces, TRACES_A_FILE)]
    paths = list(ordered_map(partial(write_part, files), enumerate(sizes)))
    ws, meter = al.Workspace(folder / "workspace", workers=workers), Meter()
    summary = meter.stage("load", lambda: ws.load(paths))
    assert meter.stage("assemble traces", lambda: len(ws)) == summary.traces == traces
    meter.stage("rules and scores", lambda: ws._ask(lambda scope: len(examined(scope))))
    meter.stage("vectors, peers and verdicts", lambda: len(ws.signals()))
    meter.stage("patterns", lambda: len(ws.patterns()))
    meter.stage("report", lambda: ws.report(folder / "report.html"))
    stored = sum(file.stat().st_size for file in ws.path.rglob("*") if file.is_file())
    print(
        f"{traces:,} traces, {summary.steps:,} spans: {meter.seconds / 60:.1f} minutes, "
        f"{meter.worst / 1e9:.1f} GB at the peak, {stored / 1e9:.2f} GB on disk"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=1_500_000)
    parser.add_argument(
        "--files", type=Path, help="a folder for the generated files, which is kept"
    )
    parser.add_argument("--dask", type=int, default=0, help="workers of a local Dask cluster")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        client = 0
        if options.dask:
            from distributed import Client

            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            client = Client(n_workers=options.dask, threads_per_worker=1, **local)
            stack.enter_context(client)
        main(options.traces, options.files or Path(scratch, "files"), Path(scratch), client)
