import json
import re

import nbformat
import pytest
from traces import run

import agentlab as al
from agentlab.api.templating import Report

MARKUP = "</script><script>window.hacked=1</script><img src=x onerror='window.hacked=1'>{{7*7}}"


def open_report(page, path):
    trouble = []
    page.on(
        "request", lambda request: request.url.startswith("http") and trouble.append(request.url)
    )
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.goto(path.as_uri())
    page.wait_for_selector(".chart .main-svg")
    assert page.locator(".chart").count() == page.locator(".chart .plot-container").count()
    assert trouble == []
    return " ".join(page.inner_text("body").split())


def notebook(folder, parameters, code):
    new = nbformat.v4
    cells = [new.new_code_cell(parameters, metadata={"tags": ["parameters"]})]
    cells += [new.new_markdown_cell("*Prose*"), new.new_code_cell(code)]
    metadata = {"kernelspec": {"name": "other", "display_name": "Other", "language": "python"}}
    nbformat.write(new.new_notebook(cells=cells, metadata=metadata), folder / "mine.ipynb")
    return folder / "mine.ipynb"


def test_a_report_opens_offline_and_shows_markup_as_text(text_ws, tmp_path, page):
    tool = "send_<b>x</b><a href='//example.com'>link</a>"
    bad = [
        run(
            MARKUP,
            [(tool, {"a": MARKUP}, MARKUP)],
            MARKUP,
            id=f"<i>{n}",
            outcome="failure",
            **{MARKUP: MARKUP},
        )
        for n in range(12)
    ]
    good = [run(f"Where is parcel {n}?", ["get_order"], outcome="success") for n in range(20)]
    days = [one | {"timestamp": f"2026-03-0{1 + n % 7}"} for n, one in enumerate(bad + good)]
    text_ws.load(days)
    text = open_report(page, text_ws.report(tmp_path / "new" / "report.html", title=MARKUP))
    assert page.title() == MARKUP
    assert f"Request {MARKUP}" in text
    assert page.locator("img, a[href*='example'], .chart a").count() == 0
    assert re.search(r"32 runs.*12 failed.*Fix these first.*WHAT.*WHY.*HOW", text)
    audit = json.loads((text_ws.path / "audit.jsonl").read_text().splitlines()[-1])
    assert (audit["action"], audit["traces"]) == ("report", 32)
    replay, explorer = page.locator(".agentlab-embed").all()
    assert MARKUP[:40] in replay.inner_text()
    assert "32 runs" in " ".join(explorer.inner_text().split())
    assert page.evaluate("[window.hacked, scrollY]") == [None, 0]
    page.emulate_media(media="print")
    assert page.locator(".fix pre").first.is_visible()
    assert not replay.is_visible()
    page.emulate_media(media="null")


def test_the_airline_report_shows_what_reading_the_runs_shows(public_data, tmp_path, page):
    ws = al.load(public_data / "tau-airline.json")
    text = open_report(page, ws.report(tmp_path / "report.html"))
    assert re.search(r"200 runs 116 failed", text)
    fail, succeed = re.search(r"Mostly fail:(.*)Mostly succeed:(.*?)\.", text).groups()
    for expected in (
        "books a reservation (23 of 24",
        "cancels a reservation (34 of 46",
        "flights (41 of 58",
    ):
        assert expected in fail
    assert "hands off, and changes nothing (7 of 38" in succeed


def test_a_report_on_a_pattern_holds_no_other_run_and_goes_with_an_erasure(text_ws):
    text_ws.load([run("zebrafish", ["feed_fish"])] * 6 + [run("walrus", ["get_walrus"])] * 5)
    path = text_ws.patterns()[1].report(text_ws.path / "fish.html")
    assert "<b>6</b> runs" in path.read_text()
    assert "walrus" not in path.read_text()
    assert json.loads(path.with_suffix(".json").read_text())["totals"]["traces"] == 6
    text_ws.forget("query = 'zebrafish'")
    assert list(text_ws.path.glob("fish.*")) == []
    assert text_ws.reports().exists.tolist() == [False]


