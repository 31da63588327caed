"""Two weeks of labelled runs, in which tests plant their own incidents."""

import numpy as np
import pandas as pd
from traces import run

START = pd.Timestamp("2026-03-02", tz="UTC")
SCENARIOS = ("refund", "status", "policy", "address")


def day(number):
    return START + pd.Timedelta(days=number)


def traffic(count=2400, seed=0):
    """One row for each run. ``luck`` decides whether it fails at a given ``chance``."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": [f"r{number}" for number in range(count)],
            "timestamp": day(0) + pd.to_timedelta(np.sort(rng.uniform(0, 14, count)), "D"),
            "scenario": rng.choice(SCENARIOS, count),
            "region": rng.choice(["eu", "us", "亚太"], count),
            "channel": rng.choice(["web", "app"], count),
            "duration_ms": rng.lognormal(7, 0.3, count),
            "chance": 0.04,
            "luck": rng.random(count),
        }
    )


def load(ws, table):
    """Load the runs. A column ``calls`` holds each one's tool calls."""
    table = table.assign(outcome=np.where(table.luck < table.chance, "failure", "success"))
    if "timestamp" in table:
        table["timestamp"] = table.timestamp.map(pd.Timestamp.isoformat)
    rows = table.drop(columns=["chance", "luck"]).to_dict("records")
    ws.load(run(**{"query": f"Request {row['id']}", **row}) for row in rows)
    return ws


def during(table, start, end=99, **values):
    """Mark the runs of a slice between two days."""
    inside = (table[list(values)] == pd.Series(values, dtype=object)).all(axis=1)
    return inside & (table.timestamp >= day(start)) & (table.timestamp < day(end))
