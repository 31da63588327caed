"""Whole programs: the OpenAI client with its stock instrumentor, against a mock model."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from traces import files_with

from agentlab.receiver import Receiver

STOCK = """
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import set_tracer_provider

set_tracer_provider(provider := TracerProvider())
exporter = OTLPSpanExporter(sys.argv[2] + "/v1/traces", compression=Compression.Gzip)
provider.add_span_processor(BatchSpanProcessor(exporter))
"""
CAPTURE = "capture.start(sys.argv[2], key=sys.argv[3])"
AGENT = """
import json, sys
from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from agentlab import capture
{setup}
OpenAIInstrumentor().instrument()
client = OpenAI(base_url=sys.argv[1], api_key="none")

@capture.tool
def get_order(order_id):
    return dict(status="shipped")

@capture.agent
def support(question):
    messages = [dict(role="user", content=question)]
    while True:
        reply = client.chat.completions.create(model="gpt-4.1-mini", messages=messages)
        messages.append(said := reply.choices[0].message)
        if not said.tool_calls:
            return said.content
        for call in said.tool_calls:
            result = json.dumps(get_order(**json.loads(call.function.arguments)))
            messages.append(dict(role="tool", tool_call_id=call.id, content=result))

support("Where is order A-1? Write to ann@example.com")
"""


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        function = {"name": "get_order", "arguments": '{"order_id": "A-1"}'}
        call = {"tool_calls": [{"id": "c1", "type": "function", "function": function}]}
        message = {"role": "assistant"} | ({"content": "A-1 has shipped."} if sent[1:] else call)
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
        reply = {"id": f"r{len(sent)}", "model": "gpt-4.1-mini", "choices": choices, "usage": usage}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


def python(script, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("setup", [STOCK, CAPTURE], ids=["stock exporter", "capture"])
def test_an_instrumented_agent_reaches_the_receiver_and_can_be_replayed(text_ws, setup):
    with HTTPServer(("127.0.0.1", 0), Model) as model, Receiver(text_ws.path, port=0) as receiver:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{model.server_port}"
        python(AGENT.format(setup=setup), url, receiver.url, text_ws.path / "key")
        model.shutdown()
        (run,) = text_ws.traces().itertuples()
    assert text_ws.steps().kind.tolist() == ["agent", "llm", "tool", "llm"]
    assert (run.path, run.answer, run.input_tokens) == ("get_order", "A-1 has shipped.", 200)
    assert run.cost > 0
    assert len(text_ws.where("query = 'Where is order A-1? Write to ' || 'ann@example.com'")) == 1
    page = text_ws.replay(run.trace_id).to_html()
    assert "A-1 has shipped." in page and "get_order" in page
    assert "ann@example.com" not in page and files_with(text_ws.path, "ann@example.com") == []


def test_a_short_script_that_forks_stays_light_and_loses_nothing(ws):
    script = """
import os, sys, threading
class Watch:
    def find_spec(self, name, *_):
        if name in ("pandas", "duckdb", "pyarrow", "numpy", "deltalake"):
            print(threading.current_thread().name, flush=True)
sys.meta_path.insert(0, Watch())
from agentlab import capture
answer = capture.agent(name="bot")(lambda question: capture.tag(a=1) or question)
answer("before the start")
capture.start(sys.argv[1])
child = os.fork()
answer("parent" if child else "child")
child and os.wait()
"""
    assert set(python(script, ws.path).split()) == {"agentlab.capture"}
    assert sorted(ws.traces().answer) == ["child", "parent"]
