"""Dialects say which attribute means what. One span may mix several."""

from agentlab.loaders.dialects.base import Dialect
from agentlab.loaders.dialects.common import GENERAL, OWN
from agentlab.loaders.dialects.genai import GENAI
from agentlab.loaders.dialects.langfuse import LANGFUSE
from agentlab.loaders.dialects.mlflow import MLFLOW
from agentlab.loaders.dialects.openinference import OPENINFERENCE
from agentlab.loaders.dialects.openllmetry import OPENLLMETRY

__all__ = ["DIALECTS", "Dialect"]

#: Where two name the same field on one span, the earlier wins.
DIALECTS = (OWN, GENAI, OPENINFERENCE, OPENLLMETRY, MLFLOW, LANGFUSE, GENERAL)
