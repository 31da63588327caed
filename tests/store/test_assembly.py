import json
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from traces import agent, llm, otlp, run, span, tool

import agentlab as al
from agentlab.store.tree import Forest


def only_trace(*spans):
    ws = al.load([otlp(*spans)])
    (trace,) = ws.traces().to_dict("records")
    steps = ws.steps()
    assert steps.input_tokens.sum() == (trace["input_tokens"] or 0)
    return trace, steps


def numbers(steps):
    return [int(step, 16) for step in steps.step_id]


def test_usage_that_a_parent_and_a_grandparent_repeat_counts_once():
    trace, _ = only_trace(
        agent(1, tokens=(30, 3)),
        agent(2, 1, tokens=(30, 3)),
        llm(3, 2, tokens=(10, 1), at=(0, 10)),
        llm(4, 2, tokens=(20, 2), at=(20, 30)),
    )
    assert (trace["input_tokens"], trace["output_tokens"], trace["llm_calls"]) == (30, 3, 2)


def test_a_running_total_on_each_turn_is_not_added_up():
    turns = [
        otlp(agent(1, trace=n, tokens=(10 * n, n)), llm(2, 1, trace=n, tokens=(10, 1)))
        for n in (1, 2, 3)
    ]
    assert al.load(turns).traces().input_tokens.tolist() == [10, 10, 10]


def test_the_outermost_total_counts_when_no_call_has_usage():
    trace, _ = only_trace(agent(1, tokens=(30, 3)), agent(2, 1, tokens=(20, 2)), llm(3, 2))
    assert trace["input_tokens"] == 30


def test_missing_usage_is_unknown():
    trace, _ = only_trace(agent(1), llm(2, 1))
    assert pd.isna(trace["input_tokens"])
    assert pd.isna(trace["cost"])


@pytest.mark.parametrize(("outer", "inner"), [((10, 1), (10, 1)), ((10, 1), None), (None, (10, 1))])
def test_a_call_inside_its_wrapper_counts_once(outer, inner):
    trace, steps = only_trace(llm(1, tokens=outer), llm(2, 1, tokens=inner, at=(5, 90)))
    assert (trace["llm_calls"], trace["input_tokens"]) == (1, 10)
    assert len(steps) == 2


@pytest.mark.parametrize(
    ("ids", "second"), [(("r1", "r1"), (10, 1)), (("r1", None), (10, 1)), ((None, None), None)]
)
def test_a_call_recorded_on_two_branches_counts_once(ids, second):
    first, other = ({"gen_ai.response.id": value} for value in ids)
    trace, _ = only_trace(
        agent(1),
        span(2, 1),
        llm(3, 2, name="Framework", tokens=(10, 1), at=(10, 50), more=first, says="Hello"),
        llm(4, 1, name="Client", tokens=second, at=(12, 49), more=other, says="Hello"),
    )
    assert (trace["llm_calls"], trace["input_tokens"], trace["answer"]) == (1, 10, "Hello")


def test_parallel_calls_with_equal_usage_all_count():
    calls = [llm(n, 1, tokens=(10, 1), at=(n, 60 - n)) for n in (2, 3, 4)]
    trace, _ = only_trace(agent(1), *calls)
    assert (trace["llm_calls"], trace["input_tokens"]) == (3, 30)


def test_parallel_calls_recorded_twice_count_once_each():
    seen = [llm(n, 1, name="Framework", tokens=(10, 1), at=(n, 60 + n)) for n in (2, 3)]
    again = [llm(n + 5, 1, name="Client", tokens=(10, 1), at=(n + 3, 55 + n)) for n in (2, 3)]
    assert only_trace(agent(1), *seen, *again)[0]["llm_calls"] == 2


def test_a_model_call_inside_a_tool_counts_but_is_not_the_answer():
    trace, _ = only_trace(
        agent(1),
        llm(2, 1, tokens=(10, 1), at=(0, 10), sent=[("user", "Sum it up")], says="One moment"),
        tool(3, 1, "summarise", at=(10, 50)),
        llm(4, 3, tokens=(5, 1), at=(20, 30), sent=[("user", "Inner prompt")], says="Inner"),
    )
    assert (trace["query"], trace["answer"], trace["input_tokens"]) == (
        "Sum it up",
        "One moment",
        15,
    )


