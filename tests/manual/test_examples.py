"""Every example in the manual runs, on the workspace that the README makes."""

import json
import re
import shlex
import shutil
import tomllib
from contextlib import ExitStack
from functools import partialmethod
from pathlib import Path

import msgspec
import pandas as pd
import pytest
import typer
from manual.pages import PAGES, ROOT, blocks, names
from openinference.instrumentation.openai import OpenAIInstrumentor
from traces import run, write_lines
from typer.testing import CliRunner

import agentlab as al
from agentlab import cli, loaders
from agentlab.diagnosis.advice import Mode
from agentlab.receiver import Receiver
from agentlab.settings import read_settings

#: Examples that hold these words are only checked for real calls, arguments and options.
NOT_RUN = {
    "clickhouse://": "It needs a server. tests/loaders/test_clickhouse.py has one.",
    "workers=client": "It needs a cluster. tests/test_cluster.py starts one.",
    "agentlab lab": "It runs until it is stopped. tests/test_cli.py checks what it starts.",
    "agentlab receive": "It runs until it is stopped. tests/receiver/ starts it.",
    "agentlab demo": "It simulates 5,000 traces. tests/test_cli.py runs it on fewer.",
    "last week": "The simulated weeks are long past. The page on reports runs the same command.",
    "agentlab train": "It takes seconds. The model's page trains one in Python.",
}
COMMAND = re.compile(r"(?:^|&& |run: |\.\.\. )(agentlab .*?)(?= +[>&#]|$)", re.M)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_encoder, notebook):
    """A user's folder after the README's example, with the files that the other pages name."""
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        opening = partialmethod(al.Workspace.__init__, encoder=tiny_encoder)
        patch.setattr(al.Workspace, "__init__", opening)
        patch.setattr(al.Selection, "train", partialmethod(al.Selection.train, budget=3))
        patch.delenv("AGENTLAB_WEBHOOK", raising=False)
        patch.chdir(folder)
        notebook(dict(blocks("README"))["python"])
        add_files()
        yield folder


def add_files():
    Path("exports").mkdir()
    shutil.copy(ROOT / "data" / "sample-runs.jsonl", "exports")
    write_lines(Path("exports/more.jsonl"), [run(user_id="someone@example.com")])
    pd.read_csv("shop.truth.csv")[["trace_id", "outcome"]].to_csv("reviews.csv", index=False)
    pd.DataFrame({"question": ["Hi"], "reply": ["Hello"]}).to_excel("chats.xlsx", index=False)
    Path("survey.csv").write_text("Customer said,Bot said\nThanks,Bye\n")
    Path("finance").mkdir()
    orders = pd.DataFrame({"order_id": ["A-1"], "total": [5.0]})
    orders.to_csv("finance/ledger.csv", index=False)
    orders.to_parquet("finance/orders.parquet")


def test_the_readme_finds_a_planted_incident(folder):
    causes = al.Workspace(folder / "support-bot").root_cause("failure_rate")
    planted = [incident.slice.items() for incident in al.simulate.INCIDENTS.values()]
    assert any(causes.slice[0].items() & one for one in planted)


@pytest.mark.parametrize(
    "table",
    ["traces", "steps", "signals", "findings", "suspects", "labels", "patterns", "messages"],
)
def test_a_tables_columns_are_those_listed(table, folder):
    columns = al.Workspace(folder / "support-bot").sql(f"from {table} limit 0").columns
    assert names("columns", table) == set(columns)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_a_pages_examples_run(page, folder, notebook, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    monkeypatch.syspath_prepend(Path.cwd())
    for registry in ("_dialects", "_containers"):
        monkeypatch.setattr(loaders, registry, {})
    notebook.reset(al=al, ws=al.Workspace("support-bot"))
    with ExitStack() as stack:
        url = stack.enter_context(Receiver("support-bot", port=0)).url if page == "live" else ""
        if url:
            stack.callback(OpenAIInstrumentor().uninstrument)
            stack.callback(lambda: al.capture.start("support-bot").stop())
        for language, text in blocks(page):
            if language != "python":
                READERS[language](text)
            elif module := re.match(r"# (\w+\.py)\n", text):
                Path(module[1]).write_text(text)
            elif page != "README" and not any(words in text for words in NOT_RUN):
                notebook(text.replace("http://127.0.0.1:4318", url))


def commands(text):
    for line in COMMAND.findall(text):
        _, name, *arguments = shlex.split(line)
        typer.main.get_command(cli.app).commands[name].make_context(name, list(arguments))
        if not any(words in line for words in NOT_RUN):
            result = CliRunner().invoke(cli.app, [name, *arguments], catch_exceptions=False)
            assert result.exit_code in (0, 3), result.output


def toml(text):
    if modes := tomllib.loads(text).get("modes"):
        msgspec.convert(modes, list[Mode])
    else:
        Path("example.toml").write_text(text)
        read_settings(Path("example.toml"))


def record(text):
    assert len(al.load([json.loads(text)])) == 1


READERS = {"sh": commands, "cron": commands, "yaml": commands, "toml": toml, "json": record}
READERS["text"] = lambda output: None


def test_each_excuse_is_needed_and_no_command_is_missed():
    texts = [text for page in PAGES for _, text in blocks(page)]
    assert [words for words in NOT_RUN if not any(words in text for text in texts)] == []
    for text in texts:
        assert len(COMMAND.findall(text)) == len(
            re.findall(r"(?<!`)agentlab (?!by|as|import)\w", text)
        )
