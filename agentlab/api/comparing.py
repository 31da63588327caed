"""Comparisons, and what drives latency and cost."""

from agentlab.api.asking import Asking


class Comparing(Asking):
    """Comparisons, and what drives latency and cost."""
