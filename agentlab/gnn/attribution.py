"""What PathGNN's risk rests on: Integrated Gradients over every input, and its attention."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch_geometric.utils import softmax

from agentlab.features.consensus import Indices
from agentlab.gnn.graphs import Graphs
from agentlab.gnn.inputs import TEXT
from agentlab.gnn.network import PathGNN, device
from agentlab.gnn.saving import STEPS_TO_INSPECT
from agentlab.gnn.serving import Served
from agentlab.gnn.themes import THEMES, theme_of
from agentlab.store.cache import Tables
from agentlab.store.engine import query

ByKind = dict[str, NDArray[Any]]

POINTS = 16  # on the way from a usual run to this one
_ROUGH_POINTS = 3
_STEPS_AT_ONCE = 20_000
_NEGLIGIBLE = 0.02
_FEW_BLAMED = 3
_MEANINGS = pa.array([text or t.high for t in THEMES.values() for text in (t.high, t.low)])

# A tool's node belongs to the steps that call it, a source to the step that found it, and what
# sets the whole run's calls, changes or answer apart to the steps that make them.
_STEPS = """
    with shares as (
        select node, attribution, meaning from fields where kind = 'step'
        union all select step, attribution / count(*) over (partition by node, field), meaning
        from calls join fields using (node) where kind = 'tool'
        union all select step, attribution, 'the sources that it found' from sources
        union all select s.node, attribution / count(*) over (partition by trace_id, field), meaning
        from fields f join (
            select *, position = max(position) filter (part = 'message')
                over (partition by trace_id) as answers from steps
        ) s using (trace_id)
        where case field when 'calls of the run' then s.name is not null
            when 'changes of the run' then s.part = 'write'
            when 'answer of the run' then answers end
    )
    select trace_id, step_id, position, part, name, coalesce(total, 0) as attribution,
        attention, fault, if(total > 0, raises, lowers) as reason
    from steps left join (
        select node, sum(attribution) as total, arg_max(meaning, attribution) as raises,
            arg_min(meaning, attribution) as lowers
        from shares group by 1
    ) using (node) order by node
"""
_BEARING = f"""
    select trace_id, step_id, 'risk' as signal, strength, reason from (
        select *, risk * attribution
            / (1 + sum(greatest(attribution, 0)) over (partition by trace_id)) as strength
        from steps join runs using (trace_id))
    where strength > {_NEGLIGIBLE}
