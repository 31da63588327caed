import json

import pandas as pd
import pyarrow as pa
import pytest
from traces import agent, llm, otlp, run, tool, write_lines

import agentlab as al


def test_loading_twice_changes_nothing(ws, tmp_path):
    file = write_lines(tmp_path / "runs.jsonl", [run(), run(), run(id="a", calls=["look"])])
    first, before = ws.load(file), ws.steps()
    again = ws.load(file)
    assert (first.traces, first.steps, first.duplicates) == (3, 8, 0)
    assert (again.traces, again.steps, again.duplicates, len(again.rejected)) == (0, 0, 3, 0)
    pd.testing.assert_frame_equal(ws.steps(), before)


def test_a_span_repeated_in_one_file_is_stored_once(ws):
    summary = ws.load([otlp(agent(1), tool(2, 1, "pay")), otlp(tool(2, 1, "pay"))])
    assert (summary.steps, summary.duplicates, len(ws.steps())) == (2, 1, 2)


@pytest.mark.parametrize("separately", [False, True])
@pytest.mark.parametrize("system", [[], [{"role": "system", "content": "Be brief."}]])
def test_a_known_id_with_other_content_is_reported_and_left_out_whole(
    ws, tmp_path, separately, system
):
    other = run("Something else", ["look", "pay"], id="a")
    other["messages"][:0] = system
    if separately:
        ws.load([run(id="a")])
    summary = ws.load(write_lines(tmp_path / "runs.jsonl", [run(id="a"), other, run(id="b")]))
    (rejected,) = summary.rejected.itertuples()
    assert (rejected.line, rejected.file) == (2, str(tmp_path / "runs.jsonl"))
    assert "conflict: trace a" in rejected.reason
    assert ws.traces().steps.tolist() == [2, 2]


def test_a_conflicting_span_does_not_cost_its_neighbours(ws):
    ws.load([otlp(tool(2, 1, "pay"))])
    summary = ws.load([otlp(agent(1), tool(2, 1, "refund"))])
    assert (summary.traces, summary.steps, len(summary.rejected)) == (0, 1, 1)
    assert ws.traces().path[0] == "pay"


def test_a_resent_history_is_stored_once(ws):
    history = []
    for turn in range(1, 13):
        history.append(("user", f"question {turn}"))
        ws.load([otlp(llm(1, trace=turn, sent=history, says=f"answer {turn}"))])
        history.append(("assistant", f"answer {turn}"))
    assert len(ws.sql("from messages")) == 23
    assert ws.steps().input.tolist() == [f"question {turn}" for turn in range(1, 13)]


def test_many_small_loads_are_compacted_and_all_kept(ws):
    for number in range(40):
        ws.load([run(id=f"r{number}")])
    assert len(ws._store.spans.current().files) < 12
    assert ws.traces().trace_id.tolist() == [f"r{number}" for number in range(40)]
    assert len(ws.where("trace_id = 'r7'").steps()) == 2


def test_the_latest_label_wins_column_by_column(ws):
    ws.load([run(id="a", outcome="success"), run(id="b")])
    ws.label([{"trace_id": "a", "outcome": "failure", "score": 0.2}])
    ws.label([{"trace_id": "a", "note": "wrong order"}])
    assert ws.traces().outcome.fillna("").tolist() == ["failure", ""]
    label = ws.sql("from labels").iloc[0]
    assert (label.outcome, label.score, label.note) == ("failure", 0.2, "wrong order")


def test_labels_for_unknown_traces_are_reported(ws):
    ws.load([run(id="a")])
    with pytest.warns(UserWarning, match="'z'"):
        ws.label({"a": "failure", "z": "failure"})
    with pytest.raises(al.AgentlabError, match=r"No label has.*'z'"):
        ws.label({"z": "failure"})
    assert ws.traces().outcome[0] == "failure"


