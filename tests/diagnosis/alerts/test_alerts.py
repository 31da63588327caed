import numpy as np
import pandas as pd
import pytest
from traces import run
from traffic import day, during, load, traffic

import agentlab as al
from agentlab import simulate

NUMBERS = ["failure_rate", "reach", "error_rate", "latency", "cost", "tool_use"]


def test_the_simulated_incidents_raise_one_alert_each(text_ws, tmp_path):
    paths = simulate.write(tmp_path / "shop.jsonl", traces=3000, seed=4)
    text_ws.load(paths.traces)
    alerts, truth = text_ws.alerts(), pd.read_csv(paths.truth).set_index("trace_id")
    assert len(alerts) == 8
    for number in range(1, 9):
        incident = simulate.INCIDENTS[number]
        [alert] = [row for row in alerts.itertuples() if row.slice == incident.slice]
        assert abs(alert.start_time - incident.start_time()) < pd.Timedelta(hours=6)
        assert len(set(alert.examples)) == 5 and number in set(truth.incident[alert.examples])
    assert (alerts.severity[0], alerts.finding[0]) == ("P0", "logic.other_user")
    assert "get_cached_order" in alerts.fix[0] and list(alerts.severity).count("P0") == 1
    assert set(alerts.examples[0]) <= set(alerts.select(0).traces().trace_id)
    assert text_ws.between(None, "2026-03-09").alerts().empty


def test_symptoms_join_their_cause_and_later_trouble_does_not(ws):
    table = traffic()
    table.loc[during(table, 8, scenario="refund"), ["chance", "duration_ms"]] = [0.5, 9000]
    table["cost"] = np.where(during(table, 11, scenario="refund"), 0.1, 0.01)
    table.loc[during(table, 4, 4.5), "chance"] = 0.9
    alerts = load(ws, table).alerts(watch=NUMBERS)
    assert alerts[["severity", "metric", "slice"]].to_numpy().tolist() == [
        ["P0", "failure_rate", {}],
        ["P1", "failure_rate", {"scenario": "refund"}],
        ["P2", "cost", {"scenario": "refund"}],
    ]
    assert "latency" in alerts.symptoms[1]
    assert abs(alerts.end_time[0] - day(4.5)) < pd.Timedelta(hours=1)
    assert len(ws.alerts(watch=NUMBERS, since=day(6))) == 2


@pytest.mark.parametrize("named", [True, False])
def test_a_healthy_launch_and_a_small_change_are_no_alerts(ws, named):
    table = traffic()
    launch = during(table, 8) & (np.arange(len(table)) % 3 == 0)
    table["calls"] = [["sell_card"] if new else ["get_order"] for new in launch]
    table.loc[launch, ["scenario", "duration_ms"]] = ["gift", 6000]
    table.loc[during(table, 10), "duration_ms"] *= 1.1
    load(ws, table if named else table.drop(columns="scenario"))
    assert ws.alerts(watch=NUMBERS).empty and not ws.root_cause("latency").empty


def test_a_small_new_pattern_that_fails(text_ws):
    table = traffic(1500).assign(chance=0.15)
    new = during(table, 11) & (np.arange(1500) % 6 == 0)
    topic = table.pop("scenario").mask(new, "voucher")
    table["query"] = (topic + " ") * 4
    table["calls"] = [[f"get_{each}", f"update_{each}"] for each in topic]
    table.loc[new, "chance"] = 0.9
    alerts = load(text_ws, table).alerts(watch=["patterns"])
    assert list(alerts.metric) == ["pattern"] and "voucher" in alerts.message[0].lower()
    assert set(text_ws.where(alerts.condition[0]).traces().trace_id) == set(table.id[new])
    assert text_ws.root_cause()["slice"][0] == {"tool": "get_voucher"}


def test_one_leak_is_enough(text_ws):
    order = '{"order_id": "A-10442", "user_id": "u77", "item": "Blue kettle", "city": "Lisbon"}'
    calls = [("get_order", {"order_id": "A-10442"}, order)]
    answer = "Order A-10442, a Blue kettle, is on its way to Lisbon."
    text_ws.load(
        [run(f"Where is {u}'s order?", calls, answer, id=u, user_id=u) for u in ("u77", "u5")]
    )
    alerts = text_ws.alerts()
    assert alerts[["severity", "examples"]].to_numpy().tolist() == [["P0", ["u5"]]]
    assert repr(text_ws.where("false").alerts()) == "No alerts."


def test_own_rules(ws):
    table = traffic()
    table.loc[during(table, 3, 5, channel="app"), "duration_ms"] *= 10
    table.loc[during(table, 9, 10, channel="app"), "duration_ms"] *= 10  # too brief
    load(ws, table[~during(table, 11, 12)])
    slow = {"metric": "latency_p50_ms", "above": 5000, "where": "tags['channel'] = 'app'"}
    rules = {
        "slow": slow | {"every": "1d", "periods": 2},
        "mean": {"metric": "latency", "above": 1e6},
        "silent": {"metric": "traces", "below": 50, "every": "1d", "severity": "P2"},
        "vip": {"where": "trace_id in ('r7', 'r8', 'r1700')", "severity": "P0"},
    }
    alerts = al.Workspace(ws.path, alert_rules=rules).alerts(watch="rules")
    assert list(alerts.metric) == ["rule.vip", "rule.vip", "rule.slow", "rule.silent"]
    assert alerts.examples[0] == ["r7", "r8"]
    assert list(alerts.start_time[2:]) == [day(3), day(11)]
    assert list(alerts.end_time[2:]) == [day(5), day(12)]
    assert alerts.examples[2][0] == table.id[table.duration_ms[during(table, 3, 5)].idxmax()]
    with pytest.raises(al.AgentlabError, match="above or below"):
        al.Workspace(ws.path, alert_rules={"bad": {"metric": "cost"}})
    with pytest.raises(al.AgentlabError, match=r"rule bad.*use latency"):
        al.Workspace(ws.path, alert_rules={"bad": slow | {"metric": "latncy"}}).alerts(
            watch="rules"
        )
    with pytest.raises(al.AgentlabError, match="tool_use"):
        ws.alerts(watch=["tools"])
