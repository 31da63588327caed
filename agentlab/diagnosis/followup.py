"""Whether the problems that an earlier report named have improved since."""

import hashlib
import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.breakdown import RATE, rate_of
from agentlab.diagnosis.fixes import Fix, condition
from agentlab.features.roles import tool_roles
from agentlab.judge.verdicts import Source
from agentlab.patterns.saved import workspace_patterns
from agentlab.store.folder import Store
from agentlab.store.scope import Scope


class Reach(msgspec.Struct, frozen=True):
    """How far some runs go: the start of the latest, and the number of the last one stored."""

    time: datetime | None
    seq: int

    @classmethod
    def of(cls, scope: Scope) -> "Reach":
        """Measure a scope."""
        ends = scope.query("select max(start_time), coalesce(max(first_seq), -1) from located")
        return cls(*(column[0].as_py() for column in ends.columns))

    def before(self, other: "Reach") -> bool:
        """Tell whether the other runs go further: in time or, without times, in loading."""
        return self.time < other.time if self.time and other.time else self.seq < other.seq

    def later(self, scope: Scope) -> Scope:
        """Keep the runs of a scope that came afterwards."""
        time = f"'{self.time}'" if self.time else "null"
        newer = f"coalesce(start_time > {time}, first_seq > {self.seq})"
        return scope.among(scope.query(f"select trace_id from located where {newer}"))


class Problem(msgspec.Struct, frozen=True):
    """What is remembered of a fix. It outlives erasures, so it holds no word of any trace.

    ``key`` is a finding's code, a pattern's id, or a keyed hash of a tool's name. ``rate`` is that
    of runs that had the problem and failed, among all that were judged.
    """

    kind: str
    key: str
    basis: str
    source: Source
    rate: dict[str, float]


def remember(scope: Scope, fixes: Sequence[Fix]) -> list[Problem]:
    """Note how common each fix's failures are."""
    (runs, source), store = judge.outcomes(scope), scope.snapshot.store
    problems = []
    for fix in fixes:
        key = mark(store, fix.subject) if fix.kind == "action" else fix.value or fix.subject
        rate = _rate(runs, pa.array(sorted(fix.failed), pa.string()))
        problems.append(Problem(fix.kind, key, fix.basis, source, rate))
    return problems


def mark(store: Store, text: str) -> str:
    """Hash a text so that only this workspace can recognise it."""
    return hashlib.blake2b(text.encode(), key=store.key, digest_size=12).hexdigest()


def follow_up(later: Scope, problems: Sequence[Problem]) -> pd.DataFrame:
    """Measure each problem in later runs, by the same source of outcomes as before.

    ``change`` is ``better``, ``worse``, ``none`` (that can be told from chance), or ``unknown``
    if no later run is judged. A problem whose tool or pattern is gone altogether is left out.
    """
    named, store = workspace_patterns(later).named("broad").to_pydict(), later.snapshot.store
    subjects = {
        "action": {mark(store, name): name for name in tool_roles(later)["name"].to_pylist()},
        "pattern": dict(zip(map(str, named["pattern_id"]), named["name"], strict=True)),
    }
    rows = []
    for problem in problems:
        kind, key = problem.kind, problem.key
        if subject := key if kind == "finding" else subjects[kind].get(key):
            concerned = condition(kind, subject, key, problem.basis)
            ids = later.query(f"select trace_id from traces where {concerned}")["trace_id"]
            now = _rate(judge.outcomes(later, problem.source).table, ids)
            rows.append(
                {"kind": kind, "subject": subject, "before": problem.rate, "since": now}
                | {"change": _change(problem.rate, now)}
            )
    return pd.DataFrame(rows, columns=["kind", "subject", "before", "since", "change"])


def _rate(runs: pa.Table, concerned: Any) -> dict[str, float]:
    both = pc.and_(runs["failed"], pc.is_in(runs["trace_id"], concerned))
    rate = rate_of(runs.drop_columns("failed").append_column("failed", both))
    return {name: rate[name] for name in ("failures", "judged", *RATE)}


def _change(before: dict[str, float], since: dict[str, float]) -> str:
    """Join the two intervals as Newcombe does, since the earlier runs may have expired."""
    if not since["judged"]:
        return "unknown"
    lower, higher = sorted((before, since), key=lambda side: side["failure_rate"])
    margin = math.hypot(
        lower["failure_high"] - lower["failure_rate"],
        higher["failure_rate"] - higher["failure_low"],
    )
    if higher["failure_rate"] - lower["failure_rate"] <= margin:
        return "none"
    return "better" if lower is since else "worse"