def test_changes_leave_audit_lines(ws):
    ws.load([run(id="a"), run(id="b")])
    ws.label({"a": "failure"})
    ws.forget("trace_id = 'b'")
    trail = [json.loads(line) for line in (ws.path / "audit.jsonl").read_text().splitlines()]
    assert [(entry["action"], entry["traces"]) for entry in trail] == [
        ("load", 2),
        ("label", 1),
        ("forget", 1),
    ]


def test_files_that_an_erasure_rewrote_are_compacted_with_the_rest(ws):
    ws.load([run(calls=["look"], id=name, channel="web") for name in ("kept", "erased")])
    ws.forget("trace_id = 'erased'")
    before = ws.steps()
    for number in range(16):
        ws.load([run(f"question {number}", id=f"r{number}")])
    assert len(ws._store.spans.current().files) <= 2
    pd.testing.assert_frame_equal(ws.where("trace_id = 'kept'").steps(), before)


def test_a_few_late_spans_are_worked_out_beside_the_cached_rest(ws):
    def counted(scopes):
        sql = "select trace_id, count(*) as n from steps group by 1"
        return ({"counts": scope.query(sql)} for scope in scopes)

    def counts():
        result, traces = ws._scope().per_trace("counts", None, counted), ws.traces()
        assert sorted(result["counts"]["n"].to_pylist()) == sorted(traces.steps)
        some = result.read("counts", ["n"], pa.array(traces.trace_id[5:8], pa.string()))
        assert sorted(some["n"].to_pylist()) == sorted(traces.steps[5:8])
        assert result.read("counts", ["n"], pa.array(["none"])).shape == (0, 1)
        assert len(ws.steps()) == traces.steps.sum()
        return traces.steps.value_counts().to_dict()

    ws.load([otlp(*(agent(1, trace=number) for number in range(1, 401)))])
    assert counts() == {1: 400}
    ws.load([otlp(tool(2, 1, "pay", trace=7), agent(1, trace=401))])
    assert counts() == {1: 400, 2: 1}
    ws.load([otlp(tool(3, 1, "pay", trace=7), tool(2, 1, "pay", trace=8))])
    assert counts() == {1: 399, 2: 1, 3: 1}
    assert len(list(ws.path.glob("cache/*/traces/*"))) == 1
    ws.load([otlp(*(tool(2, 1, "pay", trace=number) for number in range(10, 20)))])
    assert counts() == {1: 389, 2: 11, 3: 1}
    assert len(list(ws.path.glob("cache/*/traces/*"))) == 2


def test_scattered_traces_are_read_from_their_own_files(ws):
    for number in (1, 2, 3, 4):
        ws.load([otlp(agent(1, trace=number))])
    ws.load([otlp(tool(2, 1, "late", trace=4))])
    scope = ws.where("right(trace_id, 1) in ('1', '4')")._scope()
    assert scope.steps()["kind"].to_pylist() == ["agent", "agent", "tool"]
    assert len(scope.snapshot.versions["spans"].paths(scope._chosen.ranges)) == 3


def test_only_the_newest_mapped_result_is_kept(ws):
    table = pa.table({"n": [1, 2]})
    for key in ("old", "new"):
        assert ws._scope().snapshot.cached("big", key, lambda: {"t": table}, True)["t"] == table
    assert [ws._scope().snapshot.has("big", key) for key in ("old", "new")] == [False, True]
    ws.load([run()])
    assert not ws._scope().snapshot.has("big", "new")


def test_an_idle_writer_catches_up_over_a_log_that_was_cleaned_in_part(ws):
    ws.load([run(id="first")])
    known, other = ws._store.spans.current().number, al.Workspace(ws.path)
    for number in range(26):
        other.load([run(id=f"r{number}")])
    log = ws.path / "spans" / "_delta_log"
    assert list(log.glob("*.checkpoint.parquet"))
    (log / f"{known + 1:020}.json").unlink(missing_ok=True)
    assert ws.load([run(id="r25"), run(id="last")]).traces == 1
    assert len(other) == 28
