"""Seeded property tests: whatever the input, a load ends in rows, reasons or one clear error."""

import copy
import gzip
import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from loaders.exports import ANTHROPIC, FAILED_TOOL, GEMINI, OPENAI, RESPONSES, protobuf
from loaders.samples import chat, jsonl, log, request, run, say, span, tool

from agentlab.errors import AgentlabError
from agentlab.loaders.dialects.base import FIELDS
from agentlab.loaders.text import readable
from agentlab.schema import KINDS

seeded = settings(max_examples=120, derandomize=True, database=None, deadline=None)

WORDS = "role content parts type text user assistant tool tool_calls messages choices output args"
WORDS += " kwargs lc id data message usage input_tokens tool_result function name score model"
words = st.sampled_from(WORDS.split())
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
    max_leaves=10,
)
RECORDS = [*FAILED_TOOL.values(), OPENAI, ANTHROPIC, RESPONSES, GEMINI]
RECORDS += [log("gen_ai.choice", {"message": {"content": "Hi"}})]


def places(value):
    keys = value if type(value) is dict else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@st.composite
def damaged_records(draw):
    record = copy.deepcopy(draw(st.sampled_from(RECORDS)))
    spots = list(places(record))
    holder, key = spots[draw(st.integers(0, len(spots) - 1))]
    holder[key] = draw(values)
    return record


@seeded
@given(st.lists(damaged_records(), min_size=1, max_size=5))
def test_damaged_records_never_cost_their_neighbours(loaded, records):
    got = loaded([run(id="before"), *records, run(id="after")])
    assert got.column("trace_id").count("before") == got.column("trace_id").count("after") == 2
    assert all(row["trace_id"] and row["kind"] in KINDS for row in got.rows)
    assert {item.line for item in got.rejected} <= set(range(2, len(records) + 2))


@seeded
@given(st.sampled_from(KINDS), st.dictionaries(st.sampled_from(FIELDS[1:]), values, max_size=6))
def test_no_attribute_value_loses_its_span(loaded, kind, fields):
    attributes = {f"agentlab.{name}": json.dumps(value) for name, value in fields.items()}
    got = loaded(request(span(attributes | {"agentlab.kind": kind})))
    assert got.column("kind") == [kind]


FILES = [jsonl(*RECORDS), json.dumps(RECORDS, indent=1).encode()]
FILES += [gzip.compress(FILES[0], mtime=0), protobuf(request(span(chat([say("user", "Hi")]))))]


@seeded
@given(st.sampled_from(FILES), st.floats(0, 1), st.integers(0, 40), st.binary(max_size=6))
def test_damaged_bytes_give_rows_reasons_or_one_error(
    loaded, tmp_path_factory, data, at, cut, noise
):
    path, at = tmp_path_factory.getbasetemp() / "damaged", int(at * len(data))
    path.write_bytes(data[:at] + noise + data[at + cut :])
    with suppress(AgentlabError):
        assert loaded(path).rows


@seeded
@given(st.text(min_size=1).filter(lambda text: "\\u" not in text), st.booleans())
def test_any_text_comes_back_as_it_was_written(loaded, tmp_path_factory, text, ascii_only):
    path = tmp_path_factory.getbasetemp() / "texts"
    records = [run(text), request(span(tool(f"<{text}>")))]
    lines = (json.dumps(record, ensure_ascii=ascii_only) for record in records)
    path.write_text("\n".join(lines), encoding="utf-8")
    user, _, step = loaded(path).rows
    assert (user["input"], step["output"]) == (text, f"<{text}>")


@seeded
@given(st.dictionaries(st.text(), st.text(st.sampled_from('\\u0041"é\n😀 '))))
def test_making_json_readable_keeps_its_meaning(value):
    value = {key: f"x{text}" for key, text in value.items()}
    assert json.loads(readable(json.dumps(value))) == value
