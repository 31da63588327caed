import pytest
from traces import files_with, llm, otlp, run

import agentlab as al
from agentlab.store import delta


@pytest.fixture
def people(ws):
    ws.load([run("my zebrafish is ill", id="gone-1", user_id="one@example.com", plan="walrus")])
    ws.load([run("hello", id="kept", user_id="two@example.com")])
    ws.label([{"trace_id": "gone-1", "note": "narwhal"}, {"trace_id": "kept", "note": "fine"}])
    ws.steps()
    return ws


def test_nothing_of_an_erased_trace_is_left_in_any_file(people):
    (people.path / "reports").mkdir()
    (people.path / "reports" / "old.html").write_text("zebrafish")
    (people.path / "spans" / "part-0.parquet#1").write_text("zebrafish")
    secrets = ("zebrafish", "gone-1", "walrus", "narwhal")
    assert all(files_with(people.path, text) for text in secrets)
    assert people.forget("user_id = 'one@example.com'") == 1
    assert people.traces().trace_id.tolist() == ["kept"]
    assert people.sql("select note from labels").note.tolist() == ["fine"]
    for text in (*secrets, "one@example.com"):
        assert not files_with(people.path, text)


def test_a_real_value_works_under_negation(people):
    people.forget("user_id != 'one@example.com'")
    assert people.traces().trace_id.tolist() == ["gone-1"]


def test_matching_nothing_is_an_error(people):
    with pytest.raises(al.AgentlabError, match="nothing was erased"):
        people.forget("user_id = 'three@example.com'")
    assert len(people) == 2


@pytest.mark.parametrize(
    "condition", ["", "false) or (true", "true; select 1", "false, true", None]
)
def test_a_malformed_condition_erases_nothing(people, condition):
    with pytest.raises(al.AgentlabError):
        people.forget(condition)
    assert len(people) == 2


def test_the_old_export_does_not_bring_them_back(ws):
    export = [otlp(llm(1, trace=1, sent=[("user", "zebrafish")])), otlp(llm(1, trace=2))]
    ws.load(export)
    ws.forget("query = 'zebrafish'")
    summary = al.Workspace(ws.path).load(export)
    assert (summary.traces, summary.forgotten, summary.duplicates) == (0, 1, 1)
    assert not files_with(ws.path, "zebrafish")


def test_an_erased_turn_leaves_the_history_of_later_turns(ws):
    history = [
        ("system", "Be kind"),
        ("user", "zebrafish"),
        ("assistant", "walrus"),
        ("user", "Bye"),
    ]
    ws.load([otlp(llm(1, sent=history[:2], says="walrus"), llm(1, trace=2, sent=history))])
    ws.forget("query = 'zebrafish'")
    ws.load([otlp(llm(1, trace=3, sent=[*history, ("assistant", "Bye!"), ("user", "Wait")]))])
    assert set(ws.sql("from messages").text) == {"Be kind", "Bye", "Bye!", "Wait"}
    assert not files_with(ws.path, "zebrafish")
    assert not files_with(ws.path, "walrus")


def test_another_handle_follows_an_erasure_and_later_loads(people):
    other = al.Workspace(people.path)
    assert len(other) == 2
    people.forget("true")
    assert (len(other), len(other.steps())) == (0, 0)
    other.load([run(id="new")])
    assert people.traces().trace_id.tolist() == ["new"]


def test_an_interrupted_erasure_is_finished_by_the_next_use(people, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(delta.Table, "erase", interrupt)
        people.forget("trace_id = 'gone-1'")
    assert len(al.Workspace(people.path)) == 1
    assert not files_with(people.path, "zebrafish")


def test_a_torn_audit_line_does_not_stop_an_erasure(people):
    with (people.path / "audit.jsonl").open("a") as trail:
        trail.write('{"time": "20')
    assert people.forget("trace_id = 'gone-1'") == 1
    assert not files_with(people.path, "zebrafish")
