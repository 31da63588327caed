"""Plotly figures, drawn from tables."""
