import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from traces import run

import agentlab as al

LOOKUP = ("get_order", {"order_id": "A-1001"}, '{"order_id": "A-1001", "total": 40}')
REFUND = ("issue_refund", {"order_id": "A-1001", "amount": 40}, '{"refunded": 40}')


def shop_runs():
    """Twenty refunds in the first week, four of which never refund; then twenty parcels."""
    for n in range(20):
        calls, day = [LOOKUP] if n < 4 else [LOOKUP, REFUND], f"2026-03-0{1 + n % 5}T10:00:00Z"
        answer = "I have refunded 40 dollars."
        yield run(
            "Please refund order A-1001",
            calls,
            answer,
            id=f"refund-{n}",
            timestamp=day,
            channel="web",
        )
    for n in range(20):
        calls, day = [("track_parcel", {}, "在途中")], f"2026-03-1{1 + n % 5}T10:00:00Z"
        yield run(
            "我的包裹到哪里了？",
            calls,
            "包裹在途中。",
            id=f"parcel-{n}",
            timestamp=day,
            channel="app",
        )


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory, tiny_encoder):
    ws = al.Workspace(tmp_path_factory.mktemp("shop"), encoder=tiny_encoder)
    ws.load(shop_runs())
    ws.patterns().map()
    return ws.path


@pytest.fixture
def shop(shop_folder, tmp_path):
    return al.Workspace(shutil.copytree(shop_folder, tmp_path / "shop"))


@pytest.fixture
def ask():
    """Put a request to a widget as the browser does. An error comes back as an exception."""

    def ask(widget, request, /, **arguments):
        replies = []
        widget.send = lambda _, buffers: replies.append(json.loads(buffers[0]))
        widget._handle_custom_msg({"id": 1, "name": request, "arguments": arguments}, [])
        if "error" in replies[0]:
            raise al.AgentlabError(replies[0]["error"])
        return replies[0]["value"]

    return ask


@pytest.fixture
def endpoint():
    """A model server of our own. ``seen`` has its requests, and ``reply`` sets its answer."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            server.seen.append((self.path, self.headers["Authorization"], json.loads(body or "0")))
            status, reply = server.reply
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        call = {"function": {"name": "issue_refund", "arguments": '{"amount": 41}'}}
        message = {"content": "Refunding it now.", "tool_calls": [call]}
        server.reply = 200, {"choices": [{"message": message}], "usage": {"prompt_tokens": 9}}
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()
