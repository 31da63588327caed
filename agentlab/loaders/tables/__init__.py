"""Runs, steps and labels from DataFrames, Parquet, CSV and Excel files."""

from agentlab.loaders.tables.files import recognise
from agentlab.loaders.tables.reviews import labels
from agentlab.loaders.tables.traces import adapt, records

__all__ = ["adapt", "labels", "recognise", "records"]
