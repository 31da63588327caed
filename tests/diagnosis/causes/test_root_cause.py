"""root_cause() through a workspace. None of these workspaces has an encoder to call."""

import pickle

import numpy as np
import pandas as pd
import pytest
from traces import agent, llm, otlp, run, tool
from traffic import day, during, load, traffic

import agentlab as al

PLANTED = {"scenario": "refund", "region": "亚太"}


@pytest.fixture
def ws():
    return al.Workspace(encoder="no/such-encoder")


@pytest.fixture(scope="module")
def struck():
    """Refunds in one region fail from day 9, when a harmless version comes out."""
    table = traffic()
    hit = during(table, 9, **PLANTED)
    table.loc[hit, "chance"] = 0.6
    table["version"] = np.where(during(table, 9, channel="web"), "v2", "v1")
    failed = table.luck < table.chance
    error = "Error: order #W" + table.id.str[1:] + "77 timed out after " + table.id.str[1:] + " ms"
    table["calls"] = [[("get_order", {}, text)] for text in error.where(hit & failed, "fine")]
    # These restate the outcome, or name one run or one day.
    table["mood"] = np.where(failed, "cross", "glad")
    table["ticket"], table["shard_id"] = table.id, np.where(hit, "a", "b")
    table["booked"] = table.timestamp.dt.date.astype(str)
    return load(al.Workspace(encoder="no/such-encoder"), table), table[hit]


def test_the_slice_is_named_against_an_overlapping_baseline(struck):
    ws, hit = struck
    causes = ws.root_cause("failure_rate", baseline=ws.between(day(0), day(9)))
    assert isinstance(causes, pd.DataFrame)
    assert list(causes["slice"]) == [PLANTED]
    row = causes.iloc[0]
    assert (row.kind, row.runs) == ("rate", len(hit))
    assert row.explained > 0.8 and row.p_value < 1e-6
    assert row.after == pytest.approx((hit.luck < 0.6).mean())
    assert set(causes.select(0).traces().trace_id) == set(hit.id)
    assert len(ws.between(day(9)).where(row.condition)) == len(hit)
    assert causes.overall["runs_before"] + causes.overall["runs"] == len(ws)


def test_the_start_is_found(struck):
    causes = struck[0].root_cause()
    assert list(causes["slice"]) == [PLANTED]
    assert abs(causes.start_time[0] - day(9)) < pd.Timedelta(hours=6)
    assert pd.isna(causes.end_time[0])
    assert "scenario = refund and region = 亚太" in repr(causes)
    assert [line.name for line in causes.plot().data][-1] == "other runs"
    assert pickle.loads(pickle.dumps(causes)).equals(causes)


def test_errors_are_grouped_and_other_changes_listed(struck):
    ws, hit = struck
    causes = ws.root_cause()
    assert causes.errors[["name", "template"]].to_numpy().tolist() == [
        ["get_order", "Error: order <id> timed out after <n> ms"]
    ]
    assert causes.errors.runs[0] + causes.errors.runs_before[0] == (hit.luck < 0.6).sum()
    assert list(causes.changes.iloc[0, :3]) == ["version", "v2", "appeared"]


def test_sides_and_directions(struck):
    ws = struck[0]
    late, early = ws.between(day(9)), ws.between(day(2), day(9))
    assert late.root_cause(baseline=ws).overall["runs"] == len(late)
    # What came before the baseline is on neither side.
    assert ws.root_cause(baseline=early).overall["runs"] == len(late)
    better = early.root_cause(baseline=late)
    assert list(better["slice"]) == [PLANTED] and "fell" in better.summary
    assert ws.root_cause(baseline=ws).status == "too_few"


def test_nothing_is_named_when_nothing_changed(struck):
    ws = struck[0]
    for causes in (ws.root_cause("latency"), ws.between(None, day(9)).root_cause()):
        assert causes.empty and causes.status == "unchanged"
        assert {"slice", "explained", "p_value"} <= set(causes)
        assert "no detectable change" in causes._repr_html_()
        assert causes.plot().data[0].name == "all runs"


