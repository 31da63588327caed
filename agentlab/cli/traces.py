"""The commands that add and erase traces."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agentlab.cli.common import Fields, Folder, load_into, open_workspace
from agentlab.errors import AgentlabError


def load(
    sources: Annotated[
        list[str],
        Argument(metavar="source", help="Files, folders, globs, or a clickhouse:// URL."),
    ],
    workspace: Annotated[Path, Option("--workspace", "-w", help="Created if it is missing.")],
    field: Fields = None,
) -> None:
    """Add traces to a workspace, with personal data redacted."""
    from agentlab.loaders.clickhouse import is_clickhouse
    from agentlab.loaders.sources import resolve

    source = sources[0] if len(sources) == 1 else sources
    if not is_clickhouse(source):
        resolve(source)  # a mistyped path leaves no empty workspace behind
    load_into(open_workspace(workspace), source, field)


def forget(
    workspace: Folder,
    condition: Annotated[str | None, Argument(help="Such as \"user_id = 'u1'\".")] = None,
    where: Annotated[str | None, Option(help="The condition, as an option.")] = None,
) -> None:
    """Erase the traces that meet a SQL condition, for good."""
    if bool(condition) == bool(where):
        raise AgentlabError(
            "Give one condition for the traces to erase, such as \"user_id = 'u1'\"."
        )
    erased = open_workspace(workspace, create=False).forget(condition or where or "")
    print(f"Erased {erased:,} trace{'s' * (erased != 1)}.")
