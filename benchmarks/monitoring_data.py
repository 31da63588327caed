"""Simulated runs with eight dimensions, for the benchmarks of root_cause()."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-03-02", tz="UTC")
DAYS = 14
SIZES = {
    "scenario": 8,
    "version": 3,
    "agent": 2,
    "region": 4,
    "channel": 3,
    "language": 5,
    "tier": 4,
    "prompt_version": 6,
}


def traffic(rng, count):
    """Return two weeks of runs, and each one's usual odds of failing.

    Values are unevenly common, half of the dimensions bear on the odds, one pair of values has
    always been bad, and both the traffic and the odds follow the time of day.
    """
    days = rng.uniform(0, DAYS, 3 * count)
    days = np.sort(days[rng.random(len(days)) < 0.6 - 0.4 * np.cos(2 * np.pi * days)][:count])
    table = pd.DataFrame({"timestamp": START + pd.to_timedelta(days, "D").round("ms")})
    logit = -3 - 0.2 * np.cos(2 * np.pi * days)
    codes = {n: rng.choice(k, count, p=rng.dirichlet(np.full(k, 6))) for n, k in SIZES.items()}
    for place, (name, size) in enumerate(SIZES.items()):
        table[name] = np.array([f"{name}-{n}" for n in range(size)], object)[codes[name]]
        logit = logit + place % 2 * rng.normal(0, 0.4, size)[codes[name]]
    logit += (codes["channel"] == 0) & (codes["tier"] == 1)
    ids = pd.Series(np.arange(count)).astype(str)
    return table.assign(id="run-" + ids, query="Request " + ids), np.exp(logit)
