"""What is particular to each kind of export, and formats that users register."""

import json
import struct

import pytest
from loaders.exports import FAILED_TOOL, ID, T0, T1, protobuf
from loaders.samples import START, TRACE, chat, jsonl, log, request, say, span
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import agentlab as al
from agentlab import loaders
from agentlab.loaders import limits


@pytest.mark.parametrize("name", FAILED_TOOL)
@pytest.mark.parametrize("wrap", [lambda record: record, lambda record: {"data": [record]}])
def test_a_failed_tool_call_means_the_same_everywhere(loaded, name, wrap):
    row = loaded(wrap(FAILED_TOOL[name])).row
    assert (row["trace_id"], row["step_id"], row["parent_id"]) == (TRACE, ID, None)
    assert (row["kind"], row["name"], row["error"]) == ("tool", "get_order", "no order")
    assert (row["start_time"].timestamp() * 10**9, row["duration_ms"]) == (START, 5)
    assert (json.loads(row["input"]), row["input_tokens"]) == ({"id": "A-1"}, None)


@pytest.mark.parametrize("prefixed", [False, True])
def test_protobuf_equals_json_and_keeps_what_precedes_a_cut(loaded, tmp_path, prefixed):
    record = request(span(chat([say("user", "Hi")], n=1, on=False, part=0.5, many=["a"])))
    data = protobuf(record)
    data = struct.pack(">I", len(data)) * prefixed + data
    (tmp_path / "spans").write_bytes(data * 2 + data[:-9])
    got = loaded(tmp_path / "spans")
    assert got.rows == [loaded(record).row | {"line": None}] * 2
    assert "cut off" in got.rejected[0].reason


def test_protobuf_nested_too_deeply_is_reported_and_not_taken_for_logs(loaded, tmp_path):
    deep = ExportTraceServiceRequest.FromString(data := protobuf(request(span({"a": 1}))))
    attribute = deep.resource_spans[0].scope_spans[0].spans[0].attributes[0]
    for _ in range(40):
        attribute = attribute.value.kvlist_value.values.add(key="k")
    (tmp_path / "spans").write_bytes(deep.SerializeToString() + data)
    got = loaded(tmp_path / "spans")
    assert len(got.rows) == 1
    assert "100 levels" in got.rejected[0].reason


def test_protobuf_log_records_are_told_from_spans(loaded, tmp_path):
    record = log("gen_ai.user.message", {"content": "Hi"})
    (tmp_path / "logs").write_bytes(protobuf(record, ExportLogsServiceRequest))
    assert loaded(tmp_path / "logs").row["query"] == "Hi"


def test_a_spans_log_records_join_across_lines_and_batches(loaded, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 100)
    said = [("system", "Be brief."), ("user", "Old"), ("assistant", "Yes"), ("user", "New")]
    logs = [log(f"gen_ai.{r}.message", {"content": c}, time=n) for n, (r, c) in enumerate(said)]
    reply = log("gen_ai.choice", {"finish_reason": "stop", "message": {"content": "Done."}})
    (tmp_path / "logs").write_bytes(jsonl(*logs, logs[-1], log("app.started", "noise"), reply))
    got = loaded(tmp_path / "logs")
    sent, answered = got.rows
    assert (got.prompt(sent), sent["query"], answered["output"]) == (said, "New", "Done.")
    assert sent["fragment"] != answered["fragment"]


def test_the_halves_of_a_shared_zipkin_span_are_two_steps(loaded):
    client = FAILED_TOOL["zipkin"]
    got = loaded([client, client | {"shared": True, "localEndpoint": {"serviceName": "shop"}}])
    assert len(set(got.column("step_id"))) == 2
    assert got.column("parent_id") == [None, ID]


def test_a_langsmith_patch_ends_its_post():
    ids = {"id": "r1", "dotted_order": "20260301T100000000000Zr1"}
    post = ids | {"run_type": "llm", "start_time": T0, "inputs": {"messages": [say("user", "Hi")]}}
    outputs = {"choices": [{"message": say("assistant", "Hello")}], "usage": {"prompt_tokens": 4}}
    patch = ids | {"end_time": T1, "outputs": outputs, "error": "late"}
    (step,) = al.load([{"post": [post]}, {"patch": [patch]}]).steps().itertuples()
    assert (step.input, step.output, step.input_tokens) == ("Hi", "Hello", 4)
    assert (step.kind, step.status, step.duration_ms) == ("llm", "error", 5)


def test_a_langfuse_trace_describes_its_observations():
    scores = [{"name": "success", "value": 0}, {"name": "toxicity", "value": 0.9}]
    trace = {"id": TRACE, "sessionId": "s", "input": '"\\"Where is it?\\""', "scores": scores}
    listed = {"observations": [FAILED_TOOL["langfuse"]]}
    workspace = al.load({"trace": trace | {"metadata": '{"plan": "pro"}'} | listed} | listed)
    (row,) = workspace.traces().itertuples()
    assert (row.conversation_id, row.query, row.outcome) == ("s", "Where is it?", "failure")
    assert (row.tool_calls, row.tags) == (1, {"plan": "pro"})


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(loaders, "_dialects", {})
    monkeypatch.setattr(loaders, "_containers", {})


def test_a_registered_format_is_read_in_workers_too(loaded, registry, monkeypatch):
    def spans(job):
        yield from (loaders.Span(job["job"], op["n"], start=T0, attributes=op) for op in job["ops"])

    loaders.register_container(loaders.Container("acme", lambda record: "job" in record, spans))
    loaders.register_dialect(loaders.Dialect("acme", {"kind": "op", "model": "m"}, {"Ask": "llm"}))
    monkeypatch.setattr(limits, "PARALLEL_BYTES", 0)
    got = loaded({"job": "j", "ops": [{"n": 1}, {"n": "2", "op": "ASK", "m": "big"}]}, workers=2)
    assert (got.column("kind"), got.column("model")) == (["llm"], ["big"])
    assert [item.reason for item in got.rejected] == ["a value has the wrong type"]


def test_a_dialect_with_an_unknown_field_is_refused():
    with pytest.raises(al.AgentlabError, match="no field 'modle'; use model"):
        loaders.Dialect("acme", {"modle": "m"})
