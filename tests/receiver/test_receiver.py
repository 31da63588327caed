"""The receiver, through real sockets on loopback."""

import base64
import gzip
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from itertools import count

import pandas as pd
import pytest
import urllib3
from google.protobuf.json_format import ParseDict
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from traces import agent, files_with, llm, otlp, span, tool

import agentlab as al
from agentlab import simulate
from agentlab.receiver import Receiver, handling

JSON, PROTOBUF = "application/json", "application/x-protobuf"


@pytest.fixture
def receiver(ws):
    with Receiver(ws.path, port=0, max_body_mb=1) as receiver:
        yield receiver


def post(url, body, kind=JSON, path="/v1/traces", method="POST", **headers):
    headers = {"Content-Type": kind} | {k.replace("_", "-"): v for k, v in headers.items()}
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return urllib3.request(method, url + path, body=body, headers=headers, retries=False)


def protobuf(request):
    def in_base64(match):
        return f'{match[1]}{base64.b64encode(bytes.fromhex(match[2])).decode()}"'

    text = re.sub(r'((?:trace|[sS]pan)Id": ")(\w*)"', in_base64, json.dumps(request))
    return ParseDict(json.loads(text), service.ExportTraceServiceRequest()).SerializeToString()


@contextmanager
def command(ws):
    arguments = [sys.executable, "-m", "agentlab", "receive", ws.path, "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.kill()


def test_every_encoding_gives_what_a_file_gives(ws, receiver):
    requests = [trace.request for trace in simulate.generate(traces=12)]
    for number, request in enumerate(requests):
        kind = (JSON, PROTOBUF)[number % 2]
        body = json.dumps(request).encode() if kind == JSON else protobuf(request)
        packings = [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)]
        name, pack = packings[number % 3]
        reply = post(receiver.url, pack(body), kind, Content_Encoding=name)
        assert (reply.status, reply.headers["Content-Type"]) == (200, kind)
        assert reply.data == (b"{}" if kind == JSON else b"")
        assert len(ws) == number + 1
    before = ws.steps()
    again = ws.load(requests)
    assert (again.steps, again.duplicates, len(again.rejected)) == (0, len(before), 0)
    assert "12 traces" in repr(receiver)


def test_bad_and_conflicting_spans_are_a_partial_success(ws, receiver):
    post(receiver.url, otlp(tool(1, None, "pay")))
    nameless = span(3) | {"traceId": ""}
    request = otlp(tool(1, None, "refund"), tool(2, 1, "look"), nameless, nameless)
    partial = post(receiver.url, request).json()["partialSuccess"]
    assert int(partial["rejectedSpans"]) == 3
    assert "conflict" in partial["errorMessage"] and "no trace id" in partial["errorMessage"]
    reply = post(receiver.url, protobuf(request), PROTOBUF)
    assert reply.status == 200
    answer = service.ExportTraceServiceResponse.FromString(reply.data)
    assert answer.partial_success.rejected_spans == 3
    assert ws.steps().name.tolist() == ["pay", "look"]


def test_empty_requests_and_unknown_fields_are_accepted(ws, receiver):
    assert post(receiver.url, b"", PROTOBUF).status == 200
    assert post(receiver.url, {}).json() == {}
    request = otlp(span(1) | {"later": 1}) | {"later": 1}
    assert post(receiver.url, request, f"{JSON}; charset=utf-8").json() == {}
    assert len(ws) == 1


