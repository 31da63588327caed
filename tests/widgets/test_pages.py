"""The widgets as pages with no kernel, which is also where the front end is tested in detail."""

import json

import pandas as pd
import pytest
from playwright.sync_api import expect
from traces import agent, llm, otlp, run, span, tool
from widgets.lab import drag, lasso_left_half

import agentlab as al
from agentlab.widgets import pages

MARKUP = "</script><!--<img src=x onerror=window.hacked=1><script>window.hacked=1</script>"


@pytest.fixture
def visit(browser, tmp_path):
    """Open a page with no network. No error, refusal or request may come of it."""
    trouble = []
    page = browser.new_page(offline=True, viewport={"width": 1100, "height": 700})
    page.on("pageerror", trouble.append)
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))

    def visit(html):
        (tmp_path / "page.html").write_text(html)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield visit
    assert (trouble, page.locator(".toast").count()) == ([], 0)
    page.close()


def tab(page, name):
    page.get_by_role("tab", name=name).click()


def test_markup_in_any_field_stays_text(text_ws, visit):
    calls = [(MARKUP, {MARKUP: MARKUP}, f"Error: {MARKUP}")]
    fields = {"version": MARKUP, "conversation_id": MARKUP, "tags": {MARKUP: MARKUP}}
    text_ws.load(run(MARKUP, calls, MARKUP, id=f"{MARKUP}{n}", **fields) for n in range(4))
    text_ws.label({f"{MARKUP}{n}": {"outcome": "success", "note": MARKUP} for n in range(4)})
    patterns = text_ws.patterns()
    patterns.rename(1, MARKUP)
    views = {
        text_ws.replay(f"{MARKUP}0"): ("Steps", "Conversation", "Graph", "Compare"),
        patterns.explore(): ("Patterns", "Runs"),
        text_ws.browse(): (None,),
    }
    for widget, tabs in views.items():
        page = visit(widget.to_html())
        for name in tabs:
            if name:
                tab(page, name)
            expect(page.locator(".pane").last).to_contain_text(MARKUP)
            assert page.locator("img, .alw script").count() == 0
        assert page.evaluate("window.hacked") is None


def test_a_replay_shows_timing_findings_and_streams(text_ws, visit):
    stream = json.dumps([{"token": "It", "logprob": -0.1}, {"token": " costs", "logprob": -3}])
    spans = [
        agent(1, name="shop", at=(0, 1000)),
        span(2, 1, name="RunnableSequence", at=(0, 100)),
        llm(3, 2, at=(0, 100), tokens=(120, 8), sent=[("system", "Be brief."), ("user", "Price?")]),
        tool(4, 1, "quick", at=(100, 200)),
        tool(5, 1, "slow", at=(100, 700), error="Timeout"),
        llm(
            6, 1, at=(700, 1000), says="It costs 9999 dollars.", more={"agent.token_stream": stream}
        ),
    ]
    text_ws.load([otlp(*spans)])
    page = visit(text_ws.replay(f"{1:032x}").to_html())
    rows, detail = page.get_by_role("treeitem"), page.get_by_label("Step", exact=True).last
    expect(rows).to_have_count(5)
    page.get_by_role("button", name="Show 1 minor step").click()
    expect(rows).to_have_count(6)
    quick, slow = rows.filter(has_text="quick"), rows.filter(has_text="slow")
    assert [row.locator(".is-critical").count() for row in (quick, slow)] == [0, 1]
    assert page.get_by_title("Ran in parallel").count() == 2
    slow.click()
    expect(detail).to_contain_text("A tool returns an error")
    expect(detail.locator("mark")).to_have_text("Timeout")
    page.keyboard.press("j")
    expect(detail.locator(".stream span")).to_have_text(["It", "costs"])
    rows.nth(2).click()
    expect(detail).to_contain_text("Be brief.")
    expect(detail).to_contain_text("in 120")
    rows.first.locator(".fold").click()
    expect(rows).to_have_count(1)
    expect(rows.locator(".badge.is-bad")).to_be_visible()
    page.get_by_role("searchbox").fill("9999")
    expect(detail.locator("mark.found")).to_have_text("9999")

    page.get_by_role("searchbox").fill("")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".place")).to_have_text("1 / 6")
    expect(page.locator(".place")).to_have_text("2 / 6")
    page.keyboard.press("Space")
    page.get_by_role("slider").fill("3")
    expect(page.locator(".step.is-dim")).to_have_count(2)


