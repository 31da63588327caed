import pandas as pd
import pytest
from traces import files_with, llm, otlp, run

import agentlab as al
from agentlab.features import textless
from agentlab.loaders import limits
from agentlab.simulate import generate


@pytest.fixture
def strict(tmp_path, tiny_encoder):
    return al.Workspace(tmp_path / "strict", redaction="strict", encoder=tiny_encoder, workers=1)


def test_no_text_reaches_the_folder(strict):
    calls = [("look", {"animal": "zebrafish"}, "Error: the zebrafish escaped")]
    chat = run(
        "my zebrafish is ill", calls, "Poor zebrafish", channel="web", note="a zebrafish died today"
    )
    more = {"agent.decision_basis": "it is a zebrafish", "app.prompt": "zebrafish"}
    sent = [("system", "You treat zebrafish"), ("user", "zebrafish?")]
    spans = [
        llm(1, name="ask about my zebrafish", error="no zebrafish"),
        llm(2, 1, sent=sent, says="zebrafish", more=more),
    ]
    strict.load([chat, otlp(*spans)])
    strict.signals()
    assert not files_with(strict.path, "zebrafish")
    trace = strict.traces().iloc[0]
    assert (trace.path, trace.errors, trace.tags) == ("look", 1, {"channel": "web"})


def test_signals_and_findings_survive(strict, text_ws, monkeypatch):
    monkeypatch.setattr(textless, "_HELD_BYTES", 500_000)
    requests = [trace.request for trace in generate(traces=300)]
    text_ws.load(requests)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "CHUNK_BYTES", 300_000)
        strict.load(requests)
    columns = ["trace_id", "grounding", "coverage", "coherence"]
    pd.testing.assert_frame_equal(strict.signals()[columns], text_ws.signals()[columns])
    decisive = (
        "select trace_id, step_id, code from findings "
        "where decisive and code != 'logic.missing_step' order by all"
    )
    assert len(text_ws.sql(decisive)) > 5
    pd.testing.assert_frame_equal(strict.sql(decisive), text_ws.sql(decisive))
    assert strict.signals().fingerprint.notna().all()
    assert len(strict.patterns()) > 3
    assert strict.load(requests).steps == 0


def test_a_finding_on_a_tool_without_a_span_survives(strict):
    call = {"type": "tool_call", "id": "c1", "name": "update_address", "arguments": {}}
    result = {"type": "tool_call_response", "id": "c1", "response": '{"error": "locked"}'}
    history = [("user", "Move me"), ("assistant", call), ("tool", result)]
    first, second = (
        llm(1, sent=history[:1], says=call, at=(0, 5)),
        llm(2, sent=history, says="Oh.", at=(9, 12)),
    )
    strict.load([otlp(first, second)])
    assert "tool.error_in_result" in set(strict.findings().code)