"""


def attribute(served: Served, graphs: Graphs, fold: Indices, points: int = POINTS) -> Tables:
    """Share out how far each graph's log-odds of failure lie from those of a usual run.

    Returns
    -------
    dict
        ``runs``, ``steps``, ``sources``, and ``fields`` with a row for each node and theme.
    """
    shares, usual = served.shares(fold), served.scales.usual(graphs)
    members = [(m, share) for m, share in zip(served.members, shares, strict=True) if share.any()]
    with device() as where:
        batch = served.scales.batch(graphs, where)
        baseline = {kind: torch.tensor(usual[kind], device=where) for kind in batch.node_types}
        effects = _integrated(served, graphs, members, batch.x_dict, baseline, points)
        with torch.no_grad():
            read = [(member(batch), member(batch, baseline), share) for member, share in members]
            fault = served.locator(batch).fault.sigmoid().cpu().numpy()

    def mean(name: str, kind: str, which: int = 0) -> NDArray[Any]:
        owner = graphs.nodes[kind].graph
        values = ((getattr(one[which], name).cpu().numpy(), one[2][owner]) for one in read)
        return np.asarray(sum((v[:, 0] if v.ndim > 1 else v) * share for v, share in values))

    gaps = {kind: x.cpu().numpy() - usual[kind] for kind, x in batch.x_dict.items()}
    fields = pa.concat_tables(
        (_by_theme(graphs, kind, effects[kind], gaps[kind]) for kind in effects),
        promote_options="default",
    )
    sources = _described(
        graphs,
        "source",
        step=graphs.edges["step", "finds", "source"].ends[0],
        attribution=effects["source"].sum(axis=1),
        attention=mean("source_attention", "source"),
    )
    steps = _described(graphs, "step", attention=mean("attention", "step"), fault=fault)
    calls = pa.table(list(graphs.edges["step", "calls", "tool"].ends), ["step", "node"])
    ids = graphs.ids
    return {
        "runs": pa.table(
            {"trace_id": ids, "odds": mean("heads", "query"), "usual": mean("heads", "query", 1)}
        ),
        "steps": query(_STEPS, steps=steps, fields=fields, sources=sources, calls=calls),
        "sources": sources.drop_columns(["node", "step"]),
        "fields": fields.drop_columns("node"),
    }


def steps_to_inspect(served: Served, graphs: Graphs, fold: Indices, risk: NDArray[Any]) -> pa.Table:
    """Return the steps that stand out, each with a ``strength`` from 0 to 1.

    The ``signal`` is that a step looks altered ("fault"), bears a part of a high risk ("risk"), or
    is like those that people blamed ("people").
    """
    risky = np.flatnonzero(risk >= 0.5)

    def read(_: Indices, some: Graphs, batch: Any) -> list[pa.Table]:
        return [_faults(served, some, batch), *_as_people_would(served, some, batch)]

    def weigh(rows: Indices, some: Graphs, _: Any) -> list[pa.Table]:
        steps = attribute(served, some, fold[risky[rows]].clip(0), _ROUGH_POINTS)["steps"]
        runs = pa.table({"trace_id": some.ids, "risk": risk[risky[rows]]})
        return [query(_BEARING, steps=steps, runs=runs)]

    found = chain(
        [STEPS_TO_INSPECT.empty_table()],
        *served.each_batch(read, graphs, "Reading steps"),
        *served.each_batch(weigh, graphs.take(risky), "Weighing steps"),
    )
    return pa.concat_tables(table.cast(STEPS_TO_INSPECT) for table in found)


def _faults(served: Served, graphs: Graphs, batch: Any) -> pa.Table:
    """The reason is the theme whose gradient, times its distance from the usual, is largest."""
    x = batch["step"].x.clone().requires_grad_()
    odds = served.locator(batch, batch.x_dict | {"step": x}).fault
    odd = odds.sigmoid() > _NEGLIGIBLE
    slope = torch.autograd.grad(odds[odd].sum(), x)[0].cpu().numpy()
    rows, chance = odd.cpu().numpy().nonzero()[0], odds[odd].detach().sigmoid().cpu().numpy()
    gap = x.detach().cpu().numpy()[rows] - served.scales.usual(graphs)["step"][rows]
    effects, meanings = _themed(graphs.nodes["step"].fields, slope[rows] * gap, gap)
    effects[:, [theme_of("peers"), theme_of("place"), theme_of("text")]] = -np.inf  # say nothing
    steps = _described(graphs, "step").take(rows)
    reasons = _MEANINGS.take(meanings[np.arange(len(rows)), effects.argmax(axis=1)])
    columns = [steps["trace_id"], steps["step_id"], ["fault"] * len(rows), chance, reasons]
    return pa.table(columns, STEPS_TO_INSPECT.names)


def _as_people_would(served: Served, graphs: Graphs, batch: Any) -> Iterator[pa.Table]:
    if served.follower:
        shares = softmax(served.follower(batch).fault, batch["step"].batch).cpu().numpy()
        count = served.card.blamed_steps
        yield query(
            "select trace_id, step_id, 'people' as signal, strength, null as reason "
            f"from steps where strength > {_NEGLIGIBLE}",
            steps=_described(graphs, "step", strength=shares * count / (count + _FEW_BLAMED)),
        )


def _integrated(
    served: Served,
    graphs: Graphs,
    members: list[tuple[PathGNN, NDArray[Any]]],
    inputs: Mapping[str, Tensor],
    baseline: Mapping[str, Tensor],
    points: int,
) -> ByKind:
    """Captum sees all inputs as one row, and each point on its way becomes a copy of the graphs."""
    from captum.attr import IntegratedGradients

    sizes, where = [x.numel() for x in inputs.values()], inputs["step"].device

    @cache
    def copies(count: int) -> Any:
        return served.scales.batch(graphs.take(np.tile(np.arange(len(graphs)), count)), where)

    def unpack(rows: Tensor) -> dict[str, Tensor]:
        parts = zip(inputs.items(), torch.split(rows, sizes, 1), strict=True)
        return {kind: part.reshape(len(rows) * len(x), x.shape[1]) for (kind, x), part in parts}

    def odds(rows: Tensor) -> Tensor:
        batch, x = copies(len(rows)), unpack(rows)
        each = (
            m(batch, x).heads[:, 0].view(len(rows), -1) @ rows.new_tensor(s) for m, s in members
        )
        return torch.stack(list(each)).sum(0)

    start, end = (
        torch.cat([x[kind].flatten() for kind in inputs])[None] for x in (baseline, inputs)
    )
    at_once = min(points, max(1, _STEPS_AT_ONCE // len(inputs["step"])))
    found = IntegratedGradients(odds).attribute(
        end, start, n_steps=points, internal_batch_size=at_once
    )
    return {kind: x.detach().cpu().numpy() for kind, x in unpack(found).items()}


def _themed(fields: list[str], effects: Any, gaps: Any) -> tuple[NDArray[Any], Indices]:
    """Sum each node's effects by theme, and number the meaning of each sum, high or low."""
    themes = np.eye(len(THEMES), dtype=np.float32)[list(map(theme_of, fields + ["text"] * TEXT))]
    total = effects @ themes
    # The fields that push the way of the sum say whether the theme is above the usual or below.
    low = (effects * np.sign(gaps)) @ themes * total < 0
    return total, 2 * np.arange(len(THEMES)) + low


def _by_theme(graphs: Graphs, kind: str, effects: Any, gaps: Any) -> pa.Table:
    total, meanings = _themed(graphs.nodes[kind].fields, effects, gaps)
    node, theme = total.nonzero()
    nodes = _described(graphs, kind)
    kept = [c for c in ("trace_id", "node", "step_id", "part", "name") if c in nodes.column_names]
    added = {
        "kind": pa.repeat(kind, len(node)),
        "field": pa.array(THEMES).take(theme),
        "meaning": _MEANINGS.take(meanings[node, theme]),
        "attribution": total[node, theme],
    }
    return pa.table({name: nodes[name].take(node) for name in kept} | added)


def _described(graphs: Graphs, kind: str, **more: Any) -> pa.Table:
    nodes, ids = graphs.nodes[kind], graphs.ids
    about = dict(zip(nodes.about.column_names, nodes.about.columns, strict=True))
    numbers = np.arange(len(nodes.graph))
    return pa.table({"trace_id": ids.take(nodes.graph), "node": numbers} | about | more)
