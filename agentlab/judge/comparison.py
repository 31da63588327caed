"""One run beside its peers."""

from typing import NamedTuple

import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.features.departures import departures
from agentlab.features.peers import peer_tables
from agentlab.judge.assessment import findings
from agentlab.judge.verdicts import signals
from agentlab.store.engine import query
from agentlab.store.scope import Scope

_MOST_RUNS = 50
_DEPARTURES = ("missing_step", "extra_action", "other_arguments", "other_answer")

_RELATED = f"""
    with me as (from groups semi join one using (trace_id)), links as (
        select other as point, weight from near semi join me using (point)
        union all select point, 100 from me where point > 0
    )
    select trace_id, if(g.peer_group = me.peer_group, 'same', 'similar') as relation,
        row_number() over (order by relation, weight desc, g.trace_id) as nth
    from groups g left join links using (point), (select peer_group from me) me
    where (g.peer_group = me.peer_group or weight is not null) and trace_id not in (from one)
    qualify nth <= {_MOST_RUNS}
"""


class Comparison(NamedTuple):
    """A run's nearest peers, their tools, its departures, and how many had the ``same`` request."""

    runs: pa.Table
    tools: pa.Table
    departures: pa.Table
    same: int


def compare_with_peers(scope: Scope, trace_id: str) -> Comparison:
    """Describe a run's peers, which come from the whole workspace."""
    one = scope.restrict(pa.table({"trace_id": [str(trace_id)]}))
    own = scope.among(one)
    if not own.count():
        raise AgentlabError(f"There is no trace {trace_id!r} here; see traces() for the ids.")
    related = query(_RELATED, one=one, **peer_tables(scope))
    others = scope.among(related)
    runs = others.query(
        "select trace_id, relation, request, path, answer, risk, verdict from related "
        "join traces using (trace_id) join judged using (trace_id) order by nth",
        related=related,
        judged=signals(others),
    )
    tools = query(
        "select name, share, used, runs, among, if(same, 'same', 'similar') as relation "
        "from usual order by share desc, name",
        usual=own.restrict(departures(scope)["usual"]),
    )
    found = query(f"from found where code[7:] in {_DEPARTURES}", found=findings(own))
    same = signals(own)["peers"][0].as_py()
    return Comparison(runs, tools, found, same)
