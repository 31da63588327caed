"""What the widgets display: the critical path, alignments, differences and the queue."""

import json

import numpy as np
import pyarrow as pa
from traces import run

from agentlab.diagnosis.alignment import align, best_peers, parting
from agentlab.diagnosis.critical import Span, critical_path, parallel
from agentlab.diagnosis.differences import differences
from agentlab.diagnosis.facts import Facts
from agentlab.judge.review import review_queue


def steps(*items):
    """A text is a reply, and a tuple is a call: its name, arguments, and perhaps its status."""
    for position, item in enumerate(items):
        step = {"position": position, "in_tool": False, "status": "ok"}
        if isinstance(item, str):
            yield step | {"kind": "llm", "output": item}
        else:
            call = {"kind": "tool", "name": item[0], "input": json.dumps(item[1])}
            yield step | call | {"status": (*item, "ok")[2]}


def aligned(ours, theirs):
    return align(list(steps(*ours)), list(steps(*theirs)))


def test_the_critical_path_covers_the_run_once_and_skips_what_it_did_not_wait_for():
    times = [(0, 100, None), (0, 20, 0), (20, 50, 0), (22, 80, 0), (30, 70, 3), (80, 140, 0)]
    spans = dict(enumerate(Span(*row) for row in times))
    path = critical_path(spans)
    assert path == {
        0: [(20, 22)],
        1: [(0, 20)],
        3: [(70, 80), (22, 30)],
        4: [(30, 70)],
        5: [(80, 100)],
    }
    assert parallel(spans) == [[2, 3]]


def test_a_very_deep_run_has_a_critical_path():
    spans = {n: Span(n, 10_000 - n, n - 1 if n else None) for n in range(3000)}
    assert sum(end - start for own in critical_path(spans).values() for start, end in own) == 10_000


def test_an_alignment_names_each_kind_of_difference():
    ours = [
        ("look", {"a": 1, "b": 2}),
        ("pay", {"sum": 5, "to": "x"}),
        ("mail", {}, "error"),
        ("log", {}),
        "Done",
    ]
    theirs = [
        ("look", {"b": 2, "a": 1}),
        ("check", {}),
        ("pay", {"sum": 6, "to": "x"}),
        ("mail", {}),
        "Paid",
    ]
    pairs = aligned(ours, theirs)
    assert [(p.ours, p.theirs, p.state, p.fields) for p in pairs] == [
        (0, 0, "same", []),
        (None, 1, "missing", []),
        (1, 2, "arguments", ["sum"]),
        (2, 3, "status", []),
        (3, None, "extra", []),
        (4, 4, "words", []),
    ]
    assert parting(pairs, same_request=True) == 1


def test_another_order_or_wording_is_no_parting():
    one, other = (
        {"thought": f"I {verb} that we had better look this up first"} for verb in ("feel", "think")
    )
    pairs = aligned(
        [("think", one), ("a", {}), ("b", {}), "Done"],
        [("think", other), ("b", {}), ("a", {}), "Paid"],
    )
    assert sorted(pair.state for pair in pairs) == ["moved", "moved", "same", "words", "words"]
    assert parting(pairs, same_request=True) == len(pairs) - 1


def test_other_requests_may_have_other_arguments():
    pairs = aligned([("look", {"id": 1})], [("look", {"id": 2})])
    assert (parting(pairs, same_request=True), parting(pairs, same_request=False)) == (0, None)


def test_the_best_peer_succeeded_at_the_same_request_by_the_closest_path(text_ws):
    paths = {"mine": "ab", "twin": "ab", "far": "axyzw", "near": "abc"}
    text_ws.load(
        run(calls=path, id=name, outcome="failure" if path == "ab" else "success")
        for name, path in paths.items()
    )
    text_ws.load([run("Cancel the gym plan", "ab", id="unrelated", outcome="success")])
    peers = best_peers(text_ws._scope(), pa.table({"trace_id": ["mine"]}))["mine"]
    assert [peer["trace_id"] for peer in peers] == ["near", "far"]


def test_a_planted_difference_leads_and_noise_is_not_called_clear():
    random, size = np.random.default_rng(1), 20_000
    inside = np.arange(size) < 5000
    chances = np.column_stack([np.full((size, 9), 0.3), np.where(inside, 0.8, 0.1)])
    row, fact = np.nonzero(random.random(chances.shape) < chances)
    runs = pa.table({"weight": np.ones(size), "peer_group": np.arange(size)})
    table = differences(Facts(pa.table({"kind": ["tool"] * 10}), row, fact), runs, inside)
    assert table.fact[table.clear].tolist() == [9]
    assert np.allclose(table.loc[0, ["inside", "outside"]].astype(float), [0.8, 0.1], atol=0.03)


def test_the_queue_leads_with_trouble_and_moves_on_from_what_is_labelled(shop):
    def queue():
        return review_queue(shop._scope())["trace_id"].to_pylist()

    first = queue()
    broken = {f"refund-{n}" for n in range(4)}
    assert first[0] in broken
    assert any(id_.startswith("parcel") for id_ in first[:4])
    shop.label(
        {
            "refund-0": "failure",
            "refund-1": {"outcome": "failure", "faulty_step": "m3"},
            "refund-2": "partial",
        }
    )
    after = queue()
    assert after[0] not in broken
    assert (after[-1], len(after)) == ("refund-0", 38)
