"""One span to one step, with the faults that users have reported in other tools."""

import base64
import json
import random

import pytest
from loaders.samples import call, chat, request, say, span, tool

HISTORY = [
    say("system", "Be brief."),
    say("user", "First question"),
    say("assistant", "First answer"),
    say("user", "Second question"),
]
USAGE = "gen_ai.usage."


@pytest.fixture
def step(loaded):
    return lambda *args, **more: loaded(request(span(*args, **more))).row


def test_a_model_call_shows_what_is_new_and_keeps_the_whole_prompt_apart(loaded):
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
    got = loaded(request(span(chat(HISTORY, **{"gen_ai.tool.definitions": json.dumps(tools)}))))
    row = got.row
    assert (row["query"], row["input"], row["output"]) == (*["Second question"] * 2, "Done.")
    (role, definitions), *history = got.prompt(row)
    assert (role, history) == ("tools", [(m["role"], m["content"]) for m in HISTORY])
    assert json.loads(definitions) == [
        {"name": "f", "description": None, "parameters": {"type": "object"}}
    ]
    assert row["attributes"] is None


def test_a_tool_result_under_the_role_of_user_is_no_query(step):
    result = {"role": "user", "parts": [{"type": "tool_call_response", "id": "c", "result": "ok"}]}
    row = step(chat([*HISTORY, say("assistant", None, tool_calls=[call("f", "c")]), result]))
    assert (row["query"], row["input"]) == (None, "ok")


def test_a_long_conversation_costs_linear_space(loaded):
    def size(turns):
        said = [say(("user", "assistant")[n % 2], f"{n:04} " * 100) for n in range(2 * turns)]
        spans = []
        for turn in range(1, turns + 1):
            thread = json.dumps({"messages": said[: 2 * turn]})
            copies = {"input.value": thread, "output.value": thread}
            copies |= {"pydantic_ai.all_messages": thread}
            spans.append(span(copies | {"openinference.span.kind": "CHAIN"}, number=2 * turn))
            attributes = chat(said[: 2 * turn - 1], **{"input.value": thread})
            spans.append(span(attributes, number=2 * turn + 1))
        got = loaded(request(*spans))
        return len(str([{**row, "prompt": None} for row in got.rows])) + len(str(got.messages))

    assert size(40) < 2.1 * size(20)


def test_message_ids_depend_on_the_key(loaded):
    record = request(span(chat(HISTORY)))
    assert loaded(record, key=b"a").messages.keys().isdisjoint(loaded(record, key=b"b").messages)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, (None, None, None)),
        ({"input_tokens": -1, "output_tokens": "n/a"}, (None, None, None)),
        ({"input_tokens": 100, "prompt_tokens": 100, "output_tokens": "7"}, (100, 7, None)),
        ({"input_tokens": 100, "cache_read.input_tokens": 80}, (100, None, 80)),
        ({"input_tokens": 5, "cache_read_input_tokens": 80}, (85, None, 80)),
        ({"input_tokens": 5, "cache_creation_input_tokens": 20}, (25, None, None)),
        (
            {"input_tokens": 90, "cache_read_input_tokens": 80, "total_tokens": 170},
            (170, None, 80),
        ),
        ({"output_tokens": 50, "reasoning_tokens": 30, "total_tokens": 50}, (None, 50, None)),
        ({"output_tokens": 10, "reasoning_tokens": 30}, (None, 40, None)),
    ],
)
def test_cached_and_reasoning_tokens_count_exactly_once(step, attributes, expected):
    row = step(chat([], **{USAGE + name: value for name, value in attributes.items()}))
    assert (row["input_tokens"], row["output_tokens"], row["cached_tokens"]) == expected


@pytest.mark.parametrize(
    "usage",
    [
        {
            "prompt_tokens": 170,
            "completion_tokens": 9,
            "prompt_tokens_details": {"cached_tokens": 80},
        },
        {"input_tokens": 90, "output_tokens": 9, "cache_read_input_tokens": 80},
        {
            "input_tokens": 170,
            "output_tokens": 9,
            "cache_read_input_tokens": 80,
            "total_tokens": 179,
        },
        {"input": 90, "input_cached_tokens": 80, "output": 5, "output_reasoning": 4, "total": 999},
        {"input": 90, "input_cache_read": 80, "output": 9, "reasoning_tokens": 4},
    ],
    ids=["openai", "anthropic", "mlflow", "buckets", "reasoning-inside-output"],
)
def test_a_usage_object_means_the_same_in_every_style(step, usage):
    row = step({"agentlab.kind": "llm", "langfuse.observation.usage_details": json.dumps(usage)})
    assert (row["input_tokens"], row["output_tokens"], row["cached_tokens"]) == (170, 9, 80)