def test_a_tool_wrapped_twice_and_its_retrieval_are_one_call():
    retrieval = span(4, 3, at=(3, 8), attributes={"gen_ai.operation.name": "retrieval"})
    trace, _ = only_trace(agent(1), tool(2, 1, "find"), tool(3, 2, "find", at=(1, 9)), retrieval)
    assert (trace["path"], trace["tool_calls"]) == ("find", 1)


def test_the_deepest_error_is_the_cause():
    trace, steps = only_trace(
        agent(1, error="boom"), span(2, 1, error="boom"), tool(3, 2, "pay", error="boom")
    )
    assert trace["errors"] == 1
    assert steps.inherited.tolist() == [True, True, False]


def test_a_lost_middle_span_and_no_root_lose_nothing():
    trace, steps = only_trace(
        llm(3, 2, tokens=(10, 1), at=(0, 10), sent=[("user", "Hi")]),
        tool(4, 9, "pay", at=(10, 20)),
        llm(5, 2, tokens=(20, 1), at=(20, 30), says="Paid"),
    )
    assert numbers(steps) == [3, 4, 5]
    assert (trace["query"], trace["answer"], trace["duration_ms"]) == ("Hi", "Paid", 30)


def test_a_child_that_starts_early_still_follows_its_parent():
    assert numbers(only_trace(tool(2, 1, "pay", at=(0, 20)), agent(1, at=(5, 30)))[1]) == [1, 2]


def test_steps_with_equal_times_follow_the_dialogue():
    call = {"type": "tool_call", "id": "c1", "name": "pay", "arguments": {}}
    result = {"type": "tool_call_response", "id": "c1", "response": "paid"}
    history = [("user", "Pay"), ("assistant", call), ("tool", result)]
    trace, steps = only_trace(
        llm(4, 1, at=(0, 0), sent=history, says="Paid"),
        tool(3, 1, "pay", call="c1", at=(0, 0)),
        llm(2, 1, at=(0, 0), sent=history[:1], says=call),
        agent(1, at=(0, 0)),
    )
    assert numbers(steps) == [1, 2, 3, 4]
    assert trace["answer"] == "Paid"


def test_tools_without_spans_are_read_from_the_messages():
    call = {"type": "tool_call", "id": "c1", "name": "pay", "arguments": {"sum": 3}}
    result = {"type": "tool_call_response", "id": "c1", "response": "Error: no funds"}
    history = [("user", "Pay"), ("assistant", call), ("tool", result)]
    trace, steps = only_trace(
        llm(1, at=(0, 10), sent=history[:1], says=call), llm(2, at=(20, 30), sent=history)
    )
    assert steps.kind.tolist() == ["llm", "tool", "llm"]
    assert (trace["path"], steps.status[1], steps.output[1]) == ("pay", "error", "Error: no funds")


def test_parent_cycles_keep_every_step():
    _, steps = only_trace(span(1, 2), span(2, 3), span(3, 1), span(4, 4), llm(5, 1))
    assert sorted(numbers(steps)) == [1, 2, 3, 4, 5]
    assert steps.position.tolist() == [0, 1, 2, 3, 4]


def test_ten_thousand_nested_steps():
    spans = [span(n, n - 1, at=(n, 30_000 - n)) for n in range(1, 10_001)]
    _, steps = only_trace(*reversed(spans))
    assert steps.depth.tolist() == list(range(10_000))


def test_a_request_is_every_distinct_user_message():
    dialogue = run("Cancel it")
    for text in ("Order 12", "Cancel it", "Yes"):
        dialogue["messages"] += run(text, answer=f"Noted: {text}")["messages"]
    trace = al.load([dialogue]).traces().iloc[0]
    assert (trace.request, trace.answer) == ("Cancel it\nOrder 12\nYes", "Noted: Yes")


