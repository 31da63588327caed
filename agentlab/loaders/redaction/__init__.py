"""Replace personal data with stable, keyed pseudonyms."""

from agentlab.loaders.redaction.redactor import PSEUDONYM, Redactor

__all__ = ["PSEUDONYM", "Redactor"]
