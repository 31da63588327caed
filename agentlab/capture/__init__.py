"""Sending an agent's spans to a workspace."""
