import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint
from traces import run

import agentlab as al
from agentlab.judge.rates import interval

ERROR, EMPTY = ("get_stock", {}, "Error: busy"), ("find_item", {}, "[]")


@pytest.fixture(scope="module")
def ws(tiny_encoder):
    """Errors go with hard tasks, but not with failure within a task. Empty results do."""
    runs = []
    for task in range(30):
        for trial in range(8):
            hard = task % 2
            failed = trial < (6 if hard else 2)
            calls = [ERROR] * (hard and trial % 2) + [EMPTY] * (trial == 0)
            calls += [("get_price", {}, "4")] * (3 if task == trial == 0 else 1)
            outcome = "failure" if failed else "success"
            runs.append(run(f"Price of item X{task:05}?", calls, "It costs 4.", outcome=outcome))
    runs.append(run("Anyone?", ["get_price"], None, outcome="failure"))
    return al.load(runs, encoder=tiny_encoder)


def test_a_finding_holds_only_if_it_does_among_peers(ws):
    table = ws.findings().summary()
    summary = table.set_index("code")
    error, empty = summary.loc["tool.error"], summary.loc["tool.empty_result"]
    assert (error["runs"], error["on_failures"], error["on_successes"]) == (60, 45, 15)
    assert error["rate_on_failures"] > 2 * error["rate_on_successes"]
    assert (error["standing"], error["compared"], error["effect"]) == (
        "noise",
        "peers",
        pytest.approx(0),
    )
    assert (empty["standing"], empty["effect"]) == ("holds", pytest.approx(4 / 7))
    assert summary.loc["logic.loop", "standing"] == "unproven"
    assert ">+57%<" in table._repr_html_()


def test_a_finding_that_makes_the_verdict_is_not_tested_against_it(ws):
    row = ws.findings().summary(source="rule").set_index("code").loc["run.no_answer"]
    assert row["standing"] == "by rule" and np.isnan(row["p_value"])
    with pytest.raises(al.AgentlabError, match="'label', 'rule' or"):
        ws.findings().summary(source="labels")


def test_independent_runs_get_wilsons_interval():
    expected = proportion_confint(30, 100, method="wilson")
    assert interval([True] * 30 + [False] * 70 + [None]) == pytest.approx((0.3, *expected))


def test_repeating_every_trial_does_not_narrow_the_interval():
    once = np.arange(20) < 6
    assert interval(np.tile(once, 10), group=np.tile(np.arange(20), 10)) == pytest.approx(
        interval(once)
    )


def test_weights_set_the_rate_but_add_no_evidence():
    rate, low, high = interval([True, False] * 10, [1, 9] * 10)
    assert rate == pytest.approx(0.1) and high - low > 0.3
    assert np.isnan(interval([]).rate)


def test_intervals_cover_the_true_rate_when_trials_of_a_request_are_alike():
    random, group = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    draws = (random.random(240) < random.beta(0.6, 1.4, 30)[group] for _ in range(400))
    bounds = np.array([interval(failed, group=group)[1:] for failed in draws])
    assert 0.93 <= np.mean((bounds[:, 0] <= 0.3) & (bounds[:, 1] >= 0.3)) <= 0.99
