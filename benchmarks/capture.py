"""The latency that capture adds to a request of ten spans, and its CPU time in the background.

    python benchmarks/capture.py

Each set-up is its own process. A request is an agent with four model calls, four tools and a
retriever, with about 10 kB of text and an e-mail address. It does no other work, and is timed
from when it was due, so any wait for the interpreter's lock counts. The bare SDK makes the same
spans, and has no processor or exporter.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORDS = "Your order has left the warehouse and should arrive within three working days. " * 8
SETUPS = ("bare SDK", "stock exporter", "capture to a receiver", "capture to a workspace")


def application(agent, tool, retriever):
    from opentelemetry import trace

    tracer = trace.get_tracer("instrumentor")

    def model(text):
        attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4.1-mini"}
        with tracer.start_as_current_span("chat", attributes=attributes) as span:
            span.set_attributes({"input.value": text + WORDS, "output.value": WORDS + text})

    @tool
    def get_order(order_id):
        return {"order_id": order_id, "status": "shipped", "note": WORDS}

    @retriever
    def search(query):
        return [{"id": "faq-1", "text": WORDS, "score": 0.9}]

    @agent
    def support(question, conversation_id):
        search(question)
        for turn in range(4):
            model(f"{turn} {question}")
            get_order(f"{conversation_id}-{turn}")
        return WORDS

    return support


def by_hand(operation):
    """What one writes with the SDK alone."""
    from opentelemetry import trace

    tracer = trace.get_tracer("application")

    def decorate(function):
        attributes = {"gen_ai.operation.name": operation, "name": function.__name__}

        def traced(*args):
            given = attributes | {"input.value": json.dumps(args)}
            with tracer.start_as_current_span(function.__name__, attributes=given) as span:
                span.set_attribute("output.value", json.dumps(result := function(*args)))
            return result

        return traced

    return decorate


def measure(setup, url, folder, rate, seconds):
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    from agentlab import capture

    trace.set_tracer_provider(provider := TracerProvider())
    support, running = application(*map(by_hand, ("invoke_agent", "execute_tool", "retrieval"))), ""
    if setup == "stock exporter":
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
    elif setup != "bare SDK":
        destination = url if "receiver" in setup else folder / "direct"
        running = capture.start(destination, key=folder / "received" / "key")
        support = application(capture.agent, capture.tool, capture.retriever)
    support("Warm up", "c")
    provider.force_flush()

    times, own, pauses = [], [], random.Random(0)
    others = time.process_time() - time.thread_time()
    for number in range(rate * seconds):
        question = f"Where is my order {number}? Write to u{number}@example.com."
        due = time.perf_counter() + (pause := pauses.expovariate(rate))
        time.sleep(pause)
        cpu = time.thread_time()
        support(question, f"c{number}")
        own.append(1000 * (time.thread_time() - cpu))
        times.append(1000 * (time.perf_counter() - due))
    provider.force_flush()
    others = time.process_time() - time.thread_time() - others
    assert not running or running.sent == 10 * len(times) + 10, running
    median, p99 = (statistics.quantiles(times, n=100)[at] for at in (49, 98))
    cpu = statistics.median(own), 1000 * others / len(times)
    print(json.dumps([median, statistics.fmean(times), p99, *cpu]))


def main(folder, rate, seconds):
    command = [sys.executable, "-m", "agentlab", "receive", folder / "received", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as receiver:
        try:
            url, bare = re.search(r"http://\S+", receiver.stdout.readline())[0], None
            print(
                f"{rate} requests a second. Milliseconds for each, and in brackets over the bare:"
            )
            for setup in SETUPS:
                one = json.dumps([setup, url, str(folder), rate, seconds])
                row = json.loads(subprocess.check_output([sys.executable, __file__, "--one", one]))
                bare = bare or row
                names = ("median", "mean", "p99", "own CPU", "background CPU")
                cells = (
                    f"{n} {v:.2f} ({v - b:+.2f})" for n, v, b in zip(names, row, bare, strict=True)
                )
                print(f"{setup:24}{'  '.join(cells)}", flush=True)
        finally:
            receiver.terminate()
    script = "import time; t = time.time(); import agentlab.capture; print(time.time() - t)"
    took = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))
    print(f"import agentlab.capture: {1000 * took:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=20, help="requests a second")
    parser.add_argument("--seconds", type=int, default=25, help="for each set-up")
    parser.add_argument("--one", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        setup, url, folder, *pace = options.one
        measure(setup, url, Path(folder), *pace)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch), options.rate, options.seconds)
