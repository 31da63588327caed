"""The command that opens JupyterLab."""

import shutil
import subprocess
import sys
from pathlib import Path

import typer


def lab(context: typer.Context) -> None:
    """Copy the tours into this folder, and open JupyterLab on the first, with any options given."""
    from agentlab.reports.runner import NOTEBOOKS

    for notebook in NOTEBOOKS.glob("*.ipynb"):
        copy = Path(f"agentlab-{notebook.name}")
        if not copy.exists():
            shutil.copyfile(notebook, copy)
    command = [sys.executable, "-m", "jupyterlab", "agentlab-tour.ipynb", *context.args]
    raise typer.Exit(subprocess.call(command))
