"""The signals of one run, and the findings that are only a signal past its limit."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from agentlab.features.grounding import DISCOURSE, Support, grounding
from agentlab.features.rules.tools import best_score
from agentlab.features.run import Finding, Run, Step, as_number
from agentlab.features.terms import Terms, identifiers, overlap, quote, sentences, terms, words

Scores = dict[str, float | None]

#: Each signal, and the name under which an SDK may supply it.
SIGNALS = {
    "grounding": "grounding_score",
    "coverage": "intent_coverage",
    "coherence": "coherence_score",
    "relevance": "relevance_score",
    "intent_confidence": "intent_confidence",
    "intent_fidelity": "intent_fidelity",
    "tool_relevance": "tool_relevance",
    "retrieval_relevance": "retrieval_relevance",
    "context_age_s": "context_age_s",
    "context_use": "context_use",
    "token_entropy": "token_entropy",
    "frustration": "frustration",
    "call_depth": "call_depth",
    "retries": "retry_count",
    "first_token_ms": "first_token_ms",
}
_UNGROUNDED = 0.4
_ASK = 3
_FEWEST_SENTENCES = 3
_CLAUSE = 4  # fewer terms than this make a courtesy, not a statement
_SHARES = tuple(SIGNALS)[:8]
_REQUEST = re.compile(
    r"(?i)[?？]|\b(?:please|can you|could you|I(?:'d| would) like|I (?:want|need)|also|then)\b"
    r"|^\W*(?:\d\W+)?(?:find|tell|give|send|make|create|add|book|cancel|check|show|list|write|fix)\b"
    r"|请|帮|麻烦|我想|我要"
)


def score(run: Run, support: Support) -> Scores:
    """Measure a run. Values that its SDK recorded come first."""
    scores: Scores = {
        "grounding": grounding(support),
        "coverage": _coverage(run),
        "coherence": _coherence(run, support),
        "relevance": _share(run.request_terms, terms(run.said), 5),
        "intent_confidence": None,
        "intent_fidelity": _intent_fidelity(run),
        "tool_relevance": None,
        "retrieval_relevance": _most([best_score(s) for s in run.steps if s.sources]),
        "context_age_s": _context_age(run),
        "context_use": _most([_context_use(run, s) for s in run.turns]),
        "token_entropy": _most([_entropy(s) for s in run.turns if s.token_stream]),
        "frustration": _frustration(run),
        "call_depth": max(_depths(run).values(), default=0),
        "retries": sum(a.failed and a.name == b.name for a, b in pairwise(run.calls)),
        "first_token_ms": run.turns[0].first_token_ms if run.turns else None,
    }
    return scores | _supplied(run) if run.supplied else scores


def _most(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return max(known) if known else None


def _supplied(run: Run) -> Scores:
    given = {name: run.number(key) for name, key in SIGNALS.items() if key in run.supplied}
    if "grounding" not in given and (value := run.number("hallucination_score")) is not None:
        worse = run.settings.hallucination_score == "higher is worse"
        given["grounding"] = 1 - value if worse else value
    return {
        name: value
        for name, value in given.items()
        if value is not None and (name not in _SHARES or 0 <= value <= 1)
    }


def _share(wanted: Terms, found: Terms, enough: int) -> float | None:
    """Return how much of one set is in another, where ``enough`` shared terms count as all."""
    return min(1, len(wanted & found) / min(enough, len(wanted))) if wanted and found else None


def _done(run: Run) -> Terms:
    texts = [run.said, *(reply.output for reply in run.replies)]
    for call in run.calls:
        if not call.failed:
            texts += (call.input, call.name and call.name.replace("_", " "))
    return frozenset().union(*map(terms, texts))


def _coverage(run: Run) -> float | None:
    """Average, over the request's parts, how far the replies and the calls take each up."""
    if not run.request or not (run.said or run.replies):
        return None
    done = _done(run)
    shares = [_taken_up(part, done) for part in _parts(run.request)]
    return sum(shares) / len(shares) if shares else None


