"""What goes wrong in a set of traces, why, and what to fix first."""
