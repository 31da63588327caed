import csv
import gzip
import json
import random
from datetime import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import agentlab as al
from agentlab.errors import AgentlabError
from agentlab.loaders.tables import adapt, recognise, records

HEADER = "id,timestamp,query,answer,cost,outcome,channel"
FIRST = '007,2026-03-01 10:00:00,"Hi, café",Yes,1234.5,success,web'
SECOND = "8,2026-03-15 11:30:00,NA,,0.25,failure,app"
CLEAN = f"{HEADER}\n{FIRST}\n{SECOND}\n"
RUNS = [
    {
        "id": "007",
        "timestamp": "2026-03-01T10:00:00+00:00",
        "messages": [
            {"role": "user", "content": "Hi, café"},
            {"role": "assistant", "content": "Yes"},
        ],
        "cost": 1234.5,
        "outcome": "success",
        "channel": "web",
    },
    {
        "id": "8",
        "timestamp": "2026-03-15T11:30:00+00:00",
        "messages": [{"role": "user", "content": "NA"}],
        "cost": 0.25,
        "outcome": "failure",
        "channel": "app",
    },
]
ROWS = [
    HEADER.split(","),
    ["007", datetime(2026, 3, 1, 10), "Hi, café", "Yes", 1234.5, True, "web"],
    [8.0, datetime(2026, 3, 15, 11, 30), "NA", None, 0.25, False, "app"],
]


@pytest.fixture
def read(tmp_path):
    def read(content, fields=None):
        data = content.encode() if isinstance(content, str) else content
        assert data[:2] == b"\x1f\x8b" or recognise(data, fields)
        (tmp_path / "table").write_bytes(data)
        return dict(records(tmp_path / "table", fields))

    return read


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    return (tmp_path / "book.xlsx").read_bytes()


def separated(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"Hi{delimiter}", "Hi,")


def dated(first, second):
    return CLEAN.replace("2026-03-01 10:00:00", first).replace("2026-03-15 11:30:00", second)


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r").replace("é", "e\u0301"),
    "tabs": separated("\t"),
    "spaces": separated(", "),
    "German": "sep=;\n" + separated(";").replace("1234.5", "1.234,5").replace("0.25", "0,25"),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("0.25", "０.２５ USD"),
    "title": f"Query:,all runs\nExported,2026-04-01\n,,\n{CLEAN}",
    "gaps and a total": f"{HEADER}\n\n{FIRST}\n,,,\n  \n{SECOND}\nTotal,,,,1234.75,,\n,,\n",
    "two files joined": f"{HEADER}\n{FIRST}\n{HEADER}\n{SECOND}",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "other names": CLEAN.replace(
        HEADER, "Run ID,Created At,QUESTION ,reply,Cost ($),Passed,channel"
    ),
    "Chinese": CLEAN.replace(HEADER, "编号,时间,用户问题,回答,费用,是否成功,channel"),
    "day first": dated("01/03/2026 10:00", "15/03/2026 11:30"),
    "month first": dated("3/1/26 10:00 AM", "3/15/26 11:30 AM"),
    "month names": dated("1 Mar 2026 10:00", '"March 15, 2026 19:30 GMT+8"'),
    "Chinese dates": dated("2026年3月1日 上午10:00", "2026/3/15 11:30"),
    "serials and epochs": dated("46082.4166666667", "1773574200000"),
    "date and time": dated("2026-03-01,10:00", "2026-03-15,11:30").replace(
        "timestamp", "date,time"
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it(read, name):
    assert list(read(SAVED[name]).values()) == RUNS


def test_a_workbook_with_its_table_on_a_later_sheet(read, tmp_path):
    rows = [
        ["Report"],
        [],
        *([None, *row] for row in ROWS),
        [None, "合计", None, None, None, 1234.75],
    ]
    assert read(workbook(tmp_path, notes=[["About"]], runs=rows)) == {4: RUNS[0], 5: RUNS[1]}
    with pytest.raises(AgentlabError, match=r"'march', 'april' each hold.*sheet_name"):
        read(workbook(tmp_path, march=ROWS, april=ROWS))


def test_frames_and_parquet(read):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    assert dict(records(frame.set_index("id"))) == {1: RUNS[0], 2: RUNS[1]}
    assert read(frame.assign(id=["007", "8"]).to_parquet()) == {1: RUNS[0], 2: RUNS[1]}


def test_ids_stay_text(read):
    frame = pd.DataFrame({"id": [2**62 + 1, 5], "user_id": [12.0, None], "query": "null"})
    first, second = dict(records(frame)).values()
    assert (first["id"], first["user_id"], "user_id" in second) == (str(2**62 + 1), "12", False)
    assert list(read(frame.to_csv()).values()) == [first, second]
    assert "lost digits" in str(read("id,query\n1.23457E+17,Hi")[2])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            dated("01/03/2026", "02/03/2026"),
            r"Line 2: .*'01/03/2026'.*day or the month.*2026-03-01",
        ),
        (f"{dated('13/03/2026', '03/13/2026')}9,01/02/2026,Hi", "Line 4: .*day or the month"),
        ("query;cost\nHi;2\nHo;1.234", r"Line 3: the cost '1.234'.*thousands"),
        ('query,cost\nHi,"1,234"', r"Line 2: the cost '1,234'"),
        (CLEAN.encode("cp1252"), "not UTF-8.*CSV UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "gzip data is cut off"),
        (b"PAR1 cut short", "not a whole Parquet"),
        (b"PK\x03\x04 cut short", "not a whole Excel"),
        ("id,session_id,type,said\n1,s,billing,Hi", "No column is known"),
        ("Title\nsaid,replied\nHi,Yes", "has 'said', 'replied'.*fields="),
    ],
)
def test_what_cannot_be_read_is_explained(read, content, message):
    with pytest.raises(AgentlabError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "name", "value"),
    [
        ("query,cost\nHi,1.234", "cost", 1.234),
        ("query;cost\nHi;1.234\nHo;0,5", "cost", 1234),
        ("query;cost\nHi;1,234\nHo;0,5", "cost", 1.234),
        ("query;input_tokens\nHi;1.234", "input_tokens", 1234),
        ("query,cost\nHi,#DIV/0!", "cost", None),
        ("query,Latency (s)\nHi,1.5", "duration_ms", 1500),
        ("query,duration_ms\nHi,2 s", "duration_ms", 2000),
        ("query,latency\nHi,2", "duration_ms", None),
        ("query,start,end\nHi,2026-03-01 10:00,2026-03-01 10:01", "duration_ms", 60000),
        ("query,outcome\nHi,escalated", "outcome", "escalated"),
        ("问题,结果\nHi,失败", "outcome", "失败"),
        ("query,time\nHi,20260301100000", "timestamp", "2026-03-01T10:00:00+00:00"),
        ("query;reward\nHi;0,5", "outcome", "partial"),
        ("query,date\nHi,01.02.2026", "timestamp", "2026-02-01T00:00:00+00:00"),
        ("query\nHi, you", "messages", [{"role": "user", "content": "Hi, you"}]),
    ],
)
def test_single_values(read, content, name, value):
    assert read(content)[2].get(name) == value


