"""Replace personal data with stable, keyed pseudonyms."""

from agentlab.loaders.redaction.pseudonyms import PSEUDONYM
from agentlab.loaders.redaction.redactor import Redactor

__all__ = ["PSEUDONYM", "Redactor"]
