"""Widgets and exports."""

from agentlab.api.asking import Asking


class Viewing(Asking):
    """Widgets and exports."""


class Exploring:
    """The explorer of a result of ``patterns()``."""