def test_a_bad_row_is_rejected_alone_with_its_line(read):
    rows = read(
        'query,cost,date\n"two\nlines",1,\nHi,€3,\nHi, you,1,x\n,2,\n"Hi" you,1,\nHi,1,10:00\n'
        'Hi,1,1 Mar 2026 10:00 CST\nFine,1,\n"open,1,\nHi,1,'
    )
    reasons = {line: str(row) for line, row in rows.items() if isinstance(row, Exception)}
    expected = {4: "'€3'", 5: "this row 4", 6: "no query", 7: "quote", 8: "not a time"}
    expected |= {9: "+08:00", 11: "lines 11 to 12"}
    assert rows.keys() - reasons.keys() == {2, 10}
    assert reasons.keys() == expected.keys()
    assert all(expected[line] in reason for line, reason in reasons.items())


def test_fields(read):
    content = CLEAN.replace("query", "Customer said").replace("id,", "ref,", 1)
    for fields in {"query": "customer said", "id": "ref"}, {"Customer said": "query", "ref": "id"}:
        assert list(read(content, fields).values()) == RUNS
    with pytest.raises(AgentlabError, match="no 'qeury'; use query"):
        read(content, {"qeury": "Customer said"})
    with pytest.raises(AgentlabError, match=r"column 'said', but the table has 'ref'"):
        read(content, {"query": "said"})


@pytest.mark.parametrize("write", [json.dumps, repr, list])
def test_a_column_of_messages(write):
    messages = RUNS[0]["messages"]
    assert dict(records(pd.DataFrame({"Messages": [write(messages)]}))) == {
        1: {"messages": messages}
    }


def test_one_row_for_each_step(read):
    rows = read(
        "Session ID,Role,Content,Tool,Status\n"
        "a,Human,Hi,,\nb,user,Ho,,\na,,gone,get_order,Failed\na,AI,Sorry,,OK"
    )
    assert [
        list(map(row.get, ("trace_id", "step_id", "ordinal", "kind"))) for row in rows.values()
    ] == [
        ["a", "0", 0, "user"],
        ["b", "0", 0, "user"],
        ["a", "1", 1, "tool"],
        ["a", "2", 2, "llm"],
    ]
    assert (rows[2]["input"], rows[5]["output"]) == ("Hi", "Sorry")
    assert (rows[4]["name"], rows[4]["status"]) == ("get_order", "error")


