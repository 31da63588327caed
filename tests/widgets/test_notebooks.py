import json
import subprocess
from types import SimpleNamespace

import nbformat
import papermill
import pytest
import typer

from agentlab.cli.lab import lab
from agentlab.reports.runner import NOTEBOOKS


def test_the_tour_of_exploring_and_labelling_runs(tmp_path, tiny_encoder):
    parameters = {"traces": 600, "settings": {"encoder": tiny_encoder}}
    papermill.execute_notebook(
        NOTEBOOKS / "explore.ipynb", None, parameters, cwd=tmp_path, progress_bar=False
    )
    assert json.loads((tmp_path / "agentlab-labelled.jsonl").read_text())["outcome"] == "failure"
    assert "The first thing to fix" in (tmp_path / "agentlab-map.html").read_text()


def test_lab_offers_every_tour_and_none_has_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(subprocess, "call", lambda command: 0)
    with pytest.raises(typer.Exit):
        lab(SimpleNamespace(args=[]))
    tours = list(NOTEBOOKS.glob("*.ipynb"))
    assert len(tours) > 1
    for tour in tours:
        cells = nbformat.read(tmp_path / f"agentlab-{tour.name}", 4).cells
        assert not any(cell.get("outputs") for cell in cells)
