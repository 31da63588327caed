"""An alert, and the table of them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.advice import Library
from agentlab.diagnosis.alerts.watches import Severity
from agentlab.diagnosis.causes.runs import Floats, Indices, Mask, Runs
from agentlab.diagnosis.causes.words import TIME, moment, timestamp
from agentlab.features.codes import CHECK_PREFIX, CODES, describe
from agentlab.store.engine import rows_of
from agentlab.store.scope import Scope

_EXAMPLES = 5
_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("severity", "metric"), str),
    "start_time": TIME,
    "slice": object,
    "message": str,
    "examples": object,
    "end_time": TIME,
    "runs": int,
    **dict.fromkeys(("before", "after", "p_value"), float),
    "symptoms": object,
    **dict.fromkeys(("finding", "fix", "condition"), str),
}


@dataclass
class Alert:
    """One cause.

    Attributes
    ----------
    start, end
        In seconds. The end is infinite while it lasts.
    inside, badness
        For each of the runs that were watched: whether it belongs to the alert, and how bad it is.
    symptoms
        The other metrics that changed with it.
    """

    severity: Severity
    metric: str
    slice: dict[str, Any]
    what: str
    start: float
    end: float
    inside: Mask
    badness: Floats
    condition: str
    before: float = np.nan
    after: float = np.nan
    p_value: float = np.nan
    symptoms: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def worst(self, runs: Runs, most: int) -> Indices:
        """Return its worst runs, of different conversations as far as there are any."""
        rows = np.flatnonzero(self.inside)
        rows = rows[np.argsort(-np.nan_to_num(self.badness[rows], nan=-np.inf), kind="stable")]
        rows = rows[: 10 * most]
        again = pd.Series(runs.conversation[rows]).duplicated().to_numpy()
        bad = self.badness[rows] > np.nanmin(np.r_[self.badness[self.inside], np.inf]) + 0.5
        return rows[np.lexsort((again, ~bad))][:most]


def table_of(scope: Scope, runs: Runs, ids: pa.Table, alerts: list[Alert]) -> pd.DataFrame:
    """Return one row for each alert, with its worst runs and the advice for its finding."""
    rows = []
    for alert in alerts:
        worst = ids["trace_id"].take(alert.worst(runs, _EXAMPLES))
        finding, title, fix = _known_mode(scope, ids, alert)
        notes = [*alert.notes, *[f"Finding: {title}."] * bool(title and title not in alert.what)]
        rows.append(
            (
                *(alert.severity, alert.metric, timestamp(alert.start), alert.slice),
                *(" ".join([f"{alert.what}{_when(alert)}.", *notes]), worst.to_pylist()),
                *(timestamp(alert.end), alert.inside.sum(), alert.before, alert.after),
                *(alert.p_value, alert.symptoms, finding, fix, alert.condition),
            )
        )
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)


def _when(alert: Alert) -> str:
    start, end = timestamp(alert.start), timestamp(alert.end)
    if start and end and moment(start) != moment(end):
        return f", from {moment(start)} to {moment(end)}"
    return f", {'at' if end else 'since'} {moment(start)}" if start else ""


def _known_mode(scope: Scope, ids: pa.Table, alert: Alert) -> tuple[str | None, ...]:
    """Return the code, the title and the fix of the most telling finding that came with it."""
    checks = scope.snapshot.settings.checks
    codes = [m for m in (alert.metric, *alert.symptoms) if m in CODES or m.startswith(CHECK_PREFIX)]
    if not codes:
        return None, None, None
    meanings = {code: describe(code, checks) for code in codes}
    code = max(codes, key=lambda code: (meanings[code].blame, bool(meanings[code].verdict)))
    found = judge.findings(scope).filter(pc.field("code") == code)
    rows = rows_of(found["trace_id"], ids)
    own = found.filter((rows >= 0) & alert.inside[rows]).to_pandas()
    tools, evidence = own.name.mode().tolist()[:1], own.evidence.dropna().tolist()[:50]
    return code, meanings[code].title, Library(scope).advise(code, tools, evidence).fix
