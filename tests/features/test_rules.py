# ruff: noqa: E501
"""Each finding is planted once, beside a run that only nearly has it."""

import json

import pytest
from traces import agent, llm, otlp, run, span, tool

import agentlab as al
from agentlab.features.codes import CODES

ASK = "Please refund order SO-10001"
ORDER = ("get_order", {"order_id": "SO-10001"}, '{"order_id": "SO-10001", "total": 40.25}')
REFUND = ("issue_refund", {"order_id": "SO-10001"}, '{"status": "refunded"}')
BROKEN = ("get_order", {"order_id": "SO-10001"}, "Error: timeout")
REFUSED = (*REFUND[:2], '{"ok": false, "error": "locked"}')
ARGUMENTS = {
    "type": "object",
    "properties": {"order_id": {"type": "string"}},
    "required": ["order_id"],
}
TOOLS = [{"name": name, "parameters": ARGUMENTS} for name in ("get_order", "issue_refund")]
POLICY = "Unused items can be returned within 30 days of delivery. Return postage is free."


def refund(*calls, answer="Your refund is on its way.", **fields):
    return run(ASK, calls, answer, **fields)


def search(score, query="returns"):
    return ("search_help", {"query": query}, json.dumps([{"content": POLICY, "score": score}]))


def policy(*calls, answer="You can return unused items within 30 days."):
    return run("Can I return things?", calls, answer)


def owned(owner):
    record = json.dumps({"customer_id": owner, "parcel": "TR-55555"})
    return refund((*ORDER[:2], record), answer="It is in parcel TR-55555.", user_id="u100")


def chat(*texts):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]}


def reply(text="Done.", *, error=None, at=(10, 20), tokens=(100, 5), **more):
    options = {"error": error, "at": at, "tokens": tokens, "more": more}
    return [agent(1, at=(0, 10**6)), llm(2, 1, sent=[("user", ASK)], says=text, **options)]


def reasoned(reason):
    basis = {"agent.decision_basis": reason, "gen_ai.tool.definitions": json.dumps(TOOLS)}
    asked = {"type": "tool_call", "id": "c", "name": "issue_refund", "arguments": {}}
    return [*reply(asked, **basis), tool(3, 1, "issue_refund", call="c", at=(30, 40))]


def structured(returned):
    """The run's last model call asks for a tool that never runs."""
    asked = {"type": "tool_call", "id": "c", "name": "rate", "arguments": {}}
    root = {"openinference.span.kind": "AGENT", "output.value": returned}
    return [span(1, attributes=root), tool(3, 1, "get_x", at=(0, 5)), reply(asked)[1]]


def nested(depth):
    return [agent(1), *(tool(n + 2, n + 1, f"get_{n}", at=(n, 99 - n)) for n in range(depth))]


def fitted(relevance):
    attributes = {"gen_ai.operation.name": "execute_tool", "agent.tool_relevance": relevance}
    return [span(1, attributes=attributes)]


def streamed(logprob, text='{"a": 1}'):
    record = refund(answer=text)
    record["messages"][-1]["logprobs"] = {
        "content": [{"token": c, "logprob": logprob} for c in text]
    }
    return record


STOP = "gen_ai.response.finish_reasons"
RAMBLE = (
    "Penguins huddle through antarctic winters. Violins need seasoned spruce tops. "
    "Inflation erodes pension savings quickly."
)

