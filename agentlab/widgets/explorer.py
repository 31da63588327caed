"""The map of patterns, on which runs are chosen and set against the rest."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from agentlab import judge
from agentlab.diagnosis.breakdown import rate_of
from agentlab.diagnosis.differences import SAMPLE, differences
from agentlab.errors import AgentlabError
from agentlab.widgets.browser import Browser, Select
from agentlab.widgets.roster import Grouping, mapped, pattern_rows
from agentlab.widgets.runs import Ask, Json

_MOST_DIFFERENCES = 30


class Explorer(Browser):
    """The map of a set of patterns. Its ``selection`` is the runs that are chosen there now."""

    _view = "explorer"

    def __init__(
        self, ask: Ask, select: Select, patterns: Grouping, places: pd.DataFrame | None
    ) -> None:
        runs = patterns.map() if places is None else _placed(patterns.assignments, places)
        self._patterns = patterns
        self._judged: tuple[object, pa.Table] = (None, pa.table({}))
        super().__init__(ask, select, mapped(runs), len(runs))

    def _answers(self, points: int, runs: int) -> Json:
        return super()._answers(points, runs) | {"patterns": self._answer_patterns()}

    def _answer_patterns(self) -> object:
        return pattern_rows(self._patterns)

    def _answer_rename(self, pattern: int, name: str) -> None:
        self._patterns.rename(pattern, name)

    def _answer_merge(self, patterns: list[int]) -> object:
        self._patterns.merge(patterns)
        roster = self._roster
        merged = roster.aligned(pa.Table.from_pandas(self._patterns.assignments))
        roster.runs = roster.runs.set_column(1, "pattern_id", merged["pattern_id"])
        return roster.patterns()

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


def _placed(runs: pd.DataFrame, places: pd.DataFrame) -> pd.DataFrame:
    try:
        places = places[["trace_id", "x", "y"]].astype({"trace_id": str, "x": float, "y": float})
    except (KeyError, TypeError, ValueError):
        raise AgentlabError(
            "places must be a DataFrame with trace_id, and numbers x and y."
        ) from None
    return runs.merge(places.replace([np.inf, -np.inf], np.nan), "left", on="trace_id")
