"""ClickHouse as a source, on a real engine that runs in this process."""

import json
import logging
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import clickhouse_connect
import pandas as pd
import pytest
from traces import agent, files_with, otlp, tool

import agentlab as al
from agentlab import simulate
from agentlab.loaders import limits
from agentlab.loaders.clickhouse import reading
from agentlab.loaders.containers.otlp import OTLP

MAP = "Map(LowCardinality(String), String)"
PASSWORD = "hunter@2/#?x"
URL = f"clickhouse://reader:{PASSWORD}@127.0.0.1:8123/default"
MINUTE = 60_000


@pytest.fixture
def engine(monkeypatch):
    """A client of the engine, which every URL now leads to. ``asked`` has what the URL gave."""
    client = clickhouse_connect.get_client(interface="chdb")
    close, client.close, client.asked = client.close, lambda: None, {}
    monkeypatch.setattr(
        clickhouse_connect, "get_client", lambda **k: client.asked.update(k) or client
    )
    create(client)
    yield client
    close()


def create(client, attributes=MAP, table="otel_traces"):
    """The columns that are read, with the types and the order that the Collector gives them."""
    word = "LowCardinality(String)"
    client.command(f"""
        create or replace table `{table}` (
            Timestamp DateTime64(9), TraceId String, SpanId String, ParentSpanId String,
            SpanName {word}, SpanKind {word}, ServiceName {word}, StatusCode {word},
            ResourceAttributes {attributes}, SpanAttributes {attributes}, Duration UInt64,
            StatusMessage String,
            Events Nested (Timestamp DateTime64(9), Name {word}, Attributes {attributes})
        ) engine = MergeTree partition by toDate(Timestamp)
        order by (ServiceName, SpanName, toDateTime(Timestamp))""")