def test_spans_in_any_order_over_many_loads_give_the_same_traces(ws):
    from agentlab.simulate import generate

    requests = [trace.request for trace in generate(traces=40)]
    ws = al.Workspace(ws.path, redaction="off")
    pieces = [
        {"resourceSpans": [resource | {"scopeSpans": [scope | {"spans": [one]}]}]}
        for request in requests
        for resource in request["resourceSpans"]
        for scope in resource["scopeSpans"]
        for one in scope["spans"]
    ]
    random.Random(0).shuffle(pieces)
    added = 0
    for part in range(4):
        added += ws.load(pieces[part::4]).traces
        assert len(ws) == added
    at_once = al.load(requests, redaction="off")
    steps = "select * replace (len(prompt) as prompt) from steps order by trace_id, position"
    for query in ("from traces order by trace_id", steps):
        pd.testing.assert_frame_equal(ws.sql(query), at_once.sql(query))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-1, 29), min_size=30, max_size=30))
def test_any_parent_links_make_a_forest(parents):
    forest = Forest(np.array(parents))
    marked = np.arange(30) % 3 == 0
    for row in range(30):
        above = []
        while (up := forest.parent[above[-1] if above else row]) >= 0:
            above.append(up)
            assert len(above) < 30
        assert forest.depth()[row] == len(above)
        assert forest.nearest(marked)[row] == next((up for up in above if marked[up]), -1)
        assert forest.highest(np.arange(30))[row] == max([row, *above])


ASKED = {"sent": [("user", "Hi")], "says": "Hello"}


@pytest.mark.parametrize("parent", [1, 2], ids=["beside", "inside"])
@pytest.mark.parametrize("outer", [(10, 2), None])
def test_a_clients_bare_record_gives_its_usage_to_the_record_with_messages(parent, outer):
    same = {"gen_ai.response.id": "r1"}
    _, steps = only_trace(
        agent(1),
        llm(2, 1, name="Framework", tokens=outer, at=(10, 50), more=same, **ASKED),
        llm(3, parent, name="Client", tokens=(10, 1), at=(12, 49), more=same),
    )
    calls = steps[steps.kind == "llm"]
    assert calls[["output", "output_tokens"]].to_numpy().tolist() == [["Hello", 1]]


def test_a_call_recorded_three_times_counts_once():
    trace, _ = only_trace(
        agent(1),
        llm(2, 1, name="Framework", tokens=(10, 1), at=(10, 50), **ASKED),
        llm(3, 1, name="Instrumentor", tokens=(10, 1), at=(11, 49), **ASKED),
        llm(4, 3, name="Client", tokens=(10, 1), at=(12, 48), **ASKED),
    )
    assert (trace["llm_calls"], trace["input_tokens"]) == (1, 10)


def test_bare_calls_in_one_wrapper_each_count():
    inner = [llm(n, 1, tokens=(10, 1), at=(10 * n, 10 * n + 5)) for n in (2, 3)]
    trace, _ = only_trace(llm(1, tokens=(20, 2), **ASKED), *inner)
    assert (trace["llm_calls"], trace["input_tokens"]) == (2, 20)


@pytest.mark.parametrize(("error", "answer"), [(None, "Let me see"), ("boom", None)])
def test_words_beside_a_tool_call_are_no_answer_once_the_run_breaks_off(error, answer):
    parts = [{"type": "text", "content": "Let me see"}, {"type": "tool_call", "name": "pay"}]
    reply = {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}
    trace, _ = only_trace(agent(1, error=error), llm(2, 1, more=reply), tool(3, 1, "pay"))
    assert (None if pd.isna(trace["answer"]) else trace["answer"]) == answer


def test_a_second_record_that_missed_the_streamed_reply_is_the_same_call():
    trace, _ = only_trace(
        agent(1),
        llm(2, 1, name="Framework", at=(10, 50), **ASKED),
        llm(3, 1, name="Instrumentor", at=(11, 40), sent=ASKED["sent"]),
        llm(4, 3, name="Client", tokens=(10, 1), at=(12, 48)),
    )
    assert (trace["llm_calls"], trace["input_tokens"], trace["answer"]) == (1, 10, "Hello")
