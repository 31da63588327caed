import json
import pickle
import re
import subprocess
import sys

import pyarrow as pa
import pytest

import agentlab as al
from agentlab.errors import AgentlabError
from agentlab.loaders.redaction import PSEUDONYM, Redactor
from agentlab.schema import LABELS, MESSAGES, SPANS
from agentlab.settings import Settings

EMAIL = "a@example.com"
REDACTOR = Redactor(b"key", Settings())
MASK = REDACTOR.text(EMAIL)


def spans(*rows):
    return pa.Table.from_pylist([{"trace_id": "t", **row} for row in rows], SPANS)


def kinds(table):
    rows = table.to_pylist(maps_as_pydicts="strict")
    return json.loads(re.sub(PSEUDONYM, r"<\1>", json.dumps(rows)))


def filled(kind, text):
    if pa.types.is_map(kind):
        return [(text, text)]
    if pa.types.is_list(kind):
        return [filled(kind.value_type, text)]
    if pa.types.is_struct(kind):
        return {field.name: filled(field.type, text) for field in kind}
    return text if pa.types.is_string(kind) else None


@pytest.mark.parametrize("schema", [SPANS, MESSAGES, LABELS])
def test_every_text_is_redacted_and_nothing_else_changes(schema):
    def table(text):
        ours = ("kind", "status", "outcome", "fragment", "role")
        row = {field.name: filled(field.type, text) for field in schema if field.name not in ours}
        whole = pa.Table.from_pylist([row, {}, row, {}], schema)
        return pa.concat_tables([whole.slice(1), whole]).append_column("line", pa.arange(0, 7))

    assert REDACTOR.table(table(EMAIL)).equals(table(MASK))
    assert REDACTOR.table(table(EMAIL).slice(1, 2)).equals(table(MASK).slice(1, 2))
    assert REDACTOR.table(schema.empty_table()).equals(schema.empty_table())


def test_ids_lose_only_addresses():
    phone = "13812345678"
    row = {"trace_id": phone, "step_id": f"{EMAIL}/1", "call_id": phone, "calls": [{"id": phone}]}
    assert REDACTOR.table(spans(row)).equals(spans(row | {"step_id": f"{MASK}/1"}))


def test_a_key_names_its_value():
    kept = {"server.address": "a b", "gen_ai.tool.name": "Web Search", "llm.max_tokens": "5"}
    personal = {
        "user.name": ("Aa", "<NAME>"),
        "metadata.shippingAddress.line.0": ("1 A St", "<ADDRESS>"),
        "收件人": ("张三", "<NAME>"),
        "http.request.header.x-api-key": ("abc", "<SECRET>"),
        "customer": ('{"name": "Cc", "tier": "gold"}', '{"name": "<NAME>", "tier": "gold"}'),
    }
    attributes = kept | {key: pair[0] for key, pair in personal.items()}
    table = spans(
        {"attributes": attributes, "tags": {"name": "Dd Ee", "email": EMAIL}},
        {"trace_id": "u", "tags": {"name": "Nightly Run", "phone": None}},
    )
    first, second = kinds(REDACTOR.table(table))
    assert first["attributes"] == kept | {key: pair[1] for key, pair in personal.items()}
    assert first["tags"] == {"name": "<NAME>", "email": "<EMAIL>"}
    assert second["tags"] == {"name": "Nightly Run", "phone": None}


def test_columns_that_the_user_names():
    table = spans(
        {"user_id": "u-1234", "conversation_id": "c1", "name": "f", "input": "I'm u-1234"}
    )
    assert REDACTOR.table(table).equals(table)
    redactor = Redactor(b"key", Settings(redact_fields=("userId", "session_id", "name")))
    [row] = redactor.table(table).to_pylist()
    assert row["user_id"] in redactor.pseudonyms("u-1234")
    assert row["conversation_id"] in redactor.pseudonyms("c1")
    assert (row["name"], row["input"]) == ("f", f"I'm {row['user_id']}")


def test_tokens_that_spell_a_value():
    def stream(*tokens):
        return {"token_stream": [{"token": t, "logprob": -n} for n, t in enumerate(tokens)]}

    table = spans(stream("To", " a", "@exam", None, "ple.com.", "138"), {}, stream("12345678"))
    expected = spans(stream("To", f" {MASK}", "", "", ".", "138"), {}, stream("12345678"))
    assert REDACTOR.table(table).equals(expected)


