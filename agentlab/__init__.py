"""A Jupyter workbench for people who run AI agents."""
