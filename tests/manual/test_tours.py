import json
from pathlib import Path

import nbformat
import pytest
from manual.pages import ROOT


@pytest.fixture
def tour(notebook, tiny_encoder, tmp_path, monkeypatch):
    """Run a tour on less traffic, and return what each cell showed, by the cell's last line."""
    monkeypatch.chdir(tmp_path)
    notebook.reset()

    def run(name, **parameters):
        cells = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4).cells
        assert not any(cell.get("outputs") for cell in cells)
        first, *rest = (cell.source for cell in cells if cell.cell_type == "code")
        notebook(first)
        notebook.names.update(parameters, settings={"encoder": tiny_encoder})
        return {code.splitlines()[-1]: notebook(code) for code in rest}

    return run


def test_the_first_tour_ends_in_a_report(tour):
    tour("tour", traces=600)
    assert "Fix these first" in Path("tour-report.html").read_text()


def test_the_tour_of_exploring_saves_labels_and_a_page(tour):
    tour("explore", traces=600)
    assert json.loads(Path("agentlab-labelled.jsonl").read_text())["outcome"] == "failure"
    assert "The first thing to fix" in Path("agentlab-map.html").read_text()


def test_the_tour_of_an_incident_goes_from_one_alert_to_its_replay(tour):
    shown = {line: found[-1] for line, found in tour("incident-tour", traces=1500).items() if found}
    assert shown["alerts"]["text/plain"].count("Worst runs") == 1
    for result in ("alerts", "causes"):
        assert "scenario = order_status and channel = app" in shown[result]["text/html"]
    assert "no response after" in shown["causes.errors.head(3)"]["text/html"]
    assert "application/vnd.jupyter.widget-view+json" in shown["ws.replay(alerts.examples[0][0])"]


def test_the_tour_of_the_model_trains_and_explains(tour):
    cells = tour("model", traces=400, labels=300, budget=8)
    shown = [data for outputs in cells.values() for data in outputs]
    assert any("Learnt from outcomes" in data.get("text/html", "") for data in shown)
    assert sum("application/vnd.plotly.v1+json" in data for data in shown) == 3
