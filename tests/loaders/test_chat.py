import json
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from loaders.exports import ANTHROPIC, GEMINI, LOGGED_CALL, OPENAI, RESPONSES
from loaders.samples import call, jsonl, run, say

from agentlab.loaders import limits


@pytest.mark.parametrize("record", [OPENAI, ANTHROPIC, RESPONSES, LOGGED_CALL, GEMINI])
def test_every_shape_gives_the_same_steps(loaded, record):
    got = loaded(record)
    user, asking, lookup, answering = got.rows
    assert got.column("kind") == ["user", "llm", "tool", "llm"]
    assert got.column("ordinal") == [0, 1, 2, 3]
    assert (user["input"], answering["output"]) == ("Where is A-1?", "It shipped.")
    assert (asking["output"], asking["reason"]) == (None, "Look.")
    assert (lookup["name"], lookup["output"], lookup["status"]) == ("get_order", "shipped", "ok")
    assert json.loads(lookup["input"]) == {"id": "A-1"}
    assert got.prompt(answering) == [("system", "Be brief.")]
    assert user["tags"] is None


def tools_of(got):
    return [(r["name"], r["status"], r["output"]) for r in got.rows if r["kind"] == "tool"]


def test_results_find_their_calls_by_id_then_name_then_order(loaded):
    messages = [
        say("assistant", None, tool_calls=[call("a", "1"), call("b", "2"), call("lost", "3")]),
        say("tool", "for b", tool_call_id="2"),
        say("tool", "for a", tool_call_id="1"),
        say("assistant", None, tool_calls=[call("again", "3")]),
        say("tool", "for again", tool_call_id="3"),
        say("assistant", None, tool_calls=[call("x"), call("y"), call("z")]),
        say("tool", "for y", name="y"),
        say("tool", "for x"),
    ]
    got = loaded({"messages": messages})
    assert tools_of(got) == [
        *[("a", "ok", "for a"), ("b", "ok", "for b"), ("lost", "skipped", None)],
        *[("again", "ok", "for again"), ("x", "ok", "for x"), ("y", "ok", "for y")],
        ("z", "skipped", None),
    ]
    assert [r["message_index"] for r in got.rows if r["kind"] == "tool"] == [0, 0, 0, 3, 5, 5, 5]
    assert len(set(got.column("step_id"))) == len(got.rows)


@pytest.mark.parametrize(
    ("result", "error"),
    [
        (say("tool", "", error="timeout"), "timeout"),
        (say("tool", "no such order", is_error=True), "no such order"),
        (say("tool", "Error: no such order"), "Error: no such order"),
        (say("tool", "KeyError: 'x'"), "KeyError: 'x'"),
        (say("tool", "Error codes are listed in the manual."), None),
        (say("tool", "fine", error=None), None),
    ],
)
def test_a_tool_fails_when_its_result_says_so(loaded, result, error):
    step = loaded({"messages": [say("assistant", None, tool_calls=[call("f")]), result]}).rows[-1]
    assert (step["status"], step["error"]) == ("error" if error else "ok", error)


def test_speakers_of_a_multi_agent_log_are_model_calls(loaded):
    history = [say("human", "Plan a trip."), say("Planner", "Ask the booker."), say("Booker", "Ok")]
    got = loaded({"history": history})
    assert got.column("kind") == ["user", "llm", "llm"]
    assert got.column("name") == [None, "Planner", "Booker"]


def test_an_agent_shown_as_user_in_a_group_chat_stays_an_agent(loaded):
    turns = [("user", "Ann"), ("assistant", "Coder"), ("user", "Coder"), ("user", "Ann")]
    got = loaded({"messages": [say(role, "text", name=name) for role, name in turns]})
    assert got.column("kind") == ["user", "llm", "llm", "user"]


