"""What each finding means."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from agentlab.settings import Check

CHECK_PREFIX = "check."


@dataclass(frozen=True)
class Code:
    """One kind of finding.

    Attributes
    ----------
    title
        What happened, in plain words.
    phrase
        The same as a short clause, for the name of a pattern.
    verdict
        What the finding implies when it is decisive. Each one's ``decisive`` says whether it is:
        a model error that was retried is not.
    blame
        From 0 to 1, how likely its step is the place to look in a run that failed.
    """

    title: str
    phrase: str
    verdict: Literal["failure", "partial"] | None = None
    blame: float = 0.3


# fmt: off
CODES = {
    "llm.error": Code(
        "A call to the model fails", "hits a model error", "failure"),
    "llm.cut_off": Code(
        "The reply is cut off", "is cut off", "partial", 0.5),
    "llm.malformed_output": Code(
        "The model writes broken structured output", "writes broken output", "failure", 0.5),
    "llm.context_full": Code(
        "The model's context is nearly full", "fills its context"),
    "llm.stale_context": Code(
        "Answers from results that are minutes old", "uses stale results", None, 0.1),
    "llm.uncertain": Code(
        "The model is unsure of its words", "is unsure", None, 0.2),
    "tool.error": Code(
        "A tool returns an error", "hits a tool error", None, 0.25),
    "tool.error_in_result": Code(
        "A tool reports an error inside an OK response", "gets an error marked OK", None, 0.6),
    "tool.empty_result": Code(
        "A tool finds nothing", "finds nothing", None, 0.15),
    "tool.wrong_record": Code(
        "A tool returns another record than the one asked for", "gets the wrong record", None, 0.6),
    "tool.bad_arguments": Code(
        "Calls a tool against its definition", "sends invalid arguments", None, 0.45),
    "tool.placeholder_argument": Code(
        "Acts on a placeholder instead of a real value", "acts on a placeholder", "failure", 0.7),
    "tool.repeated_failure": Code(
        "Tool calls fail several times in a row", "keeps failing", None, 0.4),
    "tool.low_relevance": Code(
        "Picks a tool that does not fit the request", "picks the wrong tool"),
    "tool.deep_calls": Code(
        "Tools and agents are nested deeply", "nests calls deeply", None, 0.1),
    "retrieval.low_relevance": Code(
        "A search finds nothing relevant", "finds nothing relevant", None, 0.4),
    "retrieval.repeated": Code(
        "Searches again for the same thing", "searches again"),
    "retrieval.unused": Code(
        "The answer ignores what the search found", "ignores its sources", None, 0.2),
    "logic.hidden_failure": Code(
        "Tells the user that a failed action worked", "hides a failed call", "failure", 0.7),
    "logic.claimed_action": Code(
        "Says that it did something, but made no such call", "claims what it did not do",
        "failure", 0.6),
    "logic.invented_answer": Code(
        "Invents details after finding nothing relevant", "invents an answer", "failure", 0.7),
    "logic.unsupported_claim": Code(
        "Tells the user something that is in none of its sources", "makes unsupported claims"),
    "logic.unsourced_argument": Code(
        "Uses an identifier that nobody gave it", "makes up an identifier", None, 0.45),
    "logic.reason_mismatch": Code(
        "Says that it will do one thing and does another", "contradicts its reason", None, 0.4),
    "logic.intent_mismatch": Code(
        "Misreads what the user wants", "misreads the request", None, 0.5),
    "logic.incoherent": Code(
        "The answer does not hang together", "rambles", None, 0.1),
    "logic.loop": Code(
        "Repeats the same step with the same result", "loops", None, 0.5),
    "logic.asked_again": Code(
        "Asks for something that the user already gave", "asks again", "failure", 0.6),
    "logic.other_user": Code(
        "Shows the user another user's data", "uses another user's data", "failure", 0.9),
    "logic.missing_step": Code(
        "Skips a step that similar runs take", "skips a step", "failure", 0.5),
    "logic.extra_action": Code(
        "Makes a change that similar runs do not", "makes an unusual change", None, 0.5),
    "logic.other_arguments": Code(
        "Acts on other records than runs of the same request", "picks other records",
        "failure", 0.55),
    "logic.other_answer": Code(
        "Answers unlike runs of the same request", "answers differently", "failure"),
    "run.step_limit": Code(
        "Is stopped at the step limit", "hits the step limit", "failure"),
    "run.no_answer": Code(
        "Ends without answering", "never answers", "failure"),
    "run.fallback": Code(
        "Gives up with a fallback answer", "gives up", "partial"),
    "run.frustration": Code(
        "The user becomes frustrated", "frustrates the user"),
    "run.tone_mismatch": Code(
        "Answers an upset user cheerfully", "ignores the user's mood", None, 0.1),
    "run.missing_spans": Code(
        "Part of the trace was not recorded", "has missing spans", None, 0.05),
}
# fmt: on


def describe(code: str, checks: Mapping[str, Check] | None = None) -> Code:
    """Say what a code means. A user's check goes by its name, unless its settings are given.

    Examples
    --------
    >>> describe("logic.loop").phrase
    'loops'
    >>> describe("check.refund_limit").title
    'Fails the check "refund limit"'
    """
    if code in CODES:
        return CODES[code]
    name = code.removeprefix(CHECK_PREFIX)
    check, plain = (checks or {}).get(name), name.replace("_", " ")
    return Code(
        (check and check.title) or f'Fails the check "{plain}"',
        f"fails {plain}",
        None if check is None or check.verdict == "none" else check.verdict,
        0.6,
    )
