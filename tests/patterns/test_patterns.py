import random
import shutil
from string import ascii_lowercase

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from traces import files_with, run

import agentlab as al
from agentlab.patterns import communities

KINDS = {
    "cancel": ("cancel my booking", ["get_reservation", "cancel_reservation"]),
    "refund": ("refund this purchase", ["get_order", "issue_refund"]),
    "hours": ("when is the museum open", ["search_articles"]),
    "gift": ("buy a gift voucher", ["create_gift_card"]),
    "chat": ("lovely weather today", []),
}
FILLERS = [
    "please",
    "hello",
    "quickly",
    "thanks",
    "again",
    "sorry",
    "friend",
    "well",
    "now",
    "okay",
]


def traffic(seed=0, day=1, **counts):
    rng = random.Random(seed)
    return [
        run(
            f"{' '.join(rng.sample(FILLERS, 2))} {KINDS[kind][0]}",
            KINDS[kind][1],
            id=f"{kind}-{seed}-{number}",
            timestamp=f"2026-03-{day:02}",
            outcome="failure" if kind == "refund" and number % 2 else "success",
        )
        for kind, count in counts.items()
        for number in range(count)
    ]


def by_kind(patterns):
    """Map each planted kind to its pattern ids."""
    table = patterns.assignments
    return table.groupby(table.trace_id.str.split("-").str[0]).pattern_id.agg(set).to_dict()


def names(patterns):
    return patterns.table.set_index("pattern_id").name.to_dict()


@pytest.fixture(scope="module")
def assessed(tiny_encoder):
    ws = al.load(traffic(cancel=60, refund=50, hours=40, chat=30), encoder=tiny_encoder)
    ws.signals()
    return ws


@pytest.fixture
def shop(assessed, tmp_path):
    return al.Workspace(shutil.copytree(assessed.path, tmp_path / "shop"))


@pytest.mark.parametrize("by", ["behavior", "path"])
def test_planted_behaviours_are_found_named_and_rated(shop, by):
    patterns = shop.patterns(by)
    assert by_kind(patterns) == {"cancel": {1}, "refund": {2}, "hours": {3}, "chat": {4}}
    table = patterns.table
    assert table.name[:3].tolist() == [
        "Cancels a reservation",
        "Issues a refund",
        "Only searches articles",
    ]
    assert table.failure_rate.tolist() == [0, 0.5, 0, 0]
    assert table.share.sum() == pytest.approx(1)
    assert (table.stability < 0.35).all()
    assert len(patterns["Issues a refund"].where("outcome = 'failure'")) == 25


def test_topics_ignore_what_the_agent_did(text_ws):
    runs = [
        run(KINDS[kind][0], KINDS[tools][1], id=f"{kind}-{tools}-{n}")
        for kind in KINDS
        for tools in KINDS
        for n in range(3)
    ]
    text_ws.load(runs)
    patterns = text_ws.patterns("topic")
    assert sorted(map(sorted, by_kind(patterns).values())) == [[1], [2], [3], [4], [5]]
    assert any("museum" in name.lower() for name in patterns.table.name)
    assert by_kind(text_ws.patterns(weights={"actions": 0, "path": 0, "problems": 0})) == by_kind(
        patterns
    )


def test_outcomes_and_order_change_no_patterns_members(shop, tiny_encoder):
    runs = traffic(cancel=60, refund=50, hours=40, chat=30)
    rng = random.Random(1)
    shuffled = [
        one | {"outcome": rng.choice(["success", "failure"])} for one in rng.sample(runs, len(runs))
    ]
    other = al.load(shuffled, encoder=tiny_encoder)
    tables = [
        ws.patterns().assignments.sort_values("trace_id", ignore_index=True) for ws in (shop, other)
    ]
    pd.testing.assert_frame_equal(*tables)


def test_a_rare_sharp_pattern_survives_sampling(text_ws, monkeypatch):
    monkeypatch.setattr(communities, "_GRAPH_NODES", 200)
    text_ws.load(traffic(cancel=750, refund=450, hours=294, gift=6))
    found = by_kind(text_ws.patterns())
    (rare,) = found.pop("gift")
    assert all(rare not in ids for ids in found.values())


def test_a_small_launch_is_found_among_many_old_runs(shop, monkeypatch):
    shop.patterns()
    monkeypatch.setattr(communities, "_GRAPH_NODES", 120)
    shop.load(traffic(1, gift=10, cancel=5))
    assert by_kind(shop.patterns())["gift"] == {5}


def test_many_patterns_have_a_dozen_broad_ones_and_distinct_names(text_ws):
    text_ws.load(
        [run("do it", [f"update_{'abcdefghijklmnopqrst'[n % 20] * 3}"]) for n in range(200)]
    )
    patterns = text_ws.patterns()
    assert (len(patterns), len(patterns.broad)) == (20, len(set(patterns.table.broad_id)))
    assert 1 < len(patterns.broad) <= 12
    assert patterns.table.name.is_unique
    assert patterns.broad.table.name.is_unique
    assert patterns.broad.table.traces.sum() == 200


