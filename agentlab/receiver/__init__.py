"""An OTLP/HTTP receiver, so that any language's stock exporter can feed a workspace."""

from agentlab.receiver.server import Receiver

__all__ = ["Receiver"]
