"""The mix of scenarios, and those too small for a file of their own."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from agentlab.simulate import advice, orders
from agentlab.simulate.conversation import Abandoned, Conversation
from agentlab.simulate.model import CHEAPEST, DEAREST
from agentlab.simulate.otlp import dumps


def stock_question(c: Conversation) -> None:
    """Say whether a product is in stock."""
    index = c.rng.randrange(len(c.wording.products))
    product, sku = c.wording.products[index], f"SKU-{4100 + 37 * index}"
    c.facts |= {"item": product.name, "total": product.price}
    c.ask("ask_stock")
    listing = {"sku": sku, "name": product.name, "price": product.price}
    c.call("search_products", {"query": product.name}, [listing | {"currency": c.wording.currency}])
    stock: dict[str, object] = {"units": c.rng.randint(2, 180), "warehouse": c.say("city")}
    if c.chance(0.2):
        stock |= {"units": 0, "restock_on": orders.day(c, c.rng.randint(4, 25))}
    slow = c.struck(6)
    if slow:
        c.turn.truth.incident = 6
    c.call("check_stock", {"sku": sku}, stock, slowdown=10 if slow else 1)
    c.facts |= stock
    c.answer("in_stock" if stock["units"] else "out_of_stock")


def complaint(c: Conversation) -> None:
    """Hand an unhappy customer to a person."""
    order = orders.place_order(c, "delivered")
    c.facts["grievance"] = c.say("grievance")
    c.ask("ask_person")
    orders.look_up(c, order)
    ticket = {"ticket": c.shop.code("TK"), "wait_minutes": c.rng.randint(2, 25)}
    c.call("transfer_to_human", {"summary": c.facts["grievance"]}, ticket)
    c.facts |= ticket
    c.answer("handed_off", noise="handoff")


def gift_card(c: Conversation) -> None:
    """Sell a gift card: the feature that launches in the second week."""
    c.spare()
    amount = c.rng.randrange(20, 305, 5)
    recipient = f"friend{c.rng.randrange(10_000)}@example.com"
    c.facts |= {"amount": amount, "recipient": recipient, "occasion": c.say("occasion")}
    c.ask("ask_gift_card")
    c.turn.truth.incident = 9
    card = {"card_id": c.shop.code("GC"), "amount": amount, "valid_until": orders.day(c, 730)}
    c.call("create_gift_card", {"amount": amount}, card)
    c.call("send_email", {"to": recipient, "reference": card["card_id"]}, {"sent": True})
    c.facts |= card
    c.answer("gift_card_sent")


def review_tagging(c: Conversation) -> None:
    """Tag the sentiment of a customer's review: the night job."""
    c.spare()
    dear = c.struck(8)
    c.agent, c.model, c.tags["channel"] = "review-tagger", DEAREST if dear else CHEAPEST, "batch"
    review_id, tag = c.shop.code("RV"), c.rng.choice(("positive", "positive", "mixed", "negative"))
    c.facts |= {"review_id": review_id, "item": c.rng.choice(c.wording.products).name}
    c.begin(c.say("ask_tag"))
    c.turn.truth.incident = 8 if dear else None
    c.call("get_review", {"review_id": review_id}, {"text": c.say(f"review_{tag}")})
    tagged = {"review_id": review_id, "tag": tag}
    c.call("save_review_tag", tagged, {"saved": True})
    c.reply(dumps(tagged))


class _Scenario(NamedTuple):
    script: Callable[[Conversation], None]
    weight: int
    tools: str


_POLICY = _Scenario(advice.policy_question, 14, "search_help_center transfer_to_human")
_LAUNCH = _Scenario(gift_card, 7, "create_gift_card send_email")
_NIGHT_JOB = _Scenario(review_tagging, 0, "get_review save_review_tag")
_USUAL = (
    _POLICY,
    _Scenario(orders.order_status, 19, "get_order get_cached_order track_shipment"),
    _Scenario(orders.refund, 15, "track_shipment get_order issue_refund"),
    _Scenario(orders.cancel_order, 12, "get_order cancel_order send_email"),
    _Scenario(orders.change_address, 14, "get_order validate_address update_address"),
    _Scenario(stock_question, 12, "search_products check_stock"),
    _Scenario(complaint, 4, "get_order transfer_to_human"),
    _Scenario(
        advice.troubleshooting, 6, "get_order search_help_center run_diagnostics create_replacement"
    ),
)


def play(c: Conversation, *, night_job: bool) -> None:
    """Play a conversation to its end. Some customers go on to ask about a policy."""
    mix = (*_USUAL, _LAUNCH) if c.began(9) else _USUAL
    first = _NIGHT_JOB if night_job else c.rng.choices(mix, [s.weight for s in mix])[0]
    follow_up = not night_job and c.chance(0.1)
    with suppress(Abandoned):
        for scenario in (first, _POLICY) if follow_up else (first,):
            c.scenario, c.tools, c.reliable = scenario.script.__name__, scenario.tools, False
            scenario.script(c)
