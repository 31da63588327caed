"""The look that all charts share."""

import html
import textwrap
from typing import Any

import plotly.graph_objects as go

FAILED, HEALTHY, NEUTRAL = "#d1432f", "#2f7fb8", "#98a2b3"
#: Colours that tell lines apart, also for the colour-blind.
SERIES = (HEALTHY, "#e08a1e", "#2a9d78", "#8d62c4", "#cc6699", "#56b4e9", "#8a6d3b", "#6b7a2e")
_INK, _GRID = "#757f8e", "rgba(128, 136, 150, 0.18)"


def label(text: object, width: int = 52) -> str:
    """Prepare users' text for plotly, which would read tags in it, and wrap it to two lines."""
    lines = textwrap.wrap(str(text), width, max_lines=2, placeholder="…")
    return "<br>".join(html.escape(line, quote=False) for line in lines)


def faint(colour: str, opacity: float) -> str:
    """Let the page show through a colour."""
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def figure(data: list[Any], height: int, **layout: Any) -> go.Figure:
    """Make a figure that suits a light or a dark page."""
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "fixedrange": True}
    template = {
        "font": {"family": "Inter, system-ui, sans-serif", "size": 13, "color": _INK},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "margin": {"l": 8, "r": 24, "t": 36, "b": 8},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "xaxis": axis,
        "yaxis": axis,
    }
    return go.Figure(data, {"template": {"layout": template}, "height": height, **layout})


def rows_axis(labels: list[str]) -> dict[str, Any]:
    """Label rows 0, 1, 2 from the top. Going by number keeps rows apart if labels are alike."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [label(text) + "  " for text in labels],
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
    }
