"""What a model's risk rests on, for one run or summed over many."""

from itertools import pairwise
from typing import Any

import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.features.flow import PART, flows
from agentlab.features.roles import tool_roles
from agentlab.gnn.saving import Trained
from agentlab.judge.learned import graphs_for, trusted
from agentlab.store.cache import Tables
from agentlab.store.engine import query
from agentlab.store.scope import Scope

_MOST_RUNS, _MOST_STEPS = 200, 1000
_MOST_REASONS, _LEAST_SHARE = 3, 0.08
#: Themes that move the risk, but tell a reader nothing that they could act on.
_MUTE = "('agreement', 'place', 'kind', 'text')"

_TITLED = r"""
    select shown.*,
        coalesce(name, if(length(speech) > 56, left(speech, 55) || '…', speech)) as title
    from shown join (
        select trace_id, step_id, coalesce(if(kind = 'llm' and message_index is null, null, name),
            if(kind = 'llm', 'agent', kind))
            || coalesce(': ' || regexp_replace(left(if(kind = 'user', input, output), 200),
                '\s+', ' ', 'g'), if(len(calls) > 0, ' asks for a call', '')) as speech
        from steps
    ) using (trace_id, step_id)
    order by trace_id, position
"""
_SUMMED = """
    select coalesce(name, if(kind = 'query', 'run', coalesce(part, kind))) as subject,
        name is not null as tool, field, meaning, count(distinct trace_id) as runs,
        sum(attribution) / (select count(*) from runs) as attribution
    from fields group by all order by attribution desc, subject, meaning
"""


def explain(scope: Scope, model: Trained) -> Tables:
    """Return the ``runs``, ``steps``, ``sources`` and ``fields`` of a scope's runs, or of a sample.

    ``fields`` has the mean effect of each theme at each tool or kind of step.
    """
    from agentlab.gnn.attribution import attribute
    from agentlab.gnn.serving import served

    runs = scope.query(
        f"""
        select trace_id from traces window drawn as (order by md5(trace_id))
        qualify row_number() over drawn <= {_MOST_RUNS}
            and sum(steps) over drawn - steps < {_MOST_STEPS}
        order by trace_id
        """
    )
    if not runs.num_rows:
        raise AgentlabError("There is no trace here to explain; take a trace_id from traces().")
    graphs, fold = graphs_for(scope, model, runs["trace_id"])
    tables = dict(attribute(served(model), graphs, fold))
    risk = served(model).predict(graphs, fold)["risk"]
    tables["runs"] = tables["runs"].add_column(1, "risk", pa.array(risk))
    shown = scope if runs.num_rows == scope.count() else scope.among(runs)
    tables["steps"] = shown.query(_TITLED, shown=tables["steps"])
    return tables | {"fields": query(_SUMMED, **tables)}


def run_network(scope: Scope) -> tuple[Any, pa.Table]:
    """Return the graph of a scope's one run for networkx, and its steps."""
    import networkx

    steps = scope.query(
        f"select trace_id, step_id, position, {PART} as part, name, draws_on, sources "
        "from flow left join roles using (name) order by position",
        flow=flows(scope),
        roles=tool_roles(scope),
    )
    network, rows = networkx.MultiDiGraph(), steps.to_pylist()
    node = {row["position"]: ("step", row["step_id"]) for row in rows}
    network.add_edges_from(pairwise(node.values()), kind="precedes")
    for row, step in zip(rows, node.values(), strict=True):
        network.add_edge(("query", row["trace_id"]), step, kind="starts")
        network.add_edges_from(((node[at], step) for at in row["draws_on"]), kind="informs")
        found = ((step, ("source", step[1], n)) for n in range(len(row["sources"])))
        network.add_edges_from(found, kind="finds")
        if row["name"]:
            network.add_edge(step, ("tool", row["name"]), kind="calls")
    return network, scope.query(_TITLED, shown=steps.drop_columns(["draws_on", "sources"]))


def reliance(scope: Scope, failed: pa.Table) -> list[dict[str, Any]]:
    """Say what a trusted model's risk mostly rests on in some failed runs.

    Each reason has a ``subject`` (a ``tool``, a kind of step, or "run"), a ``meaning``, and its
    ``share`` of all that raises the risk.
    """
    model = trusted(scope)
    if not model or not failed.num_rows:
        return []
    fields = explain(scope.among(failed), model)["fields"]
    reasons = query(
        f"""
        from (select *, attribution / sum(attribution) over () as share from fields
            where attribution > 0 and field not in {_MUTE})
        where share >= {_LEAST_SHARE} order by share desc limit {_MOST_REASONS}
        """,
        fields=fields,
    )
    return list(reasons.to_pylist())
