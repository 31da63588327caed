"""What sets some runs apart from the rest, fast enough to follow a lasso."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from agentlab import judge
from agentlab.diagnosis.contrast import contrast, facts_of
from agentlab.judge.assessment import meanings
from agentlab.store.engine import query
from agentlab.store.scope import Scope

#: Of more runs than this on one side, so many are drawn at random.
SAMPLE = 3000

_HIGH = """
    with measured as (
        unpivot (select trace_id, duration_ms, cost, steps::double as steps from traces)
        on duration_ms, cost, steps into name subject value amount)
    select trace_id, 'high' as kind, subject, bar::text as value from measured join (
        select subject, quantile_disc(amount, 0.8) as bar from measured group by 1
    ) using (subject) where amount > bar
"""
_ABOUT = """
    select *, row_number() over (
        order by kind, if(kind = 'dimension', subject, ''), runs desc, subject, value) - 1 as fact
    from (select kind, subject, value, count(*) as runs from facts group by all)
    left join (select 'finding' as kind, code as subject, title from meanings) using (kind, subject)
    order by fact
"""


class Facts(NamedTuple):
    """Numbered facts: what each is ``about``, and which ``fact`` holds in which ``row``."""

    about: pa.Table
    row: NDArray[np.int32]
    fact: NDArray[np.int32]


def numbered_facts(scope: Scope, ids: pa.Table) -> Facts:
    """Return ``facts_of`` some runs, each of which goes by its row among the ids.

    A further kind, ``high``, marks the top fifth by duration, cost or steps; its value is the bar.
    """
    few = scope.among(ids)
    facts = pa.concat_tables([facts_of(few), few.query(_HIGH)])
    titles = meanings(judge.findings(few), scope.snapshot.settings.checks)
    about = query(_ABOUT, facts=facts, meanings=titles)
    held = query(
        "select row::int, fact::int from facts join about using (kind, subject, value) "
        "join ids using (trace_id)",
        facts=facts,
        about=about,
        ids=pa.table({"trace_id": ids["trace_id"], "row": pa.arange(0, ids.num_rows)}),
    )
    return Facts(about, *(column.to_numpy() for column in held.columns))


def differences(facts: Facts, runs: pa.Table, inside: NDArray[np.bool_]) -> pd.DataFrame:
    """Give each ``fact`` its share ``inside`` and ``outside`` some runs, largest gap first.

    ``runs`` has the ``weight`` and ``peer_group`` of each row. ``clear`` is as in ``contrast``.
    """
    random, drawn = np.random.default_rng(0), np.zeros(len(inside), bool)
    for side in (np.flatnonzero(inside), np.flatnonzero(~inside)):
        drawn[random.choice(side, min(SAMPLE, len(side)), replace=False)] = True
    rows, kept = np.flatnonzero(drawn), drawn[facts.row]
    fact = facts.fact[kept]
    held = {"trace_id": facts.row[kept], "kind": facts.about["kind"].take(fact)}
    sides = {name: runs[name].take(rows) for name in ("weight", "peer_group")}
    table = contrast(
        pa.table({**held, "subject": fact, "value": fact}),
        pa.table({"trace_id": rows, "failed": inside[rows], **sides}),
    )
    names = {"subject": "fact", "of_failed": "inside", "of_healthy": "outside", "clear": "clear"}
    return table[list(names)].rename(columns=names)