def test_running_totals_on_stream_chunks_are_not_summed(step):
    chunks = [("llm.content.completion.chunk", {USAGE + "output_tokens": n}) for n in (1, 2, 3)]
    assert step(chat([], **{USAGE + "output_tokens": 3}), events=chunks)["output_tokens"] == 3


def test_streamed_responses_do_not_share_a_placeholder_id(step):
    response = {"id": "__fake_id__", "object": "response", "model": "m", "output": [HISTORY[2]]}
    row = step({"agentlab.kind": "llm", "output.value": json.dumps([response])})
    assert (row["response_id"], row["model"], row["output"]) == (None, "m", "First answer")


def test_a_structured_answer_is_not_mistaken_for_a_response(step):
    answer = '{"model":"Pixel 9","text":"in stock"}'
    row = step({"agentlab.kind": "llm", "llm.model_name": "m", "output.value": answer})
    assert (row["model"], row["output"]) == ("m", answer)


def test_logprobs_become_the_token_stream(step):
    logprobs = {"content": [{"token": "Hi", "logprob": -0.5}]}
    choice = {"message": say("assistant", "Hi"), "logprobs": logprobs, "finish_reason": "length"}
    row = step({"agentlab.kind": "llm", "output.value": json.dumps({"choices": [choice]})})
    assert (row["token_stream"], row["finish_reason"]) == (logprobs["content"], "length")


def test_indexed_messages_sort_as_numbers_and_survive_the_attribute_limit(loaded):
    attributes = {"gen_ai.prompt.8.content": "its role was evicted"}
    for n in (11, 9, 10):
        attributes[f"gen_ai.prompt.{n}.role"] = "assistant" if n == 10 else "user"
        attributes[f"gen_ai.prompt.{n}.content"] = f"message {n}"
    row = loaded(
        request(span(attributes | {USAGE + "prompt_tokens": 9}, droppedAttributesCount=40))
    ).row
    assert (row["kind"], row["query"], len(row["prompt"])) == ("llm", "message 11", 4)
    assert row["attributes"] == {"otel.dropped_attributes": "40"}


def test_messages_cut_off_by_a_length_limit_are_kept_but_are_no_query(step):
    cut = json.dumps(HISTORY)[:70]
    row = step(chat([]) | {"gen_ai.input.messages": cut, USAGE + "input_tokens": 9})
    assert (row["query"], row["input"], row["input_tokens"]) == (None, cut, 9)


def test_content_of_an_odd_shape_does_not_cost_the_step(step):
    row = step(chat([{"role": ["user"], "content": "odd"}], **{USAGE + "input_tokens": 9}))
    assert row["input_tokens"] == 9
    assert "odd" in row["input"]


TRACEBACK = 'Traceback (most recent call last):\n  File "app.py"\nValueError: no order'


@pytest.mark.parametrize(
    "more",
    [
        {"status": {"code": 2, "message": "ValueError('no order')" + TRACEBACK}},
        {"status": {"code": "STATUS_CODE_ERROR", "message": TRACEBACK}},
        {"status": {"code": "2", "message": "ValueError: no order"}},
        {
            "events": [
                ("exception", {"exception.type": "a.ValueError", "exception.message": "no order"})
            ]
        },
    ],
)
def test_an_error_is_one_line(step, more):
    row = step(tool(""), **more)
    assert (row["status"], row["error"]) == ("error", "ValueError: no order")


def test_a_handled_exception_is_kept_but_is_no_failure(step):
    row = step(
        tool("ok"), events=[("exception", {"exception.message": "retry"})], status={"code": 1}
    )
    assert row["status"] == "ok"
    assert "retry" in row["attributes"]["otel.events"]


@pytest.mark.parametrize(
    "more",
    [
        {"events": [("exception", {"exception.type": "langgraph.errors.GraphInterrupt"})]},
        {"status": {"code": 2, "message": "GraphInterrupt((Interrupt(value='Approve?'),))"}},
        {"status": {"code": 2, "message": "(Interrupt(value='Approve?', id='1'),)"}},
    ],
)
def test_a_pause_for_human_input_is_no_failure(step, more):
    row = step(**{"status": {"code": 2}} | more)
    assert (row["status"], row["error"]) == ("ok", None)
    assert "Interrupt" in row["attributes"]["otel.interrupt"]


@pytest.mark.parametrize(
    "result",
    [
        "shipped",
        '"shipped"',
        json.dumps({"type": "tool", "data": {"content": "shipped", "tool_call_id": "c"}}),
        json.dumps({"content": [{"type": "text", "text": "shipped"}], "isError": False}),
    ],
)
def test_a_tools_result_is_bare(step, result):
    assert step(tool(result))["output"] == "shipped"


