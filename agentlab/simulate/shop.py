"""The shop that the agent works for: its customers, orders and tools."""

from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cache
from random import Random
from typing import NamedTuple

from agentlab.simulate.otlp import Json, dumps

_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ"
_REGIONS = {
    "en": ["americas"] * 9 + ["europe"] * 7 + ["apac"] * 4,
    "zh": ["americas", "europe"] + ["apac"] * 8,
}
_TIERS = ["standard"] * 7 + ["plus"] * 2 + ["business"]


class Tool(NamedTuple):
    """A tool's definition and its median latency. ``?`` marks an optional parameter."""

    description: str
    parameters: str
    ms: int


TOOLS = {
    "search_help_center": Tool("Search help articles.", "query", 90),
    "get_order": Tool("Look up an order.", "order_id? tracking_number?", 120),
    "get_cached_order": Tool("Read the last saved copy of an order.", "order_id", 15),
    "track_shipment": Tool("Check where a parcel is.", "tracking_number", 260),
    "issue_refund": Tool("Refund an order.", "order_id amount", 480),
    "cancel_order": Tool("Cancel an order that has not shipped.", "order_id", 310),
    "send_email": Tool("Email a confirmation.", "to reference", 140),
    "validate_address": Tool("Check that an address is deliverable.", "address", 110),
    "update_address": Tool("Change an order's delivery address.", "order_id address", 280),
    "search_products": Tool("Find a product in the catalogue.", "query", 80),
    "check_stock": Tool("Check a product's stock.", "sku", 200),
    "run_diagnostics": Tool("Run a device's self-test.", "serial", 900),
    "create_replacement": Tool("Send a replacement.", "order_id", 350),
    "transfer_to_human": Tool("Hand the conversation to a person.", "summary", 150),
    "create_gift_card": Tool("Buy a gift card.", "amount", 330),
    "get_review": Tool("Read a product review.", "review_id", 40),
    "save_review_tag": Tool("Save a review's sentiment.", "review_id tag", 60),
}


@cache
def tool_definitions(names: str) -> str:
    """Return the JSON definitions of some tools, named with spaces between."""
    return dumps([_definition(name) for name in names.split()])


def _definition(name: str) -> Json:
    tool = TOOLS[name]
    parameters = tool.parameters.split()
    schema = {
        "type": "object",
        "properties": {
            key.rstrip("?"): {"type": "number" if key == "amount" else "string"}
            for key in parameters
        },
        "required": [key for key in parameters if not key.endswith("?")],
    }
    return {"type": "function", "name": name, "description": tool.description, "parameters": schema}


class Customer(NamedTuple):
    """A customer, who is the same person in every conversation."""

    id: str
    language: str
    region: str
    tier: str
    email: str
    phone: str


@dataclass
class Shop:
    """The little state that outlives a conversation. None of it grows with the traffic."""

    rng: Random
    customers: int
    serial: int
    recent_orders: dict[str, deque[Json]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=40))
    )

    def code(self, prefix: str) -> str:
        """Return a new identifier, such as ``SO-KD48213``."""
        # A stride coprime with the number of codes never repeats one. A repeat would look like
        # a leak between customers.
        self.serial = (self.serial + 35_598_763) % (len(_LETTERS) ** 2 * 100_000)
        letters, digits = divmod(self.serial, 100_000)
        first, second = divmod(letters, len(_LETTERS))
        return f"{prefix}-{_LETTERS[first]}{_LETTERS[second]}{digits:05}"

    def customer(self) -> Customer:
        """Pick a customer. The profile follows from the number, so that none is stored."""
        number = self.rng.randrange(self.customers)
        rng = Random(number)
        language = "zh" if rng.random() < 0.3 else "en"
        return Customer(
            id=f"u{100_000 + number}",
            language=language,
            region=rng.choice(_REGIONS[language]),
            tier=rng.choice(_TIERS),
            email=f"{rng.choice(('shopper', 'inbox', 'mail', 'home'))}{number}@example.com",
            # 555-0100 to 555-0199 are reserved for fiction.
            phone=f"+1 {rng.choice((202, 212, 312, 415, 617))}-555-01{rng.randrange(100):02}",
        )
