"""Templates, and the data files that hold them."""

from random import Random

from agentlab.simulate.wording import compose, load


def test_a_template_gives_every_combination():
    rng = Random(0)
    texts = {compose(rng, ["[Hi|Hello] {name}[!|]"], {"name": "[a|b]"}) for _ in range(50)}
    assert texts == {"Hi [a|b]", "Hi [a|b]!", "Hello [a|b]", "Hello [a|b]!"}


def test_the_languages_cover_the_same_ground():
    english, chinese = load("en"), load("zh")
    assert english.texts.keys() == chinese.texts.keys()
    assert english.policies.keys() == chinese.policies.keys()
    assert english.problems.keys() == chinese.problems.keys()
    assert [p.device for p in english.products] == [p.device for p in chinese.products]
