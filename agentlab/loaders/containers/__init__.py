"""Containers find the spans or the runs in a JSON record."""

from agentlab.loaders.containers.chat import CHAT
from agentlab.loaders.containers.flat import FLAT
from agentlab.loaders.containers.jaeger import JAEGER
from agentlab.loaders.containers.langfuse import LANGFUSE
from agentlab.loaders.containers.langsmith import LANGSMITH
from agentlab.loaders.containers.mlflow import MLFLOW
from agentlab.loaders.containers.openai_agents import OPENAI_AGENTS
from agentlab.loaders.containers.otlp import BARE_SPAN, OTLP
from agentlab.loaders.containers.plain import CONSOLE, PHOENIX
from agentlab.loaders.containers.zipkin import ZIPKIN

#: The first that matches a record reads it.
CONTAINERS = (
    *(OTLP, BARE_SPAN, FLAT, CONSOLE, PHOENIX, JAEGER, MLFLOW),
    *(OPENAI_AGENTS, LANGSMITH, LANGFUSE, ZIPKIN, CHAT),
)
