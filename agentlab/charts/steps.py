"""Charts of what happens along a run."""

import html
import math
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from agentlab.charts.style import FAILED, NEUTRAL, figure, rows_axis

_MOST_ROWS = 10
_MOST_EDGES = 24
_OPTIONS = {
    "layout": {"randomSeed": 1},
    "nodes": {
        "shape": "box",
        "margin": 8,
        "font": {"size": 18},
        "color": {"background": "#f2f4f7", "border": NEUTRAL},
    },
    "edges": {
        "font": {"size": 16, "background": "#fff", "strokeWidth": 0},
        "smooth": {"type": "curvedCW", "roundness": 0.15},
        "arrows": {"to": {"enabled": True, "scaleFactor": 0.6}},
        "selfReference": {"size": 34, "angle": math.pi / 2, "renderBehindTheNode": False},
    },
    "physics": {"solver": "repulsion", "repulsion": {"nodeDistance": 260, "springLength": 240}},
    "interaction": {"zoomView": False},
}


def decay_map(table: pd.DataFrame) -> go.Figure:
    """Draw the quality decay index of the commonest steps, by their place in the run."""
    names = table.groupby("name").steps.sum().nlargest(_MOST_ROWS).index
    shown = table[table.name.isin(names)]
    order = (shown.step * shown.steps).groupby(shown.name).sum() / shown.groupby("name").steps.sum()
    grid = shown.pivot(index="name", columns="step").loc[order.sort_values().index]
    cells = go.Heatmap(
        z=grid["decay"].to_numpy().tolist(),
        x=grid["decay"].columns.tolist(),
        customdata=grid["steps"].to_numpy().tolist(),
        colorscale=[[0, "rgba(152,162,179,0.15)"], [1, FAILED]],
        zmin=0,
        zmax=max(0.5, shown.decay.max()),
        xgap=3,
        ygap=3,
        hoverongaps=False,
        hovertemplate="Step %{x}: a drop of %{z:.0%}, in %{customdata:,} steps<extra></extra>",
        colorbar={"tickformat": ".0%", "thickness": 10, "outlinewidth": 0},
    )
    return figure(
        [cells],
        90 + 30 * len(grid),
        margin={"t": 8},
        xaxis={"title": "Step of the run", "dtick": 1, "showgrid": False},
        yaxis=rows_axis(grid.index.tolist()),
    )


class PathGraph:
    """The routes that runs take through their tools.

    Attributes
    ----------
    network
        A ``networkx.DiGraph``, whose edges have ``runs``, ``judged``, ``failures`` and
        ``failure_rate``.
    """

    def __init__(self, network: Any, word: str = "failed") -> None:
        self.network, self._word = network, word

    def to_html(self) -> str:
        """Return a page with the commonest edges, which needs no network."""
        from pyvis.network import Network

        drawing = Network(directed=True, cdn_resources="in_line")
        edges = sorted(self.network.edges(data=True), key=lambda edge: -edge[2]["runs"])
        for source, target, edge in edges[:_MOST_EDGES]:
            drawing.add_node(source, shape="box")
            drawing.add_node(target, shape="box")
            rate = edge["failure_rate"] if edge["judged"] else None
            drawing.add_edge(
                source,
                target,
                label=f"{edge['runs']:,}" + ("" if rate is None else f" · {rate:.0%}"),
                width=1 + 4 * math.sqrt(edge["runs"] / edges[0][2]["runs"]),
                color=NEUTRAL if rate is None else _colour(rate),
            )
        for node in drawing.nodes:
            del node["color"]
        left_out = max(0, len(edges) - _MOST_EDGES)
        drawing.heading = (
            f"Each arrow: runs · share {self._word}."
            + f" {left_out:,} rarer arrows are left out." * bool(left_out)
        )
        drawing.options = _OPTIONS
        drawing.set_template_dir(Path(__file__).parent, "graph.html.j2")
        script = files("pyvis").joinpath("lib/vis-9.1.2/vis-network.min.js").read_text("utf-8")
        drawing.templateEnv.globals["script"] = script
        return str(drawing.generate_html())

    def _repr_html_(self) -> str:
        page = html.escape(self.to_html())
        style = "width:100%; height:560px; border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        return f"<PathGraph: {len(self.network)} nodes, {self.network.size()} edges>"


def _colour(rate: float) -> str:
    return str(
        sample_colorscale(
            [[0, "rgb(47,127,184)"], [0.5, "rgb(152,162,179)"], [1, "rgb(209,67,47)"]], rate
        )[0]
    )
