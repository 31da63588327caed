"""What can be read from traces alone: vectors, tool roles, peers, scores and findings."""

from agentlab.features.sealing import seal

__all__ = ["seal"]
