"""The map of patterns, on which runs are chosen and set against the rest."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.breakdown import rate_of
from agentlab.diagnosis.differences import SAMPLE, differences
from agentlab.errors import AgentlabError
from agentlab.widgets.browser import Browser, Select
from agentlab.widgets.roster import Roster, array
from agentlab.widgets.runs import Json, records
from agentlab.widgets.viewer import Ask

_MOST_DIFFERENCES = 30


class Grouping(Protocol):
    """What the explorer needs of ``Patterns``."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def assignments(self) -> pd.DataFrame: ...
    def map(self) -> pd.DataFrame: ...
    def changes(self) -> pd.DataFrame: ...
    def rename(self, pattern: int, name: str) -> None: ...
    def merge(self, patterns: Sequence[int], name: str | None = None) -> None: ...


class Explorer(Browser):
    """The map of a set of patterns. Its ``selection`` is the runs that are chosen there now."""

    _view = "explorer"

    def __init__(
        self, ask: Ask, select: Select, patterns: Grouping, places: pd.DataFrame | None
    ) -> None:
        runs = patterns.map() if places is None else _placed(patterns.assignments, places)
        self._patterns, self._total = patterns, len(runs)
        self._map = _arrow(runs.dropna(subset=["x", "y"]), "pattern_id", "x", "y")
        self._judged: tuple[object, pa.Table] = (None, pa.table({}))
        super().__init__(ask, select, self._map)

    def _opening(self, roster: Roster) -> Json:
        placed = self._map if roster is self._roster else roster.aligned(self._map)
        points = np.column_stack([placed["x"].to_numpy(), -placed["y"].to_numpy()])  # up is up
        points = points - points.min(axis=0, initial=np.inf)
        points *= 65535 / points.max(axis=0, initial=1e-9)
        return super()._opening(roster) | {
            "total": self._total,
            "x": array(points[:, 0], "u2"),
            "y": array(points[:, 1], "u2"),
            "pattern": array(placed["pattern_id"].fill_null(0).to_numpy(), "u4"),
        }

    def _more(self, sample: Roster) -> Json:
        failed = sample.aligned(self._ask(judge.outcomes).table)["failed"].cast(pa.float32())
        return {"patterns": self._answer_patterns(), "failed": array(failed.to_numpy(), "f4")}

    def _answer_patterns(self) -> object:
        table = self._patterns.table
        if len(table):
            table = table.merge(self._patterns.changes()[["pattern_id", "change"]], "left")
        return records(pa.Table.from_pandas(table, preserve_index=False))

    def _answer_rename(self, pattern: int, name: str) -> None:
        self._patterns.rename(pattern, name)

    def _answer_merge(self, patterns: list[int]) -> object:
        self._patterns.merge(patterns)
        merged = self._roster.aligned(_arrow(self._patterns.assignments, "pattern_id"))
        self._map = self._map.set_column(1, "pattern_id", merged["pattern_id"])
        return array(merged["pattern_id"].fill_null(0).to_numpy(), "u4")

    def _answer_describe(self, bits: bytes) -> object:
        """Say how often some runs fail, and what else sets them apart from the rest."""
        inside, runs = self._roster.unpacked(bits), self._outcomes()
        gaps = differences(self._roster.facts, runs, inside).head(_MOST_DIFFERENCES)
        rates: dict[str, Any] = {
            name: {key: float(value) for key, value in rate_of(runs.filter(side)).items()}
            for name, side in (("inside", inside), ("outside", ~inside))
        }
        sampled = max(inside.sum(), (~inside).sum()) > SAMPLE
        return rates | {"gaps": gaps.to_dict("records"), "sample": SAMPLE if sampled else None}

    def _outcomes(self) -> pa.Table:
        """Keep each row's outcome until the workspace changes; a lasso cannot wait for them."""
        if (state := self._state()) != self._judged[0]:
            table = self._roster.aligned(self._ask(judge.outcomes).table)
            self._judged = state, table.drop_columns("trace_id")
        return self._judged[1]


def _arrow(frame: pd.DataFrame, *names: str) -> pa.Table:
    return pa.Table.from_pandas(frame[["trace_id", *names]], preserve_index=False)


def _placed(runs: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    try:
        places = places[["trace_id", "x", "y"]].astype({"trace_id": str, "x": float, "y": float})
    except (KeyError, TypeError, ValueError):
        raise AgentlabError(
            "places must be a DataFrame with trace_id, and numbers x and y."
        ) from None
    return runs.merge(places.replace([np.inf, -np.inf], np.nan), "left", on="trace_id")