def test_a_search_that_found_nothing_differs_from_one_not_recorded(step):
    search = {"gen_ai.operation.name": "retrieval"}
    assert step(search | {"gen_ai.retrieval.documents": "[]"})["sources"] == []
    assert step(search)["sources"] is None


@pytest.mark.parametrize(
    ("given", "query"),
    [
        ("Where is it?", "Where is it?"),
        ({"args": ["Where is it?"], "kwargs": {"debug": True}}, "Where is it?"),
        ({"args": [], "kwargs": {"user": "u1", "question": "Where is it?"}}, "Where is it?"),
        ({"messages": HISTORY}, "Second question"),
        ({"args": ["u1", "Where is it?"], "kwargs": {}}, None),
        ({"ticket": 5}, None),
        ("ticket-001", None),
    ],
)
def test_a_root_gives_a_query_only_when_it_shows_one(step, given, query):
    assert step({"input.value": json.dumps(given)})["query"] == query


@pytest.mark.parametrize(
    ("made", "answer"),
    [
        ({"messages": HISTORY[:3]}, "First answer"),
        ({"messages": HISTORY}, None),
        ({"action": "refund", "customer_reply": "Refunded."}, "Refunded."),
        ("<generator object run at 0x7f01>", None),
    ],
)
def test_a_root_gives_an_answer_only_when_it_shows_this_turns(step, made, answer):
    assert step({"output.value": json.dumps(made)})["answer"] == answer


def test_an_inner_chain_does_not_speak_for_the_trace(step):
    attributes = {"input.value": "load profile", "output.value": "end", "channel": "web"}
    row = step(attributes, parent=9)
    assert (row["query"], row["answer"], row["tags"]) == (None, None, None)
    assert step(attributes, parent=9, kind=2)["tags"] == {"channel": "web"}


def test_the_root_and_its_resource_describe_the_trace(loaded):
    root = {"gen_ai.operation.name": "invoke_agent", "agent.scenario": "refund", "plan": "pro"}
    root |= {"agent.outcome": "failed", "agent.weight": 10, "agent.decision_basis": "policy 4"}
    root |= {"agent.coherence_score": 0.4, "http.method": "POST", "shop.user_id": "u1"}
    resource = {"service.version": "2.1", "deployment.environment": "prod", "process.pid": 7}
    row = loaded(request(span(root), resource=resource)).row
    assert (row["scenario"], row["outcome"], row["weight"]) == ("refund", "failure", 10)
    assert (row["version"], row["user_id"], row["reason"]) == ("2.1", "u1", "policy 4")
    assert row["tags"] == {"plan": "pro", "deployment.environment": "prod"}
    assert row["attributes"]["agent.coherence_score"] == "0.4"


def test_an_outcome_under_an_alias_is_consumed(step):
    row = step({"reward": 0})
    assert (row["outcome"], row["tags"], row["attributes"]) == ("failure", None, None)


def test_chinese_is_readable_at_any_depth_of_quoting(loaded):
    inner = json.dumps({"q": "耳机 😀", "path": "C:\\users\\ué"})
    got = loaded(request(span(tool(json.dumps({"body": inner}), note=inner))))
    assert json.loads(json.loads(got.row["output"])["body"]) == json.loads(inner)
    assert "耳机 😀" in got.row["output"]
    assert "耳机 😀" in got.row["attributes"]["note"]


def test_escapes_do_not_hide_personal_data_in_steps_or_prompts(loaded):
    secret = '{"to": "ann\\u0040example.com"}'
    record = request(span(tool(secret)), span(chat([say("tool", secret)]), number=2))
    assert "ann@example.com" in str(loaded(record))
    assert "example.com" not in str(loaded(record, redaction="standard"))


def test_nul_is_kept_and_a_lone_surrogate_is_replaced(loaded, tmp_path):
    path = tmp_path / "spans"
    path.write_text(
        json.dumps(request(span(tool("a\0b\ud800")), span(tool('["\\udc00"]'), number=2)))
    )
    assert loaded(path).column("output") == ["a\0b\ufffd", '["\ufffd"]']


def test_inline_images_become_a_note(loaded):
    image = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(30_000)).decode()
    url = f"data:image/png;base64,{image}"
    parts = [
        {"type": "text", "text": "What is it?"},
        {"type": "image_url", "image_url": {"url": url}},
    ]
    spans = (
        span(chat([say("user", parts)])),
        span(tool(json.dumps({"png": image}), src=url), number=2),
    )
    got = loaded(request(*spans))
    assert got.rows[0]["query"] == "What is it?\n[image]"
    assert json.loads(got.rows[1]["output"])["png"].startswith("[inline file, 30,0")
    assert len(str(got)) < 5_000


