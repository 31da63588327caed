"""Personal data in every field that a source can fill, and a search of the whole workspace."""

from loaders.samples import call, jsonl, request, run, say, span
from traces import files_with

import agentlab as al
from agentlab.loaders.dialects.base import FIELDS

PERSONAL = ("ann@example.com", "+14155552671")
TEXT = " ".join(PERSONAL)


def spans():
    fields = {f"agentlab.{field}": TEXT for field in FIELDS if field != "first_token_time"}
    more = {"name": TEXT, "events": [(TEXT, {TEXT: TEXT})], "status": {"code": 2, "message": TEXT}}
    for number, kind in enumerate(("llm", "tool", "agent", "retrieval"), 1):
        yield span({**fields, "agentlab.kind": kind, TEXT: TEXT}, number=number, **more)


def test_no_file_of_a_workspace_holds_what_was_loaded_or_labelled(tmp_path):
    asked = say(TEXT, TEXT, tool_calls=[call(TEXT, TEXT, **{TEXT: TEXT})])
    records = (
        request(*spans(), resource={"service.name": TEXT, TEXT: TEXT}),
        run("Order 4202497723", id=TEXT, user_id=TEXT, model=TEXT, metadata={TEXT: TEXT}),
        {"messages": [say("system", TEXT), asked, say("tool", TEXT, error=TEXT)]},
    )
    source = tmp_path / f"{TEXT}.jsonl"
    source.write_bytes(jsonl(*records))
    workspace = al.Workspace(tmp_path / "workspace")
    assert workspace.load(source).traces == len(records)
    workspace.label([{"trace_id": TEXT, "note": TEXT}])
    assert len(workspace.traces()) == len(records)
    assert files_with(workspace.path, "4202497723")
    assert [value for value in PERSONAL if files_with(workspace.path, value)] == []


def test_an_address_in_a_query_string_does_not_take_the_next_parameter_along(loaded):
    got = loaded(run("/find?email=ann@example.com&order=A-1"), redaction="standard")
    assert got.rows[0]["input"].endswith("&order=A-1")
    assert "ann@" not in got.rows[0]["input"]
