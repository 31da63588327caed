"""The map of traces."""

import html

import pandas as pd
import plotly.graph_objects as go
from plotly.colors import qualitative

from agentlab.charts.style import NEUTRAL, figure, label

_MOST_POINTS = 20_000


def pattern_map(points: pd.DataFrame) -> go.Figure:
    """Draw ``x`` and ``y``, coloured by ``name``. A large table is sampled, and says so."""
    shown = points.sample(_MOST_POINTS, random_state=0) if len(points) > _MOST_POINTS else points
    colours = [*qualitative.Bold[:10], "#8c564b", "#17becf"]
    clouds = [
        go.Scatter(
            x=cloud.x.to_numpy(),
            y=cloud.y.to_numpy(),
            mode="markers",
            name=label("No pattern" if pd.isna(name) else name, 40),
            marker={
                "size": 4,
                "opacity": 0.6,
                "color": NEUTRAL if pd.isna(name) else colours[i % len(colours)],
            },
            hovertext=cloud.trace_id.str[:80].map(html.escape).to_numpy(object),
            hovertemplate="%{hovertext}",
        )
        for i, (name, cloud) in enumerate(shown.groupby("name", dropna=False, sort=False))
    ]
    note = f"A sample of {len(shown):,} of {len(points):,} traces" * (len(shown) < len(points))
    hidden = {"visible": False, "fixedrange": False}
    legend = {"orientation": "v", "x": 1.02, "xanchor": "left", "y": 1, "yanchor": "top"}
    return figure(
        clouds,
        560,
        title=note,
        xaxis=hidden,
        yaxis=hidden,
        legend=legend | {"itemsizing": "constant"},
    )
