import papermill

from agentlab.reports.runner import NOTEBOOKS


def test_the_tour_of_the_model_runs(tmp_path, tiny_encoder):
    parameters = {"traces": 400, "labels": 300, "budget": 8, "settings": {"encoder": tiny_encoder}}
    done = papermill.execute_notebook(
        NOTEBOOKS / "model.ipynb", None, parameters, cwd=tmp_path, progress_bar=False
    )
    shown = [output.get("data", {}) for cell in done.cells for output in cell.get("outputs", ())]
    assert any("Learnt from outcomes" in data.get("text/html", "") for data in shown)
    assert sum("application/vnd.plotly.v1+json" in data for data in shown) == 3