def test_refusals_have_their_status_and_say_why_in_the_requests_encoding(ws, receiver):
    good, large = json.dumps(otlp(span(1))).encode(), b" " * 2**20 + b"{}"
    packed = {"Content_Encoding": "gzip"}
    for status, body, options in [
        (400, b'{"resourceSpans": [ann@example.com', {}),
        (400, b"[]", {}),
        (400, b'{"resourceSpans": "many"}', {}),
        (400, b"\xff\xff\xff", {"kind": PROTOBUF}),
        (400, good, packed),
        (400, gzip.compress(good + b" " * 99)[:-12], packed),
        (403, good, {"Origin": "https://shop.example"}),
        (403, good, {"Host": "shop.example:4318"}),
        (403, good, {"Host": "127.0.0.1.shop.example"}),
        (404, good, {"path": "/v1/metrics"}),
        (405, b"", {"method": "GET"}),
        (413, large, {}),
        (413, gzip.compress(large * 100), packed),
        (415, good, {"kind": "text/plain"}),
        (415, good, {"Content_Encoding": "snappy"}),
    ]:
        reply = post(receiver.url, body, **options)
        assert reply.status == status, (body[:40], options)
        in_json = options.get("kind", JSON) == JSON
        message = reply.json()["message"] if in_json else Status.FromString(reply.data).message
        assert message and "ann@" not in message
    assert len(ws) == 0
    assert post(receiver.url, good, Host="localhost:4318").status == 200


def test_a_sender_that_waits_to_be_asked_for_its_body_is_asked(ws, receiver):
    body = json.dumps(otlp(span(1))).encode()
    head = f"Host: localhost\r\nContent-Type: {JSON}\r\nContent-Length: {len(body)}"
    with socket.create_connection(("127.0.0.1", int(receiver.url.rpartition(":")[2])), 30) as line:
        line.sendall(f"POST /v1/traces HTTP/1.1\r\n{head}\r\nExpect: 100-continue\r\n\r\n".encode())
        assert line.recv(999).startswith(b"HTTP/1.1 100")
        line.sendall(body)
        assert line.recv(999).startswith(b"HTTP/1.1 200")


def test_a_token_is_needed_once_it_is_set(ws):
    with Receiver(ws.path, port=0, token="s3cret") as receiver:
        for given in ("", "Bearer wrong", "Basic s3cret", "Bearer é"):
            assert post(receiver.url, otlp(span(1)), Authorization=given).status == 401
        assert len(ws) == 0
        assert post(receiver.url, otlp(span(1)), Authorization="Bearer s3cret").status == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "traces.example"])
def test_an_open_address_is_refused_before_anything_is_bound(tmp_path, monkeypatch, host):
    monkeypatch.setattr(Receiver, "_listen", lambda *_: pytest.fail("it tried to listen"))
    with pytest.raises(al.AgentlabError, match="needs a token"):
        Receiver(tmp_path / "new", host=host, token="")
    assert not (tmp_path / "new").exists()


def test_a_port_in_use_is_a_clear_error(ws):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(al.AgentlabError, match="choose another port"):
            Receiver(ws.path, port=port)


def test_a_backlog_is_pushed_back_and_then_committed_in_groups(ws, receiver, monkeypatch):
    monkeypatch.setattr(handling, "_BACKLOG_BYTES", 0)  # room for 16 small requests
    with ThreadPoolExecutor(20) as senders:
        with ws._store.writing():
            sent = [
                senders.submit(post, receiver.url, otlp(span(1, trace=n + 1))) for n in range(20)
            ]
            first = as_completed(sent, timeout=60)
            refused = [next(first).result() for _ in range(4)]
        assert {(reply.status, reply.headers["Retry-After"]) for reply in refused} == {(503, "1")}
    assert sum(one.result().status == 200 for one in sent) == len(ws) == 16
    assert len(ws._store.spans.current().files) <= 4


def test_what_cannot_be_redacted_is_not_acknowledged(ws, receiver):
    al.Workspace(ws.path, recogniser="builtins:int")
    reply = post(receiver.url, otlp(span(1)))
    assert (reply.status, len(ws)) == (503, 0)
    al.Workspace(ws.path, recogniser="")
    assert (post(receiver.url, otlp(span(1))).status, len(ws)) == (200, 1)


