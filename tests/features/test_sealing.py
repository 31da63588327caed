import pyarrow as pa
import pyarrow.compute as pc
import pytest

import agentlab as al
from agentlab import simulate
from agentlab.features import seal
from agentlab.features.reading import inputs
from agentlab.features.scores import SIGNALS
from agentlab.features.stage import examine


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    file = tmp_path_factory.mktemp("shop") / "shop.jsonl"
    return al.load(simulate.write(file, traces=600).traces)._ask(inputs)


@pytest.fixture(scope="module")
def before(given):
    return examine(*given)


@pytest.fixture(scope="module")
def seals(given):
    return seal(*given)


def blanked(table, *names):
    for name in names:
        place = table.schema.get_field_index(name)
        table = table.set_column(place, name, pa.nulls(len(table), table[name].type))
    return table


def without_text(given, sealed=None):
    traces, steps, messages, settings = given
    steps = blanked(steps, "input", "output", "error", "reason", "sources", "calls")
    if sealed is not None:
        added = {(row["trace_id"], row["step_id"]): row["attributes"] for row in sealed.to_pylist()}
        rows = steps.select(["trace_id", "step_id", "attributes"]).to_pylist()
        both = [
            (r["attributes"] or []) + added.get((r["trace_id"], r["step_id"]), []) for r in rows
        ]
        place = steps.schema.get_field_index("attributes")
        steps = steps.set_column(place, "attributes", pa.array(both, steps["attributes"].type))
    return examine(blanked(traces, "request", "answer"), steps, blanked(messages, "text"), settings)


def codes(tables):
    found = tables["found"].filter(pc.field("code") != "logic.asked_again")
    return {tuple(row.values()) for row in found.drop_columns("evidence").to_pylist()}


def test_sealed_traces_keep_their_findings_and_scores(given, before, seals):
    after = without_text(given, seals)
    assert {"logic.hidden_failure", "logic.invented_answer"} <= {row[3] for row in codes(before)}
    assert codes(after) == codes(before)
    assert "logic.asked_again" in after["found"]["code"].to_pylist()
    kept = [*SIGNALS, "answered", "admits", "request_size"]
    assert after["scores"].select(kept) == before["scores"].select(kept)
    assert after["requests"]["fingerprint"].null_count < 30


def test_seals_quote_nothing(seals):
    sealed = str(seals["attributes"].to_pylist())
    assert sealed.isascii()
    assert not any(text in sealed for text in ("SO-", "EMAIL_", "Thank", "“"))


def test_missing_text_is_not_itself_a_finding(given, before):
    bare = without_text(given)
    needing_none = {
        "tool.error",
        "tool.repeated_failure",
        "llm.error",
        "llm.cut_off",
        "llm.context_full",
    }
    # A root span that failed shows that the run was stopped.
    assert needing_none | {"run.no_answer"} >= {row[3] for row in codes(bare)} >= {"tool.error"}
    stopped = {row[0] for row in codes(before) if row[3] == "run.step_limit"}
    assert {row[0] for row in codes(bare) if row[3] == "run.no_answer"} <= stopped
    assert bare["scores"]["grounding"].null_count == 600
