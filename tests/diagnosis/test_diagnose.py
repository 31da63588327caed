import numpy as np
import pyarrow as pa
import pytest
from traces import llm, otlp, run

import agentlab as al
from agentlab.diagnosis.advice import advise
from agentlab.diagnosis.contrast import contrast
from agentlab.diagnosis.facts import named
from agentlab.features.codes import CODES


@pytest.fixture(scope="module")
def shop(tiny_encoder):
    """Refunds fail 3 times in 4 by their amount; cancellations fail in version 2; lookups never."""
    runs = []
    for order in range(1000, 1030):
        look = ("get_order", {"order": order}, f"order {order}: 20 euros, or 99 with extras")
        for trial in range(4):
            amount = 99 if trial else 20
            refund = ("issue_refund", {"order": order, "amount": amount}, "ok")
            outcome = "failure" if trial else "success"
            runs.append(run(f"Refund order {order}", [look, refund], outcome=outcome, version="1"))
        cancel = ("cancel_order", {"order": order}, "ok")
        for version, outcome in (("1", "success"), ("2", "failure")):
            runs.append(
                run(f"Cancel order {order}", [look, cancel], outcome=outcome, version=version)
            )
        runs += [run(f"Where is order {order}?", [look], outcome="success", version="1")] * 6
    return al.load([*runs, run("Hello")], encoder=tiny_encoder)


@pytest.fixture(scope="module")
def diagnosis(shop):
    return shop.diagnose()


def test_totals_and_actions_count_judged_runs(diagnosis):
    totals = diagnosis.totals
    assert (totals["traces"], totals["judged"], totals["failures"]) == (361, 360, 120)
    assert totals["failure_low"] < totals["failure_rate"] == pytest.approx(1 / 3)
    assert diagnosis.actions[["kind", "traces", "failures"]].values.tolist() == [
        ["write", 120, 90],
        ["write", 60, 30],
        ["read", 180, 0],
        ["none", 1, 0],
    ]
    assert diagnosis.affected[["subject", "value", "failures"]].values.tolist() == [
        ["version", "2", 30]
    ]


def test_fixes_count_each_failure_once_and_their_queries_run(shop, diagnosis):
    fixes = diagnosis.fixes
    assert "issue_refund" in fixes[0].advice.fix
    assert sum(fix.touches for fix in fixes) == len(frozenset().union(*(f.failed for f in fixes)))
    for fix in fixes:
        assert shop.sql(fix.check).failed.sum() == fix.rate["failures"]
        assert len(shop.where(fix.condition)) == fix.rate["traces"]


def test_failed_runs_are_set_beside_successful_ones(shop):
    diagnosis = shop.where("path like '%refund%'").diagnose()
    first = diagnosis.departures.iloc[0]
    assert (first.kind, first.tool, first.field, first.runs) == (
        "value",
        "issue_refund",
        "amount",
        90,
    )
    assert (first.failed_value, first.peer_value) == ("99", "20")
    assert [example.failed for example in diagnosis.failed_examples] == [True, True]


def test_runs_that_all_fail_are_contrasted_with_the_rest(shop):
    diagnosis = shop.where("version = '2'").diagnose()
    assert diagnosis.contrasted_with == "workspace"
    assert "cancel_order" in diagnosis.fixes[0].advice.fix


def test_nothing_to_diagnose(shop):
    assert shop.where("false").diagnose().totals["traces"] == 0
    assert shop.where("outcome = 'success'").diagnose().fixes == []


def test_repeated_trials_do_not_make_chance_look_clear():
    rng, claims = np.random.default_rng(0), 0
    request = np.repeat(np.arange(40), 25)
    for _ in range(40):
        failed = (rng.random(40) < 0.5)[request]
        runs = pa.table({"weight": np.ones(1000), "peer_group": request, "failed": failed})
        holds = np.column_stack([(rng.random((40, 10)) < 0.4)[request], failed])
        facts = named("tool", list("abcdefghijk"), *np.nonzero(holds))
        assert contrast(facts, runs).set_index("subject").clear["k"]
        claims += contrast(facts.only(np.arange(11) < 10), runs).clear.any()
    assert claims <= 6


def test_every_finding_has_its_own_advice():
    assert not [code for code in CODES if advise(code, "pay") == advise("check.mine", "pay")]


def test_the_path_graph_counts_runs_and_failures_on_edges(diagnosis):
    edges = diagnosis.graph.network.edges
    assert edges["get_order", "issue_refund"] == {
        "runs": 120,
        "judged": 120,
        "failures": 90,
        "failure_rate": 0.75,
    }
    assert (edges["(request)", "get_order"]["runs"], edges["get_order", "(end)"]["failures"]) == (
        360,
        0,
    )


def test_the_field_that_sets_runs_apart_has_the_largest_share(shop):
    drivers = shop.where("version = '2'").diagnose().drivers
    assert drivers.loc[0, ["field", "value", "here", "elsewhere"]].tolist() == [
        "version",
        "2",
        1,
        0,
    ]
    assert drivers.share.sum() == pytest.approx(1)


def test_quality_decays_at_the_step_that_goes_wrong(text_ws):
    calls = ["get_user", ("update_address", {}, '{"error": "locked"}'), "get_user"]
    text_ws.load([run(calls=calls, answer="Sorry, it is locked.", id=str(n)) for n in range(5)])
    decay = text_ws.diagnose().decay
    worst = decay.loc[decay.decay.idxmax()]
    assert (worst.step, worst["name"], worst.steps) == (2, "update_address", 5)
    assert decay.decay[0] == 0 < worst.decay


def test_an_error_in_every_run_lowers_quality_but_a_doubt_about_every_run_does_not(text_ws):
    lookup = ("get_user", {"customer_id": "C794772"}, "fine")
    locked = ("update_address", {}, '{"error": "locked"}')
    text_ws.load(run(calls=[lookup, locked], answer="Sorry.", id=str(n)) for n in range(30))
    assert (text_ws.findings().name == "get_user").sum() == 30
    decay = text_ws.diagnose().decay.set_index("name").decay
    assert decay["get_user"] == 0 < decay["update_address"]


def test_an_unpriced_model_is_named(ws):
    ws.load(
        [
            otlp(llm(1, trace=n, tokens=(9, 1), more={"gen_ai.request.model": model}))
            for n, model in ((1, "gpt-4o"), (2, "in-house"))
        ]
    )
    totals = ws.diagnose().totals
    assert (totals["priced"], totals["unpriced"]) == (1, ["in-house"])


def test_neither_a_versions_bad_week_nor_a_tag_that_restates_the_outcome_is_blamed(text_ws):
    runs = [
        run(
            f"Question {n}",
            timestamp="2026-03-09" if n >= 200 else "2026-03-02",
            version="new" if n >= 200 and n % 2 else "old",
            region="south" if n % 4 < 2 else "north",
            outcome="failure" if failed else "success",
            feedback="bad" if failed else "good",
        )
        for n in range(400)
        for failed in [n >= 200 and n % 4 < 2]
    ]
    text_ws.load(runs)
    assert text_ws.diagnose().affected.value.tolist() == ["south"]