def test_a_name_from_one_request_is_redacted_in_the_next(ws, receiver):
    result = {"agentlab.kind": "tool", "output.value": '{"first_name": "Zebedee"}'}
    post(receiver.url, otlp(span(2, 1, attributes=result)))
    post(receiver.url, otlp(llm(3, 1, says="Hello Zebedee, I wrote to ann@example.com"), agent(1)))
    assert re.fullmatch(r"Hello NAME_\w+, I wrote to EMAIL_\w+", ws.traces().answer[0])
    assert files_with(ws.path, "Zebedee") == files_with(ws.path, "ann@example.com") == []


def test_strict_redaction_and_erasure_hold_for_live_spans(ws, receiver):
    al.Workspace(ws.path, redaction="strict")
    request = otlp(llm(1, sent=[("user", "my purple umbrella")], says="It is lost"))
    post(receiver.url, request)
    assert (len(ws), files_with(ws.path, "purple")) == (1, [])
    ws.forget("true")
    assert post(receiver.url, request).json() == {}
    post(receiver.url, otlp(span(1, trace=2)))
    assert ws.traces().trace_id.tolist() == [f"{2:032x}"]


def test_messages_in_log_records_complete_their_span(ws, receiver):
    body = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "Hello"}}]}}
    ids = {name: span(1)[name] for name in ("traceId", "spanId")}
    records = [{**ids, "eventName": "gen_ai.user.message", "body": body}, {"eventName": "other"}]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}
    assert post(receiver.url, logs, path="/v1/logs").json() == {}
    post(receiver.url, otlp(llm(1)))
    assert ws.traces()["query"].tolist() == ["Hello"]


def test_small_commits_are_compacted_and_agree_with_one_load(ws, receiver, tmp_path):
    spans = [one for trace in simulate.generate(traces=60) for one in trace.spans]
    ws.load([otlp(*spans[:250])])
    for start in range(250, len(spans), 3):
        post(receiver.url, otlp(*spans[start : start + 3]))
        if start % 5 == 0:
            len(ws)
    assert len(ws._store.spans.current().files) <= 16
    al.Workspace(tmp_path / "whole")
    (tmp_path / "whole" / "key").write_bytes((ws.path / "key").read_bytes())
    whole = al.Workspace(tmp_path / "whole")
    whole.load([otlp(*spans)])
    texts = ["query", "request", "answer"]  # a name is followed only into later requests
    pd.testing.assert_frame_equal(*(one.traces().drop(columns=texts) for one in (ws, whole)))


def test_killing_the_receiver_loses_nothing_acknowledged_and_retries_add_nothing(ws):
    numbers, sent, acknowledged, enough = count(1), [], [], threading.Event()

    def batch(number):
        return otlp(*(llm(n, trace=number, sent=[("user", f"q{number}")]) for n in range(1, 21)))

    def send(url):
        with suppress(urllib3.exceptions.HTTPError):
            for number in numbers:
                sent.append(number)
                if post(url, batch(number)).status == 200:
                    acknowledged.append(number)
                if len(acknowledged) >= 40:
                    enough.set()

    with command(ws) as (process, url), ThreadPoolExecutor(3) as senders:
        senders.map(send, [url] * 3)
        enough.wait(60)
        process.kill()
    stored = ws.traces().set_index("trace_id").steps
    assert len(sent) > len(acknowledged) >= 40
    assert (stored[[f"{number:032x}" for number in acknowledged]] == 20).all()
    with command(ws) as (process, url):
        assert all(post(url, batch(number)).json() == {} for number in sent)
        process.send_signal(signal.SIGTERM)
        assert f"{20 * len(stored):,} repeated spans skipped" in process.communicate()[0]
    assert process.returncode == 0
    assert ws.traces().steps.tolist() == [20] * len(sent)
    assert len(ws.sql("from messages")) == len(sent)
    assert '"action": "receive"' in (ws.path / "audit.jsonl").read_text()
