import asyncio
import gc
import inspect
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from opentelemetry import trace
from traces import files_with

import agentlab as al
from agentlab import capture, simulate
from agentlab.capture import sinks
from agentlab.capture.redacting import SpanRedactor
from agentlab.loaders import make_job
from agentlab.loaders.chunks import Reader
from agentlab.loaders.containers.otlp import OTLP
from agentlab.loaders.model import Span
from agentlab.loaders.redaction import Redactor
from agentlab.receiver import Receiver, protocol
from agentlab.settings import Settings

tracer = trace.get_tracer("tests")


@pytest.fixture
def steps(ws):
    """Capture into the workspace. Calling this gives the steps so far, by name."""
    with capture.start(ws) as running:
        yield lambda: running.flush() and ws.steps().set_index("name")


@capture.tool
def look(order_id, fails=False):
    if fails:
        raise TimeoutError("the shop is down")
    return {"status": "shipped"}


def model_call(says, **attributes):
    attributes |= {"gen_ai.operation.name": "chat", "output.value": says}
    tracer.start_span("chat", attributes=attributes).end()


def test_a_run_becomes_a_trace(ws, steps):
    @capture.retriever(name="policies")
    def search(query):
        yield from [{"id": "p1", "text": "三十天内可退货", "score": 0.9}, "Ships in a day"]

    class Bot:
        @capture.agent(name="support")
        def answer(self, words, conversation_id, user_id):
            capture.tag(channel="web", version="v2")
            capture.tag(plan="gold")
            found = list(search("returns"))
            with pytest.raises(TimeoutError):
                look("A-1", fails=True)
            model_call("It has shipped.")
            capture.tokens(["It has", " shipped."], [-0.1, -0.2])
            capture.reason("The order was found.")
            capture.outcome(True)
            return f"It has shipped. {len(found)}"

    assert Bot().answer("Where is it?", "c1", user_id="ann@example.com") == "It has shipped. 2"
    found, (run,) = steps(), ws.traces().to_dict("records")
    assert found.kind.tolist() == ["agent", "retrieval", "tool", "llm"]
    assert run.items() >= {"query": "Where is it?", "answer": "It has shipped. 2"}.items()
    assert run.items() >= {"conversation_id": "c1", "version": "v2", "outcome": "success"}.items()
    assert (run["tags"], run["agent"]) == ({"channel": "web", "plan": "gold"}, "support")
    assert len(ws.where("user_id = 'ann@example.com'")) == 1
    assert found.reason["support"] == "The order was found."
    assert found.error["look"] == "TimeoutError: the shop is down"
    assert json.loads(found.input["look"]) == {"order_id": "A-1", "fails": True}
    assert [source["text"] for source in found.sources["policies"]] == [
        "三十天内可退货",
        "Ships in a day",
    ]
    assert [token["logprob"] for token in found.token_stream["chat"]] == [-0.1, -0.2]
    assert files_with(ws.path, "ann@example.com") == []


def test_generators_behave_as_before_and_own_only_their_own_work(steps):
    @capture.agent
    def talk():
        with tracer.start_as_current_span("inner"):
            heard = yield "Hel"
            look("A-1")
        try:
            yield heard
        except KeyError:
            yield "!"
        return "done"

    @capture.tool
    def unfinished():
        yield from "ab"

    assert inspect.isgeneratorfunction(talk)
    with tracer.start_as_current_span("caller"):
        stream = talk()
        assert next(stream) == "Hel"
        model_call("between")
        assert (stream.send("lo"), stream.throw(KeyError())) == ("lo", "!")
        with pytest.raises(StopIteration, match="done"):
            next(stream)
        next(unfinished())
        gc.collect()
    found = steps()
    parents = found.parent_id.map(dict(zip(found.step_id, found.index, strict=True)))
    assert parents[["chat", "look", "inner"]].tolist() == ["caller", "inner", "talk"]
    assert found.output[["talk", "unfinished"]].tolist() == ["Hello!", "a"]
    assert set(found.status) == {"ok"}


def test_context_crosses_tasks_threads_and_http(ws, steps):
    @capture.tool
    async def wait(seconds):
        await asyncio.sleep(seconds)

    def service(headers):
        with capture.continued({name.title(): value for name, value in headers.items()}):
            look("remote")

    @capture.agent
    async def stream(question):
        await asyncio.gather(wait(0.01), wait(0))
        yield "One, "
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(wait(60), 0.01)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(capture.carry(look), "ab"))
            pool.submit(service, capture.headers())
        yield "two."

    async def both():
        async def read(question):
            return [part async for part in stream(question)]

        return await asyncio.gather(read("first?"), read("second?"))

    assert asyncio.run(both()) == [["One, ", "two."]] * 2
    found = steps()
    assert (
        ws.traces()[["answer", "tool_calls", "errors"]].values.tolist() == [["One, two.", 6, 1]] * 2
    )
    assert set(found.depth) == {0, 1}


def test_values_that_cannot_be_recorded_do_not_break_the_call(steps):
    class Client:
        def __repr__(self):
            raise RuntimeError

    loop = []
    loop.append(loop)
    same = capture.tool(name="same")(lambda *values: values[0])
    for value in (Client(), loop, "\ud800", {("a", 1): np.arange(2)}, iter("ab"), float("nan")):
        assert same(value) is value
    with tracer.start_as_current_span("notes"):
        capture.tag(client=Client())
        capture.tokens([("alone", -1)])
    found = steps()
    assert found.output["same"].tolist()[:3] == ["<Client>", "<list>", "\ufffd"]
    assert found.token_stream["agentlab tokens"][0]["token"] == "alone"


