"""One sitting in a real JupyterLab, since starting it takes longer than all that is done there."""

from playwright.sync_api import expect
from widgets.lab import jupyterlab, lasso_left_half

import agentlab as al

expect.set_options(timeout=30_000)
OPEN = "import agentlab as al; ws = al.Workspace('shop')\n"


def test_exploring_labelling_and_replaying(browser, shop, tmp_path, endpoint):
    with jupyterlab(browser, tmp_path) as lab:
        explore(lab, shop)
        browse(lab, shop)
        replay(lab, shop, endpoint)
        saved = lab.save()
        assert saved.count('"_esm"') == 3
        assert len(saved) < 5_000_000
        assert "A-1001" not in saved
        lab.restart()
        assert "not defined" in lab.printed("ws")
        widget = lab.show(OPEN + "ws.replay('refund-0')")
        expect(widget).to_contain_text("Partial, labelled")
        expect(widget).to_contain_text("说了没做")
        expect(widget.get_by_role("button", name="Faulty")).to_have_attribute(
            "aria-pressed", "true"
        )
        assert lab.trouble == []


def explore(lab, shop):
    page, places = lab.page, shop.patterns().map()
    widget = lab.show(OPEN + "explorer = ws.patterns().explore(); explorer")
    expect(widget.locator("canvas")).to_have_attribute("data-drawn", "40")
    assert lab.printed("print(len(explorer.selection))") == "40"
    lasso_left_half(page, widget)
    left = places[places.x < (places.x.min() + places.x.max()) / 2].trace_id
    assert 0 < len(left) < 40
    lab.until(f"set(explorer.selection.traces().trace_id) == {set(left)}")
    expect(widget.locator(".differences")).to_contain_text("channel: app")

    widget.get_by_role("tab", name="Runs").click()
    widget.get_by_role("listitem").first.click()
    expect(widget.locator(".replay .id")).to_contain_text(left.iloc[0].split("-")[0])
    page.keyboard.press("Escape")
    expect(widget.locator(".explorer")).to_be_focused()
    page.keyboard.press("Escape")
    lab.until("len(explorer.selection) == 40")

    widget.get_by_role("tab", name="Patterns").click()
    first = widget.locator(".pattern").first
    first.hover()
    first.get_by_role("button", name="Rename").click()
    widget.get_by_label("New name").fill("<b>Mine</b>")
    page.keyboard.press("Enter")
    expect(widget.locator(".scatter")).to_contain_text("<b>Mine</b>")
    count = widget.locator(".pattern").count()
    for nth in (0, 1):
        widget.get_by_role("checkbox").nth(nth).click()
    widget.get_by_role("button", name="Merge 2 patterns").click()
    expect(widget.locator(".pattern")).to_have_count(count - 1)
    table = shop.patterns().table
    assert (len(table), table.name[table.traces.idxmax()]) == (count - 1, "<b>Mine</b>")


def browse(lab, shop):
    page = lab.page
    widget = lab.show("browser = ws.browse(); browser")
    widget.get_by_role("searchbox").fill("包裹")
    lab.until("len(browser.selection) == 20")
    with page.expect_download() as download:
        widget.get_by_role("button", name="CSV").click()
    assert download.value.path().read_text("utf-8-sig").count("包裹在途中") == 20

    cells = page.locator(".jp-CodeCell").count()
    widget.get_by_role("tab", name="Review queue").click()
    expect(widget.get_by_role("listitem").first).to_contain_text("unlabelled runs")
    page.keyboard.press("Enter")
    expect(widget.locator(".replay")).to_be_focused()
    labelled = widget.locator(".replay .id").inner_text()
    page.keyboard.press("1")  # which JupyterLab would take to mean "make this cell a heading"
    expect(widget.locator(".nav")).to_contain_text("2 of 20")
    assert shop.sql("select trace_id, outcome from labels").values.tolist() == [
        [labelled, "success"]
    ]
    assert page.locator(".jp-CodeCell").count() == cells


def replay(lab, shop, endpoint):
    page = lab.page
    widget = lab.show("ws.replay('refund-0')")
    widget.get_by_role("treeitem").last.click()
    page.keyboard.press("2")
    page.keyboard.press("x")
    page.keyboard.press("n")
    widget.get_by_label("Your note").fill("说了没做")
    page.keyboard.press("Enter")
    expect(widget.locator(".note")).to_contain_text("说了没做")
    label = shop.sql("select outcome, faulty_step, note from labels where trace_id = 'refund-0'")
    assert label.values.tolist() == [["partial", "m3", "说了没做"]]

    page.keyboard.press("c")
    expect(widget).to_contain_text("Never made this call to issue_refund")
    widget.get_by_label("Any trace id").fill("nothing")
    page.keyboard.press("Enter")
    expect(widget).to_contain_text("There is no trace 'nothing'")
    widget.get_by_label("Any trace id").fill("parcel-1")
    page.keyboard.press("Enter")
    expect(widget).to_contain_text("Never made this call to track_parcel")

    widget.get_by_role("tab", name="Steps").click()
    widget.get_by_role("button", name="What if").click()
    expect(widget).to_contain_text("What-if is off")
    page.keyboard.press("Escape")
    al.Workspace(shop.path, what_if_url=endpoint.url)
    widget.get_by_role("button", name="What if").click()
    expect(widget).to_contain_text(f"will go to {endpoint.url}/chat/completions")
    widget.get_by_label("Message 1").fill("Refund it twice")
    widget.get_by_label("Model").fill("other-model")
    assert endpoint.seen == []
    widget.get_by_role("button", name="Send to").click()
    expect(widget.locator(".replies")).to_contain_text("Refunding it now.")
    expect(widget.locator(".replies")).to_contain_text("I have refunded 40 dollars.")
    assert endpoint.seen[0][2]["messages"][0]["content"] == "Refund it twice"

    light = widget.evaluate("element => getComputedStyle(element).color")
    lab.command("apputils:change-theme", theme="JupyterLab Dark")
    expect(widget).not_to_have_css("color", light)
