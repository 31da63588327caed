"""Finding when a metric changed, and in which slice of the traffic."""
