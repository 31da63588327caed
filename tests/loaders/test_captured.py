"""Files from real producers, against what their mock model server really served."""

import json
import os
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import agentlab as al

DATA = Path(os.environ.get("AGENTLAB_DATA", "/nowhere"))
FORMATS = DATA / "formats"
NOT_TRACES = ("expected", "LICENSE", "SOURCE", "logs.")

pytestmark = pytest.mark.skipif(not FORMATS.is_dir(), reason="AGENTLAB_DATA is not set")


def files(pattern):
    found = sorted(FORMATS.glob(pattern))
    return [path for path in found if path.is_file() and not path.name.startswith(NOT_TRACES)]


def name(path):
    return f"{path.parent.name}/{path.name}"


@cache
def load(*paths):
    workspace = al.load(list(paths))
    return workspace.traces().set_index("trace_id"), workspace.steps()


def value(cell):
    return None if pd.isna(cell) else cell


@pytest.mark.parametrize("path", files("*/*"), ids=name)
def test_a_capture_matches_what_was_served(path):
    expected = json.loads((path.parent / "expected.json").read_text(encoding="utf-8"))
    absent = expected["limits_of_this_file"]
    traces, steps = load(path, *path.parent.glob("logs.*"))
    truths = [truth for truth in expected["traces"] if truth["trace_id"] in traces.index]
    assert len(truths) == len(traces)
    assert len(truths) == len(expected["traces"]) or path.name.startswith("one_trace")
    for truth in truths:
        own = steps[steps.trace_id == truth["trace_id"]]
        check_trace(traces.loc[truth["trace_id"]], truth, absent)
        check_model_calls(own[own.kind == "llm"], truth, absent, expected["request_model"])
        check_tools(own, truth, absent)


def check_trace(trace, truth, absent):
    columns = {"user_query": "query", "final_answer": "answer", "session_id": "conversation_id"}
    for key in (*columns, "user_id", "llm_calls", "input_tokens", "output_tokens", "cached_tokens"):
        got = value(trace[columns.get(key, key)])
        if key == "cached_tokens" and not truth[key]:
            assert not got
        elif key not in absent or "log records" in absent[key]:
            assert got == truth[key], (truth["scenario"], key)


def check_model_calls(calls, truth, absent, model):
    for key in ("input_tokens", "output_tokens", "reasoning_tokens"):
        if key not in absent:
            assert list(calls[key]) == [call[key] for call in truth["per_llm_call"]]
    if "response_model" not in absent:
        assert calls.model.str.startswith(model).all()


def check_tools(steps, truth, absent):
    tools = steps[steps.kind == "tool"]
    assert sorted(tools.name) == sorted(truth["tool_names"])
    for call in truth["tool_calls"]:
        words = [str(argument) for argument in call["arguments"].values()]
        (tool,) = (t for t in tools.itertuples() if t.name == call["name"] and words[0] in t.input)
        if "error" in call and "errored_steps" not in absent:
            assert tool.status == "error"
            assert "Traceback" not in tool.error
            assert call["error"] in tool.error or "errored_steps.message" in absent
        elif "result" in call:
            assert tool.status == "ok"
            result = call["result"]
            assert (tool.output if isinstance(result, str) else json.loads(tool.output)) == result
    if "tool_names" not in absent:
        found = {(doc["id"], doc["score"]) for docs in steps.sources.dropna() for doc in docs}
        assert found == {(doc["id"], doc["score"]) for doc in truth["retrieved_documents"]}


@pytest.mark.parametrize("path", files("public/*/*"), ids=name)
def test_a_public_file_loads_whole(path, tmp_path):
    summary = al.Workspace(tmp_path).load(path)
    assert summary.traces > 0
    assert summary.rejected.empty


def test_one_recording_in_four_containers_is_one_recording(tmp_path):
    summary = al.Workspace(tmp_path).load(files("otel-genai-pydantic-ai/*"))
    assert summary.rejected.empty
    assert summary.duplicates == 3 * summary.steps


def test_a_call_recorded_by_a_framework_and_its_client_counts_once():
    traces, _ = load(FORMATS / "public/jaeger/helm_2.json")
    assert traces[["llm_calls", "input_tokens"]].to_numpy().tolist() == [[1, 1822]]


def test_langfuse_buckets_add_up_to_the_providers_figures():
    _, steps = load(FORMATS / "public/langfuse-api-json/langfuse-traces.jsonl")
    call = steps.set_index("step_id").loc["631dcb13e8533ce2"]
    assert (call.input_tokens, call.cached_tokens, call.output_tokens) == (2299, 1280, 571)


@pytest.mark.parametrize(
    ("file", "runs", "failures"),
    [("tau-airline.json", 200, 116), ("tau-retail-failed.json", 29, 29)],
)
def test_benchmark_logs_load_unchanged(file, runs, failures):
    traces, steps = load(DATA / "data" / file)
    assert (len(traces), (traces.outcome == "failure").sum()) == (runs, failures)
    tools = steps[steps.kind == "tool"]
    assert tools.name.notna().all()
    assert (tools.status == "error").equals(tools.output.str.startswith("Error", na=False))
