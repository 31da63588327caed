"""Time the receiver, and queries on the workspace that it feeds. All spans are generated.

    python benchmarks/receiver.py

The receiver is its own process, and the workspace holds ``--stored`` spans before it starts. A
span counts once it is acknowledged, which is after it is redacted and on the disk. Bodies are
encoded beforehand, so the senders take almost none of the machine.
"""

import argparse
import base64
import gzip
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import psutil
import urllib3
from google.protobuf.json_format import ParseDict
from load import Writer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import agentlab as al
from agentlab import simulate

BATCH = 512
PROTOBUF = {"Content-Type": "application/x-protobuf"}


def request(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def as_protobuf(spans):
    for span, name in itertools.product(spans, ("traceId", "spanId", "parentSpanId")):
        span[name] = base64.b64encode(bytes.fromhex(span.get(name, ""))).decode()
    return ParseDict(request(spans), ExportTraceServiceRequest()).SerializeToString()


ENCODINGS = {
    "protobuf": (as_protobuf, PROTOBUF),
    "gzip": (lambda s: gzip.compress(as_protobuf(s), 1), PROTOBUF | {"Content-Encoding": "gzip"}),
    "JSON": (lambda s: msgspec.json.encode(request(s)), {"Content-Type": "application/json"}),
}


def batches(spans, size, count):
    return (list(itertools.islice(spans, size)) for _ in range(count))


class Server:
    def __init__(self, folder):
        command = [sys.executable, "-m", "agentlab", "receive", folder, "--port", "0"]
        self.process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
        self.url = re.search(r"http://\S+", self.process.stdout.readline())[0] + "/v1/traces"
        self.pool, self.sent = urllib3.PoolManager(maxsize=16), 0

    def post(self, body, headers):
        start = time.perf_counter()
        reply = self.pool.request("POST", self.url, body=body, headers=headers)
        assert (reply.status, reply.data) in ((200, b""), (200, b"{}")), reply.data
        return time.perf_counter() - start

    def measure(self, label, spans, encoding, senders, count, size=BATCH):
        encode, headers = ENCODINGS[encoding]
        bodies = list(map(encode, batches(spans, size, count)))
        start, cpu = time.perf_counter(), sum(self.process.cpu_times()[:2])
        with ThreadPoolExecutor(senders) as pool:
            waits = list(pool.map(lambda body: self.post(body, headers), bodies))
        wall, cpu = time.perf_counter() - start, sum(self.process.cpu_times()[:2]) - cpu
        self.sent += size * count
        print(
            f"{label:10}{encoding:9}{size:4} a batch, {senders} at once:"
            f"{size * count / wall:7,.0f} spans/s,{1e3 * cpu / count:4.0f} CPU-ms a batch, "
            f"acknowledged in {1e3 * statistics.median(waits):.0f} ms "
            f"(at most {1e3 * max(waits):.0f})",
            flush=True,
        )


def time_queries(label, ws, before=lambda: None):
    ws.sql("select count(*) from traces")
    times = []
    for _ in range(5):
        before()
        start = time.perf_counter()
        ws.sql("select name, count(*), avg(duration_ms) from steps group by name")
        times.append(time.perf_counter() - start)
    files = len(ws._store.spans.current().files)
    print(
        f"A query over all steps, {label}: {1e3 * statistics.median(times):.0f} ms, {files} files"
    )


def main(folder, stored, count, commits):
    writer = Writer()
    large = (span for _ in itertools.count() for span in writer.trace())
    simulated = (span for trace in simulate.generate(traces=10**6) for span in trace.spans)
    ws = al.Workspace(folder)
    ws.load(map(request, batches(large, 120, stored // 120)))
    time_queries("loaded from files", ws)
    server = Server(folder)
    try:
        server.measure("warm-up", large, "JSON", 1, 2)
        for senders in (1, 4, 8):
            server.measure("simulated", simulated, "protobuf", senders, count)
        for encoding in ENCODINGS:
            server.measure("2.6 kB", large, encoding, 4, count)
        time_queries("before the small commits", ws)
        server.measure("simulated", simulated, "JSON", 1, commits, size=6)
        time_queries(f"after {commits:,} small commits", ws)
        more, headers = ENCODINGS["JSON"]
        one_more = lambda: server.post(more(next(batches(simulated, 6, 1))), headers)  # noqa: E731
        time_queries("straight after a commit", ws, one_more)
        print(f"The receiver holds {server.process.memory_info().rss / 1e6:.0f} MB.")
    finally:
        server.process.terminate()
        print(server.process.communicate()[0], end="")
    steps = ws.sql("select count(*) from steps").iloc[0, 0]
    assert steps >= stored // 120 * 120 + server.sent, "an acknowledged span is missing"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stored", type=int, default=300_000, help="spans there at the start")
    parser.add_argument("--batches", type=int, default=32, help="for each measurement")
    parser.add_argument("--commits", type=int, default=2000, help="of one small request each")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "workspace"), options.stored, options.batches, options.commits)
