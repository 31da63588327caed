"""Record an agent's runs, with OpenTelemetry, into a workspace or a receiver.

Examples
--------
>>> from agentlab import capture
>>> capture.start("support-bot")
>>> @capture.tool
... def get_order(order_id): ...
>>> @capture.agent
... def answer(question, conversation_id):
...     capture.outcome("success")
"""

from agentlab.capture.context import carry, continued, headers
from agentlab.capture.decorators import agent, retriever, tool
from agentlab.capture.notes import outcome, reason, tag, tokens
from agentlab.capture.processor import Capture
from agentlab.capture.starting import start

__all__ = [
    "Capture",
    "agent",
    "carry",
    "continued",
    "headers",
    "outcome",
    "reason",
    "retriever",
    "start",
    "tag",
    "tokens",
    "tool",
]
