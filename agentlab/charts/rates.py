"""Charts of failure rates."""

import pandas as pd
import plotly.graph_objects as go

from agentlab.charts.style import FAILED, HEALTHY, NEUTRAL, figure, rows_axis

_ROW = 36


def runs_by_group(table: pd.DataFrame, word: str = "failed") -> go.Figure:
    """Draw each group's runs as a bar, failures first. The table has ``name`` and rate columns."""
    parts = {
        word.capitalize(): (table.failures, FAILED),
        f"Not {word}": (table.judged - table.failures, NEUTRAL),
        "No label": (table.traces - table.judged, "rgba(152, 162, 179, 0.3)"),
    }
    rows = list(range(len(table)))
    bars = [
        go.Bar(
            y=rows,
            x=counts.tolist(),
            name=name,
            orientation="h",
            marker={"color": colour, "line": {"width": 0}},
            hovertemplate=f"%{{x:,}} runs<extra>{name}</extra>",
        )
        for name, (counts, colour) in parts.items()
        if counts.any()
    ]
    notes = [
        {"y": row, "x": runs, "text": f" {failures:,} / {judged:,}", "xanchor": "left"}
        for row, runs, failures, judged in zip(
            rows, table.traces, table.failures, table.judged, strict=True
        )
    ]
    return figure(
        bars,
        90 + _ROW * len(table),
        barmode="stack",
        bargap=0.35,
        legend={"traceorder": "normal"},
        annotations=[note | {"showarrow": False} for note in notes],
        xaxis={"title": "Runs", "range": [0, 1.22 * max(table.traces, default=1)]},
        yaxis=rows_axis(table.name.tolist()),
    )


def rate_over_time(table: pd.DataFrame, word: str = "failed", height: int = 280) -> go.Figure:
    """Draw each period's failure rate, with its interval as a band."""
    times = table.period.dt.tz_localize(None).tolist()
    edge = {"x": times, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip"}
    lines = [
        go.Scatter(y=table.failure_high.tolist(), **edge),
        go.Scatter(
            y=table.failure_low.tolist(), fill="tonexty", fillcolor="rgba(209,67,47,0.12)", **edge
        ),
        go.Scatter(
            x=times,
            y=table.failure_rate.tolist(),
            mode="lines+markers",
            line={"color": FAILED},
            customdata=table[["failures", "judged"]].to_numpy().tolist(),
            hovertemplate="%{x}: %{y:.1%} (%{customdata[0]:,} / %{customdata[1]:,})",
            name="",
        ),
    ]
    return figure(
        lines,
        height,
        showlegend=False,
        margin={"t": 12},
        xaxis={"showgrid": False},
        yaxis={"title": f"Share {word}", "tickformat": ".0%", "rangemode": "tozero"},
    )


def failed_against_healthy(table: pd.DataFrame, names: tuple[str, str]) -> go.Figure:
    """Draw how often each ``name`` holds ``of_failed`` runs and ``of_healthy`` ones."""
    columns = zip(names, ("of_failed", "of_healthy"), (FAILED, HEALTHY), strict=True)
    bars = [
        go.Bar(
            y=list(range(len(table))),
            x=table[column].tolist(),
            name=name,
            orientation="h",
            marker={"color": colour, "line": {"width": 0}},
            texttemplate="%{x:.0%}",
            textposition="outside",
            cliponaxis=False,
            constraintext="none",
            hoverinfo="skip",
        )
        for name, column, colour in columns
    ]
    return figure(
        bars,
        70 + (_ROW + 8) * len(table),
        bargap=0.3,
        xaxis={"tickformat": ".0%", "range": [0, 1.08]},
        yaxis=rows_axis(table.name.tolist()),
    )