def test_a_long_run_folds_its_repeats_and_draws_only_what_is_in_view(text_ws, visit):
    calls = [("poll", {"n": n}, f'{{"id": 1234567890123456789{n}}}') for n in range(400)]
    text_ws.load([run(calls=calls, id="long")])
    page = visit(text_ws.replay("long").to_html())
    page.get_by_role("treeitem").filter(has_text="×").first.click()
    assert 10 < page.get_by_role("treeitem").count() < 60
    page.get_by_role("searchbox").fill('"n": 399')
    expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()
    expect(page.locator(".detail")).to_contain_text("1234567890123456789399")


def test_a_replay_leads_to_other_turns_and_to_a_peer(shop, visit):
    shop.load(run(text, id=text, conversation_id="c") for text in ("First turn", "Second turn"))
    page = visit(shop.replay("First turn").to_html())
    page.get_by_title("Turn 2 of 2").click()
    expect(page.locator(".title")).to_have_text("Second turn")
    page = visit(shop.replay("refund-0", compare=True).to_html())
    expect(page.locator(".parting + .pair")).to_contain_text("Never made this call to issue_refund")


def test_the_explorer_works_with_no_kernel(shop, visit):
    ids = shop.traces().trace_id
    places = pd.DataFrame({"trace_id": ids, "x": ids.index // 20, "y": ids.index % 20 / 19})
    page = visit(shop.patterns().explore(places=places).to_html())
    status, canvas = page.locator(".chosen [role=status]"), page.locator("canvas")
    expect(canvas).to_have_attribute("data-drawn", "40")
    before = canvas.evaluate("canvas => canvas.toDataURL()")
    page.get_by_label("Colour by").select_option("tags.channel")
    page.get_by_role("button", name="app").click()
    expect(status).to_have_text("20 of 40 runs")
    page.wait_for_function("old => document.querySelector('canvas').toDataURL() != old", arg=before)
    page.keyboard.press("Escape")

    lasso_left_half(page, page)
    expect(page.locator(".tile.inside")).to_contain_text("4 of 20")
    expect(page.locator(".gap", has_text="Calls issue_refund")).to_contain_text("80%0%")
    drag(page, page.get_by_label("Runs over time"), (0.6, 0.5), (0.999, 0.5))
    page.mouse.up()
    expect(page.locator(".explorer")).to_contain_text("No run is chosen")
    page.get_by_role("button", name="Lasso").click()
    page.get_by_role("searchbox").fill("parcel-1")
    expect(status).to_have_text("11 of 40 runs")

    tab(page, "Runs")
    page.get_by_role("listitem").first.hover()
    ring = page.locator(".scatter circle").bounding_box()
    page.mouse.move(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2)
    expect(page.get_by_role("tooltip")).to_contain_text("我的包裹到哪里了")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".replay .id")).to_contain_text("parcel-1")


def test_a_page_states_its_sample_and_what_it_cannot_replay(shop, visit):
    page = visit(shop.browse().to_html(points=10, runs=0))
    expect(page.locator(".chosen")).to_contain_text("10 runs, a sample of 40")
    page.get_by_role("button", name="Time (UTC)").click()
    expect(page.get_by_role("listitem").first).to_contain_text("包裹")
    page.get_by_role("button", name="Time (UTC)").click()
    expect(page.get_by_role("listitem").first).to_contain_text("refund")
    for text in ("refund", "包裹", "refund"):
        page.get_by_role("button", name="Request").click()
        expect(page.get_by_role("listitem").first).to_contain_text(text)
    page.get_by_role("listitem").first.click()
    expect(page.locator(".opened")).to_contain_text('call ws.replay("refund-')


def test_an_empty_selection_says_what_to_do(shop, text_ws, visit):
    nothing = shop.where("false")
    for widget in (nothing.browse(), shop.patterns().within(nothing).explore(), text_ws.browse()):
        expect(visit(widget.to_html()).get_by_role("status")).to_contain_text("There are no runs")


def test_runs_with_no_text_can_be_replayed(tmp_path, tiny_encoder, visit):
    ws = al.Workspace(tmp_path / "strict", encoder=tiny_encoder, redaction="strict")
    ws.load(run(calls=["look"], id=name) for name in "ab")
    page = visit(ws.replay("a", compare="b").to_html())
    expect(page.locator(".compare")).to_contain_text("look")
    for name in ("Conversation", "Graph", "Steps"):
        tab(page, name)
        expect(page.locator(".panes")).to_contain_text("look")


def test_fragments_share_one_bundle_under_a_strict_policy(shop, visit):
    policy = "default-src 'none'; style-src 'unsafe-inline'; script-src 'nonce-n'"
    page = visit(
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"{shop.replay('parcel-0').fragment()}{shop.patterns().explore().fragment(runs=1)}"
        f'<script type="module" nonce="n">{pages.bundle()}</script>'
    )
    expect(page.locator(".replay")).to_contain_text("包裹在途中")
    expect(page.locator("canvas")).to_have_attribute("data-drawn", "40")
