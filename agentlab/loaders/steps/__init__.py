"""Turns one span into one step, whichever dialects it speaks."""

from agentlab.loaders.steps.interpreter import Interpreter

__all__ = ["Interpreter"]
