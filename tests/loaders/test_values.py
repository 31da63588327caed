from datetime import datetime

import pytest

from agentlab.errors import AgentlabError
from agentlab.loaders import values

SECONDS = 1_772_359_200


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-01T10:00:00Z", "2026-03-01 18:00+08:00", "2026/3/1 10:00:00 UTC"),
        *("2026-03-01T10:00:00.000000123", datetime(2026, 3, 1, 10), str(SECONDS)),
        *(SECONDS * 10**power for power in (0, 3, 6, 9)),
    ],
)
def test_a_time_is_read_in_any_unit(value):
    assert values.microseconds(value) == SECONDS * 10**6


@pytest.mark.parametrize("value", ["01/02/2026", "soon", -5, 1e30, float("inf"), [1]])
def test_what_is_not_plainly_a_time_is_refused(value):
    with pytest.raises(AgentlabError, match="ISO 8601"):
        values.microseconds(value)


@pytest.mark.parametrize(
    ("outcome", "spellings"),
    [
        ("success", [True, 1, "1.0", " Passed ", 0.9999999, "成功"]),
        ("partial", [0.5, "Partial success"]),
        ("failure", [False, 0, -1, "FAILED"]),
        (None, [None, "", float("nan"), "unknown"]),
    ],
)
def test_outcomes(outcome, spellings):
    assert {values.outcome(value) for value in spellings} == {outcome}


@pytest.mark.parametrize("value", [4, "escalated"])
def test_a_rating_or_an_unknown_word_is_no_outcome(value):
    with pytest.raises(AgentlabError):
        values.outcome(value)