def test_a_trace_loses_the_names_that_its_fields_reveal():
    rows = [
        {"input": "I am Qq Ww of 12 ELM ROAD, 我是张三。"},
        {"input": json.dumps({"first_name": "Qq", "street": "12 Elm Road", "姓名": "张三"})},
        {"token_stream": [{"token": "Hi Q"}, {"token": "q"}]},
        {"trace_id": "other", "input": "Qq"},
    ]
    result = REDACTOR.table(spans(*rows))
    said, arguments, _, other = result["input"].to_pylist()
    assert said == "I am {} Ww of {}, 我是{}。".format(*json.loads(arguments).values())
    assert [entry["token"] for entry in kinds(result)[2]["token_stream"]] == ["Hi <NAME>", ""]
    assert other == "Qq"
    assert REDACTOR.table(result).equals(result)


def test_messages_belong_to_the_traces_that_were_sent_them():
    texts = {1: "Be kind to Qq", 2: "I am Qq", 3: '{"first_name": "Qq"}', 4: "Unused"}
    messages = pa.Table.from_pylist(
        [{"message_id": key, "text": text} for key, text in texts.items()], MESSAGES
    )
    rows = [{"prompt": [1, 2]}, {"prompt": [1, 2, 3], "output": "Qq"}, {}]
    table, stored = REDACTOR.batch(spans(*rows, {"trace_id": "u", "prompt": [1]}), messages)
    text = {row["message_id"]: row["text"] for row in kinds(stored)}
    assert [[text[key] for key in prompt or ()] for prompt in table["prompt"].to_pylist()] == [
        ["Be kind to <NAME>", "I am <NAME>"],
        ["Be kind to <NAME>", "I am <NAME>", '{"first_name": "<NAME>"}'],
        [],
        ["Be kind to Qq"],
    ]
    assert kinds(table)[1]["output"] == "<NAME>"
    assert "I am Qq" not in text.values()
    assert REDACTOR.batch(spans(*rows), messages)[0].equals(table.slice(0, 3))


def test_off_changes_nothing_and_strict_redacts():
    table = spans({"input": EMAIL})
    off = Redactor(b"key", Settings(redaction="off"))
    assert (off.table(table), off.text(EMAIL)) == (table, EMAIL)
    assert Redactor(b"key", Settings(redaction="strict")).text(EMAIL) == MASK


def test_it_travels_to_a_worker_without_pandas():
    code = (
        "import pickle, sys; redactor = pickle.load(sys.stdin.buffer);"
        f"print(redactor.text({EMAIL!r}), 'pandas' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(REDACTOR))
    assert output.decode().split() == [MASK, "False"]


@pytest.fixture
def recognising(tmp_path, monkeypatch):
    (tmp_path / "my_recognisers.py").write_text(
        "import re\n"
        "def capitals(text):\n"
        "    return [(*m.span(), 'person') for m in re.finditer('[A-Z]\\\\w+|张三', text)]\n"
        "def broken(text):\n"
        "    raise KeyError(text)\n"
        "def outside(text):\n"
        "    yield 0, 999, 'name'\n",
        encoding="utf-8",
    )
    monkeypatch.syspath_prepend(tmp_path)
    return lambda name: Redactor(b"key", Settings(recogniser=f"my_recognisers{name}"))


def test_a_recogniser_sees_decoded_text(recognising):
    redactor = recognising(":capitals")
    result = redactor.table(spans({"step_id": "Step", "input": json.dumps(["ask Qq", "找张三"])}))
    [row] = kinds(result)
    assert (row["step_id"], json.loads(row["input"])) == ("Step", ["ask <NAME>", "找<NAME>"])
    assert redactor.table(result).equals(result)
    assert redactor.text("Qq") in redactor.pseudonyms("Qq")


@pytest.mark.parametrize("name", ["", ":missing", "_missing:f", ":"])
def test_a_bad_recogniser_is_refused_at_once(recognising, name):
    with pytest.raises(AgentlabError, match="module:function"):
        recognising(name)


@pytest.mark.parametrize("name", [":broken", ":outside"])
def test_a_failing_recogniser_stops_without_quoting_the_text(recognising, name):
    with pytest.raises(AgentlabError, match="load was stopped") as caught:
        recognising(name).table(spans({"input": "private words"}))
    assert "private words" not in str(caught.value)


def test_a_failing_recogniser_leaves_the_workspace_empty(recognising, tmp_path):
    (tmp_path / "runs.csv").write_text("query\nprivate words\n")
    workspace = al.Workspace(tmp_path / "workspace", recogniser="my_recognisers:broken")
    with pytest.raises(AgentlabError, match="load was stopped"):
        workspace.load(tmp_path / "runs.csv")
    assert len(workspace) == 0
