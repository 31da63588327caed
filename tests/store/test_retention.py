import pandas as pd
import pytest
from traces import files_with, run
from traffic import day, load, traffic

import agentlab as al
from agentlab.store import erasing
from agentlab.store.delta import Table

TODAY = pd.Timestamp.now("UTC").floor("D")


@pytest.fixture
def runs():
    table = traffic(300).assign(chance=0.3, cost=0.02, weight=[1, 3] * 150)
    table["timestamp"] += TODAY - day(14)
    old = table.timestamp < TODAY - pd.Timedelta(days=5)
    return table.assign(query=old.map({True: "old secret ", False: "new "}) + table.id), old.sum()


def same_totals(one, other):
    exact = ["traces", "volume", "judged", "failures", "failure_rate", "reach", "cost"]
    pd.testing.assert_frame_equal(
        one[[*exact, "latency_mean_ms"]], other[[*exact, "latency_mean_ms"]]
    )
    assert list(one.latency_p95_ms) == pytest.approx(list(other.latency_p95_ms), rel=0.02)


def test_detail_goes_and_totals_stay(ws, runs):
    table, old = runs
    before = load(ws, table).metrics("scenario", "1w")
    (left := ws.path / "cache" / "spill-of-a-killed-process").mkdir()
    (left / "block").write_text("old secret")
    assert ws.expire(keep_days=5) == old and len(ws) == 300 - old
    assert not files_with(ws.path, "old secret") and not files_with(
        ws.path / "agentlab-state", "'r1"
    )
    same_totals(ws.metrics("scenario", "1w"), before)
    assert ws.metrics().expired[0] == old
    refunds = ws.where("scenario = 'refund'").between(None, TODAY - pd.Timedelta(days=5))
    assert len(refunds) == 0 and refunds.metrics().traces[0] > 20
    # Totals know no tags or hours.
    for detail in (ws.metrics("channel"), ws.metrics(every="1h")):
        assert detail.traces.sum() == 300 - old
    assert ws.where("tags['channel'] != ''").metrics().traces[0] == 300 - old


def test_nothing_is_counted_twice(ws, runs):
    before = load(ws, runs[0]).metrics(every="1w")
    for days in (9, 5, 5, 1):
        ws.expire(days)
        load(ws, runs[0])
    same_totals(ws.metrics(every="1w"), before)
    ws.forget("true")
    assert ws.metrics().judged[0] == (runs[0].timestamp < TODAY - pd.Timedelta(days=1)).sum()


def test_it_runs_only_when_asked(ws, runs):
    load(ws, runs[0]).load([run("No time")])
    for days in (None, 0, 1.5, True):
        with pytest.raises(al.AgentlabError, match="nothing was erased"):
            ws.expire(days)
    ws = al.Workspace(ws.path, keep_days=5)
    assert load(ws, runs[0]).metrics().traces[0] == len(ws) == 301
    assert ws.expire() == runs[1] and len(ws.where("start_time is null")) == 1


@pytest.mark.parametrize(
    ("owner", "step"), [(Table, "append"), (erasing, "_erase_marked"), (erasing, "_empty_cache")]
)
def test_an_interrupted_expiry_is_finished_once(ws, runs, monkeypatch, owner, step):
    before = load(ws, runs[0]).metrics(every="1w")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(owner, step, lambda *_: 1 / 0)
        ws.expire(5)
    same_totals(ws.metrics(every="1w"), before)
    assert len(ws) == 300 - runs[1] and not files_with(ws.path, "old secret")


def test_models_reports_and_names_stay(text_ws, runs):
    table = runs[0].assign(query=runs[0].scenario + " please")
    patterns = load(text_ws, table).patterns()
    patterns.rename(1, "Mine")
    kept = [text_ws._store.reports / "week.html", text_ws._store.models / "weights"]
    for file in kept:
        file.parent.mkdir(parents=True)
        file.write_text("kept")
    text_ws.expire(5)
    assert all(file.exists() for file in kept)
    assert set(text_ws.patterns().table.name) == set(patterns.table.name) >= {"Mine"}