def _taken_up(part: Terms, done: Terms) -> float:
    """Acting on the very order that a part names is enough, as are half its terms, or three."""
    return 1 if identifiers(part & done) else _share(part, done, min(3, len(part) // 2 or 1)) or 0


def _parts(request: str) -> list[Terms]:
    """Return the sentences that ask for something if there are several, or else the whole."""
    parts = sentences(request)
    asking = list(filter(_REQUEST.search, parts)) if len(parts) > 1 else ()
    asked = [
        found
        for sentence in (asking if len(asking) > 1 else ())
        if len(found := terms(sentence) - DISCOURSE) >= _ASK * (2 - sentence.isascii())
    ]
    return asked if len(asked) > 1 else list(filter(None, [terms(request) - DISCOURSE]))


def _coherence(run: Run, support: Support) -> float | None:
    """Return the share of the answer's sentences that tie in with another, or with a source."""
    if not run.said:
        return None
    if len(sentences(run.said)) < _FEWEST_SENTENCES:
        return 1.0
    long = _CLAUSE * (2 - run.said.isascii())
    parts = [found for part in sentences(run.said) if len(found := terms(part) - DISCOURSE) >= long]
    if len(parts) < _FEWEST_SENTENCES:
        return 1.0
    seen: set[str] = set()
    shared: set[str] = set()
    for part in parts:
        shared |= part & seen
        seen |= part
    tied = {
        part for part in parts if not (part.isdisjoint(shared) and part.isdisjoint(support.known))
    }
    return len(tied) / len(parts)  # a sentence that is only repeated counts once


def intent(run: Run) -> str | None:
    """Return the intent that the agent recorded."""
    return run.supplied.get("intent") or run.supplied.get("parsed_intent")


def _intent_fidelity(run: Run) -> float | None:
    if not (parsed := intent(run)):
        return None
    own = terms(" ".join(words(parsed)))
    if gold := run.supplied.get("gold_intent"):
        return 1.0 if gold == parsed else overlap(own, terms(" ".join(words(gold))))
    # A label in English says nothing about a request in Chinese.
    comparable = "".join(own).isascii() == any(
        t.isascii() and t[0].isalpha() for t in run.request_terms
    )
    return _share(own, run.request_terms, 1) if comparable else None


def _context_age(run: Run) -> float | None:
    times = [call.began for call in run.calls if call.began is not None]
    ended = run.final and run.final.kind == "llm" and run.final.began
    return max(0, ended - times[-1]) if times and ended else None


def _context_use(run: Run, step: Step) -> float | None:
    if step.input_tokens is None:
        return None
    if "context_window" in run.supplied:
        own = (step.attributes or {}).get("context_window")
        window = _window(own) or _window(run.supplied["context_window"])
        if window:
            return step.input_tokens / window
    # A log with one count for several calls has put the run's total there.
    listed = step.model and run.turns[0].input_tokens is not None and _listed_window(step.model)
    return step.input_tokens / listed if listed and step.input_tokens <= listed else None


_window = lru_cache(maxsize=256)(as_number)


@lru_cache(maxsize=256)
def _listed_window(model: str) -> int | None:
    from genai_prices import Usage, calc_price

    try:
        return calc_price(Usage(), model.rpartition("/")[2]).model.context_window
    except LookupError:
        return None


def _entropy(step: Step) -> float:
    """Estimate bits a token from the chosen tokens' own log-probabilities."""
    known = [piece["logprob"] for piece in step.token_stream or () if piece["logprob"] is not None]
    return -sum(max(value, -30) for value in known) / max(1, len(known)) / math.log(2)


def _frustration(run: Run) -> float | None:
    if run.user_steps and run.request:
        return sum(step.upset for step in run.user_steps) / len(run.user_steps)
    return float(run.upset) if run.request else None


def _depths(run: Run) -> dict[str | None, int]:
    """Count the tools and agents around each step, itself included and the root excepted."""
    depths: dict[str | None, int] = {}
    for step in run.steps:
        nests = step.kind == "tool" or (step.kind == "agent" and step.parent_id in depths)
        depths[step.step_id] = depths.get(step.parent_id, 0) + nests
    return depths


def past_limits(run: Run, scores: Scores) -> Iterator[Finding]:
    """Yield a finding for each signal that is on the wrong side of its setting."""
    limits, end = run.settings, run.final or run.last
    if (use := scores["context_use"] or 0) > limits.max_context_use:
        step = next(
            (s for s in run.turns if (_context_use(run, s) or 0) > limits.max_context_use), end
        )
        yield Finding(step, "llm.context_full", f"The prompt fills {use:.0%} of the window")
    if (age := scores["context_age_s"] or 0) > limits.max_context_age_s:
        yield Finding(end, "llm.stale_context", f"The newest result was {age:.0f} s old")
    if (bits := scores["token_entropy"] or 0) > limits.max_token_entropy:
        step = max(run.turns or [end], key=_entropy)
        yield Finding(step, "llm.uncertain", f"{bits:.1f} bits a token in {quote(step.output)}")
    if (depth := scores["call_depth"] or 0) > limits.max_call_depth:
        depths = _depths(run)
        step = max(run.steps, key=lambda s: depths[s.step_id])
        yield Finding(step, "tool.deep_calls", f"Calls are nested {depth:g} deep")
    recorded = "hallucination_score" in run.supplied or "grounding_score" in run.supplied
    if recorded and (value := scores["grounding"]) is not None and value < _UNGROUNDED:
        yield Finding(end, "logic.unsupported_claim", f"The recorded grounding is {value:.2f}")
    if (value := scores["coherence"]) is not None and value < limits.min_coherence:
        yield Finding(end, "logic.incoherent", f"Coherence is {value:.2f} in {quote(run.said)}")
    if (value := scores["intent_fidelity"]) is not None and value < limits.min_intent_fidelity:
        evidence = f"The agent read {quote(run.request)} as {quote(intent(run))}"
        yield Finding(run.turns[0] if run.turns else end, "logic.intent_mismatch", evidence)
    for step in run.steps if scores["tool_relevance"] is not None else ():
        value = as_number((step.attributes or {}).get("tool_relevance"))
        if value is not None and value < limits.min_relevance:
            yield Finding(step, "tool.low_relevance", f"The recorded relevance is {value:.2f}")
