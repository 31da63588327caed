import json

import pytest
from traces import files_with, llm, otlp, run

import agentlab as al

KEY = "made-up-key-for-this-test"


@pytest.fixture
def send(shop, ask, endpoint, monkeypatch):
    monkeypatch.setenv("AGENTLAB_WHAT_IF_KEY", KEY)
    al.Workspace(shop.path, what_if_url=endpoint.url)
    replay = shop.replay("refund-0")
    trial = {
        "trace_id": "refund-0",
        "step_id": "m3",
        "model": "m",
        "url": f"{endpoint.url}/chat/completions",
    }
    return lambda **changes: ask(replay, "what_if", trial=trial | changes)


def test_a_step_is_sent_with_its_history_and_the_edits(shop, send, endpoint):
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    shop.load([run("Hi", ["look"], id="r", system="Be brief and kind.", tools=tools)])
    reply = send(trace_id="r", edits={"1": "Be rude."}, temperature=0)
    [(path, authorization, body)] = endpoint.seen  # the call in the reply is shown, and not made
    assert (path, authorization) == ("/v1/chat/completions", f"Bearer {KEY}")
    said = [(message["role"], message["content"]) for message in body["messages"]]
    assert said == [("system", "Be rude."), ("user", "Hi"), ("assistant", None), ("tool", "fine")]
    assert (body["tools"], body["temperature"], body["model"]) == (tools, 0, "m")
    assert (reply["calls"][0]["name"], reply["input_tokens"]) == ("issue_refund", 9)
    assert files_with(shop.path, KEY) == []
    with pytest.raises(al.AgentlabError, match="JSON list"):
        send(trace_id="r", edits={"0": "[{"})


def test_a_span_is_sent_with_its_recorded_prompt(shop, send, endpoint):
    sent = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Hi")]
    shop.load([otlp(llm(1, sent=sent, says="Hello"))])
    send(trace_id=f"{1:032x}", step_id=f"{1:016x}")
    assert [(m["role"], m["content"]) for m in endpoint.seen[0][2]["messages"]] == sent


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((302, {}), "Redirects are not followed"),
        ((307, {}), "Redirects are not followed"),
        ((401, {"error": f"{KEY} is wrong"}), r"401.*\[key\] is wrong"),
        ((200, {"choices": []}), "not a chat completion"),
    ],
)
def test_a_bad_reply_is_explained_without_the_key(send, endpoint, reply, message):
    endpoint.reply = reply
    with pytest.raises(al.AgentlabError, match=message):
        send()
    assert len(endpoint.seen) == 1


def test_nothing_goes_where_the_user_did_not_see(shop, send, endpoint, ask):
    shown = ask(shop.replay("refund-0"), "destination")
    assert shown["key"] is True
    assert KEY not in json.dumps(shown)
    with_password = endpoint.url.replace("//", "//name:password@")
    for url, message in (
        (f"{endpoint.url}/other", "has changed"),
        ("", "has changed"),
        (with_password, "plain http"),
    ):
        al.Workspace(shop.path, what_if_url=url)
        with pytest.raises(al.AgentlabError, match=message):
            send()
    assert endpoint.seen == []
