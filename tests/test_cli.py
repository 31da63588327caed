import subprocess
import sys

import pytest
from traces import run, write_lines

import agentlab as al
from agentlab import cli


@pytest.fixture
def agentlab(tmp_path, monkeypatch, capsys):
    """Run a command in this process, and return its exit status or message, and its output."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["agentlab", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, capsys.readouterr().out

    return call


@pytest.mark.parametrize("command", [("report",), ("load", "--workspace", "ws")])
@pytest.mark.parametrize("content", [None, b"", b"\x00\x01 no known format"])
def test_a_bad_file_gets_one_sentence(agentlab, tmp_path, command, content):
    if content is not None:
        (tmp_path / "runs.json").write_bytes(content)
    message, _ = agentlab(*command, "runs.json")
    assert message.startswith("agentlab: ")
    assert "runs.json" in message
    assert "\n" not in message
    assert not (tmp_path / "report.html").exists()


def test_a_broken_line_is_listed_while_the_rest_loads(agentlab, tmp_path):
    file = write_lines(tmp_path / "runs.jsonl", [run(id="a"), run(id="b")])
    file.write_text(file.read_text().replace("\n", '\n{"messages": [\n', 1))
    status, output = agentlab("load", "runs.jsonl", "--workspace", "ws")
    assert status == 0
    assert "Loaded 2 traces" in output
    assert "runs.jsonl, line 2: " in output
    assert "2 already stored" in agentlab("load", "runs.jsonl", "-w", "ws")[1]


def test_a_mistyped_source_leaves_no_workspace(agentlab, tmp_path):
    assert "does not exist" in agentlab("load", "missing.jsonl", "--workspace", "new")[0]
    assert not (tmp_path / "new").exists()


def test_a_report_never_overwrites_its_source(agentlab, tmp_path):
    before = write_lines(tmp_path / "runs.jsonl", [run()]).read_text()
    assert ".html" in agentlab("report", "runs.jsonl", "-o", "runs.jsonl")[0]
    assert (tmp_path / "runs.jsonl").read_text() == before


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        (("--period", "soon"), "period cannot be 'soon'"),
        (("--language", "fr"), "use en or zh"),
        (("--audience", "boss"), "use full or summary"),
        (("-p", "trace_id=a"), "not trace_id"),
        (("-p", "trace_id"), "NAME=VALUE"),
        (("-p", "where=true"), "leave it out"),
        (("--template", "bill"), "comparison, cost, decision, diagnosis, incident"),
    ],
)
def test_a_bad_report_option_is_refused_before_any_loading(agentlab, option, complaint):
    assert complaint in agentlab("report", "missing.jsonl", *option)[0]


def test_a_report_that_fails_exits_with_its_reason_and_keeps_the_last(agentlab, tmp_path):
    al.Workspace("ws")
    (tmp_path / "report.html").write_text("yesterday")
    message, _ = agentlab("report", "ws", "--template", "incident", "-p", "metric=latncy")
    assert message == "agentlab: metric cannot be 'latncy'; use latency."
    assert (tmp_path / "report.html").read_text() == "yesterday"


def test_forget_needs_a_workspace_and_a_match(agentlab, tmp_path):
    assert "no workspace" in agentlab("forget", "ws", "true")[0]
    assert not (tmp_path / "ws").exists()
    al.Workspace("ws").load([run(user_id="u1"), run("Hi", user_id="u2")])
    assert "nothing was erased" in agentlab("forget", "ws", "user_id = 'u3'")[0]
    assert agentlab("forget", "ws", "user_id = 'u1'") == (0, "Erased 1 trace.\n")


def test_the_demo_reports_on_simulated_traffic(agentlab, tmp_path, tiny_encoder):
    assert agentlab("demo", "--traces", "500", "--encoder", tiny_encoder)[0] == 0
    page = (tmp_path / "report.html").read_text()
    assert "simulated traffic" in page
    assert page.count('class="rank"') == 3
    assert "another user" in page.split('class="rank"')[1]


def test_help_gives_each_command_a_whole_sentence(agentlab, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    status, output = agentlab("-h")
    assert status == 0
    assert "..." not in output.split("Commands:")[1]


def test_the_version_is_the_installed_one(agentlab, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", {"agentlab-workbench": "1.2.3"}.get)
    assert agentlab("--version") == (0, "1.2.3\n")


def test_lab_opens_the_tour_and_keeps_the_users_copy(agentlab, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(subprocess, "call", lambda command: started.append(command) or 0)
    agentlab("lab", "--port", "9000")
    tour = tmp_path / "agentlab-tour.ipynb"
    assert "A first look" in tour.read_text()
    tour.write_text("mine")
    agentlab("lab")
    assert tour.read_text() == "mine"
    assert list(map(str, started[0][2:])) == ["jupyterlab", tour.name, "--port", "9000"]
