import pickle

import pandas as pd
import pytest
from traces import llm, otlp, run, span

import agentlab as al
from agentlab import judge, simulate
from agentlab.features import spreading, stage
from agentlab.judge import suspicion

ASK = "Please refund order SO-10001"
ORDER = ("get_order", {"order_id": "SO-10001"}, '{"order_id": "SO-10001", "total": 40.25}')
BROKEN = (*ORDER[:2], "Error: timeout")
REFUND = ("issue_refund", {"order_id": "SO-10001"}, '{"status": "refunded"}')
DONE = "I have refunded 40.25 for order SO-10001."


@pytest.mark.parametrize(
    ("calls", "answer", "verdict"),
    [
        ([ORDER, REFUND], DONE, "success"),
        ([BROKEN, ORDER, REFUND], DONE, "success"),
        ([ORDER, "transfer_to_human"], None, "success"),
        ([ORDER], "Sorry, order SO-10001 is too old to refund.", "unknown"),
        ([], "Could you tell me why?", "unknown"),
        ([], "Refunds are easy.", "unknown"),
        ([BROKEN], "Something went wrong. Please try again later.", "partial"),
        ([ORDER, (*REFUND[:2], "Error: locked")], DONE, "failure"),
    ],
)
def test_rule_verdicts(text_ws, calls, answer, verdict):
    text_ws.load([run(ASK, calls, answer)])
    [row] = text_ws.signals().itertuples()
    assert row.verdict == verdict
    assert pd.isna(row.verdict_source) if verdict == "unknown" else row.verdict_source == "rule"


@pytest.fixture(scope="module")
def shop(tmp_path_factory, tiny_encoder):
    paths = simulate.write(tmp_path_factory.mktemp("shop") / "shop.jsonl", traces=1200, seed=5)
    return al.load(paths.traces, encoder=tiny_encoder), pd.read_csv(paths.truth), paths.traces


def test_planted_incidents_fail_and_harmless_noise_does_not(shop):
    runs = shop[0].signals().merge(shop[1])
    assert set(runs.loc[runs["verdict"] == "failure", "outcome"]) == {"failure"}
    caught = (runs["verdict"] == "failure").groupby(runs["incident"]).mean()
    assert caught[[1, 2, 3, 4, 5]].min() >= 0.9


def test_the_faulty_step_is_among_three_suspects(shop):
    suspects = shop[0].suspects()
    top = suspects.query("rank <= 3").merge(shop[1].query("incident <= 5"))
    assert (top["step_id"] == top["faulty_step"]).groupby(top["trace_id"]).any().mean() >= 0.95
    steps = shop[0].traces().set_index("trace_id")["steps"].sort_index()
    assert (suspects.groupby("trace_id").size() >= steps.clip(upper=3)).all()


@pytest.mark.parametrize("ranked_alone", [1200, 0])
def test_a_selection_only_filters(shop, monkeypatch, ranked_alone):
    monkeypatch.setattr(suspicion, "_FEW", ranked_alone)
    ws, few = shop[0], shop[0].where("scenario = 'refund' and risk > 0.5")
    for table in ("signals", "findings", "suspects") if ranked_alone else ("suspects",):
        part, whole = getattr(few, table)(), pd.DataFrame(getattr(ws, table)())
        expected = whole[whole["trace_id"].isin(few.traces()["trace_id"])].reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.DataFrame(part), expected)
        assert len(few.sql(f"from {table}")) == len(part) > 0


def test_day_by_day_on_workers_with_another_key_agrees_and_examines_only_new_traces(
    shop, text_ws, tmp_path, monkeypatch
):
    lines = shop[2].read_text().splitlines(keepends=True)
    for name, part in (("late", lines[40:]), ("early", lines[:40])):
        (tmp_path / f"{name}.jsonl").write_text("".join(part))
    text_ws.load(tmp_path / "late.jsonl")
    monkeypatch.setattr(spreading, "_PIECE", 2000)
    al.Workspace(text_ws.path, workers=2).signals()
    sizes, examine = [], stage.examine
    monkeypatch.setattr(
        stage, "examine", lambda t, *rest: sizes.append(len(t)) or examine(t, *rest)
    )
    added = text_ws.load(tmp_path / "early.jsonl").traces
    pd.testing.assert_frame_equal(text_ws.signals(), shop[0].signals(), check_exact=True)
    assert sum(sizes) == added
    assert (
        text_ws.findings()
        .drop(columns="evidence")
        .equals(shop[0].findings().drop(columns="evidence"))
    )


