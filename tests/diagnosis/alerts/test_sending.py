"""Posting to a server that the tests start on this machine."""

import base64
import hashlib
import hmac
import json
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from traces import files_with, run
from traffic import during, load, traffic
from typer.testing import CliRunner

import agentlab as al
from agentlab.cli import app

SECRET = "T0-hook-secret"
LOUD = '<!channel> <at user_id="all"></at> @here https://evil.example/x & www.evil.example'


@pytest.fixture
def hook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            status, body = server.replies.pop(0) if server.replies else (200, b'{"code": 0}')
            self.send_response(status)
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def loud():
    table = traffic(600)
    table.loc[table.scenario == "refund", "scenario"] = LOUD
    table.loc[during(table, 8, scenario=LOUD), "chance"] = 0.8
    return load(al.Workspace(redaction="off"), table).alerts(watch="failure_rate")


def test_trace_text_can_neither_ping_nor_link(loud, hook):
    for format in ("slack", "feishu", "plain"):
        assert len(loud.send(f"{hook.url}/{format}", format=format, secret="key")) == 1
    slack, feishu, plain = hook.posts
    for text in (slack["text"], feishu["content"]["text"]):
        assert "Failure rate rose" in text and loud.examples[0][0] in text
        assert not any(mark in text for mark in ("<", ">", "@", "://", "evil.example"))
    assert slack["mrkdwn"] is False and " &amp; " in slack["text"]
    signed = hmac.new(f"{feishu['timestamp']}\nkey".encode(), digestmod=hashlib.sha256)
    assert (feishu["msg_type"], base64.b64decode(feishu["sign"])) == ("text", signed.digest())
    assert plain["alerts"][0]["slice"] == {"scenario": LOUD}


@pytest.mark.parametrize("reply", [(500, SECRET.encode()), (302, b""), (200, b'{"code":19021}')])
def test_a_failed_post_is_tried_again_and_keeps_the_secret(loud, hook, reply):
    ws, hook.url = loud._asked, f"{hook.url}/{reply[0]}"
    hook.replies.append(reply)
    with pytest.raises(al.AgentlabError, match=r"500|302|19021") as raised:
        loud.send(hook.url, format="feishu")
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    assert [len(loud.send(hook.url, format="feishu")) for _ in range(2)] == [1, 0]
    assert len(hook.posts) == 2 and not files_with(ws.path, SECRET)
    assert not files_with(ws.path / "agentlab-state", "evil")


@pytest.mark.parametrize(
    "url", ["hooks.example/{}", "ftp://x/{}", "http://x:port/{}", "http://x/ {}"]
)
def test_a_bad_address_is_not_repeated(ws, url):
    result = CliRunner().invoke(app, ["alerts", str(ws.path), "--webhook", url.format(SECRET)])
    assert "must be an address" in str(result.exception) and SECRET not in str(result.exception)


def test_only_the_batches_that_arrived_are_remembered(ws, hook):
    rules = {f"r{number}": {"where": "true"} for number in range(7)}
    ws.load([run()])
    alerts = al.Workspace(ws.path, alert_rules=rules).alerts(watch="rules")
    hook.replies += [(200, b""), (503, b"")]
    with pytest.raises(al.AgentlabError):
        alerts.send(hook.url)
    assert list(alerts.send(hook.url).metric) == ["rule.r5", "rule.r6"]


def test_the_command_reports_each_cause_once_as_data_arrives(ws, hook):
    table = traffic()
    table.loc[during(table, 8, scenario="refund", channel="app"), "chance"] = 0.7
    table.loc[during(table, 12, region="eu"), "duration_ms"] *= 4

    def check(*more):
        arguments = ["alerts", str(ws.path), "--watch", "failure_rate", "--watch", "latency", *more]
        result = CliRunner(env={"AGENTLAB_WEBHOOK": hook.url}).invoke(app, arguments)
        return result.exit_code, result.stdout

    codes = []
    for days in (8, 9, 10, 12, 14):
        load(ws, table[during(table, 0, days)])
        dry = check("--dry-run") if days == 9 else None
        code, printed = check()
        assert dry in (None, (code, printed))
        codes.append(code)
    assert codes == [0, 3, 0, 0, 3] and check() == (0, "")
    assert [post["alerts"][0]["metric"] for post in hook.posts] == ["failure_rate", "latency"]
    assert len(json.loads(check("--all", "--json")[1])) == 2 and len(hook.posts) == 2


def test_an_alert_is_sent_again_if_it_grows_graver(ws):
    ws.load([run()])
    sent = []
    for severity in ("P2", "P2", "P0", "P1"):
        rules = {"mine": {"where": "true", "severity": severity}}
        sent.append(len(al.Workspace(ws.path, alert_rules=rules).alerts(watch="rules").send()))
    assert sent == [1, 0, 1, 0]
