import csv
import json

import pytest
from traces import agent, llm, otlp, run, tool

import agentlab as al


def test_no_cell_can_run_as_a_formula(text_ws, tmp_path):
    formulas = ["=1+1", "+1", "-1+2", "@SUM(A1)", " =1", "\n=1", "＝1", "\ufeff=1"]
    text_ws.load(
        run(f, answer='好,"=2"', id=f"={n}", tags={"=x": f}) for n, f in enumerate(formulas)
    )
    text_ws.label({"=0": {"note": "=cmd()", "score": -1}})
    with text_ws.export(tmp_path / "runs.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["query"], rows[0]["answer"]) == (8, "'=1+1", '好,"=2"')
    assert (rows[0].pop("score"), rows[1]["cost"]) == ("-1.0", "")
    cells = [cell for row in rows for pair in row.items() for cell in pair]
    assert not [cell for cell in cells if cell.strip("\ufeff \n").startswith(tuple("=+-@＝"))]


def test_an_evaluation_set_has_labels_and_loads_back(shop, tmp_path):
    shop.label({"refund-0": {"outcome": "failure", "note": "No refund"}, "refund-5": "success"})
    file = shop.where("outcome is not null").export(tmp_path / "new" / "cases.jsonl")
    bad, good = (json.loads(line)["evaluation"] for line in file.read_text().splitlines())
    assert (bad["input"], bad["note"], bad["expected"]) == (
        "Please refund order A-1001",
        "No refund",
        None,
    )
    assert good["expected"] == "I have refunded 40 dollars."
    same = ["trace_id", "start_time", "query", "answer", "path", "outcome", "tags", "steps"]
    assert al.load(file).traces()[same].equals(shop.where("outcome is not null").traces()[same])
    entry = json.loads((shop.path / "audit.jsonl").read_text().splitlines()[-1])
    assert (entry["action"], entry["traces"], entry["file"]) == ("export", 2, str(file))


def test_a_traced_turn_is_exported_with_its_history(text_ws, tmp_path):
    sent = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Hello"), ("user", "Price?")]
    steps = [
        llm(2, 1, at=(0, 10), sent=sent),
        tool(3, 1, "look", at=(10, 20)),
        llm(4, 1, at=(20, 30), says="Nine."),
    ]
    text_ws.load([otlp(agent(1), *steps)])
    messages = json.loads(text_ws.export(tmp_path / "one.jsonl").read_text())["messages"]
    assert [(m["role"], m["content"]) for m in messages] == [
        *sent,
        ("assistant", None),
        ("tool", ""),
        ("assistant", "Nine."),
    ]
    assert messages[4]["tool_calls"][0]["id"] == messages[5]["tool_call_id"]


def test_a_bad_export_is_refused_and_writes_nothing(shop, tmp_path):
    with pytest.raises(al.AgentlabError, match=r"\.jsonl or a \.csv"):
        shop.export(tmp_path / "runs.xlsx")
    with pytest.raises(al.AgentlabError, match="no runs to export"):
        shop.where("false").export(tmp_path / "runs.csv")
    assert not list(tmp_path.glob("runs.*"))
