"""Slices, times and changes in plain words."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from agentlab.diagnosis.measures import Metric
from agentlab.judge.verdicts import Source

#: The dtype of a column of timestamps.
TIME = "datetime64[us, UTC]"


def in_words(named: Mapping[str, str]) -> str:
    """Spell a slice."""
    return " and ".join(f"{name} = {value}" for name, value in named.items()) or "all runs"


def title_of(metric: Metric, source: Source) -> str:
    """Name a metric. Without labels, nobody has said that a run failed."""
    flagged = metric.name == "failure_rate" and source != "label"
    return "Share of runs flagged" if flagged else metric.title


def movement(metric: Metric, before: float, after: float) -> str:
    """Say how a metric moved."""
    verb = "rose" if after > before else "fell"
    return f"{verb} from {metric.show(before)} to {metric.show(after)}"


def timestamp(seconds: float) -> pd.Timestamp | None:
    """Turn a run's time back into what ``traces()`` shows."""
    return pd.Timestamp(round(seconds * 1e6), unit="us", tz="UTC") if np.isfinite(seconds) else None


def moment(time: pd.Timestamp) -> str:
    """Spell a time to the minute."""
    return f"{time:%Y-%m-%d %H:%M} UTC"
