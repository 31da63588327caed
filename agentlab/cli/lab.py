"""The command that opens JupyterLab."""

import shutil
import subprocess
import sys
from pathlib import Path

import typer


def lab(context: typer.Context) -> None:
    """Open JupyterLab on the tours. They are copied here, and any options are passed on."""
    from agentlab.reports.runner import NOTEBOOKS

    for notebook in NOTEBOOKS.glob("*.ipynb"):
        copy = Path(f"agentlab-{notebook.name}")
        if not copy.exists():
            shutil.copyfile(notebook, copy)
    command = [sys.executable, "-m", "jupyterlab", "agentlab-tour.ipynb", *context.args]
    raise typer.Exit(subprocess.call(command))
