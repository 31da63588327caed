"""Containers find the spans or the runs in a JSON record."""

from agentlab.loaders.containers.chat import CHAT
from agentlab.loaders.containers.flat import FLAT
from agentlab.loaders.containers.otlp import BARE_SPAN, OTLP

#: The first that matches a record reads it.
CONTAINERS = (OTLP, BARE_SPAN, FLAT, CHAT)
