"""Trace graphs, PathGNN, training and attribution."""
