"""Names that belong to no one product: agentlab's own, and OpenTelemetry's general ones."""

from agentlab.loaders.dialects.base import FIELDS, Dialect
from agentlab.loaders.values import OUTCOME_FIELDS
from agentlab.schema import KINDS

OWN = Dialect(
    "agentlab",
    {field: f"agentlab.{field}" for field in FIELDS},
    kinds={kind: kind for kind in KINDS},
    ignored=("agentlab.draw",),  # capture samples by it
)

GENERAL = Dialect(
    "general",
    {
        "error": "error.message",
        "error_type": "error.type",
        "reason": "agent.decision_basis",
        "token_stream": ("agent.token_stream", "agent.logprobs"),
        "conversation_id": ("session.id", "conversation.id", "agent.session_id"),
        "user_id": ("user.id", "enduser.id", "agent.user_id"),
        "agent": "agent.name",
        "version": ("agent.version", "app.version", "service.version"),
        "scenario": ("agent.scenario", "app.scenario"),
        "weight": ("agent.weight", "agent.sampling_weight", "sampling.weight", "SampleRate"),
        "outcome": [f"{owner}.{name}" for name in OUTCOME_FIELDS for owner in ("agent", "app")],
        "metadata": ("metadata", "metadata.*"),
    },
    plumbing=(
        *("otel.", "telemetry.", "span.", "internal.", "code.", "thread.", "process.", "os."),
        *("http.", "url.", "net.", "network.", "server.", "client.", "peer.", "rpc.", "db."),
        *("messaging.", "user_agent.", "exception.", "error.", "host.", "container.", "k8s."),
        *("service.instance.", "sampler.", "agent.", "scope.", "library.", "asgi."),
        *("ls_", "lc_", "langgraph_", "checkpoint_", "LANGSMITH_", "LANGCHAIN_", "__"),
    ),
)
