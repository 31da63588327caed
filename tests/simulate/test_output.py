"""The files that `write` leaves."""

import csv
import gzip
import json

import pytest

from agentlab.errors import AgentlabError
from agentlab.simulate import generate, write


def spans_of(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"]


def test_files_hold_what_the_generator_yields(tmp_path):
    paths = write(tmp_path / "new" / "shop.jsonl", traces=50)
    traces = list(generate(traces=50))
    requests = [json.loads(line) for line in paths.traces.read_bytes().splitlines()]
    rows = list(csv.DictReader(paths.truth.read_text().splitlines()))

    assert paths.truth == tmp_path / "new" / "shop.truth.csv"
    assert 1 < len(requests) < 50
    written = [span for request in requests for span in spans_of(request)]
    assert written == [span for trace in traces for span in spans_of(trace.request)]
    assert " ".join(rows[0]) == (
        "trace_id conversation_id start_time scenario outcome incident faulty_step noise"
    )
    assert [(row["trace_id"], row["incident"]) for row in rows] == [
        (trace.truth.trace_id, str(trace.truth.incident or "")) for trace in traces
    ]


def test_the_same_arguments_give_the_same_bytes(tmp_path):
    def content(name, seed):
        return [path.read_bytes() for path in write(tmp_path / name, traces=40, seed=seed)]

    assert content("a.jsonl.gz", 1) == content("b.jsonl.gz", 1) != content("c.jsonl.gz", 2)
    assert gzip.decompress(content("a.jsonl.gz", 1)[0]) == content("a.jsonl", 1)[0]


def test_the_truth_can_go_elsewhere_but_not_over_the_traces(tmp_path):
    path = tmp_path / "shop.jsonl"
    assert write(path, truth=tmp_path / "key.csv", traces=1).truth == tmp_path / "key.csv"
    with pytest.raises(AgentlabError, match="its own file"):
        write(path, truth=path)


def test_a_bad_argument_leaves_an_existing_file_alone(tmp_path):
    path = tmp_path / "shop.jsonl"
    path.write_text("kept")
    with pytest.raises(AgentlabError):
        write(path, traces=-1)
    assert path.read_text() == "kept"


def test_an_unwritable_path_is_named(tmp_path):
    with pytest.raises(AgentlabError, match=f"Cannot write .*{tmp_path.name}"):
        write(tmp_path, traces=1)