@pytest.mark.parametrize(
    "content",
    [
        "id,type,text\n1,billing,Hi",
        "trace_id,role,query\n1,user,Hi",
        "session_id,turn,question\n1,1,Hi",
    ],
)
def test_a_type_or_a_turn_does_not_make_a_run_a_step(read, content):
    assert read(content)[2]["messages"] == [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize("encode", [json.dumps, lambda v: v if type(v) is str else json.dumps(v)])
def test_the_trace_table_of_langfuse(encode):
    row = {"id": "t1", "timestamp": "2026-03-01T10:00:00.000Z", "bookmarked": False, "userId": None}
    row |= {"sessionId": "s", "latency": 1.5, "input": {"args": ["Hi"], "kwargs": {}}, "tags": []}
    row |= {"output": {"answer": "Yes"}, "metadata": {"channel": "web"}, "helpfulness": 0.5}
    trace = al.load(pd.DataFrame([row]).map(encode)).traces().iloc[0]
    columns = ["trace_id", "conversation_id", "query", "answer", "duration_ms"]
    assert list(trace[columns]) == ["t1", "s", "Hi", "Yes", 1500]
    assert pd.isna(trace.user_id)
    assert trace.tags.items() >= {("channel", "web"), ("helpfulness", "0.5")}


def test_a_phoenix_frame_is_passed_on(read):
    content = "context.span_id,name,parent_id,context.span_id\n01,f,,01"
    assert read(content) == {2: {"context.span_id": "01", "name": "f"}}


@pytest.fixture(scope="module")
def workspace():
    call = {"id": "c1", "function": {"name": "get_order", "arguments": '{"n": 1}'}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "Error: gone"},
        {"role": "assistant", "content": "Sorry"},
    ]
    return al.load([RUNS[0] | {"messages": messages, "input_tokens": 9, "version": "v2"}, RUNS[1]])


@pytest.mark.parametrize("table", ["steps", "traces"])
@pytest.mark.parametrize("save", [None, "to_csv", "to_excel"])
def test_our_own_frames_load_back(workspace, tmp_path, table, save):
    source = frame = getattr(workspace, table)()
    if save:
        getattr(frame.astype({"start_time": str}), save)(source := tmp_path / "saved.xlsx")
    lost = ["path", "steps", "llm_calls", "tool_calls", "errors", "prompt"]
    pd.testing.assert_frame_equal(
        *(f.drop(columns=lost, errors="ignore") for f in (getattr(al.load(source), table)(), frame))
    )


def test_flat_json_records():
    record = {"Run": 8, "ts": "2026-03-15 11:30", "q": "NA", "cost": 0.25, "success": False}
    assert adapt(record | {"channel": "app"}, {"query": "q"}) == RUNS[1]
    assert adapt(record) is None
    assert adapt({"query": "Hi"}, {"query": "q"}) is None
    assert adapt({"message": "Started", "level": "info"}) is None
    step = {"run_id": "r", "type": "tool", "name": "f"}
    assert len({adapt(step | {"step": n})["step_id"] for n in (1, 2)}) == 2
    with pytest.raises(AgentlabError, match="needs a step_id"):
        adapt(step)


@pytest.mark.parametrize(
    "head",
    [
        b"Dear reader,\n\nThis is a letter. It has commas, but not many.\nIt ends here.\n",
        b"Well, hello there.\nYes, hello again.\n",
        b"<html><body>Not found</body></html>",
        random.Random(0).randbytes(4096),
    ],
)
def test_other_files_are_no_tables(head):
    assert not recognise(head)


words = st.text(alphabet='ab1 ,;\t|"\n中', min_size=1, max_size=12).map(lambda text: f"a{text}b")


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.tuples(words, words), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_any_separator(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("query", "answer"), *rows])
    assert [tuple(m["content"] for m in run["messages"]) for _, run in records(path)] == rows


@pytest.mark.parametrize("header", ["trace_id,step,name,input", "run_id,span_id,name,query"])
def test_steps_with_no_kinds_and_a_column_about_their_run(header):
    rows = [["t", 1, "search", "a", "eu"], ["t", 2, "book", "b", "eu"]]
    workspace = al.load(pd.DataFrame(rows, columns=[*header.split(","), "region"]))
    assert workspace.steps()["name"].tolist() == ["search", "book"]
    assert workspace.traces()["tags"].tolist() == [{"region": "eu"}]
