import numpy as np
import pytest
from scipy import stats
from traces import run

import agentlab as al
from agentlab.diagnosis.estimates import Design, Runs


def design(ours, request=None, conversation=None, weight=None, paired=False):
    each = np.arange(len(ours))
    columns = (np.ones(len(ours)) if weight is None else weight, request, conversation)
    return Design(Runs(ours, *(each if one is None else one for one in columns)), paired)


def claims(found):
    return abs(found.value - found.baseline) > found.error * stats.t.isf(0.025, found.freedom)


def test_one_run_of_each_request_gives_the_paired_t_test():
    rng = np.random.default_rng(0)
    before = rng.normal(size=200) * 10
    after = before + rng.normal(0.2, 1, 200)
    pairs = design(np.arange(400) < 200, np.tile(np.arange(200), 2), paired=True)
    found = pairs.mean(np.r_[after, before])
    assert (found.value, found.baseline) == pytest.approx((after.mean(), before.mean()))
    assert found.error == pytest.approx(stats.sem(after - before), rel=0.001)


@pytest.mark.parametrize("shared", ["request", "conversation", "request on both sides"])
def test_runs_that_end_alike_count_as_one(shared):
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(60), 20)
    paired = "both" in shared
    runs = design(unit < 30, **{shared.split()[0]: unit % 30 if paired else unit}, paired=paired)
    outcomes = [(rng.random(60) < 0.4)[unit].astype(float) for _ in range(300)]
    assert sum(claims(runs.mean(failed, binary=True)) for failed in outcomes) <= 21
    assert sum(claims(design(unit < 30).mean(failed, binary=True)) for failed in outcomes) > 150


def test_a_percentile_is_tested_at_its_level_and_finds_a_longer_tail():
    rng, runs = np.random.default_rng(0), design(np.arange(2000) < 500)
    times = [rng.lognormal(size=2000) for _ in range(200)]
    assert sum(claims(runs.percentile(one, 0.95)) for one in times) <= 14
    times[0][:50] *= 20
    assert claims(runs.percentile(times[0], 0.95))


def test_sampling_weights_restore_the_true_rate():
    failed = np.tile(np.repeat([1.0, 0.0], [50, 95]), 2)
    found = design(np.arange(290) < 145, weight=np.where(failed, 1.0, 10.0)).mean(failed, True)
    assert found.value == pytest.approx(0.05)


@pytest.fixture(scope="module")
def shop(tiny_encoder):
    """v2 breaks 20 of 60 refunds. "same" repeats v1. "harder" is v1, and 40 hopeless requests."""
    runs = []
    for order in range(1000, 1060):
        for version in ("v1", "v2", "same", "harder"):
            broken = version == "v2" and order % 3 == 0
            result = "Error: the gateway is down" if broken else "ok"
            runs.append(
                run(
                    f"Refund order {order}",
                    [("issue_refund", {"order": order}, result)],
                    id=f"{version}-{order}",
                    version=version,
                    outcome="failure" if broken or order % 3 == 1 else "success",
                )
            )
    runs += [
        run(f"Fly me to planet {n}", version="harder", outcome="failure") for n in range(100, 140)
    ]
    runs += [run(f"Refund order {n}", version="unlabelled") for n in range(1000, 1060)]
    ws = al.load(runs, encoder=tiny_encoder)
    return lambda version: ws.where(f"version = '{version}'")


def test_a_regression_shows_in_the_rate_the_findings_and_the_requests(shop):
    result = shop("v2").compare(shop("v1"))
    rate = result.metrics.loc["failure_rate"]
    assert (rate.baseline, rate.value) == pytest.approx((1 / 3, 2 / 3))
    assert 0 < rate.low < 1 / 3 < rate.high
    assert (result.paired, result.source, rate.change) == (60, "label", "worse")
    assert result.findings.change["tool.error"] == "worse"
    assert result.patterns.value.sum() == pytest.approx(1)
    assert result.requests.trace_id.tolist() == [f"v2-{n}" for n in range(1002, 1060, 3)]
    assert result.summary.startswith("Worse: failure rate (33% → 67%)")
    tested = result.table.dropna(subset="p_value")
    assert ((tested.p_value < 0.05) == (tested.low * tested.high > 0)).all()
    assert shop("v1").compare(shop("v2")).metrics.change["failure_rate"] == "better"


def test_like_sets_have_no_detectable_difference(shop):
    result = shop("same").compare(shop("v1"))
    assert not result.different
    assert result.summary.startswith("No detectable difference. The failure rate could be up to")
    assert "No detectable difference" in repr(result)
    assert "No detectable difference" in result._repr_html_()


def test_pairing_does_not_blame_a_version_for_harder_requests(shop):
    paired = shop("harder").compare(shop("v1"))
    assert (paired.different, paired.left_out) == (False, 40)
    assert (
        shop("harder").compare(shop("v1"), paired=False).metrics.change["failure_rate"] == "worse"
    )


def test_a_side_without_labels_makes_both_use_rules(shop):
    assert shop("unlabelled").compare(shop("v1")).source == "rule"


def test_too_few_runs_and_none_say_so(shop):
    one = shop("v2").where("trace_id = 'v2-1002'")
    assert "too few runs" in one.compare(shop("v1")).summary
    assert "no runs" in shop("v9").compare(shop("v1")).summary
    assert "no runs" in shop("v9").compare(shop("v8"))._repr_html_()
    with pytest.raises(al.AgentlabError, match="baseline cannot be 'v1'"):
        one.compare("v1")


def test_many_trials_of_one_request_in_two_workspaces(tiny_encoder):
    a, b = (
        al.load(
            [run(outcome="failure")] * n + [run(outcome="success")] * (80 - n), encoder=tiny_encoder
        )
        for n in (40, 8)
    )
    result = a.compare(b, metrics=["failure_rate"])
    assert (result.paired, result.metrics.change.tolist()) == (1, ["worse"])


def test_a_change_in_one_scenario_is_found_though_the_total_holds(text_ws):
    text_ws.load(
        run(
            f"Case {n}",
            version=v,
            scenario=s,
            outcome="failure" if (v == "a") == (s == "x") else "success",
        )
        for n, s in enumerate("xy" * 20, 100)
        for v in "ab"
    )
    table = text_ws.where("version = 'a'").compare(text_ws.where("version = 'b'")).table
    changes = table.set_index("name").change
    assert changes[["failure_rate", "x", "y"]].tolist() == ["none", "worse", "better"]
