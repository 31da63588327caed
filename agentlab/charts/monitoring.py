"""Charts of metrics, of their changes and of what drives them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from agentlab.charts.style import FAILED, HEALTHY, NEUTRAL, SERIES, faint, figure, label, rows_axis
from agentlab.diagnosis.measures import Metric

_MOST_BARS = 25
#: The title and the unit of each column of ``metrics()`` that can be drawn.
_COLUMNS = {
    "volume": ("Runs", "count"),
    "traces": ("Runs recorded", "count"),
    "calls": ("Calls", "count"),
    "failure_rate": ("Failure rate", "share"),
    "reach": ("Reach", "share"),
    "error_rate": ("Share with an error", "share"),
    "latency_mean_ms": ("Latency", "ms"),
    **{f"latency_p{n}_ms": (f"Latency, {n}th percentile", "ms") for n in (50, 95, 99)},
    **{
        f"{kind}_tokens": (f"{kind.title()} tokens", "count")
        for kind in ("input", "output", "cached")
    },
    "cost": ("Cost", "dollars"),
    "cost_per_run": ("Cost of a run", "dollars"),
}
DRAWABLE = tuple(_COLUMNS)
_AXES: dict[str, dict[str, str]] = {
    "share": {"tickformat": ".2~%"},
    "ms": {"ticksuffix": " s", "tickformat": ".3~r"},
    "dollars": {"tickprefix": "$", "tickformat": ",.3~r"},
    "count": {"tickformat": ".3~s"},
    "score": {"tickformat": ".2~f"},
}


def metric_panels(table: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> go.Figure:
    """Draw each column in a panel: as lines if there are periods, and otherwise as bars."""
    groups = [key for key in keys if key != "period"]
    names = table[groups].astype(object).fillna("unknown").astype(str).to_numpy()
    table = table.assign(name=[", ".join(row) or "all runs" for row in names])
    timed = "period" in keys and table.period.notna().any()
    largest = table.groupby("name").volume.sum().nlargest(len(SERIES) if timed else _MOST_BARS)
    flagged = (table.source != "label").any()
    titles = [_COLUMNS[column][0] for column in columns]
    titles = ["Share flagged" if flagged and t == "Failure rate" else t for t in titles]
    wide = min(len(columns), 2) if timed else len(columns)
    tall = -(-len(columns) // wide)
    grid = {"shared_yaxes": not timed, "horizontal_spacing": 0.09 if timed else 0.04}
    chart = make_subplots(tall, wide, subplot_titles=titles, vertical_spacing=0.3 / tall, **grid)
    for place, column in enumerate(columns):
        unit, cell = _COLUMNS[column][1], {"row": place // wide + 1, "col": place % wide + 1}
        drawn = table.assign(value=_scaled(table[column], unit))
        if timed:
            for name, colour in zip(largest.index, SERIES, strict=False):
                line = _line(drawn[drawn.name == name].dropna(subset="period"), name, colour)
                chart.add_trace(line.update(showlegend=bool(groups) and not place), **cell)
        else:
            chart.add_trace(_bars(drawn.set_index("name").loc[largest.index], column), **cell)
        update = chart.update_yaxes if timed else chart.update_xaxes
        update(rangemode="tozero", nticks=5, **_AXES[unit], **cell)
    if not timed:
        chart.update_yaxes(rows_axis(largest.index.tolist()))
    note = f"The largest {len(largest)} of {table.name.nunique()}"
    height = 80 + 230 * tall if timed else 110 + 30 * len(largest)
    layout = chart.update_annotations(font_size=13).layout.to_plotly_json()
    layout |= {"legend": _BELOW, "margin": {"t": 56 if len(largest) < table.name.nunique() else 36}}
    if len(largest) < table.name.nunique():
        layout["title"] = {"text": note, "font": {"size": 12}, "x": 0.005, "y": 0.99}
    layout.pop("template", None)
    return figure(list(chart.data), height, **layout)


def radar(table: pd.DataFrame) -> go.Figure:
    """Draw each row's scores round a circle. The first column names the rows."""
    scores = table.iloc[: len(SERIES), 2:].dropna(axis="columns", how="all")
    spokes = [name.capitalize() for name in scores.columns]
    shapes = [
        go.Scatterpolar(
            r=[*row, *row[:1]],
            theta=[*spokes, *spokes[:1]],
            name=label("unknown" if pd.isna(name) else name),
            line={"color": colour},
            fill="toself",
            fillcolor=faint(colour, 0.08),
            hovertemplate="%{theta}: %{r:.2f}",
        )
        for name, row, colour in zip(table.iloc[:, 0], scores.to_numpy(), SERIES, strict=False)
    ]
    lines = {"gridcolor": faint(NEUTRAL, 0.3), "linecolor": faint(NEUTRAL, 0.3)}
    polar = {
        "bgcolor": "rgba(0,0,0,0)",
        "radialaxis": {
            "range": [0, 1],
            "tickvals": [0.5, 1],
            "showline": False,
            "ticks": "",
            **lines,
        },
        "angularaxis": {"direction": "clockwise", "ticks": "", **lines},
    }
    return figure(shapes, 420, polar=polar, showlegend=True, legend=_BELOW, margin={"b": 40})