def insert(client, *requests, table="otel_traces"):
    """Write OTLP requests as the Collector does, with every attribute as text."""

    def texts(values):
        return {k: v if isinstance(v, str) else json.dumps(v) for k, v in values.items()}

    rows = [
        {
            "Timestamp": f"{span.start // 10**6}.{span.start % 10**6:06}",
            "Duration": 1000 * (span.end - span.start),
            "TraceId": span.trace_id,
            "SpanId": span.span_id,
            "ParentSpanId": span.parent_id,
            "SpanName": span.name,
            "SpanKind": "Internal",
            "StatusMessage": span.message,
            "StatusCode": {True: "Error", False: "Ok", None: "Unset"}[span.failed],
            "ResourceAttributes": texts(span.resource),
            "SpanAttributes": texts(span.attributes),
            "Events.Timestamp": [str(event.time // 10**6) for event in span.events],
            "Events.Name": [event.name for event in span.events],
            "Events.Attributes": [texts(event.attributes) for event in span.events],
        }
        for request in requests
        for span in OTLP.read(request)
    ]
    client.raw_insert(
        f"`{table}`", None, "\n".join(map(json.dumps, rows)).encode(), fmt="JSONEachRow"
    )


def minutes(*numbers):
    return otlp(*(agent(1, trace=n + 1, at=(n * MINUTE, n * MINUTE + 50)) for n in numbers))


@pytest.mark.parametrize("attributes", [MAP, "JSON"])
def test_it_gives_the_traces_that_otlp_gives(engine, ws, attributes, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 30_000)
    requests = [trace.request for trace in simulate.generate(traces=60)]
    raised = {"key": "exception.message", "value": {"stringValue": "无法支付 ann@example.com"}}
    event = {"name": "exception", "timeUnixNano": 1772359200 * 10**9, "attributes": [raised]}
    requests.append(otlp(tool(1, None, "pay", error="no") | {"events": [event]}))
    create(engine, attributes)
    insert(engine, *requests)
    assert ws.load(URL).traces == 61
    theirs = al.Workspace()
    theirs._store.key = ws._store.key
    theirs.load(requests)
    for query in (
        "from traces order by 1",
        "select * exclude (attributes) from steps order by 1, 2",
    ):
        pd.testing.assert_frame_equal(ws.sql(query), theirs.sql(query))
    assert files_with(ws.path, "ann@example.com") == []


def test_a_load_reads_only_what_is_new_however_late_it_is(engine, ws):
    insert(engine, minutes(0, 1, 2, 5000))
    assert ws.load(URL).traces == 4
    assert repr(ws.load(URL)) == "Loaded 0 traces (0 steps)."
    insert(engine, minutes(5001), otlp(tool(2, 1, "late", trace=2, at=(MINUTE + 1, MINUTE + 2))))
    summary = ws.load(URL)
    assert (summary.traces, summary.steps, summary.duplicates) == (1, 2, 1)
    assert ws.traces().path.tolist() == ["", "late", "", "", ""]


def test_a_period_holds_its_start_and_not_its_end(engine, ws):
    insert(engine, minutes(0, 1, 2, 3), otlp(agent(1, trace=9, at=(MINUTE + 40_000, 2 * MINUTE))))
    assert ws.load(URL, start="2026-03-01 10:01", end="2026-03-01 10:01:30").traces == 1
    assert ws.load(f"{URL}?start=2026-03-01T18:01+08:00&end=2026-03-01T10:03").traces == 2
    assert ws.load(URL).traces == 2
    with pytest.raises(al.AgentlabError, match="swap them"):
        ws.load(URL, start="2026-03-02", end="2026-03-01")
    with pytest.raises(al.AgentlabError, match="are for ClickHouse"):
        ws.load([minutes(0)], start="2026-03-02")


@pytest.mark.parametrize("fault", ["error", "lagging replica"])
def test_a_load_that_was_cut_short_goes_on_where_it_stopped(engine, ws, monkeypatch, fault):
    monkeypatch.setattr(reading, "_SLICE_SPANS", 2)
    insert(engine, minutes(*range(8)))
    stream = engine.query_arrow_stream

    def failing(sql, **options):
        if ">= toDateTime64('2026-03-01 10:06" in sql:
            sql = "select throwIf(1)" if fault == "error" else f"{sql} limit 1"
        return stream(sql, **options)

    with monkeypatch.context() as patch:
        patch.setattr(engine, "query_arrow_stream", failing)
        if fault == "error":
            with pytest.raises(al.AgentlabError, match="load again"):
                ws.load(URL)
        else:
            ws.load(URL)
    before, rest = len(ws), ws.load(URL)
    assert 4 <= before < 8 == before + rest.traces
    assert rest.duplicates <= 1


def test_a_client_an_odd_table_name_and_bad_rows(engine, ws):
    create(engine, table="spans 100%")
    insert(engine, minutes(0), table="spans 100%")
    insert(engine, minutes(1))
    engine.command("insert into otel_traces (Timestamp, SpanName) values (now(), unhex('ff'))")
    assert ws.load(f"{URL}?table=spans%20100%25").traces == 1
    summary = ws.load(engine)
    assert (summary.traces, summary.rejected.reason.str.contains("no trace id").sum()) == (1, 1)
    with pytest.raises(al.AgentlabError, match="UNKNOWN_TABLE"):
        ws.load(f"{URL}?table=otel_traces` where 1 --")


def test_the_password_reaches_the_driver_and_no_file(engine, ws, monkeypatch):
    insert(engine, minutes(0))
    ws.load(URL)
    assert engine.asked.items() >= {"host": "127.0.0.1", "password": PASSWORD}.items()
    assert files_with(ws.path, "127.0.0.1") and files_with(ws.path, "hunter") == []
    monkeypatch.setenv("CLICKHOUSE_PASSWORD", "other")
    assert ws.load("clickhouses://reader@127.0.0.1:8123/default").steps == 0
    assert (engine.asked["password"], engine.asked["secure"]) == ("other", True)


class Echoing(BaseHTTPRequestHandler):
    """A server that refuses, and quotes the password as it does."""

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_error(403, explain=f"Wrong password {PASSWORD}")

    def log_message(self, *_):
        pass


def test_the_password_is_in_no_error_or_log(ws, caplog):
    caplog.set_level(logging.DEBUG)
    with HTTPServer(("127.0.0.1", 0), Echoing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = URL.replace("8123", str(server.server_port))
        wrong = (url.replace("clickhouse", "https"), f"{url}?tabel=x", f"{url}/x/y", [url])
        for source in (url, *wrong, f"{url}?password={PASSWORD}"):
            with pytest.raises(al.AgentlabError) as caught:
                ws.load(source)
            shown = "".join(traceback.format_exception(caught.value))
            assert "hunter" not in shown + caplog.text
            assert ("Wrong password ***" in shown) == (source == url)
        server.shutdown()
