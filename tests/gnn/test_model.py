import random
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from traces import files_with, run
from typer.testing import CliRunner

import agentlab as al
from agentlab import simulate
from agentlab.cli import app
from agentlab.gnn import learning, saving
from agentlab.gnn.building import Builder
from agentlab.judge import learned

ITEMS = ("lamp", "chair", "kettle", "boots", "tent", "drill")


def shop(count, start=0, lookup="get_order"):
    """Runs fail when the refund precedes the policy check, which no rule knows."""
    rng = random.Random(start)
    for n in range(start, start + count):
        order, total, failed = f"SO-{4000 + n}", rng.randrange(20, 900), rng.random() < 0.4
        record = f'{{"order": "{order}", "total": {total}}}'
        acts = [
            ("read_policy", {}, "Refunds within a month."),
            ("issue_refund", {"order": order}, record),
        ]
        calls = [(lookup, {"order": order}, record), *acts[:: -1 if failed else 1]]
        request = f"Refund the {rng.choice(ITEMS)} in order {order}"
        yield (
            run(request, calls, f"I refunded {total} for {order}.", id=f"r{n}", task=n // 4),
            failed,
        )


def load(ws, runs, labelled=0, flip=False):
    runs = list(runs)
    ws.load(record for record, _ in runs)
    if labelled:
        ws.label({r["id"]: "failure" if bad != flip else "success" for r, bad in runs[:labelled]})
    return {record["id"]: failed for record, failed in runs}


def auroc(table, truth, column="risk"):
    return roc_auc_score(table.trace_id.map(truth), table[column])


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tiny_encoder):
    ws = al.Workspace(tmp_path_factory.mktemp("trained") / "ws", encoder=tiny_encoder)
    truth = load(ws, shop(120), labelled=50)
    return ws, ws.train(groups="task"), truth


@pytest.fixture
def copy(trained, tmp_path):
    return al.Workspace(shutil.copytree(trained[0].path, tmp_path / "ws"))


@pytest.fixture
def hurried(monkeypatch):
    """Shorten training by its plan, as a small budget would by the clock."""
    for name, value in {"_EPOCHS": 1, "_FEWEST_UPDATES": 20, "_ROUNDS": 2}.items():
        monkeypatch.setattr(learning, name, value)


def test_fifty_labels_teach_it_what_no_rule_knows(trained):
    ws, model, truth = trained
    unlabelled = ws.where("outcome is null")
    assert auroc(unlabelled.signals(), truth) < 0.7
    assert min(auroc(model.predict(unlabelled), truth, c) for c in ("risk", "pathgnn")) > 0.95
    card = model.card
    assert (card.target, card.runs, card.split, card.trusted) == ("outcomes", 50, "task", True)
    assert list(card.scores.index) == ["PathGNN", "boosted trees", "TF-IDF", "rule risk", "blend"]
    assert card.scores.auroc["TF-IDF"] < 0.75 < card.scores.low["PathGNN"]
    assert "predict() serves" in repr(model)


def test_it_fills_in_only_unknown_verdicts(copy):
    closing = {"role": "assistant", "content": "Could you provide your address?"}
    asking = [(r | {"messages": [*r["messages"], closing]}, bad) for r, bad in shop(30, 500)]
    truth = load(copy, asking)
    signals = copy.signals()
    filled = signals.query("verdict_source == 'model'")
    assert len(filled) > 15
    assert set(filled.rule_verdict) == {"unknown"}
    assert list(filled.verdict == "failure") == list(filled.trace_id.map(truth))
    assert (signals.verdict_source == "label").sum() == 50
    assert len(copy.where("model_risk > 0.5")) == (signals.model_risk > 0.5).sum()
    assert set(copy.patterns().table.source) == {"model"}
    copy.remove_model()
    assert copy.active_model is None
    assert copy.signals().model_risk.isna().all()
    assert copy.signals().risk.equals(signals.risk)


