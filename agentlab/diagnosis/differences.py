"""What sets some runs apart from the rest, fast enough to follow a lasso."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.causes.runs import Mask
from agentlab.diagnosis.contrast import contrast, drawn
from agentlab.diagnosis.facts import DESCRIBED, Facts, facts_of, named
from agentlab.judge.assessment import meanings
from agentlab.store.engine import query
from agentlab.store.scope import Scope

#: Of more runs than this on one side, so many are drawn at random.
SAMPLE = 3000

_AMOUNTS = ("duration_ms", "cost", "steps")
_ABOUT = """
    select *, row_number() over (
        order by kind, if(kind = 'dimension', subject, ''), runs desc, subject, value) - 1 as fact
    from facts
    left join (select 'finding' as kind, code as subject, title from meanings) using (kind, subject)
    where runs > 0 order by fact
"""


def numbered_facts(scope: Scope, ids: pa.Table) -> Facts:
    """Return ``facts_of`` some runs, each of which goes by its row among the ids.

    A further kind, ``high``, marks the top fifth by duration, cost or steps; its value is the bar.
    """
    few = scope.among(ids)
    columns = ", ".join((*DESCRIBED, *_AMOUNTS))
    runs = few.query(
        f"select {columns}, hash(coalesce(request, trace_id)) as peer_group from traces"
    )
    highs = (_high(name, runs[name].cast(pa.float64()).to_numpy()) for name in _AMOUNTS)
    facts = Facts.joined(facts_of(few, runs, labels=True), *highs)
    counted = facts.about.append_column("runs", pa.array(facts.sums()))
    about = query(
        _ABOUT,
        facts=counted.append_column("old", pa.arange(0, len(counted))),
        meanings=meanings(judge.findings(few), scope.snapshot.settings.checks),
    )
    number = np.zeros(len(counted), np.int32)
    number[about["old"].to_numpy()] = about["fact"].to_numpy()
    rows = pc.index_in(runs["trace_id"], ids["trace_id"]).to_numpy()
    return Facts(about.drop_columns("old"), rows[facts.row], number[facts.fact])


def _high(name: str, amounts: np.ndarray) -> Facts:
    known = amounts[~np.isnan(amounts)]
    bar = float(np.quantile(known, 0.8, method="inverted_cdf")) if len(known) else np.inf
    rows = np.flatnonzero(amounts > bar)
    return named("high", [name], rows, np.zeros_like(rows), [str(bar)])


def differences(facts: Facts, runs: pa.Table, inside: Mask) -> pd.DataFrame:
    """Give each ``fact`` its share ``inside`` and ``outside`` some runs, largest gap first.

    ``runs`` has the ``weight`` and ``peer_group`` of each row. ``clear`` is as in ``contrast``.
    """
    kept = drawn([inside, ~inside], SAMPLE)
    sides = runs.select(["weight", "peer_group"]).append_column("failed", pa.array(inside))
    table = contrast(facts.among(kept), sides.filter(kept))
    names = {"of_failed": "inside", "of_healthy": "outside", "clear": "clear"}
    return table[list(names)].rename(columns=names).reset_index(names="fact")
