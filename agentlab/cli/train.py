"""The command that trains a model."""

from typing import Annotated

from typer import Option

from agentlab.cli.common import Folder, open_workspace


def train(
    workspace: Folder,
    groups: Annotated[str | None, Option(help="A tag whose runs must stay in one fold.")] = None,
    budget: Annotated[float, Option(help="Seconds for learning.")] = 60,
    seed: Annotated[int, Option(help="The same seed and traces give the same model.")] = 0,
) -> None:
    """Train the workspace's model, and print its held-out scores."""
    print(open_workspace(workspace, create=False).train(groups=groups, budget=budget, seed=seed))