def test_requests_from_many_templates_are_grouped_by_their_topic(text_ws):
    rng = random.Random(0)

    def words(count):
        return " ".join("".join(rng.choices(ascii_lowercase, k=6)) for _ in range(count))

    topics = {name: words(5) for name in "abcd"}
    templates = [(name, f"{topic} {words(7)}") for name, topic in topics.items() for _ in range(80)]
    text_ws.load(
        run(f"{template} {rng.choice(FILLERS)} {copy}", id=f"{name}-{number}-{copy}")
        for number, (name, template) in enumerate(templates)
        for copy in range(15)
    )
    assert sorted(map(sorted, by_kind(text_ws.patterns("topic")).values())) == [[1], [2], [3], [4]]


@pytest.fixture
def evenly_faulty(text_ws):
    """Fourteen jobs, in each of which the first 4 of 40 runs hide a failed call."""
    failure = ("update_account", {}, '{"error": "timeout"}')
    text_ws.load(
        run(
            f"about {letter * 5}",
            [f"get_{letter * 3}", failure if number < 4 else "update_account"],
            "I have updated your account.",
            id=f"{letter}-{number}",
        )
        for letter in "abcdefghijklmn"
        for number in range(40)
    )
    return text_ws


def test_a_fault_that_strikes_all_jobs_alike_raises_each_broad_rate_alike(evenly_faulty):
    patterns = evenly_faulty.patterns()
    assert sorted(set(patterns.table.failure_rate)) == [0, 1]
    assert (patterns.table.failure_rate == 1).sum() < len(patterns.broad)
    assert patterns.broad.table.failure_rate.tolist() == pytest.approx([0.1] * len(patterns.broad))
    assert all(len(ids) == 1 for ids in by_kind(patterns.broad).values())
    assert set(patterns.table.broad_id) <= set(patterns.broad.table.pattern_id)
    for letter, (number,) in by_kind(patterns.broad).items():
        tools = [f"get_{letter * 3}", "update_account"]
        assert (
            patterns.broad.assign(f"about {letter * 5}", tools, ["logic.hidden_failure"]) == number
        )


def test_patterns_that_were_saved_without_hosts_gain_them(evenly_faulty):
    before = evenly_faulty.patterns()
    before.rename(1, "Mine")
    [file] = (evenly_faulty.path / "patterns").glob("*.parquet")
    pq.write_table(pq.read_table(file).drop_columns("host"), file)
    after = evenly_faulty.patterns()
    assert after[1].name == "Mine"
    pd.testing.assert_frame_equal(after.assignments, before.assignments)


@pytest.mark.parametrize(
    "runs",
    [
        [],
        [run()],
        [run()] * 40,
        traffic(cancel=3, hours=2),
        [run("", ["get_a"], None), run("", ["set_b"], None)] * 9,
    ],
    ids=["none", "one", "identical", "five", "no text"],
)
def test_little_to_go_on(text_ws, runs):
    if runs:
        text_ws.load(runs)
    for patterns in map(text_ws.patterns, ["behaviour", "topic", "path"]):
        table = patterns.table
        assert table.traces.sum() == len(patterns.assignments) == len(runs)
        assert table.name.is_unique
        assert len(patterns) == len(patterns.changes()) <= 2
        assert np.isfinite(patterns.map()[["x", "y"]].to_numpy()).all()


@pytest.mark.parametrize(
    "options", [{"by": "mood"}, *({"weights": w} for w in ({"mood": 1}, {"path": -1}, "topic"))]
)
def test_bad_arguments_are_named(ws, options):
    with pytest.raises(al.AgentlabError, match=f"{next(iter(options))} cannot be"):
        ws.patterns(**options)


@pytest.mark.parametrize("scale", [1, 12], ids=["a little more", "outgrown"])
def test_ids_names_and_merges_last_and_a_launch_is_new(shop, scale):
    first = shop.patterns()
    first.rename(2, "Money back")
    first.merge([3, 4], name="Questions")
    shop.load(traffic(1, day=2, refund=5 * scale, hours=3 * scale, chat=2 * scale, gift=8 * scale))
    later = al.Workspace(shop.path).patterns()
    assert by_kind(later) == {"cancel": {1}, "refund": {2}, "hours": {3}, "chat": {3}, "gift": {5}}
    assert names(later) == names(first) | {5: "Creates a gift card"}
    changes = later.changes().set_index("pattern_id").change
    assert changes[5] == "new"
    assert changes[1] == "vanished" or scale == 1
    assert len(shop.where("pattern_id = 5")) == 8 * scale