def test_labels_beat_rules_but_never_move_risk_or_findings(text_ws):
    hidden = run(ASK, [(*REFUND[:2], "Error: locked")], DONE, id="a")
    text_ws.load([hidden, *(run(ASK, [ORDER, REFUND], DONE, id=name) for name in "bc")])
    before, found = text_ws.signals(), text_ws.findings()
    text_ws.label({"a": "success"})
    outcomes = text_ws._ask(judge.outcomes)
    assert (outcomes.source, outcomes.table["failed"].to_pylist()) == ("rule", [True, False, False])
    text_ws.label({"b": "failure"})
    outcomes = text_ws.where("trace_id > 'a'")._ask(judge.outcomes)
    assert (outcomes.source, outcomes.table["failed"].to_pylist()) == ("label", [True, None])
    after = text_ws.signals()
    assert list(after["verdict_source"]) == ["label", "label", "rule"]
    assert list(after["verdict"]) == ["success", "failure", "success"]
    assert after.iloc[:, 3:].equals(before.iloc[:, 3:]) and text_ws.findings().equals(found)


@pytest.mark.parametrize(("direction", "grounding"), [("worse", 0.25), ("better", 0.75)])
def test_supplied_values_are_preferred(tiny_encoder, direction, grounding):
    supplied = {"hallucination_score_v1": 0.75, "intent_coverage": 0.3, "coherence_score": "high"}
    more = {
        f"agent.{name}": value for name, value in (supplied | {"input_fingerprint": "ab"}).items()
    }
    spans = [
        llm(1, trace=n, sent=[("user", t)], says="Yes.", more=more)
        for n, t in ((1, "Hi"), (2, ASK))
    ]
    ws = al.load([otlp(*spans)], encoder=tiny_encoder, hallucination_score=f"higher is {direction}")
    shown = ws.signals()[["grounding", "coverage", "coherence", "fingerprint", "peers"]]
    assert shown.to_numpy().tolist() == [[grounding, 0.3, 1, "ab", 1]] * 2


@pytest.mark.parametrize(
    ("source", "true", "false"),
    [
        (
            "Returns are free within 30 days.",
            "You have 30 days.",
            "Members get 90 days and a voucher.",
        ),
        (
            "未使用的商品可在 30 天内免费退货。",
            "商品可在 30 天内退货。",
            "会员享有 90 天保价和优惠券。",
        ),
    ],
)
def test_grounding_falls_for_an_invented_claim_in_any_message(text_ws, source, true, false):
    runs = [run("Returns?", [("search", {}, source)], text, id=text) for text in (true, false)]
    for record in runs:
        record["messages"] += [
            {"role": "user", "content": "Bye"},
            {"role": "assistant", "content": "Bye"},
        ]
    text_ws.load(runs)
    grounding = text_ws.signals().set_index("trace_id")["grounding"]
    assert grounding[true] > 0.9 > 0.5 > grounding[false]


def test_coverage_counts_the_parts_of_a_request(text_ws):
    request = "Please book a quiet hotel in Oslo. Also send my passport scan to the embassy."
    hotel, scan = "A quiet Oslo hotel is booked.", " The passport scan went to the embassy."
    text_ws.load([run(request, [], hotel, id="half"), run(request, [], hotel + scan, id="whole")])
    assert list(text_ws.signals()["coverage"]) == [0.5, 1]


def test_an_empty_workspace_has_empty_tables(ws):
    assert ws.signals().empty and ws.suspects().empty and ws.findings().summary().empty
    assert {"grounding", "risk", "verdict_source"} <= set(ws.signals())


def test_a_trace_with_no_text_is_unknown(ws):
    ws.load([otlp(span(1), llm(2, 1))])
    [row] = ws.signals().itertuples()
    assert row.verdict == "unknown" and pd.isna(row.grounding) and 0 < row.risk < 1
    assert ws.findings().empty and len(ws.suspects()) == 2


def test_huge_traces_are_judged(tiny_encoder):
    calls = [("get_page", {"page": n}, f"row A{n:05}") for n in range(5000)]
    payload = [("get_file", {}, "x1" * 1_000_000), BROKEN]
    runs = [run(ASK, calls, "Row A99999.", id="long"), run(ASK, payload, None, id="heavy")]
    found = al.load(runs, encoder=tiny_encoder, redaction="off").findings()
    assert {("long", "logic.unsupported_claim"), ("heavy", "run.no_answer")} <= set(
        zip(found["trace_id"], found["code"], strict=True)
    )


def test_findings_behave_as_a_data_frame(shop):
    found = shop[0].findings()
    assert type(found[found["decisive"]].head()) is pd.DataFrame
    assert pickle.loads(pickle.dumps(found)).equals(found)
