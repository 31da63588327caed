"""Metrics, investigations and alerts."""

from agentlab.api.asking import Asking


class Monitoring(Asking):
    """Metrics, investigations and alerts."""