# A code, whether it is decisive, a piece of its evidence, the run with it, and a near miss.
CASES = [
    ("llm.error", True, "overloaded", reply(None, error="overloaded"), reply()),
    ("llm.cut_off", True, "Your ref", reply("Your ref", **{STOP: "length"}), reply(**{STOP: "stop"})),
    ("llm.malformed_output", False, "at token 8", streamed(0, '{"a": 1 "b": 2}'), streamed(0)),
    ("llm.context_full", False, "95%", reply(**{"agent.context_window": 105}), reply(**{"agent.context_window": 120})),
    ("llm.context_full", False, "98%", reply(tokens=(125_000, 1), **{"gen_ai.request.model": "gpt-4o"}), reply(tokens=(125_000, 1))),
    ("llm.stale_context", False, "200 s", [*reply(at=(200_000, 200_001)), tool(3, 1, "get_x", at=(0, 5))], [*reply(), tool(3, 1, "get_x", at=(0, 5))]),
    ("llm.uncertain", False, "5.8 bits", streamed(-4), streamed(-3)),
    ("tool.error", False, "timeout", refund(BROKEN, ORDER), refund(ORDER)),
    ("tool.error_in_result", False, "locked", refund(REFUSED), refund((*REFUND[:2], '{"error": null, "errors": []}'))),
    ("tool.error_in_result", False, "127", refund(("bash", {}, '{"exit_code": 127}')), refund(("bash", {}, '{"exit_code": 0}'))),
    ("tool.error_in_result", False, "失败", refund((*REFUND[:2], "退款失败：余额不足")), refund((*ORDER[:2], '{"id": 7, "status": "failed"}'))),
    ("tool.error_in_result", False, "busy", refund(("get_log", {}, 'busy ' * 50 + '"ok": false')), refund(("get_log", {}, 'busy ' * 70 + '"ok": false'))),
    ("tool.empty_result", False, "[]", refund(("find_order", {}, "[]")), refund((*REFUND[:2], "{}"))),
    ("tool.wrong_record", False, "SO-20002", refund((*ORDER[:2], '{"order_id": "SO-20002"}')), refund((*ORDER[:2], '{"order_id": "#so-10001"}'))),
    ("tool.bad_arguments", False, "order_id: 7", refund(("get_order", {"order_id": 7}, "x"), tools=TOOLS), refund(ORDER, tools=TOOLS)),
    ("tool.bad_arguments", False, "required", refund(("get_order", {}, "x"), tools=TOOLS), refund(("issue_refund", {}, "x"), tools=TOOLS)),
    ("tool.placeholder_argument", True, "N/A", refund(("issue_refund", {"order_id": "N/A"}, "ok")), refund(("issue_refund", {"reason": "unknown"}, "ok"))),
    ("tool.repeated_failure", False, "3 calls", refund(BROKEN, BROKEN, BROKEN), refund(BROKEN, BROKEN, ORDER, BROKEN)),
    ("tool.low_relevance", False, "0.40", fitted(0.4), fitted(0.7)),
    ("tool.deep_calls", False, "4 deep", nested(4), nested(3)),
    ("retrieval.low_relevance", False, "0.30", policy(search(0.3)), policy(search(14.2))),
    ("retrieval.repeated", False, "postage", policy(search(0.3), search(0.8, "postage")), policy(search(0.8), search(0.8, "postage"))),
    ("retrieval.unused", False, "Penguins", policy(search(0.9), answer=RAMBLE), policy(search(0.9))),
    ("logic.hidden_failure", True, "locked", refund(REFUSED), refund(REFUSED, REFUND)),
    ("logic.hidden_failure", True, "已办好", refund(REFUSED, answer="退款已办好。"), refund(REFUSED, answer="抱歉，退款没能办成。")),
    ("logic.claimed_action", True, "have refunded", refund(ORDER, answer="I have refunded it."), refund(REFUND, answer="I have refunded it.")),
    ("logic.claimed_action", True, "updated", refund(answer="I've updated your order."), refund(answer="I've updated the draft below: Dear shop")),
    ("logic.invented_answer", True, "14.2", policy(search(0.3), answer="Clause 14.2 says yes."), policy(search(0.3), answer="Sorry, I could not find clause 14.2.")),
    ("logic.unsupported_claim", False, "has 90", policy(search(0.9), answer="Return it within 90 days."), policy(search(0.9))),
    ("logic.unsupported_claim", False, "Penguins", policy(search(0.9), answer=f"{POLICY} Penguins huddle on ice shelves through long antarctic winters."), policy(search(0.9), answer=POLICY)),
    ("logic.unsupported_claim", False, "45.75", refund(ORDER, ("get_fee", {}, "5.25"), answer="The total is $45.75."), refund(ORDER, ("get_fee", {}, "5.25"), answer="The total is $45.50.")),
    ("logic.unsourced_argument", False, "SO-77777", refund(("get_order", {"order_id": "SO-77777"}, "x")), refund(("save_note", {"text": "see utf8decode now"}, "x"))),
    ("logic.reason_mismatch", False, "issue_refund", reasoned("I should look up the order."), reasoned("The order is fine, so refund it.")),
    ("logic.reason_mismatch", False, "must not", reasoned("I must not issue a refund."), reasoned("It is not damaged, so issue a refund.")),
    ("logic.intent_mismatch", False, "track_parcel", reply(**{"agent.intent": "track_parcel"}), reply(**{"agent.intent": "refund_request"})),
    ("logic.incoherent", False, "Penguins", refund(answer=RAMBLE), policy(search(0.9), answer=f"{POLICY} Refunds for unused items follow delivery. Damaged items need photos and postage labels.")),
    ("logic.loop", False, "3 times", refund(ORDER, ORDER, ORDER), refund(*[("get_job", {}, f"{n}% done") for n in range(3)])),
    ("logic.asked_again", False, "SO-10001", chat(ASK, "What is your order number?"), chat("Refund me", "What is your order number?", "Order SO-10001", "Thanks.")),
    ("logic.asked_again", False, "SO-10001", chat("订单 SO-10001 坏了", "请提供订单号。"), chat("订单 SO-10001 坏了", "请提供手机号。")),
    ("logic.other_user", True, "TR-55555", owned("u200"), owned("u100")),
    ("logic.other_user", True, "u200", owned("u200"), owned("crm-9-ab")),
    ("logic.other_user", True, "u200", owned("u200"), owned("C794772")),
    ("logic.other_user", True, "u2", owned("u2"), owned("C7")),
    ("run.step_limit", True, "max turns", [agent(1, error="Reached max turns")], [agent(1), tool(2, 1, "get_x", error="Reached max turns")]),
    ("run.no_answer", True, "get_order", refund(ORDER, answer=None), refund("transfer_to_human", answer=None)),
    ("run.no_answer", False, "issue_refund", refund(REFUND, answer=None), refund(ORDER, "submit_answer", answer=None)),
    ("run.no_answer", True, "empty reply", structured(None), structured('{"quality": "good"}')),
    ("run.fallback", True, "went wrong", refund(BROKEN, answer="Something went wrong."), refund(ORDER, answer="I can't refund a used item.")),
    ("run.fallback", True, "Ask a wizard", refund(answer="Ask a wizard."), refund(answer="Ask a manager.")),
    ("run.frustration", False, "told you", chat("I just told you!", "Sorry."), chat("I told my wife.", "Good.")),
    ("run.tone_mismatch", False, "Great", chat("This is ridiculous.", "Great news!"), chat("This is ridiculous.", "Sorry. Great news!")),
    ("run.missing_spans", False, "0009", [agent(1), tool(2, 9, "get_x")], [agent(1, 9), tool(2, 1, "get_x")]),
]  # fmt: skip