def test_an_empty_workspace_gets_a_report_that_says_so(ws):
    path = ws.report()
    assert path.parent == ws.path / "reports"
    assert "There are no runs" in path.read_text()


def test_a_failing_template_leaves_the_last_report(ws, tmp_path):
    (tmp_path / "report.html").write_text("yesterday")
    with pytest.raises(al.AgentlabError, match="ZeroDivisionError"):
        ws.report(tmp_path / "report.html", template=notebook(tmp_path, "", "1 / 0"))
    assert (tmp_path / "report.html").read_text() == "yesterday"
    assert ws.reports().empty


def test_a_template_of_four_parameters_works_but_cannot_be_a_summary(text_ws, tmp_path):
    text_ws.load([run("zebrafish")])
    code = (
        "import agentlab as al; from agentlab.reports import sections\n"
        "d = al.Workspace(workspace).diagnose(); print('<i>printed')\n"
        "display(*sections.summary(d, title, subtitle), *sections.details(d), *sections.notes(d))"
    )
    template = notebook(tmp_path, "workspace = ''\nwhere = ''\ntitle = ''\nsubtitle = ''", code)
    (tmp_path / "runs.json").write_text("[]")
    page = text_ws.report(tmp_path / "runs.html", template=template, title="Mine").read_text()
    assert re.search("Prose.*&lt;i&gt;printed.*<h1>Mine.*zebrafish", page, re.DOTALL)
    assert (tmp_path / "runs.json").read_text() == "[]"
    assert json.loads((tmp_path / "runs.summary.json").read_text())["traces"] == 1
    with pytest.raises(al.AgentlabError, match="takes title, not audience"):
        text_ws.report(template=template, audience="summary")


def test_a_users_template_cannot_leak_into_a_summary(text_ws, tmp_path):
    text_ws.load([run("zebrafish", version="v7")] * 3)
    code = (
        "from agentlab.api.templating import Report; report = Report('mine', globals())\n"
        "runs = report.traces.traces(); print(runs['query']); display(runs); report.show(runs)\n"
        "report.finish(first=runs['query'][0])"
    )
    template = notebook(tmp_path, "audience = 'full'", code)
    path = text_ws.where("query = 'zebrafish'").report(template=template, audience="summary")
    assert "v7" in path.read_text()
    assert "zebrafish" not in path.read_text() + path.with_suffix(".json").read_text()
    report = Report("mine", {"workspace": text_ws.path, "audience": "summary"})
    with pytest.raises(al.AgentlabError, match="cannot show a str"):
        report.show("zebrafish")


def test_a_report_that_an_erasure_overtook_is_not_saved(ws, tmp_path):
    ws.load([run(id="a"), run(id="b")])
    report = Report("mine", {"workspace": ws.path, "output": tmp_path / "late.html"})
    ws.forget("trace_id = 'a'")
    with pytest.raises(al.AgentlabError, match="erased while"):
        report.finish()
    assert not (tmp_path / "late.html").exists()


def test_the_path_graph_draws_offline_whatever_tools_are_called(text_ws, tmp_path, page):
    text_ws.load([run(calls=[MARKUP, "href"], outcome="failure"), run("Hi", outcome="success")])
    trouble = []
    page.on("pageerror", trouble.append)
    (tmp_path / "graph.html").write_text(text_ws.diagnose().graph.to_html())
    page.goto((tmp_path / "graph.html").as_uri())
    assert MARKUP in page.evaluate("graph.body.data.nodes.getIds()")
    assert "1 · 100%" in page.evaluate("graph.body.data.edges.map(edge => edge.label)")
    assert (page.evaluate("window.hacked"), trouble) == (None, [])


def test_a_template_sees_the_patterns_that_it_merged(text_ws):
    text_ws.load(run("do it", [tool]) for tool in ("cancel_order", "issue_refund") * 10)
    report = Report("mine", {"workspace": text_ws.path})
    assert report.variants(1).traces.tolist() == [10]
    report.patterns().broad.merge([1, 2])
    assert len(report.patterns().broad) == 1
    assert report.variants(1).traces.tolist() == [10, 10]