def test_a_span_that_never_ends_is_closed_as_abandoned(ws):
    with capture.start(ws):
        forgotten = tracer.start_span("forgotten")
    (step,) = ws.steps().itertuples()
    assert step.error.startswith("Abandoned") and pd.isna(step.duration_ms)
    assert forgotten.is_recording()


def test_nothing_personal_leaves_the_process_and_pseudonyms_match_the_workspaces(ws, monkeypatch):
    @capture.tool
    def customer(email):
        capture.tag(phone=13812345678)
        return {"first_name": "Zebedee", "loyalty_no": "LN-77"}

    @capture.agent
    def answer(question, session_id, user_id):
        customer("ann@example.com")
        split = [{"token": token, "logprob": -1} for token in ("ann", "@exam", "ple.com")]
        reply = {"message": {"role": "assistant", "content": "ann@example.com"}}
        model_call(json.dumps({"choices": [reply | {"logprobs": {"content": split}}]}))
        raise ValueError("No mail for ann@example.com")

    bodies, read = [], protocol.Signal.read
    monkeypatch.setattr(protocol.Signal, "read", lambda s, b, t: bodies.append(b) or read(s, b, t))
    fields = {"redact_fields": ["loyalty_no", "conversation_id"]}
    al.Workspace(ws.path, **fields)
    with Receiver(ws.path, port=0, token="t") as receiver:
        for destination, options in (
            (receiver.url, {"key": ws.path / "key", "token": "t", **fields}),
            (ws, {}),
        ):
            with capture.start(destination, **options), pytest.raises(ValueError, match="ann@"):
                answer("I am Zebedee", "chat-4711", "ann@example.com")
    assert len(bodies) == 1 and b"EMAIL_" in bodies[0]
    assert not re.search(rb"Zebedee|ann@|@exam|LN-77|13812345678|chat-4711", bodies[0])
    sent, direct = ws.traces()[["conversation_id", "user_id", "query", "tags"]].to_dict("records")
    assert sent == direct
    steps = ws.steps()[["name", "input", "output", "error", "token_stream"]].astype(str).values
    assert steps[:3].tolist() == steps[3:].tolist()


def test_redacting_in_the_agent_and_again_in_the_receiver_equals_doing_it_once():
    def stored(spans):
        reader = Reader(make_job(Redactor(b"key", Settings())))
        reader.add(1, spans)
        return reader.result().spans.drop_columns(["digest", "prompt"]).to_pylist()

    def spans():
        found = [one for t in simulate.generate(traces=80) for one in OTLP.read(t.request)]
        return [one for one in found if isinstance(one, Span)]

    SpanRedactor(b"key", Settings()).redact(early := spans())
    assert early != spans()
    assert stored(early) == stored(spans())


def test_sampling_keeps_whole_conversations_and_every_failure_with_true_weights(ws):
    @capture.agent
    def turn(number, fails, conversation_id):
        with ThreadPoolExecutor(1) as service:
            service.submit(called, capture.headers())
        capture.outcome("failure" if fails else "success")

    def called(headers):
        with capture.continued(headers):
            look("A-1")

    with capture.start(ws, sample=0.25) as running:
        for number in range(3):
            for conversation in range(400):
                turn(number, number == 1 and conversation % 10 == 0, f"c{conversation}")
    traces = ws.traces()
    failed = traces.conversation_id.isin([f"c{number}" for number in range(0, 400, 10)])
    assert set(traces.groupby("conversation_id").size()) == {3} and set(traces.steps) == {2}
    assert (failed.sum(), set(traces.weight[failed]), set(traces.weight[~failed])) == (
        120,
        {1},
        {4},
    )
    assert (running.sent, running.sent + running.skipped) == (2 * len(traces), 2400)
    is_failure = traces.outcome == "failure"
    assert np.average(is_failure, weights=traces.weight) == pytest.approx(1 / 30, rel=0.2)
    assert is_failure.mean() > 2 / 30


def test_a_full_queue_is_counted_and_never_waited_for(ws, monkeypatch, caplog):
    stuck, go = threading.Event(), threading.Event()
    monkeypatch.setattr(sinks.WorkspaceSink, "send", lambda *_: stuck.set() or not go.wait(60))
    with capture.start(ws, queue_size=10) as running:
        look("first")
        assert not running.flush(timeout=0) and stuck.wait(60)
        assert [look(number) for number in range(50)] == [{"status": "shipped"}] * 50
        go.set()
    assert (running.sent, running.dropped) == (11, 40)
    assert "40 dropped" in caplog.text


def test_a_dead_receiver_or_a_broken_recogniser_is_counted(ws, monkeypatch):
    monkeypatch.setattr(sinks, "_SEND_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for destination, options, why in (
            (url, {}, "did not take"),
            (ws, {"recogniser": "builtins:int"}, "recogniser"),
        ):
            with capture.start(destination, **options) as running:
                assert look("A-1") == {"status": "shipped"}
                assert not running.flush()
            assert (running.sent, running.failed) == (0, 1) and why in running.error
    assert len(ws) == 0


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"sample": 0}, "sample"),
        ({"queue_size": 0}, "queue_size"),
        ({"redact_field": []}, "use redact_fields"),
        ({"destination": None}, "destination"),
        ({"destination": "grpc://127.0.0.1:0"}, "URL"),
        ({"destination": "http://127.0.0.1:0", "key": "no/such/key"}, "key file"),
    ],
)
def test_mistakes_show_at_the_start(tmp_path, options, why):
    with pytest.raises(al.AgentlabError, match=why):
        capture.start(**{"destination": tmp_path} | options)