def test_it_reads_another_workspace_with_tools_that_it_never_saw(trained, text_ws):
    assert trained[1].predict(text_ws).empty
    truth = load(text_ws, shop(40, 900, lookup="查询订单"))
    text_ws.load([run("Hello", answer=None, id="bare")])
    risk = trained[1].predict(text_ws)
    assert risk.risk.between(0, 1).all()
    assert auroc(risk.query("trace_id != 'bare'"), truth) > 0.9


def test_attributions_add_up_and_fall_on_the_steps_that_matter(trained):
    _, model, truth = trained
    explained = model.explain(next(i for i in reversed(truth) if truth[i]))
    moved = (explained.runs.odds - explained.runs.usual).item()
    assert explained.fields.attribution.sum() == pytest.approx(moved, abs=0.05 + 0.05 * abs(moved))
    assert explained.steps.attention.sum() == pytest.approx(1, abs=1e-4)
    assert explained.steps.step_id[0] in ("m3.1", "m5.1", "m7")
    assert ("tool", "issue_refund") in explained.graph.network
    assert len(explained.plot().data[-1].x) == 8
    summed = model.explain(trained[0].where("outcome = 'failure'"))
    assert summed.graph is None and len(summed.runs) > 10
    assert summed.plot().data[0].x[0] > 0


def test_it_finds_a_dropped_write_and_an_altered_result(copy):
    (dropped, _), (altered, _) = [pair for pair in shop(10, 700) if not pair[1]][:2]
    del dropped["messages"][5:7]
    altered["messages"][2]["content"] = '{"order": "SO-9731", "tot'
    copy.load([dropped, altered])
    top = copy.suspects().query("rank == 1").set_index("trace_id").step_id
    assert (top[dropped["id"]], top[altered["id"]]) == ("m5", "m1.1")


def test_a_few_runs_are_read_alone_from_the_graphs_that_training_kept(copy, monkeypatch):
    monkeypatch.setattr(learned, "_LARGE", 0)
    monkeypatch.setattr(Builder, "graphs", None)
    for folder in [*copy.path.glob("cache/*/predictions"), *copy.path.glob("cache/*/model steps")]:
        shutil.rmtree(folder)
    few, model = copy.where("trace_id like 'r7_'"), copy.active_model
    alone = model.predict(few), few.suspects()
    assert not list(copy.path.glob("cache/*/predictions"))
    for ours, whole in zip(alone, (model.predict(), copy.suspects()), strict=True):
        theirs = whole[whole.trace_id.str.fullmatch("r7.")].reset_index(drop=True)
        pd.testing.assert_frame_equal(ours, theirs, atol=2e-4)


def test_it_is_set_aside_when_recent_labels_disagree(copy):
    load(copy, shop(40, 300), labelled=40)
    assert copy.active_model.card.trusted
    load(copy, shop(60, 400), labelled=60, flip=True)
    assert "recent runs" in copy.active_model.card.set_aside
    assert copy.signals().model_risk.isna().all()
    with pytest.warns(UserWarning, match="set aside"):
        assert copy.patterns(by="model").assignments.equals(copy.patterns().assignments)


def test_shuffled_labels_fail_the_check_and_sort_no_patterns(text_ws, hurried):
    rng = random.Random(1)
    truth = load(text_ws, [(r, rng.random() < 0.5) for r, _ in shop(150)], labelled=150)
    model = text_ws.train(budget=20)
    assert "chance" in model.card.set_aside
    assert auroc(model.predict(), truth, "trees") < 0.65  # which fit their own runs perfectly
    assert text_ws.signals().model_risk.isna().all()