def test_a_payload_of_50_megabytes_is_kept_whole(loaded):
    payload = "lorem ipsum " * (50_000_000 // 12)
    assert loaded(request(span(tool(payload))), workers=1).row["output"] == payload


def test_130_levels_of_nesting_load_even_beside_a_bad_span(loaded):
    nested = "core"
    for _ in range(130):
        nested = {"k": nested}
    got = loaded(request(span(tool(json.dumps(nested), deep=nested)), {"name": "no ids"}))
    (row,) = got.rows
    assert json.loads(row["output"]) == json.loads(row["attributes"]["deep"]) == nested


def test_text_nested_beyond_any_limit_stays_text(step):
    deep = "[" * 100_000 + "]" * 100_000
    assert step({"output.value": deep})["output"] == deep


def test_base64_and_hex_ids_meet(loaded):
    parent = base64.b64encode(bytes.fromhex("00000000000000ff")).decode()
    child = span(number=2, parentSpanId=parent, traceId=base64.b64encode(b"\xab" * 16).decode())
    got = loaded(request(span(spanId="00000000000000FF", parentSpanId="0" * 16), child))
    assert got.column("parent_id") == [None, got.rows[0]["step_id"]]
    assert len(set(got.column("trace_id"))) == 1


def test_a_span_that_ends_before_it_starts_has_no_duration(step):
    assert step()["duration_ms"] == 5
    assert step(endTimeUnixNano="1772359100000000000")["duration_ms"] is None


def test_the_digest_follows_content_and_not_the_order_of_attributes(step):
    digest = step({"a": 1, "b": 2})["digest"]
    assert step({"b": 2, "a": 1})["digest"] == digest
    assert step({"a": 1, "b": 3})["digest"] != digest
    assert step({"a": 1, "b": 2}, status={"code": 2, "message": "x"})["digest"] != digest


def test_usage_of_nothing_but_zeros_is_unknown(step):
    row = step(chat(HISTORY, **{USAGE + "input_tokens": 0, USAGE + "output_tokens": 0}))
    assert (row["input_tokens"], row["output_tokens"]) == (None, None)


def test_a_thought_recorded_under_its_own_role_is_not_the_reply(step):
    parts = {"0.role": "thinking", "0.content": "Hm.", "1.role": "assistant", "1.content": "Yes."}
    reply = {f"gen_ai.completion.{key}": value for key, value in parts.items()}
    row = step({"llm.request.type": "chat", **reply})
    assert (row["reason"], row["output"]) == ("Hm.", "Yes.")


def test_a_run_whose_first_call_failed_has_its_query_in_the_history(step):
    root = {"gen_ai.operation.name": "invoke_agent"}
    root["pydantic_ai.all_messages"] = json.dumps(HISTORY)
    row = step(root, status={"code": 2})
    assert (row["query"], row["attributes"]) == ("Second question", None)


def test_a_hand_off_is_the_tool_call_that_the_model_made(loaded):
    data = {"type": "handoff", "from_agent": "Triage", "to_agent": "Billing desk"}
    row = loaded({"object": "trace.span", "id": "s", "trace_id": "t", "span_data": data}).row
    assert (row["kind"], row["name"]) == ("tool", "transfer_to_billing_desk")


def test_a_failed_call_that_lost_its_kind_to_the_attribute_limit_is_a_model_call(step):
    sent = {"gen_ai.prompt.70.role": "user", "gen_ai.prompt.70.content": "Still there?"}
    row = step(sent, droppedAttributesCount=20, status={"code": 2})
    assert (row["kind"], row["query"]) == ("llm", "Still there?")


def test_an_old_message_is_no_query_when_the_limit_took_the_new_ones(step):
    sent = {"llm.input_messages.1.message.role": "user"}
    sent["llm.input_messages.1.message.content"] = "An earlier turn"
    row = step({"openinference.span.kind": "LLM", **sent}, droppedAttributesCount=20)
    assert (row["query"], row["input"], len(row["prompt"])) == (None, None, 1)


def test_a_history_is_read_alike_whether_it_grows_or_is_rewritten(loaded):
    turns = [say("user", "One"), say("assistant", "Two"), say("user", "Three")]
    sent = [turns[:1], turns, turns[:1], turns[1:], turns]
    got = loaded([request(span(chat(messages))) for messages in sent])
    assert [" ".join(text for _, text in got.prompt(row)) for row in got.rows] == [
        *("One", "One Two Three", "One", "Two Three", "One Two Three")
    ]
