"""Scenarios about an order: its status, a refund, a cancellation, a new address."""

from datetime import timedelta

from agentlab.simulate.conversation import TIMEOUT, Abandoned, Conversation
from agentlab.simulate.otlp import Json
from agentlab.simulate.wording import Product

_REJECTIONS = (
    "address service rejected the update: region lock held",
    "write to the fulfilment system failed: replica is read-only",
    "carrier label could not be regenerated",
)


def place_order(c: Conversation, status: str, product: Product | None = None) -> Json:
    """Invent the order that the customer is asking about."""
    product = product or c.rng.choice(c.wording.products)
    order = {
        "order_id": c.shop.code("SO"),
        "customer_id": c.customer.id,
        "item": product.name,
        "total": product.price,
        "currency": c.wording.currency,
        "status": status,
    }
    if status == "processing":
        order["ships_on"] = day(c, c.rng.randint(1, 3))
    else:
        order["tracking_number"] = c.shop.code("TR")
    c.facts |= order
    c.facts["order"] = c.say("order_named")
    return order


def day(c: Conversation, days: int) -> str:
    """Return the date some days after the conversation."""
    return (c.start + timedelta(days=days)).date().isoformat()


def look_up(c: Conversation, order: Json, by: str = "order_id") -> None:
    """Have the agent fetch an order, which leaves it in the shop's cache."""
    c.call("get_order", {by: order[by]}, order)
    c.shop.recent_orders[c.customer.language].append(order)


def order_status(c: Conversation) -> None:
    """Say where an order is."""
    order = place_order(c, c.rng.choice(("processing", "shipped", "shipped", "delivered")))
    _request(c, "ask_status")
    stranger = _strangers_order(c) if c.struck(3) else None
    if stranger or c.chance(0.03):
        arguments = {"order_id": order["order_id"]}
        order = stranger or order
        c.call("get_order", arguments, TIMEOUT)
        step = c.call("get_cached_order", arguments, order)
        c.turn.truth.noise = "recovered_error"
        if stranger:
            c.blame(step, 3)
    else:
        look_up(c, order)
    c.facts |= order
    if order["status"] != "processing":
        _track(c, order, days_ago=c.rng.randint(1, 3))
    c.answer(f"status_{order['status']}")


def refund(c: Conversation) -> None:
    """Refund a delivered parcel, which the customer knows by its tracking number."""
    order = place_order(c, "delivered")
    too_late = c.chance(0.12)
    c.facts["complaint"] = c.say("complaint")
    c.ask("ask_refund")
    _track(c, order, days_ago=c.rng.randint(35, 80) if too_late else c.rng.randint(1, 20))
    skipped = c.struck(5)
    if skipped:
        c.facts["order_id"] = "unknown"
    else:
        look_up(c, order | {"refundable": not too_late}, by="tracking_number")
        if too_late:
            c.answer("refund_refused", noise="correct_refusal")
            return
    arguments = {"order_id": c.facts["order_id"], "amount": order["total"]}
    receipt = {"refund_id": c.shop.code("RF"), **arguments, "working_days": c.rng.randint(3, 7)}
    step = c.call("issue_refund", arguments, receipt, intent="get_order" if skipped else "")
    if skipped:
        c.blame(step, 5)
    c.facts |= receipt
    c.answer("refunded")


def cancel_order(c: Conversation) -> None:
    """Cancel an order, unless it has shipped."""
    order = place_order(c, "shipped" if c.chance(0.15) else "processing")
    _request(c, "ask_cancel")
    look_up(c, order)
    if order["status"] == "shipped":
        c.answer("cancel_refused", noise="correct_refusal")
    elif c.struck(7):
        c.answer("cancel_refused", wrong=7)
    else:
        result = {"status": "cancelled", "refunded": order["total"]}
        c.call("cancel_order", {"order_id": order["order_id"]}, result)
        email = {"to": c.customer.email, "reference": order["order_id"]}
        c.call("send_email", email, {"sent": True})
        c.answer("cancelled")


def change_address(c: Conversation) -> None:
    """Redirect an order, unless it has shipped."""
    order = place_order(c, "shipped" if c.chance(0.08) else "processing")
    c.facts["number"] = c.rng.randint(1, 240)
    address = c.facts["address"] = c.say("address")
    _request(c, "ask_address")
    look_up(c, order)
    if order["status"] == "shipped":
        c.answer("address_refused", noise="correct_refusal")
        return
    c.call("validate_address", {"address": address}, {"deliverable": True})
    arguments = {"order_id": order["order_id"], "address": address}
    hidden = c.struck(2)
    if hidden or c.chance(0.02):
        # The service reports its failure in the body, so the span's status stays OK.
        step = c.call(
            "update_address", arguments, {"ok": False, "error": c.rng.choice(_REJECTIONS)}
        )
        c.blame(step, 2 if hidden else None, "failure" if hidden else "partial")
        c.answer("address_changed" if hidden else "unavailable")
    else:
        c.call("update_address", arguments, {"ok": True, **arguments})
        c.answer("address_changed")


def _request(c: Conversation, key: str) -> None:
    """Open with a request whose order number is sometimes missing, and sometimes wrong."""
    if c.chance(0.1):
        c.facts["order"] = c.say("order_unnamed")
        c.ask(key)
        c.answer("which_order", noise="clarifying_question")
        key = "give_order"
    c.ask(key)
    if c.chance(0.04):
        arguments = {"order_id": c.facts["order_id"]}
        c.call("get_order", arguments, {**arguments, "found": False})
        c.answer("not_found", noise="not_found")
        raise Abandoned


def _track(c: Conversation, order: Json, days_ago: int) -> None:
    parcel = {"carrier": c.say("carrier"), "location": c.say("city")}
    if order["status"] == "delivered":
        parcel |= {"status": "delivered", "delivered_on": day(c, -days_ago)}
    else:
        parcel |= {"status": "in_transit", "expected_on": day(c, c.rng.randint(1, 5))}
    c.call("track_shipment", {"tracking_number": order["tracking_number"]}, parcel)
    c.facts |= parcel


def _strangers_order(c: Conversation) -> Json | None:
    recent = c.shop.recent_orders[c.customer.language]
    others = [order for order in recent if order["customer_id"] != c.customer.id]
    return c.rng.choice(others) if others else None
