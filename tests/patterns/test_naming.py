import numpy as np
import pyarrow as pa
import pytest

from agentlab.patterns.keywords import keywords
from agentlab.patterns.naming import name_groups
from agentlab.patterns.phrases import does, does_all
from agentlab.patterns.profiles import Behaviour, Profiles
from agentlab.patterns.recipe import Recipe


@pytest.mark.parametrize(
    ("tool", "phrase"),
    [
        ("cancel_order", "cancels an order"),
        ("order_cancel", "cancels an order"),
        ("sendMoney", "sends money"),
        ("modify_items", "modifies items"),
        ("mcp__crm__get_user", "looks up a user"),
        ("transfer_to_human", "transfers to a human"),
        ("bash", "calls bash"),
    ],
)
def test_tools_read_as_english(tool, phrase):
    assert does(tool) == phrase


def test_a_shared_verb_is_said_once():
    assert (
        does_all(["update_seat", "cancel_order", "update_meal"])
        == "cancels an order, updates a seat and a meal"
    )


def test_a_group_with_no_one_usual_problem_is_still_named_as_failing():
    codes = ["logic.hidden_failure", "run.no_answer", "run.step_limit", "logic.loop"]
    behaviours = [Behaviour(("cancel_order",), ("cancel_order",), (code,)) for code in codes]
    runs = Profiles(pa.table({"request": ["..."] * 4}), np.arange(4), behaviours, {})
    ((name, _),) = name_groups(runs, np.ones(4, int), Recipe().weights, {}).values()
    assert name == "Cancels an order, goes wrong in various ways"


def test_a_word_that_every_group_says_names_none():
    groups = [[f"{word} 5 euros", f"euros, {word}"] for word in ("refund", "transfer", "deposit")]
    assert keywords(groups) == [["refund"], ["transfer"], ["deposit"]]


def test_chinese_is_segmented_into_words():
    groups = [
        ["请问耳机的保修期是多久", "手表的保修期有几年"],
        ["我要申请退款", "什么时候可以退款"],
    ]
    assert [found[0] for found in keywords(groups)] == ["保修期", "退款"]
