"""One run's graph: its steps from top to bottom, with its tools and sources beside them."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from agentlab.charts.style import FAILED, HEALTHY, NEUTRAL, figure, label, rows_axis

_MOST_STEPS, _MOST_FIELDS = 40, 10
_AXIS = "Adds to the log-odds of failure"
_SYMBOLS = {"user": "circle-open", "message": "circle", "read": "square-open", "write": "square"}
_SIDE = 0.55


def run_graph(network: Any, steps: pd.DataFrame) -> go.Figure:
    """Draw a graph whose ``steps`` have a ``step_id``, a ``part`` and a ``title``.

    If they have an ``attribution``, that is drawn as bars, and ``attention`` sizes the nodes.
    """
    explained, total = "attribution" in steps, len(steps)
    strength = steps.attribution.abs() if explained else -steps.position
    steps = steps.loc[strength.nlargest(_MOST_STEPS).index.sort_values()]
    row = {("step", step_id): n for n, step_id in enumerate(steps.step_id)}
    titles = [
        f"{position + 1}. {title}"
        for position, title in zip(steps.position, steps.title, strict=True)
    ]
    sizes = 9 + 14 * np.sqrt(steps.attention.to_numpy(float)) if explained else 11
    nodes = go.Scatter(
        x=[0] * len(steps),
        y=list(row.values()),
        mode="lines+markers",
        line={"color": NEUTRAL, "width": 1},
        marker={"symbol": steps.part.map(_SYMBOLS).fillna("diamond").tolist(), "size": sizes},
        hovertext=[label(part) for part in steps.part],
        hoverinfo="text",
    )
    data = [*_links(network, row), nodes, *([_bars(steps)] if explained else [])]
    note = f"{len(steps)} of {total:,} steps are shown. " * (len(steps) < total)
    note += "Arcs: a step uses an earlier one's figures." + " Size: attention." * explained
    rows = rows_axis(titles) | {"ticktext": [label(title, 200) + "  " for title in titles]}
    return figure(
        data,
        110 + 26 * len(steps),
        showlegend=False,
        margin={"t": 28},
        title={"text": note, "font": {"size": 12}, "x": 0.99, "xanchor": "right"},
        xaxis={"domain": [0, 0.3 if explained else 0.6], "visible": False, "range": [-0.45, 1.3]},
        xaxis2={
            "domain": [0.33, 1],
            "title": _AXIS,
            "zeroline": True,
            "automargin": True,
            "zerolinecolor": NEUTRAL,
        },
        yaxis=rows,
    )


def _links(network: Any, row: dict[Any, int]) -> list[Any]:
    """Draw arcs between steps on the left, and each step's tool and sources on the right."""
    xs: list[float | None] = []
    ys: list[float | None] = []
    beside: dict[Any, tuple[int, str]] = {}
    angles = np.linspace(0, np.pi, 16)
    for start, end, kind in network.edges(data="kind"):
        if kind == "informs" and start in row and end in row:
            half = (row[end] - row[start]) / 2
            xs += [*(-0.4 * np.tanh(abs(half) / 4) * np.sin(angles)), None]
            ys += [*(row[start] + half * (1 - np.cos(angles))), None]
        elif kind in ("calls", "finds") and start in row:
            sources = sum(node[0] == "source" for node in network.successors(start))
            found = f"{sources} source{'s' * (sources > 1)}"
            y, _ = beside.setdefault(
                end if kind == "calls" else start, (row[start], found if sources else "tool")
            )
            xs += [0, _SIDE, None]
            ys += [row[start], y, None]
    lines = go.Scatter(x=xs, y=ys, mode="lines", line={"color": NEUTRAL, "width": 1}, opacity=0.5)
    texts = dict(beside.values())
    ends = go.Scatter(
        x=[_SIDE] * len(texts),
        y=list(texts),
        text=list(texts.values()),
        mode="markers+text",
        textposition="middle right",
        marker={"color": NEUTRAL, "symbol": "hexagon", "size": 9},
    )
    return [trace.update(hoverinfo="skip") for trace in (lines, ends)]


def _bars(steps: pd.DataFrame) -> go.Bar:
    return go.Bar(
        x=steps.attribution.tolist(),
        y=list(range(len(steps))),
        xaxis="x2",
        orientation="h",
        marker={"color": [FAILED if value > 0 else HEALTHY for value in steps.attribution]},
        hovertext=[label(reason) for reason in steps.reason.fillna("")],
        hovertemplate="%{x:+.2f}: %{hovertext}<extra></extra>",
    )


def field_bars(fields: pd.DataFrame) -> go.Figure:
    """Draw the fields that move the risk of some runs most."""
    largest = fields.attribution.abs().nlargest(_MOST_FIELDS).index.sort_values()
    shown = fields.loc[largest].rename(columns={"meaning": "reason"})
    titles = (shown.subject + ": " + shown.reason).str.replace("run: the run", "the run")
    return figure(
        [_bars(shown).update(xaxis="x")],
        80 + 36 * len(shown),
        margin={"t": 8},
        xaxis={"title": _AXIS},
        yaxis=rows_axis(titles.tolist()),
    )
