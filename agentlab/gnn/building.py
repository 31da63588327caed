"""From a workspace's tables to its graphs."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from agentlab.features.consensus import Indices, Items
from agentlab.features.departures import departures
from agentlab.features.flow import PART, flow_of, flows
from agentlab.features.reading import inputs, read_runs
from agentlab.features.roles import tool_roles
from agentlab.features.vectors import TextVectors, request_vectors
from agentlab.gnn.faults import Planter
from agentlab.gnn.fields import Columns, Fields, Runs
from agentlab.gnn.graphs import BUCKETS, Edges, Graphs, Nodes, Relation
from agentlab.store.cache import Tables
from agentlab.store.engine import query
from agentlab.store.scope import Scope

_INVALID_WEIGHT = 0.3
_BLOCK = 2000  # nodes, whose fields stay in the processor's cache as they turn into rows

_RUNS = """
    select trace_id, peer_group, risk, grounding, coverage, rule_verdict, conversation_id, weight,
        row_number() over (order by trace_id) - 1 as origin
    from judged join traces using (trace_id) order by trace_id
"""
_STEPS = f"""
    select * exclude (sort, role), {PART} as part
    from flow left join roles using (name) left join usage using (trace_id, step_id) left join (
        select trace_id, step_id, list(distinct code) as codes from found group by all
    ) using (trace_id, step_id)
    order by graph, position
"""
# A tool that peers call and this run does not is a node too, since many failures are omissions.
_TOOLS = """
    with called as (
        select graph, name, count(*) as calls, avg(failed::int) as failing,
            max(duration_ms) as slowest
        from steps where name is not null group by all
    ), expected as (select graph, name, share, same from usual join graphs using (trace_id))
    select graph, name, ln(1 + coalesce(calls, 0)) as tool_calls, failing as tool_failing,
        ln(1 + greatest(slowest, 0)) as tool_time, share is not null as tool_compared,
        same as tool_peers, role = 'write' as tool_writes, role = 'handoff' as tool_hands_off,
        if(calls is null, 0, 1 - share) as tool_unusual, if(calls is null, share, 0) as tool_skipped
    from called full join expected using (graph, name) left join roles using (name)
    order by graph, name
"""


class Builder:
    """Makes the graphs of a whole workspace, in the order of the traces' ids.

    Parameters
    ----------
    assessed
        The ``signals`` and ``findings`` that the traces alone give.
    """

    def __init__(self, scope: Scope, assessed: Tables) -> None:
        self._scope, self._assessed = scope.whole, assessed
        self._roles = tool_roles(scope).select(["name", "role"])
        self.runs = self._scope.query(_RUNS, judged=assessed["signals"])
        self.flow = flows(self._scope)

    def planted(
        self, runs: Indices, kinds: Collection[str], tries: int, seed: int
    ) -> tuple[Graphs, Indices]:
        """Return the graphs, then faulty copies of some; and the position of each copy's fault."""
        given = list(read_runs(*inputs(self._scope.among(self.runs.take(runs)))))
        roles = dict(zip(*self._roles.to_pydict().values(), strict=True))
        made = list(Planter(given, roles, seed).plant(kinds, tries))
        copy = np.repeat(np.arange(len(made)), [len(one.run.steps) for one in made])
        graphs = self.graphs(flow_of(one.run for one in made), copy)
        return graphs, np.array([one.position for one in made], np.int64)

    def graphs(self, altered: pa.Table | None = None, copy: Indices | None = None) -> Graphs:
        """Return the graphs, followed by those of any altered copies, which are no one's peers.

        ``altered`` has the copies' steps, and ``copy`` numbers the copy that each belongs to.
        """
        runs, graph = self.runs, pc.index_in(self.flow["trace_id"], self.runs["trace_id"])
        flow = self.flow.append_column("graph", graph.cast(pa.int64()))
        if altered is not None and copy is not None:
            copied = altered["trace_id"].take(np.unique(copy, return_index=True)[1])
            added = altered.append_column("graph", pa.array(copy + len(runs)))
            flow = pa.concat_tables([flow, added.cast(flow.schema)])
            runs = pa.concat_tables([runs, runs.take(pc.index_in(copied, runs["trace_id"]))])
        runs = runs.append_column("graph", pa.array(np.arange(len(runs)))).combine_chunks()
        usage = "select trace_id, step_id, duration_ms, input_tokens, output_tokens from steps"
        tables = {"found": self._assessed["findings"], "usage": self._scope.query(usage)}
        steps = query(_STEPS, flow=flow, roles=self._roles, **tables).combine_chunks()
        usual = departures(self._scope)["usual"]
        tools = query(_TOOLS, steps=steps, graphs=runs, usual=usual, roles=self._roles)
        return _assemble(runs, steps, tools, request_vectors(self._scope, runs["trace_id"]))