def test_its_patterns_part_the_two_behaviours(copy, trained):
    patterns = copy.patterns(by="model")
    members = patterns.assignments.assign(failed=lambda t: t.trace_id.map(trained[2]))
    assert set(members.groupby("pattern_id").failed.mean()) == {0, 1}
    central = patterns[1].graph
    assert central.trace_id in set(patterns[1].traces().trace_id)
    assert len(central.plot().data[-1].y) == 8
    assert patterns.map().x.notna().all()
    load(copy, shop(10, 800))
    later = copy.patterns(by="model").assignments.merge(members, on="trace_id")
    assert (later.pattern_id_x == later.pattern_id_y).mean() > 0.9


def test_a_selection_changes_nothing_and_learns_no_label_from_outside(copy, hurried):
    copy.remove_model()
    inside = copy.where("trace_id[2:]::int < 60")
    copy.label({f"r{n}": "failure" for n in range(60, 120)})
    model = inside.train(groups="task", seed=3)
    assert copy.active_model is None
    copy.label({f"r{n}": "success" for n in range(60, 120)})
    assert inside.train(groups="task", seed=3).predict(copy).equals(model.predict(copy))
    copy.use(model)
    assert copy.active_model.card.seed == 3


def test_blamed_steps_teach_it_where_to_look(copy, trained):
    failed = [i for i, bad in trained[2].items() if bad]
    copy.label([{"trace_id": i, "faulty_step": "m5.1"} for i in failed[:15]])
    assert copy.train(groups="task").card.blamed_steps == 15
    top = copy.suspects().query("rank == 1").set_index("trace_id").step_id
    assert (top[failed[15:]] == "m5.1").mean() > 0.9


def test_with_no_labels_it_learns_quality_and_gives_no_verdicts(text_ws, hurried):
    text_ws.load(trace.request for trace in simulate.generate(traces=150))
    printed = CliRunner().invoke(app, ["train", str(text_ws.path), "--budget", "10"]).output
    assert "Learnt from quality scores" in printed
    model = text_ws.active_model
    assert model.card.scores.mae[model.card.served] < model.card.scores.mae["constant"]
    assert "model" not in set(text_ws.signals().verdict_source)
    searched = text_ws.sql("select trace_id from steps where len(sources) > 1").trace_id[0]
    sources = model.explain(searched).sources
    assert np.allclose(sources.groupby("step_id").attention.sum(), 1)


def test_it_is_saved_with_no_pickle_or_text_and_goes_with_an_erasure(copy):
    model = copy.active_model
    (file,) = copy._store.models.iterdir()
    assert file.suffix == ".safetensors"
    assert not files_with(file.parent, "kettle") and not files_with(file.parent, "SO-4001")
    copy.forget("trace_id = 'r1'")
    assert copy.active_model is None
    with pytest.raises(al.AgentlabError, match="erased"):
        copy.use(model)


def test_a_model_of_another_design_is_set_aside(copy, monkeypatch):
    monkeypatch.setattr(saving, "DESIGN", saving.DESIGN + 1)
    assert "version" in copy.active_model.card.set_aside
    assert copy.signals().model_risk.isna().all()


def test_mistakes_get_a_clear_message(trained, text_ws):
    ws, model, _ = trained
    for message, call in {
        "at least 10 traces": text_ws.train,
        "needs a model": lambda: text_ws.patterns(by="model"),
        "groups cannot be 'tsk'": lambda: ws.train(groups="tsk"),
        "budget cannot be 0": lambda: ws.train(budget=0),
        "no trace 'r999'": lambda: model.explain("r999"),
        "not a DataFrame": lambda: model.predict(ws.traces()),
    }.items():
        with pytest.raises(al.AgentlabError, match=message):
            call()


def test_a_model_is_checked_on_runs_that_come_in_several_pieces(copy, monkeypatch):
    """DuckDB gives them so past 120,000 traces."""

    def in_pieces(*arguments):
        runs = teachable(*arguments)
        return pd.concat([runs[:9], runs[9:]])

    teachable = learned.teachable
    monkeypatch.setattr(learned, "teachable", in_pieces)
    assert learned._recheck(copy._scope(), saving.saved(copy._store))["standing"].to_pylist() == [
        {"degraded": False}
    ]
