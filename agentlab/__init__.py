"""A Jupyter workbench for people who run AI agents.

Examples
--------
>>> import agentlab as al
>>> ws = al.load("runs.jsonl")
>>> ws.patterns()
>>> ws.report("report.html")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab import capture, simulate
    from agentlab.api.model import Model
    from agentlab.api.patterns import Pattern, Patterns
    from agentlab.api.selection import Selection
    from agentlab.api.templating import Report
    from agentlab.api.workspace import Workspace, load

__all__ = [
    "AgentlabError",
    "Model",
    "Pattern",
    "Patterns",
    "Report",
    "Selection",
    "Workspace",
    "capture",
    "load",
    "simulate",
]

# Names are imported on first use, so that the command line and worker processes start quickly.
_HOMES = {
    "Model": "model",
    "Pattern": "patterns",
    "Patterns": "patterns",
    "Report": "templating",
    "Selection": "selection",
    "Workspace": "workspace",
    "load": "workspace",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"agentlab.api.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"agentlab.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("agentlab-workbench")
    raise AttributeError(f"module 'agentlab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