def _assemble(runs: pa.Table, steps: pa.Table, tools: pa.Table, requests: TextVectors) -> Graphs:
    origin = runs["origin"].to_numpy()
    real = origin == np.arange(len(runs))
    fields = Fields(steps, Runs(origin, runs["peer_group"].to_numpy(), real))
    of_step = pc.list_parent_indices(steps["sources"]).to_numpy()
    found = pa.Table.from_struct_array(pc.list_flatten(steps["sources"]))
    sources = steps.select(["graph", "step_id"]).take(of_step)
    nth = np.arange(len(of_step)) - np.searchsorted(of_step, of_step)
    nodes = {
        "query": _nodes(runs, fields.of_runs()),
        "step": _nodes(
            steps.select(["graph", "step_id", "position", "part", "name"]), fields.of_steps()
        ),
        "tool": _nodes(tools.select([0, 1]), _columns(tools.drop_columns(["graph", "name"]))),
        "source": _nodes(
            sources.append_column("source", pa.array(nth)),
            _columns(found.rename_columns([f"source_{name}" for name in found.column_names])),
        ),
    }
    edges = {
        relation: Edges(
            nodes[relation[0]].graph[start], np.stack([start, end]), weight.astype(np.float32)
        )
        for relation, (start, end, weight) in _edges(steps, tools, of_step).items()
    }
    return Graphs(nodes, edges, _bag(fields.words, len(steps)), requests)


def _columns(table: pa.Table) -> Columns:
    return ((name, table[name].cast(pa.float32(), safe=False)) for name in table.column_names)


def _nodes(about: pa.Table, columns: Columns) -> Nodes:
    """Unknown is 0 here. Values are clipped, so that no wild one can overflow."""
    values = {name: np.asarray(column, np.float32) for name, column in columns}
    x, about = np.empty((len(about), len(values)), np.float32), about.combine_chunks()
    for start in range(0, len(x), _BLOCK):
        block = np.array([column[start : start + _BLOCK] for column in values.values()])
        block[np.isnan(block)] = 0
        x[start : start + _BLOCK] = block.clip(-50, 50).T
    return Nodes(about["graph"].to_numpy(), x, list(values), about.drop_columns("graph"))


def _edges(
    steps: pa.Table, tools: pa.Table, of_step: Indices
) -> dict[Relation, tuple[Indices, Indices, NDArray[Any]]]:
    graph = steps["graph"].to_numpy()
    before = np.flatnonzero(graph[:-1] == graph[1:])
    seconds = steps["duration_ms"].fill_null(0).to_numpy().clip(0)[before] / 1000
    user, drawn_on = Items.of(steps["draws_on"])
    place = graph << 32 | steps["position"].to_numpy()
    giver = np.searchsorted(place, graph[user] << 32 | drawn_on).clip(max=len(place) - 1)
    calls = query(
        "select step, tool, coalesce(list_contains(codes, 'tool.bad_arguments'), false) as invalid "
        "from steps join tools using (graph, name) order by step",
        steps=steps.append_column("step", pa.array(np.arange(len(steps)))),
        tools=tools.append_column("tool", pa.array(np.arange(len(tools)))),
    )
    step, tool, invalid = (column.to_numpy() for column in calls.columns)
    return {
        ("step", "precedes", "step"): (before, before + 1, 1 / (1 + np.log1p(seconds))),
        ("step", "informs", "step"): (giver, user, np.ones(len(user))),
        ("step", "calls", "tool"): (step, tool, np.where(invalid, _INVALID_WEIGHT, 1)),
        ("step", "finds", "source"): (of_step, np.arange(len(of_step)), np.ones(len(of_step))),
    }


def _bag(words: Items, size: int) -> sparse.csr_array:
    places = (words.rows, words.values % BUCKETS)
    return sparse.csr_array((np.ones(len(words.rows), np.float32), places), (size, BUCKETS))
