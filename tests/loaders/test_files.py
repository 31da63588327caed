"""Sources, framing and bad input."""

import gzip
import json
import subprocess
import sys

import pytest
from loaders.samples import jsonl, request, run, span, tool

from agentlab.errors import AgentlabError
from agentlab.loaders import framing, limits

RUNS = [run(f"问题 {n}", id=f"r{n}") for n in range(5)]
LINES = jsonl(*RUNS)
BOM = b"\xef\xbb\xbf"


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options).encode()


@pytest.fixture(params=[None, 200], ids=["whole", "small-chunks"])
def saved(request, tmp_path, monkeypatch):
    if request.param:
        monkeypatch.setattr(limits, "CHUNK_BYTES", request.param)

    def save(data, name="export.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    return save


def ids(got):
    return list(dict.fromkeys(got.column("trace_id")))


LAYOUTS = {
    "lines": LINES,
    "windows": BOM + LINES.replace(b"\n", b"\r\n\r\n").rstrip(),
    "joined": b"".join(BOM + jsonl(record) for record in RUNS),
    "array": dumps(RUNS),
    "pretty-array": BOM + b"\n" + dumps(RUNS, indent=2),
    "unindented": dumps(RUNS, indent=0),
    "array-of-lines": b"[\n" + b",\n".join(map(dumps, RUNS)) + b"\n]",
    "arrays": jsonl(RUNS[:2], RUNS[2:]),
    "back-to-back": b"".join(dumps(record, indent=4) for record in RUNS),
    "wrapped-lines": b"\n".join(dumps(record).replace(b"}, {", b"},\n {") for record in RUNS),
    "envelope": dumps({"data": RUNS, "next": None}, indent=1),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_a_file_does_not_matter(loaded, saved, layout, pack):
    got = loaded(saved(pack(LAYOUTS[layout])))
    assert not got.rejected
    assert [row | {"line": 0} for row in got.rows] == [
        row | {"line": 0} for row in loaded(RUNS).rows
    ]


def test_a_bare_list_of_messages_is_a_run(loaded, saved):
    assert len(ids(loaded(saved(jsonl(*(record["messages"] for record in RUNS)))))) == 5


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("at", [0, 2, 5])
@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (b'{"messages": [{"role": "user", "content": "ann@example.com', "not valid JSON"),
        (b"INFO wrote to ann@example.com", "not valid JSON"),
        (b'{"messages": [{"role": "user", "content": "caf\xe9"}]}', "UTF-8"),
        (b'{"to": "ann@example.com"}', "not a trace format"),
        (b'{"messages": "ann@example.com"}', "not a list"),
        (b'{"messages": []}', "no messages"),
        (dumps(run(timestamp="ann@example.com")), "ISO 8601"),
        (b'{"a":' * 50_000 + b"1" + b"}" * 50_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_broken_line_is_listed_while_the_rest_loads(loaded, saved, broken, reason, at, pack):
    lines = LINES.splitlines()
    path = saved(pack(b"\n".join([*lines[:at], broken, *lines[at:]])))
    got = loaded(path, workers=1)
    assert [row["line"] for row in got.rows[::2]] == [n for n in range(1, 7) if n != at + 1]
    ((file, line, why),) = got.rejected
    assert (file, line) == (str(path), at + 1)
    assert reason in why
    assert "ann" not in why


def test_a_broken_element_of_a_pretty_array_costs_only_itself(loaded, saved):
    text = dumps(RUNS, indent=2).replace(b'"id": "r1"', b'"id": r1')
    got = loaded(saved(text))
    assert ids(got) == ["r0", "r2", "r3", "r4"]
    assert [item.line for item in got.rejected] == [15]


def test_a_programs_own_output_between_console_spans_is_skipped(loaded, saved):
    text = b"".join(b"[INFO] 12 requests\n" + dumps(record, indent=4) + b"\n" for record in RUNS)
    assert len(ids(loaded(saved(text)))) == 5


@pytest.mark.parametrize("layout", ["lines", "array", "pretty-array"])
def test_a_cut_off_file_keeps_what_came_before(loaded, saved, layout):
    for data in (LAYOUTS[layout][:-30], gzip.compress(LAYOUTS[layout], 0)[:-40]):
        got = loaded(saved(data))
        assert ids(got) == ["r0", "r1", "r2", "r3"]
        assert got.rejected


@pytest.mark.parametrize(
    "bad", [None, {"name": "no ids"}, span(spanId=""), span(startTimeUnixNano="ann@example.com")]
)
def test_a_bad_span_does_not_cost_its_neighbours(loaded, bad):
    got = loaded(request(span(number=2), bad, span(tool("ok"), number=3)))
    assert got.column("kind") == ["other", "tool"]
    ((_, line, reason),) = got.rejected
    assert line == 1
    assert "ann" not in reason


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (BOM + b" \n", "empty"),
        (gzip.compress(b"", mtime=0), "empty"),
        (b"[]", "empty"),
        (b'{"resourceSpans": []}', "no traces"),
        (b"Dear team\nit works.\n", "not a trace format"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a trace format"),
        (b'{"a": 1}\n{"a": 2}\n', "not a trace format"),
        (b'{"messages": [', "line 1: not valid JSON"),
        (gzip.compress(LINES, mtime=0)[:15], "gzip"),
    ],
)
def test_a_file_with_nothing_to_load_gets_one_sentence(loaded, saved, data, words):
    with pytest.raises(AgentlabError, match=rf"^Cannot load \S+export.txt[^\n]*{words}[^\n]*\.$"):
        loaded(saved(data))


def test_a_source_that_is_not_there_is_refused(loaded, tmp_path):
    for source, words in [
        (tmp_path / "gone.json", "does not exist"),
        (str(tmp_path / "*.json"), "no files"),
        (tmp_path, "no files"),
        ([], "empty"),
        (5, "not int"),
    ]:
        with pytest.raises(AgentlabError, match=words):
            loaded(source)


def test_a_folder_loads_in_order_and_lists_what_it_cannot_read(loaded, saved, tmp_path):
    names = ["b[1].json", "a.json", "z/c.json", ".hidden", ".git/d.json"]
    paths = [saved(jsonl(record), name) for record, name in zip(RUNS, names, strict=True)]
    notes = saved(b'{"a": 1}\n' * 50, "0-notes.json")
    got = loaded(tmp_path)
    assert ids(got) == ["r1", "r0", "r2"]
    assert [(item.file, item.line) for item in got.rejected] == [(str(notes), None)]
    assert ids(loaded(str(tmp_path / "**" / "[ac].json"))) == ["r1", "r2"]
    assert ids(loaded([paths[2], str(paths[0])])) == ["r2", "r0"]
    with pytest.raises(AgentlabError, match="No file in"):
        loaded(str(tmp_path / "0*"))


def test_an_oversized_line_is_refused_and_later_lines_keep_their_numbers(
    loaded, saved, monkeypatch
):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 500)
    monkeypatch.setattr(limits, "RECORD_BYTES", 2_000)
    data = jsonl(RUNS[0], RUNS[1], run("x" * 9_000), RUNS[2])
    got = loaded(saved(data))
    assert got.column("line")[::2] == [1, 2, 4]
    assert [(item.line, "larger than" in item.reason) for item in got.rejected] == [(3, True)]
    for other in (gzip.compress(data), dumps([RUNS[0], RUNS[1], run("x" * 9_000)])):
        got = loaded(saved(other))
        assert ids(got) == ["r0", "r1"]
        assert "larger than" in got.rejected[0].reason


def test_a_gzip_bomb_is_refused_before_it_is_unpacked(loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "GZIP_FREE_BYTES", 1 << 20)
    (tmp_path / "bomb").write_bytes(gzip.compress(LINES) + gzip.compress(b"\n" * (1 << 24)) * 600)
    got = loaded(tmp_path / "bomb", workers=1)
    assert len(ids(got)) == 5
    assert "expands more than" in got.rejected[0].reason


def test_a_file_is_given_up_after_too_many_bad_records_in_a_row(loaded, saved, monkeypatch):
    monkeypatch.setattr(limits, "BAD_RECORDS", 20)
    got = loaded(saved(LINES + b"x\n" * 5_000))
    assert len(ids(got)) == 5
    assert len(got.rejected) < 50
    assert "skipped" in got.rejected[-1].reason


def test_a_first_line_longer_than_what_is_sniffed_loads(loaded, saved):
    assert len(ids(loaded(saved(jsonl(run("x " * framing.HEAD_BYTES)) + LINES)))) == 6


def test_workers_give_what_one_process_gives(loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 400)
    monkeypatch.setattr(limits, "PARALLEL_BYTES", 0)
    (tmp_path / "runs").write_bytes((jsonl(run("Mail ann@example.com")) + b"broken\n") * 12)
    alone, together = (loaded(tmp_path, workers=n, redaction="standard") for n in (1, 2))
    assert together == alone
    assert "ann@" not in str(together)


def test_importing_the_loaders_is_light():
    code = "import sys, agentlab.loaders; print({'pandas', 'torch', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_broken_array_on_one_line_says_what_else_was_lost(loaded, saved):
    good = json.dumps(run())
    got = loaded(saved(f'[{good}, {{"messages": oops}}, {good}]'.encode()))
    assert len(got.rows) == 2
    assert "later elements" in got.rejected[0].reason


def test_a_file_of_single_messages_is_told_how_to_group_them(loaded):
    with pytest.raises(AgentlabError, match="one message"):
        loaded([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}])


def test_a_value_that_fits_no_column_costs_only_its_row(loaded):
    steps = [{"trace_id": "t", "step_id": f"s{n}", "kind": "tool"} for n in range(5)]
    steps[3]["message_index"] = 2**40
    got = loaded(steps)
    assert got.column("step_id") == ["s0", "s1", "s2", "s4"]
    assert [item.line for item in got.rejected] == [4]


def test_a_workspace_among_the_exports_is_not_loaded(loaded, tmp_path):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept" / "agentlab.toml").touch()
    (tmp_path / "runs").write_bytes(jsonl(run()))
    got = loaded(tmp_path)
    assert (len(got.rows), got.rejected) == (2, [])


def test_records_of_no_known_shape_show_their_field_names(loaded):
    with pytest.raises(AgentlabError, match=r"the records.*\(a record has source, replies\)"):
        loaded([{"source": 1, "ann@example.com": 2, "replies": 3}])
