"""Two weeks of a simulated shop's customer-service agent, with planted incidents."""

from agentlab.simulate.incidents import ALL, INCIDENTS, START, Incident
from agentlab.simulate.otlp import Trace, Truth
from agentlab.simulate.output import Paths, write
from agentlab.simulate.traffic import generate

__all__ = ["ALL", "INCIDENTS", "START", "Incident", "Paths", "Trace", "Truth", "generate", "write"]
