"""Time root_cause() on simulated runs with eight dimensions and one planted incident.

python benchmarks/monitoring_speed.py --traces 1000000 --keep FOLDER

Loading takes some minutes, so keep the folder to repeat the timing.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import Meter
from monitoring_data import START, traffic

import agentlab as al

PLANTED = {"scenario": "scenario-2", "region": "region-1"}
MIDDLE = START + pd.Timedelta(days=9)


def build(ws, traces, folder):
    rng = np.random.default_rng(0)
    table, odds = traffic(rng, traces)
    hit = (table[list(PLANTED)] == pd.Series(PLANTED)).all(axis=1) & (table.timestamp >= MIDDLE)
    failed = rng.random(traces) < odds / (1 + odds) + 0.2 * hit
    table["outcome"] = np.where(failed, "failure", "success")
    table["duration_ms"] = rng.lognormal(7, 0.5, traces) * (1 + hit)
    table.to_parquet(folder / "runs.parquet")
    ws.load(folder / "runs.parquet")


def main(traces, folder):
    ws, timed = al.Workspace(folder / "workspace"), Meter()
    if not len(ws):
        timed("load", lambda: build(ws, traces, folder))
    print(f"{timed('assemble traces', lambda: len(ws)):,} traces")
    earlier = ws.between(None, MIDDLE)
    for name, metric, baseline in (
        ("failure_rate, first call", "failure_rate", earlier),
        ("failure_rate, baseline given", "failure_rate", earlier),
        ("failure_rate, start found", "failure_rate", None),
        ("latency, baseline given", "latency", earlier),
        ("latency, start found", "latency", None),
    ):
        causes = timed(name, lambda m=metric, b=baseline: ws.root_cause(m, baseline=b))
        assert list(causes["slice"]) == [PLANTED], causes
    timed("metrics by version and day", lambda: ws.metrics(by="version", every="1d"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="a folder to work in, which is kept and reused")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.traces, options.keep or Path(scratch))