def test_runs_without_times_need_a_baseline(ws):
    table = traffic(600).assign(version=["v1", "v2"] * 300)
    table.loc[(table.version == "v2") & (table.channel == "app"), "chance"] = 0.5
    load(ws, table.drop(columns="timestamp"))
    assert ws.root_cause().status == "no_times"
    causes = ws.where("version = 'v2'").root_cause(baseline=ws.where("version = 'v1'"))
    assert list(causes["slice"]) == [{"channel": "app"}]
    assert causes.start_time.isna().all() and causes.plot().data[0].type == "bar"
    assert ws.alerts(watch=["failure_rate", "latency"]).empty


def test_empty_and_tiny_workspaces_say_so(ws):
    for _ in range(2):
        causes = ws.root_cause("cost")
        assert causes.empty and causes.errors.empty and causes.changes.empty
        assert "too few" in causes.summary and "too few" in repr(ws.drivers())
        causes.plot(), ws.drivers().plot()
        load(ws, traffic(5))
    assert ws.where("false").root_cause().status == "too_few"
    assert ws.where("false").alerts(watch=["latency", "tool_use"]).empty


def test_bad_arguments(struck):
    ws = struck[0]
    with pytest.raises(al.AgentlabError, match="use failure_rate"):
        ws.root_cause("failure rate")
    with pytest.raises(al.AgentlabError, match="use error_rate"):
        ws.root_cause("errors")
    with pytest.raises(al.AgentlabError, match=r"no slice to select.*no detectable change"):
        ws.root_cause("latency").select(0)
    with pytest.raises(al.AgentlabError, match="selection of this workspace"):
        ws.root_cause(baseline=al.load([run()]))
    with pytest.raises(al.AgentlabError, match="from 0 to 0"):
        ws.root_cause().select(3)


@pytest.fixture(scope="module")
def spans():
    """One tool slows after 200 runs, and a hundred runs later a dear model takes half the work."""
    rng, requests = np.random.default_rng(0), []
    for n in range(400):
        name, start = ("check_stock", "get_order")[n % 2], n * 3_000_000
        took = int(rng.lognormal(5, 0.2) * (10 if n >= 200 and name == "check_stock" else 1))
        model = {"gen_ai.request.model": "o1" if n >= 300 and n % 4 < 2 else "gpt-4.1-nano"}
        about = {"agent.scenario": name.replace("_", " ")}
        root = agent(1, trace=n + 1, at=(start, start + 500 + took), more=about)
        asks = llm(2, 1, trace=n + 1, at=(start, start + 400), tokens=(900 + n % 7, 50), more=model)
        call = tool(3, 1, name, trace=n + 1, at=(start + 400, start + 400 + took))
        requests.append(otlp(root, asks, call))
    return al.load(requests, encoder="no/such-encoder")


def test_a_slow_tool_and_a_dear_model_are_named(spans):
    slow, dear = spans.root_cause("latency"), spans.root_cause("cost")
    assert list(slow["slice"]) == [{"tool": "check_stock"}]
    assert slow.also[0] == [{"scenario": "check stock"}]
    assert list(dear["slice"]) == [{"model": "o1"}]
    assert len(spans.where(dear.condition[0])) == 50
    alerts = spans.alerts(watch=["latency", "cost"])
    assert list(alerts["slice"]) == [{"tool": "check_stock"}, {"model": "o1"}]


def test_drivers(spans):
    drivers = spans.drivers("cost")
    assert drivers.fields.field[0] == "model" and drivers.explained > 0.9
    assert drivers.groups.runs[0] == len(drivers.select(0)) == 50
    assert drivers.groups.share_of_total.sum() == pytest.approx(1)
    assert any("model" in label for label in drivers.plot().data[0].node.label)
