import pytest
from traces import run

import agentlab as al
from agentlab.diagnosis import advice

MODES = """
[[modes]]
symptom = "voucher expired, coupon rejected"
fix = "Renew the vouchers"
today = "Call marketing."

[[modes]]
matches = ["logic.hidden_failure"]
tools = ["charge_card"]
fix = "Reconcile {tool} with the bank"
today = "Call the bank."
"""


def hidden(tool):
    failure = (tool, {"order": 1234}, '{"ok": false, "error": "declined"}')
    answer = "Done! I have updated it successfully."
    return [run(f"Do it {n}", [failure], answer, outcome="failure") for n in range(4)]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, tiny_encoder):
    texts = ("My voucher expired and the coupon was rejected", "Which planets have rings?")
    ws = al.Workspace(tmp_path_factory.mktemp("advice"), encoder=tiny_encoder)
    ws.load(
        hidden("charge_card")
        + hidden("update_address")
        + [run(text, ["look"], outcome="failure") for text in texts] * 10
        + [run("Hello there", outcome="success")] * 20
    )
    (ws.path / "modes.toml").write_text(MODES)
    return ws


@pytest.fixture
def own(runs):
    return al.Workspace(runs.path, failure_modes=["modes.toml"])


def first_fix(traces):
    return traces.diagnose().fixes[0].advice.fix


def test_the_library_has_at_least_twenty_modes():
    assert len({mode.fix for mode in advice.built_in()}) >= 20


def test_a_users_mode_comes_first_where_its_finding_and_tool_fit(own):
    assert first_fix(own.where("path = 'charge_card'")) == "Reconcile charge_card with the bank"
    assert "tell the truth" in first_fix(own.where("path = 'update_address'"))


def test_a_users_mode_is_matched_by_what_the_runs_say(own):
    assert first_fix(own.where("query like 'My%'")) == "Renew the vouchers"
    assert first_fix(own.where("query like 'Which%'")).startswith("Find out why")


def test_a_users_check_gets_the_built_in_mode_that_its_title_means(text_ws):
    text_ws.load([run("Hello", answer="No.")] * 3)
    text_ws.add_check(
        "no", where="answer = 'No.'", title="The agent wrongly refuses a valid request"
    )
    assert first_fix(text_ws) == "Stop the agent from refusing valid requests"
    text_ws.add_check("no", where="answer = 'No.'", title="Box 7 of form Q")
    assert text_ws._ask(advice.Library).advise("check.no").fix == "Make the agent pass your check"


@pytest.mark.parametrize(
    ("error", "fix"),
    [
        ("Read timed out", "timing out"),
        ("429 Too Many Requests", "rate limits"),
        ("Oops", "errors"),
    ],
)
def test_an_errors_words_choose_the_advice(ws, error, fix):
    assert fix in ws._ask(advice.Library).advise("tool.error", ["pay"], [error]).fix


def test_built_in_modes_need_no_encoder(runs, monkeypatch):
    plain = al.Workspace(runs.path, failure_modes=[]).where("path = 'charge_card'")
    monkeypatch.delattr(advice, "encode")
    assert "tell the truth" in first_fix(plain)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("[[modes]", "line 1"),
        ('[[modes]]\nfix = "a"\ntoday = "b"', "at least one of"),
        ('[[modes]]\nfix = "a"\ntoday = "b"\nevidence = "("', "regular expression"),
        ('[[modes]]\nfix = "a"\ntoday = "b"\nmatch = ["tool."]', "unknown field"),
    ],
)
def test_a_bad_file_is_named(ws, text, cause):
    if text:
        (ws.path / "modes.toml").write_text(text)
    with pytest.raises(al.AgentlabError, match=rf"modes\.toml.*{cause}"):
        al.Workspace(ws.path, failure_modes=["modes.toml"])._ask(advice.Library)
