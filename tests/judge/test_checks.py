import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from traces import llm, otlp, run

import agentlab as al


def refund(name, amount, answer, **fields):
    call = ("issue_refund", {"order_id": f"SO-1000{name}", "amount": amount}, "RF-12345")
    return run(f"Refund order SO-1000{name}", [call], answer, id=name, **fields)


@pytest.fixture(scope="module")
def judged(tiny_encoder):
    ws = al.load(
        [
            refund("1", 40, "Refunded as RF-12345.", scenario="refund", user_id="ann@shop.org"),
            refund("2", 900, "Refunded.", scenario="refund", user_id="bob@shop.org"),
            run("Hello", [], "Hello.", id="3", scenario="chat"),
        ],
        encoder=tiny_encoder,
    )
    ws.suspects()
    return ws


@pytest.fixture
def shop(judged, tmp_path):
    return al.Workspace(shutil.copytree(judged.path, tmp_path / "shop"))


def flagged(ws):
    found = ws.findings().query("code == 'check.mine'")
    return list(zip(found["trace_id"], found["step_id"], strict=True))


@pytest.mark.parametrize(
    ("check", "step"),
    [
        ({"where": "answer = 'Refunded.'"}, "m3"),
        ({"where": "scenario = 'refund'", "requires": r"rf-\d+"}, "m3"),
        ({"steps": "(input ->> 'amount')::double > 500"}, "m1.1"),
        ({"tool": "issue_refund", "arguments": {"amount": {"maximum": 500}}}, "m1.1"),
        (
            {
                "where": "user_id in (select email from banned)",
                "tables": {"banned": pd.DataFrame({"email": ["bob@shop.org"]})},
            },
            "m3",
        ),
    ],
)
def test_a_check_is_scored_and_shown_like_a_built_in_finding(shop, check, step):
    risk = shop.signals()["risk"]
    shop.add_check("mine", title="Breaks our rule", **check)
    assert flagged(shop) == [("2", step)]
    signals = shop.signals()
    assert (
        list(signals["verdict"] == "failure")
        == list(signals["risk"] > risk)
        == [False, True, False]
    )
    assert shop.suspects().query("trace_id == '2'")["reason"].iloc[0].startswith("Breaks our rule")
    assert shop.findings().summary()["title"][0] == "Breaks our rule"
    assert not any(b"bob@" in file.read_bytes() for file in shop.path.glob("checks/*"))
    shop.remove_check("mine")
    assert flagged(shop) == [] and not list(shop.path.glob("checks/*"))


def test_a_check_can_be_written_in_the_settings_file(shop):
    with (shop.path / "agentlab.toml").open("a") as file:
        file.write('[checks.mine]\nrequires = ["RF-"]\nverdict = "none"\n')
    assert [trace for trace, _ in flagged(shop)] == ["2", "3"]
    assert "failure" not in set(shop.signals()["verdict"])


def test_a_notebook_function_is_saved_with_what_it_uses_and_runs_in_another_process(shop):
    limit, pattern = 500, re.compile("refund")

    def is_large(call):
        return pattern.search(call.name) and call.arguments["amount"] > limit

    def too_much(run):
        for call in filter(is_large, run.calls):
            yield call, re.sub("x", "much", "too x")

    shop.add_check("mine", too_much)
    for folder in shop.path.glob("cache/*/*"):
        if folder.name in ("assessment", "check mine", "found by mine"):
            folder.rename(folder.with_name(f"old {folder.name}"))
    code = f"import agentlab; print(agentlab.Workspace({str(shop.path)!r}).findings().to_csv())"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "2,m1.1,check.mine,too much,issue_refund,True" in printed


@pytest.mark.parametrize("as_module", [True, False])
def test_a_changed_function_or_table_is_noticed(shop, tmp_path, monkeypatch, as_module):
    code, table = tmp_path / "house_rules.py", tmp_path / "limits.csv"
    source = (
        "def over(run, limits):\n    return run.calls[0].arguments['amount'] {} limits.most[0]\n"
    )
    code.write_text(source.format(">"))
    table.write_text("most\n500\n")
    monkeypatch.syspath_prepend(tmp_path)
    function = f"{code.stem if as_module else code}:over"
    shop.add_check("mine", function, where="tool_calls > 0", tables={"limits": table})
    assert flagged(shop) == [("2", "m3")]
    code.write_text(source.format("<"))
    assert flagged(shop) == [("1", "m3")]
    table.write_text("most\n5000\n")
    assert flagged(shop) == [("1", "m3"), ("2", "m3")]
    table.unlink()
    with pytest.raises(al.AgentlabError, match=r"'mine' cannot run.*limits\.csv"):
        shop.findings()
    shop.remove_check("mine")
    assert flagged(shop) == []


def test_a_function_check_follows_the_prices(text_ws):
    def always(run):
        return True

    text_ws.load([otlp(llm(1, tokens=(10**6, 0), more={"gen_ai.request.model": "ours"}))])
    text_ws.add_check("mine", always, where="cost > 1")
    assert flagged(text_ws) == []
    al.Workspace(text_ws.path, prices={"ours": {"input": 2, "output": 2}})
    assert len(flagged(text_ws)) == 1


def test_a_broken_check_is_explained_and_not_saved(shop):
    orders = pd.DataFrame()

    def crashes(run):
        return run.calls[0].name == "x"

    def uses_frame(run):
        return orders.empty

    for check, message in [
        ({"function": crashes}, "trace 3 it raised IndexError"),
        ({"function": uses_frame}, "tables={'orders'"),
        ({"function": lambda run: True}, "define it with def"),
        ({"function": "nowhere:check"}, "not an importable"),
        ({"function": "cost > 1"}, "SQL goes in where="),
        ({"name": "my check", "where": "true"}, "only letters"),
        ({"where": "outcome = 'failure'"}, "not outcome"),
        ({"where": "colour = 1"}, "colour"),
        ({"steps": "true) or (true"}, "cannot run"),
        ({"requires": "("}, "cannot run"),
        ({"tool": "x", "arguments": {"a": {"type": "nope"}}}, "cannot run"),
        ({"tool": "x", "where": "true"}, "not valid: tool and arguments go together."),
        ({"where": "true", "verdict": "bad"}, "not valid"),
    ]:
        with pytest.raises(al.AgentlabError, match=re.escape(message)):
            shop.add_check(**{"name": "mine"} | check)
    assert not shop.settings.checks and not list(shop.path.glob("checks/*"))
