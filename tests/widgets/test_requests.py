import base64
import json

import numpy as np
import pytest
from traces import files_with, run

import agentlab as al


def bits(mask):
    return base64.b64encode(np.packbits(mask).tobytes()).decode()


def test_an_unknown_id_gets_a_hint(shop):
    with pytest.raises(al.AgentlabError, match="did you mean 'parcel-0'"):
        shop.replay("PARC")
    with pytest.raises(al.AgentlabError, match=r"no trace \"it's\"; see traces"):
        shop.replay("refund-0", compare="it's")
    with pytest.raises(al.AgentlabError, match="not in this selection"):
        shop.where("tags['channel'] = 'app'").replay("refund-0")


def test_each_part_of_a_label_leaves_the_others_and_can_be_withdrawn(shop, ask):
    def label(column, value):
        ask(replay, "label", trace_id="parcel-0", column=column, value=value)
        return shop.sql("select outcome, note, faulty_step from labels").fillna("-").values.tolist()

    replay = shop.replay("parcel-0")
    assert label("outcome", "failure") == [["failure", "-", "-"]]
    assert label("note", "late") == [["failure", "late", "-"]]
    assert label("faulty_step", "m3") == [["failure", "late", "m3"]]
    assert label("outcome", "") == [["-", "late", "m3"]]
    label("note", "ask bob@example.com")
    assert files_with(shop.path, "bob@example.com") == []
    for column, value in (("outcome", "great"), ("trace_id", "parcel-1")):
        with pytest.raises(al.AgentlabError):
            label(column, value)


def test_the_selection_follows_the_browser_and_keeps_its_runs(shop, ask):
    browser, seen = shop.browse(), []
    browser.observe(lambda change: seen.append(change.new), "selection")
    ask(browser, "select", bits=bits(np.arange(40) == 21))
    ask(browser, "select", bits=bits(np.zeros(40, bool)))
    assert [list(chosen.traces().trace_id) for chosen in seen] == [["parcel-1"], []]
    assert browser.selection is seen[-1]


def test_search_is_for_text_and_finds_redacted_values(text_ws, ask):
    text_ws.load([run("Write to ann@example.com"), run("It's 100% broken"), run("Hello")])
    browser = text_ws.browse()
    for text, found in {
        "ann@example.com": 0b100,
        "BROKEN it's": 0b010,
        "%": 0b010,
        "') or (true": 0,
    }.items():
        assert base64.b64decode(ask(browser, "search", text=text))[0] >> 5 == found
    with pytest.raises(al.AgentlabError, match="no column"):
        ask(browser, "column", name="(select 1)")


def test_a_lasso_is_described_by_the_latest_labels(shop, ask):
    explorer = shop.patterns().explore()
    chosen = bits(shop.patterns().map().trace_id.str.startswith("parcel"))
    assert ask(explorer, "describe", bits=chosen)["outside"]["failures"] == 4
    shop.label({f"parcel-{n}": "failure" for n in range(20)})
    described = ask(explorer, "describe", bits=chosen)
    assert (described["inside"]["failure_rate"], described["outside"]["judged"]) == (1, 0)


def test_an_erased_run_leaves_open_widgets_and_their_pages(shop, ask):
    explorer = shop.patterns().explore()
    row = shop.patterns().map().trace_id.tolist().index("parcel-0")
    shop.replay("parcel-0").to_html(shop.path / "run.html")
    shop.forget("trace_id like 'parcel%'")
    assert ask(explorer, "rows", rows=[row]) == [{"trace_id": "parcel-0"}]
    assert "parcel-0" not in explorer.to_html()
    assert not (shop.path / "run.html").exists()


def test_a_page_holds_no_run_from_outside_its_selection(shop):
    shop.load(run(text, id=text, conversation_id="c") for text in ("Shown", "Private"))
    few = shop.where("trace_id in ('refund-0', 'Shown')")
    assert '"refund-1' in shop.replay("refund-0").fragment()
    assert '"refund-1' not in few.replay("refund-0").fragment()
    assert "Private" in shop.replay("Shown").fragment()
    assert "Private" not in few.replay("Shown").fragment() + few.browse().fragment()


def test_a_huge_text_is_cut_and_says_by_how_much(text_ws, ask):
    text_ws.load([run(calls=[("read", {}, "word " * 50_000 + "end")], id="big")])
    step = ask(text_ws.replay("big"), "run", trace_id="big")["steps"][2]
    assert len(step["output"]) + step["output_cut"] == 250_003


def test_a_long_run_comes_in_brief_first_and_never_out_of_date(text_ws, ask):
    text_ws.load([run(calls=[("read", {}, "word " * 100)] * 300, id="long")])
    replay = text_ws.replay("long")
    replay._repr_mimebundle_()
    text_ws.label({"long": "partial"})
    first, full = (ask(replay, "run", trace_id="long", brief=brief) for brief in (True, False))
    assert (first["verdict"], first["brief"], full["brief"]) == ("partial", True, False)
    assert len(first["steps"][2]["output"]) < len(full["steps"][2]["output"]) == 500


def test_pages_are_audited_and_bad_arguments_refused(shop, tmp_path):
    browser = shop.browse()
    assert browser.to_html(tmp_path / "runs.html", runs=1) == (tmp_path / "runs.html").read_text()
    entry = json.loads((shop.path / "audit.jsonl").read_text().splitlines()[-1])
    assert (entry["action"], entry["traces"]) == ("export", 40)
    with pytest.raises(al.AgentlabError, match=r"\.html"):
        shop.replay("refund-0").to_html(tmp_path / "runs.jsonl")
    with pytest.raises(al.AgentlabError, match="points cannot be 0"):
        browser.to_html(points=0)
    with pytest.raises(al.AgentlabError, match="places must"):
        shop.patterns().explore(places=shop.traces())