def test_without_a_refit_strangers_stay_unassigned(shop):
    shop.patterns()
    shop.load(traffic(1, cancel=4, gift=8))
    found = by_kind(shop.patterns(refit=False))
    assert (found["cancel"], found["gift"]) == ({1}, {pd.NA})
    assert by_kind(shop.patterns())["gift"] == {5}


def test_a_pattern_that_comes_apart_is_reported_as_split(text_ws):
    text_ws.load([run("fix it", ["get_a", "ping_crm"], id=f"a-{n}") for n in range(30)])
    text_ws.load([run("fix it", ["get_a", "ping_crm", "get_b"], id=f"b-{n}") for n in range(20)])
    assert len(text_ws.patterns(weights={"path": 0})) == 1
    al.Workspace(text_ws.path, tool_roles={"get_b": "write"})
    changes = text_ws.patterns(weights={"path": 0}).changes()
    assert changes[["pattern_id", "change"]].values.tolist() == [[2, "split"], [1, "steady"]]
    assert changes.split_from[0] == 1


def test_growth_is_told_from_chance_by_time(text_ws):
    text_ws.load(traffic(0, day=1, cancel=200, refund=20, hours=100))
    text_ws.load(traffic(1, day=9, cancel=190, refund=90, hours=105))
    patterns = text_ws.patterns()
    for changes in (patterns.changes(), patterns.changes(since="2026-03-05")):
        assert changes[changes.change != "steady"][["name", "change"]].values.tolist() == [
            ["Issues a refund", "growing"]
        ]


def test_a_selections_patterns_change_nothing_until_used(shop):
    before = names(shop.patterns())
    quick = shop.where("path like 'get%'").patterns()
    quick.rename(1, "Mine")
    assert names(shop.patterns()) == before
    shop.use(quick)
    assert names(shop.patterns()) == {1: "Mine", 2: "Issues a refund"}
    assert shop.patterns().assignments.pattern_id.isna().sum() == 70


def test_a_name_that_is_taken_or_a_failed_merge_changes_nothing(shop):
    patterns = shop.patterns()
    before = names(patterns)
    with pytest.raises(al.AgentlabError, match="no other pattern"):
        patterns.merge([3, 4], name=before[1])
    with pytest.raises(al.AgentlabError, match="give a list"):
        patterns.merge(3, 4)
    with pytest.raises(al.AgentlabError, match="no pattern 9"):
        patterns.rename(9, "Nine")
    assert names(shop.patterns()) == names(patterns) == before


def test_an_erasure_takes_words_and_ids_but_keeps_peoples_names(shop):
    patterns = shop.patterns()
    patterns.rename(1, "Leaving")
    assert files_with(shop.path, "museum")
    shop.forget("query like '%museum%'")
    assert not files_with(shop.path, "museum")
    assert not files_with(shop.path, "hours-0")
    assert len(patterns.assignments) == 140
    later = shop.patterns()
    assert (names(later)[1], set(names(later))) == ("Leaving", {1, 2, 4})


def test_one_run_is_assigned_without_being_stored(shop):
    patterns = shop.patterns()
    assert patterns.assign("kindly refund this purchase", KINDS["refund"][1]) == 2
    assert patterns.assign(*KINDS["gift"]) is None
    assert len(shop) == 180


def test_more_like_this_run(shop):
    alike = shop.where("outcome = 'success'").similar("refund-0-1", 5)
    assert len(alike) == 5
    assert alike.trace_id.str.startswith("refund").all()
    assert (alike.outcome == "success").all()
    assert alike.similarity.is_monotonic_decreasing
    with pytest.raises(al.AgentlabError, match="no trace 'nobody'"):
        shop.similar("nobody")


def test_the_map_separates_patterns_and_holds_still(shop):
    from sklearn.metrics import silhouette_score

    before = shop.patterns().map()
    shop.load(traffic(1, cancel=10, gift=10))
    patterns = shop.patterns()
    after = patterns.map()
    pd.testing.assert_frame_equal(
        after[["trace_id", "x", "y"]][:180], before[["trace_id", "x", "y"]]
    )
    assert silhouette_score(after[["x", "y"]], after.pattern_id.astype(int)) > 0.6
    assert len(patterns.plot().data) == 5


def test_patterns_are_saved_again_after_the_newest_traces_are_erased(shop):
    shop.load(traffic(1, gift=10))
    shop.patterns()
    shop.forget("path = 'create_gift_card'")
    shop.patterns()
    assert files_with(shop.path, "Issues a refund")


@pytest.mark.parametrize("tools", [[], ["search_docs"]])
def test_runs_that_all_take_one_path_are_told_apart_by_topic(text_ws, tools):
    runs = traffic(cancel=40, refund=40, hours=40)
    same = [run(one["messages"][0]["content"], tools, id=one["id"]) for one in runs]
    text_ws.load(same + traffic(gift=6))
    found = by_kind(text_ws.patterns())
    assert sum(map(len, found.values())) == len(set().union(*found.values())) == 4
