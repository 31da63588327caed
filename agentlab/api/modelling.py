"""Training a model."""

from agentlab.api.asking import Asking


class Modelling(Asking):
    """Training a model."""
