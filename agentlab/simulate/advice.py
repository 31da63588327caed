"""Scenarios that answer from the help centre: policy questions and troubleshooting."""

from agentlab.simulate.conversation import Abandoned, Conversation
from agentlab.simulate.model import count_tokens
from agentlab.simulate.orders import day, look_up, place_order
from agentlab.simulate.otlp import dumps

_LOG_EVENTS = (
    "power: battery gauge sampled, charger state unchanged",
    "radio: link quality report sent, channel scan deferred",
    "sensor: calibration table read from flash, checksum matches",
    "firmware: watchdog fed, scheduler queue drained",
    "thermal: board temperature within the expected range",
)
# Left free by a verbose log: less than a first turn takes, more than the short turns that follow.
_TOKENS_LEFT = 330


def policy_question(c: Conversation) -> None:
    """Answer a question about the shop's terms, with a second search if the first is weak."""
    key = c.rng.choice(list(c.wording.policies))
    topic = c.wording.policies[key]
    c.facts["item"] = c.rng.choice(c.wording.products).name
    c.ask(topic.questions)
    invented = c.struck(1)
    if invented or c.chance(0.12):
        _search(c, key, found=False, scores=(0.35, 0.58))
        c.turn.truth.noise = "second_retrieval"
    if invented:
        c.blame(_search(c, key, found=False, scores=(0.12, 0.36), query="{query} {item}"), 1)
        clause = f"{c.rng.randint(11, 19)}.{c.rng.randint(1, 9)}"
        c.facts |= {"clause": clause, "year": c.rng.randint(2016, 2022)}
    else:
        again = c.turn.truth.noise == "second_retrieval"
        _search(c, key, query="{query} {item}" if again else "{query}")
        c.facts |= {"clause": topic.clause, "year": topic.year}
    c.facts["claim"] = c.say(topic.false if invented else topic.true)
    c.answer("policy_cited" if invented or c.chance(0.4) else "policy_plain")


def troubleshooting(c: Conversation) -> None:
    """Suggest a fix for a device, then test it and replace it."""
    device = c.rng.choice([product for product in c.wording.products if product.device])
    order = place_order(c, "delivered", device) | {"serial": c.shop.code("SN")}
    key = c.rng.choice(list(c.wording.problems))
    topic = c.wording.problems[key]
    c.facts |= {"problem": c.say(topic.questions), "claim": c.say(topic.true)}
    c.ask("ask_help")
    look_up(c, order)
    _search(c, key)
    c.answer("try_this")
    if c.chance(0.3):
        return
    c.ask("still_broken")
    report = {"result": "hardware_fault", "fault_code": f"E{c.rng.randint(10, 99)}"}
    c.facts |= report
    if c.struck(4):
        c.call("run_diagnostics", {"serial": order["serial"]}, report | _verbose_log(c))
        _lose_the_order(c)
    c.call("run_diagnostics", {"serial": order["serial"]}, report)
    c.answer("offer_replacement")
    c.ask("accept_replacement")
    replacement = {"replacement_id": c.shop.code("RP"), "ships_on": day(c, c.rng.randint(1, 3))}
    c.call("create_replacement", {"order_id": order["order_id"]}, replacement)
    c.facts |= replacement
    c.answer("replaced")


def _verbose_log(c: Conversation) -> dict[str, str]:
    """Return a log so long that the first turn, which holds the order number, no longer fits."""
    # Any other mishap from here on would blur what the truth says about these turns.
    c.spare()
    lines: list[str] = []
    room = c.context.room() - _TOKENS_LEFT
    while room > 0:
        lines.append(f"[{len(lines):04}] DEBUG {c.rng.choice(_LOG_EVENTS)}")
        room -= count_tokens(dumps(lines[-1]).encode())
    return {"log": "\n".join(lines)}


def _lose_the_order(c: Conversation) -> None:
    c.answer("which_order", wrong=4)
    for _ in range(c.rng.randint(2, 3)):
        c.begin(c.say("already_told"))
        c.answer("which_order", wrong=4)
    raise Abandoned


def _search(
    c: Conversation,
    key: str,
    *,
    found: bool = True,
    scores: tuple[float, float] = (0.3, 0.62),
    query: str = "{query}",
) -> str:
    """Search for a topic. Other articles score within `scores`; its own, if found, scores best."""
    topics = c.wording.policies | c.wording.problems
    others = c.rng.sample([other for other in topics if other != key], 2 if found else 3)
    hits = [(c.rng.uniform(*scores), other) for other in others]
    if found:
        hits.append((c.rng.uniform(0.74, 0.95), key))
    documents = [
        {"id": f"kb-{name}", "score": round(score, 2), "content": topics[name].article}
        for score, name in sorted(hits, reverse=True)
    ]
    text = query.format(query=c.say([topics[key].query]), item=c.facts["item"])
    return c.call("search_help_center", {"query": text}, documents)
