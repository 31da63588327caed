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
    from agentlab.api.selection import Selection
    from agentlab.api.workspace import Workspace, load

__all__ = ["AgentlabError", "Selection", "Workspace", "load"]

# Names are imported on first use, so that the command line and worker processes start quickly.
_HOMES = {
    "Selection": "agentlab.api.selection",
    "Workspace": "agentlab.api.workspace",
    "load": "agentlab.api.workspace",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'agentlab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
