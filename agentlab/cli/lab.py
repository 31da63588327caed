"""The command that opens JupyterLab."""

import shutil
import subprocess
import sys
from pathlib import Path

import typer


def lab(context: typer.Context) -> None:
    """Open JupyterLab on a tour, copied into this folder. Other options go to JupyterLab."""
    from agentlab.reports.runner import NOTEBOOKS

    tour = Path("agentlab-tour.ipynb")
    if not tour.exists():
        shutil.copyfile(NOTEBOOKS / "tour.ipynb", tour)
    raise typer.Exit(subprocess.call([sys.executable, "-m", "jupyterlab", tour, *context.args]))