def change_over_time(
    timeline: pd.DataFrame, metric: Metric, title: str, starts: Sequence[Any] = ()
) -> go.Figure:
    """Draw each slice's metric beside that of the other runs, and mark when each cause began."""
    timeline = timeline.assign(value=_scaled(timeline.value, metric.unit))
    colours = (FAILED, *SERIES[1:])
    lines = [
        _line(rows, str(name), NEUTRAL if name in ("other runs", "all runs") else colour)
        for (name, rows), colour in zip(timeline.groupby("name", sort=False), colours, strict=False)
    ]
    marks = [
        {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": line}
        for start, colour in zip(starts, colours, strict=False)
        if not pd.isna(start)
        for at, line in [(start.tz_localize(None), {"color": colour, "width": 1, "dash": "dot"})]
    ]
    return figure(
        lines,
        380,
        shapes=marks,
        showlegend=True,
        legend=_BELOW,
        margin={"t": 12},
        xaxis={"showgrid": False},
        yaxis={"title": title, "rangemode": "tozero", **_AXES[metric.unit]},
    )


def before_and_after(table: pd.DataFrame, metric: Metric, title: str) -> go.Figure:
    """Draw each ``name`` as two bars, for runs that have no times."""
    bars = [
        go.Bar(
            y=list(range(len(table))),
            x=_scaled(table[column], metric.unit).tolist(),
            name=column.title(),
            orientation="h",
            marker={"color": colour, "line": {"width": 0}},
        )
        for column, colour in (("before", NEUTRAL), ("after", FAILED))
    ]
    axes = {"xaxis": {"title": title, **_AXES[metric.unit]}, "yaxis": rows_axis(list(table.name))}
    return figure(bars, 110 + 44 * len(table), bargap=0.3, **axes)


def flow_through(nodes: pd.DataFrame, metric: Metric) -> go.Figure:
    """Draw money, or else the worst tenth of the runs, flowing through a tree.

    Each label has that share, then the mean of all the node's runs. Red is worse than average.
    """
    flow = nodes.share_of_total if metric.unit == "dollars" else nodes.worst / nodes.worst.max()
    nodes = nodes.assign(flow=flow).query("flow >= 0.01").reset_index(drop=True)
    place, links = {node: place for place, node in enumerate(nodes.node)}, nodes.iloc[1:]
    worse = metric.worse * nodes["mean"]
    colours = [
        FAILED if each > worse[0] else HEALTHY if each < worse[0] else NEUTRAL for each in worse
    ]
    names = [
        f"<b>{label(step, 34)}</b><br>{share:.0%} · {metric.show(mean)}"
        for step, share, mean in nodes[["step", "flow", "mean"]].to_numpy()
    ]
    sankey = go.Sankey(
        node={"label": names, "color": colours, "pad": 44, "thickness": 12, "line": {"width": 0}},
        link={
            "source": [place[parent] for parent in links.parent],
            "target": links.index.tolist(),
            "value": links.flow.tolist(),
            "color": [faint(colour, 0.2) for colour in colours[1:]],
        },
        textfont={"shadow": "none", "size": 12},
        hoverinfo="skip",
    )
    return figure([sankey], 200 + 50 * int(nodes.leaf.sum()), margin={"t": 24, "b": 32})


_BELOW = {"x": 0, "xanchor": "left", "y": 0, "yref": "container", "yanchor": "bottom"}


def _scaled(values: pd.Series, unit: str) -> pd.Series:
    return values.astype(float) / (1000 if unit == "ms" else 1)


def _line(rows: pd.DataFrame, name: str, colour: str) -> go.Scatter:
    return go.Scatter(
        x=rows.period.dt.tz_localize(None).tolist(),
        y=rows.value.tolist(),
        name=label(name, 80),
        legendgroup=name,
        mode="lines+markers" if len(rows) <= 60 else "lines",
        line={"color": colour, "width": 2},
        marker={"size": 4},
    )


def _bars(rows: pd.DataFrame, column: str) -> go.Bar:
    bar = go.Bar(y=list(range(len(rows))), x=rows.value.tolist(), orientation="h", name="")
    if column == "failure_rate":
        above, below = rows.failure_high - rows.value, rows.value - rows.failure_low
        bar.error_x = {
            "array": list(above),
            "arrayminus": list(below),
            "color": NEUTRAL,
            "width": 0,
        }
    colour = FAILED if column in ("failure_rate", "error_rate") else HEALTHY
    return bar.update(marker={"color": colour, "line": {"width": 0}}, showlegend=False, width=0.6)
