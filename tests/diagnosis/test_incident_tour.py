import json

import papermill

from agentlab.reports.runner import NOTEBOOKS

TOUR = NOTEBOOKS / "incident-tour.ipynb"


def test_the_tour_goes_from_one_alert_to_its_replay(tmp_path, tiny_encoder):
    assert not any(cell.get("outputs") for cell in json.loads(TOUR.read_text())["cells"])
    parameters = {"traces": 1500, "settings": {"encoder": tiny_encoder}}
    done = papermill.execute_notebook(TOUR, None, parameters, cwd=tmp_path, progress_bar=False)
    shown = {
        cell.source.splitlines()[-1]: cell.outputs[-1].data
        for cell in done.cells
        if cell.get("outputs")
    }
    assert shown["alerts"]["text/plain"].count("Worst runs") == 1
    for result in ("alerts", "causes"):
        assert "scenario = order_status and channel = app" in shown[result]["text/html"]
    assert "no response after" in shown["causes.errors.head(3)"]["text/html"]
    assert "application/vnd.jupyter.widget-view+json" in shown["ws.replay(alerts.examples[0][0])"]