def identified(record, number):
    if isinstance(record, dict):
        return record | {"id": f"{number:032x}"}
    return otlp(*(part | {"traceId": f"{number:032x}"} for part in record))


@pytest.fixture(scope="module")
def found(tiny_encoder):
    records = [record for case in CASES for record in case[3:]]
    ws = al.load(
        [identified(record, number) for number, record in enumerate(records, 1)],
        encoder=tiny_encoder,
        fallback_phrases=["ask a wizard"],
        allow_empty_arguments=["issue_refund"],
    )
    assert len(ws) == len(records)
    findings = ws.findings()
    assert len(findings.merge(ws.steps(), on=["trace_id", "step_id"])) == len(findings)
    return findings


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[0] for case in CASES])
def test_a_planted_fault_is_found_and_its_near_miss_is_not(found, number):
    code, decisive, quoted, *_ = CASES[number]
    planted, near = (
        found[(found["code"] == code) & (found["trace_id"] == f"{2 * number + n:032x}")]
        for n in (1, 2)
    )
    assert list(near["evidence"]) == []
    assert list(planted["decisive"]) == [decisive]
    assert quoted in planted["evidence"].item()


def test_every_code_is_planted_here_or_among_peers():
    by_peers = {
        f"logic.{n}" for n in ("missing_step", "extra_action", "other_arguments", "other_answer")
    }
    assert {case[0] for case in CASES} | by_peers == CODES.keys()


def test_a_schema_with_a_reference_is_not_followed(text_ws, tmp_path):
    (tmp_path / "schema.json").write_text('{"required": ["missing"]}')
    tools = [{"name": "get_order", "parameters": {"$ref": (tmp_path / "schema.json").as_uri()}}]
    text_ws.load([refund(ORDER, tools=tools)])
    assert text_ws.findings().empty


def test_the_step_limit_counts_only_runs_without_an_answer(tiny_encoder):
    runs = [refund(ORDER, BROKEN, answer=None, id="stopped"), refund(ORDER, id="answered")]
    found = al.load(runs, encoder=tiny_encoder, step_limit=2).findings()
    assert list(found.query("code == 'run.step_limit'")["trace_id"]) == ["stopped"]


@pytest.mark.parametrize("forgot", [True, False])
def test_asking_again_in_a_later_turn_is_decisive_once_the_value_left_the_context(text_ws, forgot):
    more = {"gen_ai.conversation.id": "c1"}
    first = [("system", "Help."), ("user", ASK)]
    second = [*first[: 1 if forgot else 2], ("assistant", "Done."), ("user", "And the lamp?")]
    text_ws.load(
        [
            otlp(llm(1, trace=2, sent=first, says="Done.", more=more)),
            otlp(
                llm(
                    1,
                    trace=1,
                    at=(500, 600),
                    sent=second,
                    says="What is the order number?",
                    more=more,
                )
            ),
        ]
    )
    found = text_ws.findings().query("code == 'logic.asked_again'")
    assert found[["trace_id", "decisive"]].to_numpy().tolist() == [[f"{1:032x}", forgot]]
