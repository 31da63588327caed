"""Frameworks that add a few names of their own to the GenAI conventions."""

from agentlab.loaders.dialects.base import Dialect

GOOGLE_ADK = Dialect(
    "google-adk",
    {
        "input": ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.llm_request"),
        "output": ("gcp.vertex.agent.tool_response", "gcp.vertex.agent.llm_response"),
        "conversation_id": "gcp.vertex.agent.session_id",
    },
    plumbing=("gcp.",),
)
