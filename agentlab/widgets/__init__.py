"""The replay, the explorer and the run browser."""
