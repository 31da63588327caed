import re
import subprocess
import sys
from datetime import date, datetime

import pandas as pd
import pytest
from traces import run

import agentlab as al


@pytest.fixture(scope="module")
def week():
    days = [
        run(
            id=f"d{day}",
            timestamp=f"2026-03-0{day}T00:00:00Z",
            version=f"v{day % 2}",
            channel="web",
        )
        for day in range(1, 6)
    ]
    return al.load([*days, run("It's signals", ["look"], id="undated", channel="电话")])


def ids(selection):
    return selection.traces().trace_id.tolist()


def test_conditions_narrow_every_table(week):
    odd = week.where("version = 'v1' or version = 'v9'").where("tags['channel'] = 'web' -- note")
    assert ids(odd) == ["d1", "d3", "d5"]
    assert odd.steps().trace_id.tolist() == ["d1", "d1", "d3", "d3", "d5", "d5"]
    assert odd.sql("with s as (from steps) select count(*) as n from s").n[0] == 6
    assert (len(odd), len(week)) == (3, 6)


def test_conditions_can_look_at_steps_and_hold_any_text(week):
    assert ids(week.where("trace_id in (select trace_id from steps where name = 'look')")) == [
        "undated"
    ]
    assert ids(week.where("tags['channel'] = '电话' and query = 'It''s signals'")) == ["undated"]


@pytest.mark.parametrize(
    "start",
    ["2026-03-02", date(2026, 3, 2), datetime(2026, 3, 2), pd.Timestamp("2026-03-02 08:00+08:00")],
)
def test_a_period_holds_its_start_but_not_its_end(week, start):
    assert ids(week.between(start, "2026-03-04")) == ["d2", "d3"]
    assert ids(week.between(start)) == ["d2", "d3", "d4", "d5"]


@pytest.mark.parametrize(
    "period", [("01/02/2026", None), (2026, None), ("2026-03-04", "2026-03-02")]
)
def test_an_unclear_period_is_refused(week, period):
    with pytest.raises(al.AgentlabError, match="start"):
        week.between(*period)


@pytest.mark.parametrize(
    ("condition", "remedy"),
    [
        ("verson = 'v1'", "no column verson. Did you mean version?"),
        ("channel = 'web'", "write tags['channel']"),
        ('version = "2.4.0"', "single quotes, as in '2.4.0'"),
        ("status = 'error'", "from steps where"),
        ("trace_id in (select trace_id from steps where nam = '')", '"nam"'),
        (pd.Series([True]), "must be text, not Series"),
    ],
)
def test_a_mistaken_condition_gets_its_remedy(week, condition, remedy):
    with pytest.raises(al.AgentlabError, match=re.escape(remedy)):
        week.where(condition)


def test_other_mistakes_get_theirs(week, ws):
    with pytest.raises(al.AgentlabError, match="no table spans; use traces, steps"):
        week.sql("select * from spans")
    with pytest.raises(al.AgentlabError, match="is a workspace"):
        ws.load(week.path)
    with pytest.raises(al.AgentlabError, match=r"use label\(\)"):
        ws.load(pd.DataFrame({"trace_id": ["d1"], "outcome": ["failure"]}))
    assert repr(week.where("trace_id = 'd1'")).startswith("<Selection of 1 trace where")


def test_a_selection_follows_later_loads(ws):
    second = ws.where("version = 'v2'")
    assert (len(second), list(second.traces()), list(second.steps())) == (
        0,
        list(ws.traces()),
        list(ws.steps()),
    )
    ws.load([run(id="a", version="v2")])
    assert ids(second) == ["a"]


def test_tables_have_plain_values(week):
    trace = week.traces().iloc[0]
    assert trace.tags == {"channel": "web"}
    assert trace.start_time == pd.Timestamp("2026-03-01", tz="UTC")
    assert week.sql("select sum(llm_calls) as n from traces").n.dtype == "int64"


def test_importing_and_loading_leave_torch_alone():
    code = (
        "import sys, agentlab as al; assert 'pandas' not in sys.modules;"
        "al.load([{'messages': [{'role': 'user', 'content': 'hi'}]}]).traces();"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_values_are_found_among_many_literals():
    ws = al.load([run(f"I am u{n}@example.com", user_id=f"u{n}@example.com") for n in range(5)])
    wanted = tuple(f"u{n}@example.com" for n in range(3, 1500))
    assert len(ws.where(f"user_id in {wanted}")) == 2
    assert len(ws.where("contains(query, 'u1@example.com')")) == 1
    assert "@" not in ws.where(f"user_id in {wanted}").traces().user_id[0]