def test_a_runs_fields_go_to_columns_and_tags_and_gold_answers_nowhere(loaded):
    fields = {"id": 7, "timestamp": "2026-03-01T11:00:00+01:00", "Reward": 0.5, "success": True}
    fields |= {"sessionId": "s1", "version": "v2", "channel": "web", "trial": 2, "system": "crm"}
    fields |= {"input_tokens": 90, "cost": 0.25, "model": "m", "duration_ms": 40}
    got = loaded(
        run(info={"gold": "SECRET"}, metadata={"gold": "SECRET", "user_id": "u"}, **fields)
    )
    head, reply = got.rows
    assert head["start_time"] == datetime(2026, 3, 1, 10, tzinfo=UTC)
    assert (head["trace_id"], head["outcome"], head["duration_ms"]) == ("7", "partial", 40)
    assert (head["conversation_id"], head["user_id"], head["version"]) == ("s1", "u", "v2")
    assert head["tags"] == {"channel": "web", "trial": "2", "system": "crm"}
    assert got.column("input_tokens") == [None, 90]
    assert (reply["cost"], reply["model"], reply["output_tokens"]) == (0.25, "m", None)
    assert "SECRET" not in str(got)


def test_an_outcome_that_is_not_understood_is_reported_and_the_run_kept(loaded):
    got = loaded(run(outcome="escalated to ann@example.com"))
    assert got.column("outcome") == got.column("tags") == [None, None]
    (rejected,) = got.rejected
    assert "outcome" in rejected.reason
    assert "ann@" not in rejected.reason


def test_a_name_that_only_sometimes_means_an_outcome_stays_a_tag(loaded):
    head = loaded(run(label="billing", resolved="2026-03-02", result="failed")).rows[0]
    assert (head["outcome"], head["tags"]) == (
        "failure",
        {"label": "billing", "resolved": "2026-03-02"},
    )


def test_an_id_made_from_content_ignores_outcome_nested_fields_and_key(loaded):
    first = loaded(run(reward=1, channel="web", trial=1)).rows[0]
    relabelled = loaded(run(trial=1, channel="web", reward=0, info={"a": 1}), key=b"other").rows[0]
    assert first["trace_id"] == relabelled["trace_id"]
    assert first["digest"] != relabelled["digest"]
    for other in (run(channel="web", trial=2), run("Hello", channel="web", trial=1)):
        assert loaded(other).rows[0]["trace_id"] != first["trace_id"]


def test_identical_runs_are_numbered_whatever_the_batches(loaded, tmp_path, monkeypatch):
    path = tmp_path / "runs"
    path.write_bytes(jsonl(*[run(), run("Other")] * 4))
    whole = loaded(path)
    monkeypatch.setattr(limits, "CHUNK_BYTES", 300)
    assert loaded(path).rows == whole.rows
    assert len(set(whole.column("trace_id"))) == 8


def test_python_values_load_as_their_json_would(loaded):
    fields = {"timestamp": pd.Timestamp("2026-03-01 10:00"), "trial": np.int64(3), "gap": pd.NA}
    head = loaded(iter([run("half \ud83d pair", reward=np.float32(1), **fields)])).rows[0]
    assert (head["input"], head["outcome"]) == ("half \ufffd pair", "success")
    assert (head["tags"], head["start_time"].hour) == ({"trial": "3"}, 10)


def test_flat_steps_load_from_json(loaded):
    step = {"trace_id": "t", "step_id": 2, "kind": "Tool", "error": "boom", "input": {"a": 1}}
    row = loaded(step | {"input_tokens": "3", "region": "eu", "tags": {"plan": "pro"}}).row
    assert (row["step_id"], row["kind"], row["status"]) == ("2", "tool", "error")
    assert (row["input"], row["input_tokens"]) == ('{"a":1}', 3)
    assert (row["attributes"], row["tags"]) == ({"region": "eu"}, {"plan": "pro"})


