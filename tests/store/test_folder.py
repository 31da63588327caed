import gc
import json
import shutil
import stat

import pytest
from traces import run

import agentlab as al
from agentlab.store.engine import query


@pytest.mark.parametrize("name", ["a b", "客服", "100%25#?", "it's", "user_id=bob", "st*r"])
def test_unusual_folder_names_work(tmp_path, name):
    ws = al.Workspace(tmp_path / name / "ws")
    ws.load([run(user_id="u1")])
    assert ws.traces().user_id.tolist() == ["u1"]
    assert ws.forget("user_id = 'u1'") == 1


@pytest.mark.parametrize("name", ["a[1]", "a|b"])
def test_folder_names_that_delta_cannot_take_are_refused(tmp_path, name):
    with pytest.raises(al.AgentlabError, match="cannot hold"):
        al.Workspace(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_a_workspace_is_private_to_its_owner(ws):
    ws.load([run()])
    ws.traces()
    for path in (ws.path, *ws.path.iterdir()):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


def test_queries_spill_only_into_the_cache(ws):
    spill = ws.sql("select current_setting('temp_directory') as folder").folder[0]
    assert spill.startswith(str(ws.path / "cache"))
    assert query("select current_setting('temp_directory')")[0].to_pylist() == [""]


def test_a_folder_with_the_users_own_reports_is_not_taken_over(tmp_path):
    (tmp_path / "reports").mkdir()
    with pytest.raises(al.AgentlabError, match="'reports'"):
        al.Workspace(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["reports"]


def test_a_newer_format_is_refused(ws):
    (ws.path / "workspace.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(al.AgentlabError, match="format 99"):
        al.Workspace(ws.path)


def test_a_lost_key_is_not_replaced_in_silence(ws):
    ws.load([run()])
    (ws.path / "key").unlink()
    with pytest.raises(al.AgentlabError, match="backup"):
        al.Workspace(ws.path)


def test_a_moved_workspace_without_its_cache_opens_whole(ws, tmp_path):
    ws.load([run(id="a")])
    ws.traces()
    shutil.rmtree(ws.path / "cache")
    moved = shutil.move(ws.path, tmp_path / "elsewhere")
    assert al.Workspace(moved).traces().trace_id.tolist() == ["a"]


def test_a_temporary_workspace_lasts_as_long_as_its_selections():
    selection = al.load([run()]).where("true")
    gc.collect()
    path = selection._store.path
    assert len(selection) == 1
    del selection
    gc.collect()
    assert not path.exists()


def test_settings_are_saved_with_the_users_comments(ws):
    file = ws.path / "agentlab.toml"
    file.write_text("# mine\n" + file.read_text())
    al.Workspace(ws.path, tool_roles={"ping": "write"})
    al.Workspace(ws.path, workers=1)
    assert (ws.settings.workers, ws.settings.tool_roles) == (1, {"ping": "write"})
    assert file.read_text().startswith("# mine")


@pytest.mark.parametrize(
    ("settings", "message"), [({"encodr": "x"}, "use encoder"), ({"redaction": "no"}, "'no'")]
)
def test_a_bad_setting_is_named_and_creates_nothing(tmp_path, settings, message):
    with pytest.raises(al.AgentlabError, match=message):
        al.Workspace(tmp_path / "ws", **settings)
    assert not (tmp_path / "ws").exists()


def test_a_broken_settings_file_is_named(ws):
    (ws.path / "agentlab.toml").write_text("workers = many")
    with pytest.raises(al.AgentlabError, match=r"agentlab\.toml.*line 1"):
        ws.traces()


def test_an_encoders_folder_is_saved_in_full(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    monkeypatch.chdir(tmp_path)
    assert al.Workspace("ws", encoder="model").settings.encoder == str(tmp_path / "model")
