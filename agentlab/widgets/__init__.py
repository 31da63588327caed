"""The replay, the explorer and the run browser. frontend/ is the source of static/."""
