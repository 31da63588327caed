"""Options and steps that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from agentlab.errors import AgentlabError

if TYPE_CHECKING:
    from agentlab.api.workspace import Workspace

Folder = Annotated[Path, Argument(help="The workspace's folder.")]
Encoder = Annotated[
    str | None, Option(help="A sentence-transformers model's name or folder, to save as a setting.")
]
Fields = Annotated[
    list[str] | None,
    Option("--field", metavar="OURS=THEIRS", help="Name a table's column, as in query=Question."),
]
_REJECTIONS_SHOWN = 50


def open_workspace(
    path: Path | None, encoder: str | None = None, create: bool = True
) -> "Workspace":
    """Open a workspace, or a temporary one."""
    from agentlab.api.workspace import Workspace

    return Workspace(path, create=create, **({"encoder": encoder} if encoder else {}))


def load_into(ws: "Workspace", source: Any, fields: list[str] | None = None) -> None:
    """Load traces, and print what became of them."""
    pairs = [field.split("=", 1) for field in fields or ()]
    if any(len(pair) != 2 for pair in pairs):
        raise AgentlabError(f"--field takes OURS=THEIRS, such as query=Question, not {fields}.")
    summary = ws.load(source, fields=dict(pairs) or None)
    print(summary.describe(_REJECTIONS_SHOWN))
    if not (summary.steps or summary.duplicates or summary.forgotten) and len(summary.rejected):
        raise AgentlabError("Nothing could be loaded; see the reasons above.")