ASK = '{"name": "get_order", "arguments": {"id": "A-1"}}'
HABITS = {
    "sharegpt": [
        {"from": "human", "value": "Where?"},
        {"from": "function_call", "value": ASK},
        {"from": "observation", "value": "shipped"},
        {"from": "gpt", "value": "Sent."},
    ],
    "tags": [
        say("user", "Where?"),
        say("assistant", f"<think>Look.</think>\n<tool_call>\n{ASK}\n</tool_call>"),
        say("user", "<tool_response>\nshipped\n</tool_response>"),
        say("assistant", "<think>Done.</think>Sent."),
    ],
    "commands": [
        say("user", "Where?"),
        say("assistant", "Look.", thought="Look.", action="get_order A-1"),
        say("user", "shipped"),
        say("assistant", "Sent."),
    ],
    "events": [
        {"source": "user", "content": "Where?", "type": "TextMessage"},
        {"source": "bot", "content": [json.loads(ASK)], "type": "ToolCallRequestEvent"},
        {"source": "bot", "content": [{"content": "shipped"}], "type": "ToolCallExecutionEvent"},
        {"source": "bot", "content": "Sent.", "type": "TextMessage"},
    ],
    "unsummarised reasoning": [
        say("user", "Where?"),
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "1", **json.loads(ASK)},
        {"type": "function_call_output", "call_id": "1", "output": "shipped"},
        {"type": "reasoning", "summary": []},
        say("assistant", "Sent."),
    ],
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_tool_call_is_found_however_a_log_writes_it(loaded, habit):
    got = loaded({"messages": HABITS[habit]})
    assert got.column("kind") == ["user", "llm", "tool", "llm"]
    assert tools_of(got) == [("get_order", "ok", "shipped")]
    assert "A-1" in got.rows[2]["input"]
    assert got.rows[3]["output"] == "Sent."


def test_a_reply_logged_block_by_block_is_one_call_with_its_usage_once(loaded):
    blocks = [{"type": "text", "text": "Look."}, {"type": "tool_use", "id": "t", "name": "ls"}]
    usage = {"input_tokens": 5, "output_tokens": 2}
    lines = [{"message": say("assistant", [block], id="m1", usage=usage)} for block in blocks]
    got = loaded({"messages": lines})
    assert (got.column("kind"), got.column("input_tokens")) == (["llm", "tool"], [5, None])


def test_a_result_may_name_its_call_in_a_list(loaded):
    asked = say("assistant", None, tool_calls=[call("a", "1"), call("b", "2")])
    got = loaded({"messages": [asked, say("tool", "for b", tool_call_ids=["2"])]})
    assert tools_of(got) == [("a", "skipped", None), ("b", "ok", "for b")]


def test_messages_of_an_unknown_shape_are_not_all_taken_for_the_users(loaded):
    got = loaded([run(), {"messages": [{"by": "me", "body": "Hi"}, {"by": "it", "body": "Yes"}]}])
    assert len(got.rows) == 2
    assert "role" in got.rejected[0].reason


def test_metadata_gives_tags_but_no_gold_answers(loaded):
    gold = {"expectedOutput": "42", "ground_truth": "42", "judge_score": 0.2, "notes": "x" * 300}
    head = loaded(run(metadata={"channel": "web", "label": "pass", "correct": "B", **gold})).rows[0]
    assert (head["tags"], head["outcome"]) == ({"channel": "web"}, "success")


def test_a_tool_that_the_provider_runs_has_its_call_and_result_in_one_item(loaded):
    search = {"type": "mcp_call", "id": "c", "name": "find", "arguments": "{}", "output": "Found"}
    got = loaded({"input": "Look it up", "output": [search, say("assistant", "Here.")]})
    assert tools_of(got) == [("find", "ok", "Found")]
    assert (got.rows[0]["input"], got.rows[-1]["output"]) == ("Look it up", "Here.")


def test_a_late_result_finds_the_call_of_an_earlier_reply(loaded):
    asked = [say("assistant", None, tool_calls=[call(name, name)]) for name in ("slow", "quick")]
    got = loaded({"messages": [*asked, say("tool", "at last", tool_call_id="slow")]})
    assert tools_of(got) == [("slow", "ok", "at last"), ("quick", "skipped", None)]


def test_a_messages_own_time_counts_only_with_a_date(loaded):
    messages = [say("user", "Hi", timestamp=time) for time in ("2026-03-01T10:00:00Z", "10:05")]
    times = loaded({"messages": messages}).column("start_time")
    assert times == [datetime(2026, 3, 1, 10, tzinfo=UTC), None]


@pytest.mark.parametrize(("name", "fields"), [("question", None), ("said", {"query": "said"})])
def test_a_flat_record_is_read_as_a_row_of_a_table(loaded, name, fields):
    got = loaded({name: "Hi", "answer": "Hello"}, fields=fields)
    assert (got.column("input"), got.column("output")) == (["Hi", None], [None, "Hello"])
