"""Score alerts() on the simulator: its nine incidents, and quiet traffic.

python benchmarks/monitoring_alerts.py incidents --seeds 1 2
python benchmarks/monitoring_alerts.py quiet --seeds 1 2
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import agentlab as al
from agentlab import simulate

HOUR = pd.Timedelta(hours=1)


def simulated(folder, traces, seed, incidents):
    """Return a workspace without labels, and the truth. A kept one is used again."""
    folder = folder / f"{traces}-{seed}-{len(incidents)}"
    ws, truth = al.Workspace(folder / "workspace"), folder / "truth.csv"
    if not truth.exists():
        options = {"traces": traces, "seed": seed, "incidents": incidents, "truth": truth}
        ws.load(file := simulate.write(folder / "traces.jsonl", **options).traces)
        file.unlink()
    return ws, pd.read_csv(truth, parse_dates=["start_time"])


def score(alerts, truth):
    """Give each alert to the incident of its slice, or else of most of its worst runs, or to 0."""
    struck = truth.set_index("trace_id").incident.fillna(0).astype(int)
    owners = [
        next((n for n, i in simulate.INCIDENTS.items() if i.slice == alert.slice), None)
        or struck[alert.examples].mode().iloc[-1]
        for alert in alerts.itertuples()
    ]
    yield {"incident": 0, "alerts": owners.count(0)}
    for number, incident in simulate.INCIDENTS.items():
        own, began = alerts[np.equal(owners, number)], incident.start_time()
        row = {"incident": number, "alerts": len(own)}
        if len(own):
            first = truth.start_time[truth.incident == number].min()
            row |= {
                "right slice": own["slice"].iloc[0] == incident.slice,
                "minutes off": abs(own.start_time.iloc[0] - began) / HOUR * 60,
                "traffic allows": first - began <= HOUR,
            }
        yield row


def incidents(folder, traces, seeds):
    rows = []
    for seed in seeds:
        ws, truth = simulated(folder, traces, seed, simulate.ALL)
        rows += score(pd.DataFrame(ws.alerts()), truth)
    table = pd.DataFrame(rows).astype({"traffic allows": "boolean", "right slice": "boolean"})
    table["one alert"] = table.alerts == 1
    table["within an hour"] = table["traffic allows"] & (table["minutes off"] <= 60)
    counts = ["alerts", "one alert", "right slice", "traffic allows", "within an hour"]
    by = table.groupby("incident")
    print(f"{len(seeds)} simulations of {traces:,} traces; incident 0 is any other alert")
    print(by[counts].sum().join(by["minutes off"].agg(["median", "max"]).round()).to_string())


def two_deviations(ws):
    """Count the days on which some scenario's rate, latency or cost is two deviations over its
    mean of the seven days before: the usual rule."""
    daily = ws.metrics(by="scenario", every="1d").set_index(["period", "scenario"])
    daily = daily[["failure_rate", "latency_p95_ms", "cost_per_run"]].unstack()
    before = daily.shift().rolling(7)
    return int((daily > before.mean() + 2 * before.std()).to_numpy().sum())


def quiet(folder, traces, seeds):
    """Only the second week has a full baseline, so all alerts are charged to it."""
    once, daily, usual = 0, 0, 0
    for seed in seeds:
        ws, truth = simulated(folder, traces, seed, ())
        once, usual = once + len(ws.alerts()), usual + two_deviations(ws)
        for day in pd.date_range(truth.start_time.max().ceil("D"), periods=7, freq="-1D")[::-1]:
            daily += len(ws.between(None, day).alerts().send())
    print(f"Alerts a week, over {len(seeds)} quiet simulations of {traces:,} traces")
    print(f"  alerts(), once at the end       {once / len(seeds):5.2f}")
    print(f"  alerts(), each day, new ones    {daily / len(seeds):5.2f}")
    print(f"  mean and two deviations, daily  {usual / len(seeds):5.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["incidents", "quiet"])
    parser.add_argument("--traces", type=int, default=5000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--keep", type=Path, help="a folder to work in, which is kept and reused")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        part = {"incidents": incidents, "quiet": quiet}[options.part]
        part(options.keep or Path(scratch), options.traces, options.seeds)
