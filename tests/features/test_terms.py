import pytest

from agentlab.features.terms import identifiers, sentences, spelled, terms


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("$1,200.50", '{"x": 1200.5}'),
        ("May 05, 2024", "2024-05-05"),
        ("15 March 2026", "2026-03-15"),
        ("2026-03-15T10:30:00", "2026-03-15 10:30:00"),
        ("fifteen refunds", "15 refunded"),
        ("#W1234567.", '"w1234567"'),
        ("退款已到账", '"\\u9000\\u6b3e\\u5df2\\u5230\\u8d26"'),
    ],
)
def test_formatting_does_not_count(one, other):
    assert terms(one) == terms(other) != frozenset()


@pytest.mark.parametrize(("one", "other"), [("100", "10"), ("12.5", "125"), ("SO-1234", "SO-1243")])
def test_other_figures_differ(one, other):
    assert terms(one).isdisjoint(terms(other))


def test_identifiers_are_codes_addresses_and_pseudonyms_but_not_measures():
    text = "Order SO-AB123 for EMAIL_bcdfghjklmnpq, a@b.org or mia_li_3668: "
    text += "24-month, 15th, 200ms, 4202497"
    assert spelled(identifiers(terms(text)), text, 9) == (
        "SO-AB123, EMAIL_bcdfghjklmnpq, a@b.org, mia_li_3668, 4202497"
    )


def test_sentences_keep_decimals_and_list_numbers():
    assert sentences("1. It costs 4.50 now. Pay by 2026.\n好的。再见！") == (
        "1. It costs 4.50 now.",
        "Pay by 2026.",
        "好的。",
        "再见！",
    )
