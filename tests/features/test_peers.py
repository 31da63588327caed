import numpy as np
import pytest
from traces import run

import agentlab as al
from agentlab.features.encoder import unit
from agentlab.features.neighbours import nearest, reduced

ASK = "Please cancel my order SO-10001 because the lamp arrived broken"
LOOK = ("get_order", {"order_id": "SO-10001"}, '{"order_id": "SO-10001", "total": 40.25}')
CANCEL = ("cancel_order", {"order_id": "SO-10001"}, "cancelled")
DONE = "Cancelled. Your 40.25 dollars come back within 14 working days, reference RF-90001."


def attempt(name, *calls, answer=DONE):
    return run(ASK, calls, answer, id=name)


@pytest.fixture(scope="module")
def ws(tiny_encoder):
    runs = [attempt(f"good{n}", LOOK, CANCEL) for n in range(12)]
    runs += [
        attempt("skips", LOOK, answer=DONE),
        attempt("extra", LOOK, CANCEL, "delete_account"),
        attempt("wrong", LOOK, ("cancel_order", {"order_id": "SO-20002"}, "cancelled")),
        attempt("quits", LOOK, answer="Sorry, that is beyond me."),
        attempt("hands", LOOK, "transfer_to_human", answer="A colleague takes over."),
    ]
    return al.load(runs, encoder=tiny_encoder)


def test_each_departure_is_found_on_its_own_run(ws):
    found = ws.findings().query("code != 'logic.unsupported_claim' and name != 'get_order'")
    found = found[found["code"].str.contains("missing|extra|other")]
    assert {(f.trace_id, f.code, f.decisive) for f in found.itertuples()} == {
        ("skips", "logic.missing_step", True),
        ("extra", "logic.extra_action", False),
        ("wrong", "logic.other_arguments", True),
        ("quits", "logic.missing_step", True),
        ("quits", "logic.other_answer", True),
        ("hands", "logic.missing_step", False),
        ("hands", "logic.other_answer", False),
    }


def test_runs_that_depart_are_riskier_than_all_that_conform(ws):
    risk = ws.signals().set_index("trace_id")["risk"]
    assert risk[["skips", "extra", "wrong", "quits"]].min() > risk.filter(like="good").max()


def test_peers_says_who_they_are_and_what_they_do(ws):
    peers = ws.where("trace_id = 'skips'").peers("skips")
    assert peers.same == len(peers.runs) == 16
    cancel = peers.tools.set_index("name").loc["cancel_order"]
    assert (cancel["runs"], cancel["among"], cancel["used"]) == (14, 16, False)
    assert "14 of 16" in repr(peers) and "14 of 16" in peers._repr_html_()
    with pytest.raises(al.AgentlabError, match="no trace 'extra'"):
        ws.where("trace_id = 'skips'").peers("extra")


def test_a_request_is_the_same_in_other_words_but_not_for_another_order(text_ws):
    reworded = "Hi! The lamp arrived broken, so could you cancel order SO-10001?"
    requests = [
        ASK,
        reworded,
        ASK.replace("10001", "20002"),
        "When will SO-10001 be invoiced for tax purposes?",
    ]
    text_ws.load([run(text, id=str(n)) for n, text in enumerate(requests)])
    assert list(text_ws.signals()["peer_group"]) == [0, 0, 1, 2]


def test_equal_words_from_people_with_different_orders_allow_a_refusal(text_ws):
    def customer(n, *calls, answer):
        return run(
            "Cancel my last order", [("get_order", {}, f"order {n}"), *calls], answer, id=str(n)
        )

    runs = [customer(n, ("cancel_order", {}, f"{n} is off"), answer="Done.") for n in range(9)]
    text_ws.load([*runs, customer(9, answer="Sorry, it has shipped.")])
    found = text_ws.findings()
    assert found[["trace_id", "code", "decisive"]].to_numpy().tolist() == [
        ["9", "logic.missing_step", False]
    ]


def test_similar_requests_show_a_skipped_step_when_none_is_the_same(text_ws):
    def customer(n, *calls):
        return run(ASK.replace("10001", f"3000{n}"), calls, "Done.", id=str(n))

    text_ws.load(
        [*(customer(n, "get_order", "cancel_order") for n in range(9)), customer(9, "cancel_order")]
    )
    [found] = text_ws.findings().itertuples()
    assert (found.trace_id, found.name, found.decisive) == ("9", "get_order", False)
    assert "9 of 9 runs of a similar request" in found.evidence


def test_the_index_for_large_sets_finds_planted_twins():
    random = np.random.default_rng(0)
    originals = random.normal(size=(3000, 96))
    vectors = unit(np.vstack([originals, originals + random.normal(0, 0.1, originals.shape)]))
    rows, others, _ = nearest(reduced(vectors), 1)
    assert np.mean(abs(rows - others) == 3000) > 0.95
