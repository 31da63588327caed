from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from traces import agent, llm, otlp, run, tool
from traffic import day, load, traffic

import agentlab as al


@pytest.fixture(scope="module")
def shop():
    table = traffic(600).assign(chance=0.3, cost=0.01, source="<b>ads</b>")
    return load(al.Workspace(encoder="no/such-encoder"), table), table


def test_each_group_and_period_agrees_with_pandas(shop):
    ws, table = shop
    found = ws.metrics(by=["scenario", "channel"], every="1w")
    week = day(0) + pd.to_timedelta((table.timestamp - day(0)).dt.days // 7 * 7, "D")
    groups = table.assign(failed=table.luck < 0.3).groupby(["scenario", "channel", week])
    assert list(found.set_index(["scenario", "channel", "period"]).index) == list(groups.groups)
    assert list(found.traces) == list(groups.size())
    assert list(found.failure_rate) == pytest.approx(list(groups.failed.mean()))
    assert list(found.reach) == pytest.approx(list(1 - groups.failed.mean()))
    assert list(found.latency_p95_ms) == pytest.approx(list(groups.duration_ms.quantile(0.95)))
    assert list(found.cost) == pytest.approx(list(groups.cost.sum()))
    assert (found.failure_low < found.failure_rate).all() and found.input_tokens.isna().all()


def test_sampling_weights_count(ws):
    ws.load(
        [
            run("a", outcome="failure", duration_ms=900, cost=3),
            run("b", outcome="success", duration_ms=100, cost=1, weight=99),
        ]
    )
    row = ws.metrics().iloc[0]
    assert (row.traces, row.volume, row.failures, row.cost) == (2, 100, 1, 102)
    assert (row.failure_rate, row.latency_p95_ms, row.latency_mean_ms) == (0.01, 100, 108)


def test_each_group_has_its_own_weighted_percentiles(ws):
    rng = np.random.default_rng(0)
    times, weights = rng.integers(1, 999, (3, 40)), rng.integers(1, 9, (3, 40))
    ws.load(
        [run(version="none", outcome="success")]
        + [
            run(version=str(v), outcome="success", duration_ms=int(time), weight=int(weight))
            for v in range(3)
            for time, weight in zip(times[v], weights[v], strict=True)
        ]
    )
    found = ws.metrics("version")[["latency_p50_ms", "latency_p95_ms"]].to_numpy()
    wanted = np.percentile(times, [50, 95], axis=1, weights=weights, method="inverted_cdf")
    assert found[:3].tolist() == wanted.T.tolist() and np.isnan(found[3]).all()


def test_tools_and_models_are_measured_by_their_calls(ws):
    dated, asked = ({"gen_ai.request.model": f"gpt-4o{end}"} for end in ("-2024-08-06", ""))
    ws.load(
        [
            otlp(
                agent(1, at=(0, 900)),
                llm(2, 1, at=(0, 50), more=asked, error="429"),
                llm(3, 1, at=(50, 100), tokens=(1000, 10), more=dated),
                tool(4, 1, "search", at=(100, 200), error="timeout"),
                tool(5, 1, "search", at=(200, 500)),
            )
        ]
    )
    ws.label({f"{1:032x}": "failure"})
    columns = ["traces", "calls", "failures", "error_rate", "latency_mean_ms"]
    assert ws.metrics("tool")[["tool", *columns]].values.tolist() == [["search", 1, 2, 1, 0.5, 200]]
    models = ws.metrics("model")
    assert models[["model", *columns]].values.tolist() == [["gpt-4o-2024-08-06", 1, 2, 1, 0.5, 50]]
    assert models.cost[0] == pytest.approx(ws.traces().cost[0])


def test_periods_and_names(shop):
    ws = shop[0]
    lengths = {"1d": 14, "1D": 14, "day": 14, "48h": 8, timedelta(hours=12): 28, "1mo": 1}
    for every, count in lengths.items():
        assert abs(len(ws.metrics(every=every)) - count) <= (every == "48h")
    assert ws.metrics("tags['channel']").equals(ws.metrics("channel"))
    # A tag must not hide a column, nor be read as markup.
    tagged = ws.metrics("source", "1d")
    assert (tagged["tags.source"][0], tagged.source[0]) == ("<b>ads</b>", "label")
    assert {line.name for line in tagged.plot().data} == {"&lt;b&gt;ads&lt;/b&gt;"}
    assert len(ws.metrics("region").plot("failure_rate", "cost").data) == 2
    for wrong, remedy in (({"by": "chanel"}, "channel"), ({"every": "soon"}, "15m")):
        with pytest.raises(al.AgentlabError, match=remedy):
            ws.metrics(**wrong)
    with pytest.raises(al.AgentlabError, match="latency_p95_ms"):
        ws.metrics().plot("speed")


def test_without_labels_times_or_runs(text_ws):
    assert text_ws.metrics("version", "1d").empty and not text_ws.metrics().plot().data[0].x
    text_ws.load([run("Hello", ["a"], answer=None, agent="x"), run("你好", agent="y")])
    row = text_ws.metrics(every="1d").iloc[0]
    assert pd.isna(row.period) and np.isnan(row.cost) and np.isnan(row.latency_p50_ms)
    assert (row.source, row.judged, row.failure_rate) == ("rule", 2, 0.5)
    assert text_ws.metrics("verdict").traces.sum() == 2
    scores = text_ws.capabilities()
    assert list(scores.success) == [0, 1] and scores.speed.isna().all()
    assert "Speed" not in scores.plot().data[0].theta
