"""Every template, on runs that have a canary in each field that can hold a user's words."""

import html
import json
import re
from types import SimpleNamespace

import pandas as pd
import papermill
import pytest
from traces import agent, files_with, llm, otlp, run, tool

import agentlab as al
from agentlab.api.templating import Report
from agentlab.reports import cost, incident, sections
from agentlab.reports.runner import NOTEBOOKS
from agentlab.reports.voice import PLAIN, Voice

TEMPLATES = ("diagnosis", "comparison", "incident", "cost", "decision")
HOUR = 3_600_000
FAULTY = f"{300:032x}"


def fill(template, ws, output, **parameters):
    """Return a report's page and its JSON."""
    ws.report(output, template=template, **parameters)
    return output.read_text(), json.loads(output.with_suffix(".json").read_text())


def words_of(page):
    shown = re.sub(r"<(script|style)\b.*?</\1>|<[^>]+>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(shown).split())


def spans_of(n):
    """From run 200 on, version v2 is dearer, and hides failed refunds on one channel."""
    late, refund, first = n >= 200, n % 2 == 0, n % 4 < 2
    broken, at = late and refund and first, {"trace": n, "at": (n * HOUR, n * HOUR + 900 + n)}
    about = {
        "gen_ai.agent.version": "v2" if late else "v1",
        "gen_ai.conversation.id": f"canary-talk-{n}",
        "user.id": f"canary-user-{n}",
        "agent.scenario": "refund" if refund else "the canary asks about a parcel",
        "channel": "canary_app" if first else "canary_web",
        "what the canary said": "canary_yes" if n % 3 else "canary_no",
    }
    result = '{"ok": false, "error": "canary result"}' if broken else '{"canary": "fine"}'
    call = {"gen_ai.tool.call.arguments": '{"canary_field": "canary argument"}'}
    request = f"Refund my canary cage {n}" if refund else f"Where is the canaryseed parcel {n}?"
    said = {"sent": [("system", "canary prompt"), ("user", request)]}
    said["says"] = "I have refunded the canary successfully." if refund else "Canary: soon."
    model = {"gen_ai.request.model": "gpt-4o" if late and refund else "gpt-4o-mini"}
    used = tool(2, 1, "issue_refund" if refund else "get_order", **at)
    used["attributes"] += llm(9, more=call | {"gen_ai.tool.call.result": result})["attributes"][1:]
    yield from (agent(1, more=about, **at), used)
    if broken:
        yield tool(3, 1, "canary_made_up_tool", error="canary error", **at)
    yield llm(
        4, 1, tokens=(900 + n, 50), more=model | {"agent.decision_basis": "canary"}, **said, **at
    )


@pytest.fixture(scope="module")
def shop(tiny_encoder):
    ws = al.load([otlp(*spans_of(n)) for n in range(1, 401)], encoder=tiny_encoder)
    ws.label([{"trace_id": FAULTY, "outcome": "failure", "note": "canary note"}])
    return ws


def own(template):
    return {"trace_id": FAULTY} if template == "decision" else {}


@pytest.mark.parametrize(
    ("template", "says"),
    [
        ("diagnosis", "Make the agent tell the truth when issue_refund or"),
        ("comparison", "Worse: share of runs flagged (0% → 25%)"),
        ("incident", "went from 0% to 25%"),
        ("cost", "refund gpt-4o → gpt-4o-mini"),
        ("decision", "Tells the user that a failed action worked"),
    ],
)
def test_a_summary_has_the_result_and_no_trace_text(shop, tmp_path, template, says):
    page, _ = fill(template, shop, tmp_path / "full.html", **own(template))
    assert says in words_of(page)
    assert "canary" in page
    only = {"subtitle": "Only: canary", "audience": "summary", **own(template)}
    page, figures = fill(template, shop.where("user_id != 'canary'"), tmp_path / "b.html", **only)
    assert says in words_of(page)
    assert "canary" not in (page + json.dumps(figures)).lower()
    assert 'agentlab-embed"' not in page
    assert files_with(shop.path / "agentlab-state", "canary") == []


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_chinese_summary_has_no_english_but_names(shop, tmp_path, template):
    options = {"language": "zh", "audience": "summary", "title": "周报"}
    page, _ = fill(template, shop, tmp_path / "zh.html", **options, **own(template))
    labels = re.findall(r'"(?:text|name|hovertemplate)": "(.*?)"', page.split("<script nonce")[0])
    charts = re.sub(r"%\{.*?\}|</?\w+>", "", json.loads(f'"{" ".join(labels)}"'))
    names = r"issue_refund|get_order|refund|gpt-4o(-mini)?|channel|work|v[12]|[0-9a-f]{32,}"
    english = re.findall("[A-Za-z]{3,}", re.sub(names, "", words_of(page) + charts))
    assert set(english) <= {"UTC", "token", "SHA", "standard"}


@pytest.fixture(scope="module")
def two(tiny_encoder):
    return al.load([run(outcome="failure"), run("Hi", outcome="success")], encoder=tiny_encoder)


@pytest.mark.parametrize("template", TEMPLATES[:4])
def test_empty_periods_missing_times_and_tiny_samples_say_so(shop, two, tmp_path, template):
    page, figures = fill(template, shop, tmp_path / "a.html", period="2020-01")
    assert "no runs in this period. The latest run began on 18 March 2026" in words_of(page)
    assert (figures["traces"], figures["start"]) == (0, "2020-01-01T00:00:00Z")
    text = words_of(fill(template, two, tmp_path / "b.html")[0])
    assert re.search("With only 2 runs.*have no timestamps", text)


def test_a_period_leaves_out_runs_with_no_time_and_says_so(two, tmp_path):
    page, _ = fill("cost", two, tmp_path / "c.html", period="last 7 days")
    assert "Left out for having no timestamp: 2 runs" in page


def test_the_cost_by_model_holds_runs_with_no_time(text_ws, tmp_path):
    more = {"gen_ai.request.model": "gpt-4o"}
    spans = [llm(1, trace=n, tokens=(1000, 10), more=more) for n in (1, 2, 3)]
    spans[0] |= {"startTimeUnixNano": "0", "endTimeUnixNano": "0"}
    text_ws.load(map(otlp, spans))
    assert text_ws.traces().start_time.isna().sum() == 1
    [model] = fill("cost", text_ws, tmp_path / "c.html")[1]["models"]
    assert (model["calls"], model["input_tokens"]) == (3, 3000)


def test_every_printed_query_runs_as_printed(text_ws, shop):
    odd = 'send_"it\'s"_<b>**x**</b>'
    text_ws.load([run(f"Send {n}", [odd], outcome="failure") for n in range(100, 120)])
    text_ws.load([run(f"Sing me song {n}", outcome="failure") for n in range(100, 120)])
    text_ws.load([run(f"Where is {n}?", ["get_order"], outcome="success") for n in range(100, 160)])
    tables = set()
    for ws in (text_ws, shop):
        page = "".join(block.html for block in sections.summary(ws.diagnose()))
        for query in set(
            map(html.unescape, re.findall('<pre class="check">(.*?)</pre>', page, re.S))
        ):
            assert ws.sql(query).failed.sum() >= 20
            tables.add(re.search(r"select trace_id from (\w+)", query)[1])
    assert tables == {"findings", "steps", "patterns"}


def test_the_next_report_says_whether_problems_improved(text_ws, tmp_path):
    def week(day, **failures):
        for name in ("issue_refund", "cancel_order", "get"):
            for n in range(40):
                outcome = "failure" if n < failures.get(name, 0) else "success"
                when = f"2026-03-{day}"
                yield run(f"{name} {day}{n:03}", [name], outcome=outcome, timestamp=when)

    def follow_up(fixes=(), **parameters):
        given = {"workspace": text_ws.path, "output": tmp_path / "a.html", **parameters}
        report = Report("diagnosis", given)
        report.follow_up(SimpleNamespace(fixes=fixes))
        report.finish()
        rows = json.loads((tmp_path / "a.json").read_text()).get("follow_up", [])
        return {row["subject"]: row["change"] for row in rows}

    text_ws.load(week(10, issue_refund=35, cancel_order=30))
    text_ws.load([*week(17, issue_refund=2, cancel_order=28), run(id="gone")])
    first = text_ws.between(end="2026-03-17").diagnose().fixes
    assert follow_up(first, where="start_time < '2026-03-17'") == {}
    assert files_with(text_ws.path / "agentlab-state", "issue_refund") == []
    text_ws.forget("trace_id = 'gone'")
    assert follow_up(where="path != 'get'") == {}
    for _ in range(2):  # a second edition has the same report to look back on
        changes = follow_up(first, period="2026-03-17")
        assert changes == {"issue_refund": "better", "cancel_order": "none"}
    page = words_of((tmp_path / "a.html").read_text())
    assert "Issues a refund 29% 35 of 120 1.7% 2 of 120 ✓ better" in page


@pytest.mark.parametrize(
    ("given", "baseline", "sizes"),
    [
        ({}, "", [201, 199]),
        ({"period": "2026-03-15"}, "", [24, 24]),
        ({"period": "2026-03-15"}, "2026-03-02 to 2026-03-04", [24, 48]),
        ({"period": "2026-03-15"}, "scenario = 'refund'", [12, 12]),
        ({"where": "version = 'v1'"}, "", [199, 201]),
    ],
)
def test_a_comparison_finds_its_own_baseline(shop, given, baseline, sizes):
    report = Report("comparison", {"workspace": shop.path, **given})
    assert list(map(len, report.sides(baseline))) == sizes


def test_runs_that_only_the_model_flags_lead_somewhere(text_ws, tmp_path):
    text_ws.load(
        run(
            f"Refund order {n}",
            ["get_order", "issue_refund" if n % 3 else "issue_credit"],
            id=str(n),
        )
        for n in range(100, 220)
    )
    text_ws.label({str(n): "success" if n % 3 else "failure" for n in range(100, 150)})
    text_ws.train()
    page, figures = fill("diagnosis", text_ws, tmp_path / "m.html", audience="summary")
    assert (figures["source"], figures["model"]["fault"]) == ("model", None)
    assert figures["fixes"][0]["subject"] == "issue_credit"
    assert re.search("model is in use.*AUROC was 1.*risk mostly rests on", words_of(page))
    assert "(withheld)" not in page
    fix = text_ws.where("outcome is null").diagnose().fixes[0]
    assert text_ws.where("outcome is null").sql(fix.check).failed.sum() == fix.touches


def test_a_decision_record_is_of_one_run_and_holds_no_other(shop, tmp_path):
    page, figures = fill("decision", shop, tmp_path / "d.html", trace_id=FAULTY)
    assert set(re.findall(r"cage \d+", page)) == {"cage 300"}
    for text in ("canary prompt", "canary argument", "canary note", "Stated reason canary"):
        assert text in words_of(page)
    assert [change["tool"] for change in figures["changes"]][:1] == ["issue_refund"]
    with pytest.raises(al.AgentlabError, match="400 are selected"):
        fill("decision", shop, tmp_path / "d.html")


def test_huge_runs_make_reports_under_15_mb(text_ws, tmp_path):
    calls = [(f"get_{n % 3}", {"text": "<" * 9000}, "&" * 9000) for n in range(150)]
    text_ws.load([run("Hi " * 9000, calls, id="big", outcome="failure"), run(outcome="success")])
    for template, options in (("diagnosis", {}), ("decision", {"trace_id": "big"})):
        page, _ = fill(template, text_ws, tmp_path / "big.html", **options)
        assert len(page.encode()) < 15e6
        assert "more characters)" in page


def test_untried_models_share_a_row_and_long_paths_are_folded():
    rows = [("a", 4, 2, "untested"), ("b", 2, 1, "untested"), ("c", 1, 0.5, "holds")]
    savings = pd.DataFrame(rows, columns=["job", "cost", "saving", "standing"])
    offers = cost._offers(savings.assign(model="big", cheaper="small"))
    assert offers[["jobs", "cost", "saving"]].values.tolist() == [[1, 1, 0.5], [2, 6, 3]]
    path = " > ".join(["read", "read", *"ab" * 10])
    assert PLAIN.route(path) == "read ×2 > " + "a > b > " * 6 + "a > 7 more"
    assert PLAIN.amount(161 / 200, "share") == "81%"


def test_plain_papermill_writes_and_indexes_the_page(shop, tmp_path):
    parameters = {"workspace": str(shop.path), "period": "latest 7 days", "audience": "summary"}
    template = NOTEBOOKS / "templates" / "comparison.ipynb"
    papermill.execute_notebook(template, tmp_path / "out.ipynb", parameters, progress_bar=False)
    newest = shop.reports().iloc[0]
    assert (newest.template, newest.traces, newest.exists) == ("comparison", 168, True)
    assert newest.file.startswith(str(shop.path / "reports"))
    assert "canary" not in (tmp_path / "out.ipynb").read_text()


def test_a_comma_in_a_tags_value_stays_in_its_rule(ws):
    cities = ["Paris, FR", "Rome", "Oslo"] * 40
    durations = [9000 if "," in city else 100 for city in cities]
    ws.load(pd.DataFrame({"query": "Hi", "city": cities, "duration_ms": durations}))
    page = incident.drivers(ws.drivers("latency"), Voice("zh"))[0]._repr_html_()
    assert "Paris, FR" in page
