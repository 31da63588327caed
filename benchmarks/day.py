"""Time a day of simulated traffic from files to a report, with the memory of all processes.

    python benchmarks/day.py --traces 1500000 --files /tmp/day

The files take about 1 kB a trace, and are not timed. ``--files`` keeps them for another run.
``--dask 2`` gives the work to a cluster on this machine; "here" is then what no worker can take.
"""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from scale import stages

import agentlab as al
from agentlab import simulate
from agentlab.loaders.workers import ordered_map

TRACES_A_FILE = 50_000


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
    stages(al.Workspace(folder / "workspace", workers=workers), paths, folder)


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
