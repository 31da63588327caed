import pandas as pd
import pytest

from agentlab.errors import AgentlabError
from agentlab.loaders.tables import labels
from agentlab.schema import LABELS

FRAME = pd.DataFrame(
    {
        "Trace ID": ["007", "8", "9"],
        "Reward": [1, 0, None],
        "Rating": [4.5, None, None],
        "Faulty step": [None, 3, None],
        "Comment": [None, "NA", None],
    }
)
EXPECTED = [
    {"trace_id": "007", "outcome": "success", "score": 4.5, "faulty_step": None, "note": None},
    {"trace_id": "8", "outcome": "failure", "score": None, "faulty_step": "3", "note": "NA"},
]


@pytest.mark.parametrize(
    "save",
    [
        FRAME.to_csv,
        FRAME.to_parquet,
        lambda path: FRAME.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda path: FRAME.to_excel(path, startrow=2, engine="openpyxl"),
        lambda path: FRAME.to_json(path, orient="records", indent=2),
        lambda path: FRAME.to_json(path, orient="records", lines=True),
        lambda path: FRAME.set_index("Trace ID").to_json(path, orient="index"),
    ],
)
def test_files(tmp_path, save):
    save(tmp_path / "labels")
    table = labels(str(tmp_path / "labels"))
    assert (table.schema, table.to_pylist()) == (LABELS, EXPECTED)


@pytest.mark.parametrize(
    "source", [FRAME, FRAME.set_index("Trace ID"), FRAME.to_dict("records"), FRAME.to_dict("list")]
)
def test_objects(source):
    assert labels(source).to_pylist() == EXPECTED


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_outcomes_by_id(kind):
    table = labels(kind({"a": "PASS", "b": False, "c": "成功", "d": "50%", 5: "0", "f": None}))
    assert table["trace_id"].to_pylist() == ["a", "b", "c", "d", "5"]
    assert table["outcome"].to_pylist() == ["success", "failure", "success", "partial", "failure"]


def test_fields_and_no_labels():
    table = labels([{"ref": 1, "good": "yes"}], {"trace_id": "ref", "outcome": "good"})
    assert table.select([0, 1]).to_pylist() == [{"trace_id": "1", "outcome": "success"}]
    assert labels([]).equals(LABELS.empty_table())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Reviews\n\nid,outcome\na,pass\nb,maybe", "Line 5: the outcome is 'maybe'"),
        ("id,outcome\na,5", "Line 2: the outcome"),
        ("id,score\na,high", "Line 2: the score 'high'"),
        ("id,outcome\n,pass", "Line 2 has a label but no trace id"),
        ("id,colour\na,red", "has 'id', 'colour'.*fields="),
        ('{"id": "a", "reward": 1}\n\n{"id": ', "line 3"),
        ('["a"]', "Line 1 is a str"),
        (None, "No such file"),
    ],
)
def test_what_cannot_be_read_is_an_error(tmp_path, content, message):
    if content:
        (tmp_path / "mine").write_text(content)
    with pytest.raises(AgentlabError, match=f"mine.*{message}"):
        labels(tmp_path / "mine")
