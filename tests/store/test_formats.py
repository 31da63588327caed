import shutil
from pathlib import Path

from traces import run

import agentlab as al


def test_a_workspace_of_the_first_release_opens_whole_and_takes_more(tmp_path, tiny_encoder):
    """The archive holds simulated traces, as commit 988afc6 stored them."""
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path / "ws")
    ws = al.Workspace(tmp_path / "ws", create=False, encoder=tiny_encoder)
    steps = ws.steps()
    assert (len(ws), len(steps), steps.output.str.len().sum()) == (39, 250, 16029)
    assert len(ws.sql("from messages")) == 209
    assert set(ws.sql("from labels").note.dropna()) == {"Wrong order"}
    assert ws.settings.redact_fields == ("loyalty_number",)
    assert (ws.findings().code == "check.slow").sum() == 17
    assert len(ws.patterns(by="path")["My own name"]) == 13
    summary = ws.load([run(id="new"), run(id="14f4e62890171a07ce5394eaff3b727c")])
    assert (summary.traces, summary.forgotten) == (1, 1)
    assert ws.forget("outcome = 'success' or trace_id = 'new'") == 2
    assert len(al.Workspace(ws.path)) == 38
