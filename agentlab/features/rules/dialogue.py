"""What went wrong between the agent and the user."""

import re
from collections.abc import Iterator

from agentlab.features import lexicon
from agentlab.features.run import Finding, Run
from agentlab.features.terms import quote, sentences

_FALLBACK, _UPSET, _CHEERFUL = (
    re.compile(pattern, re.IGNORECASE)
    for pattern in (lexicon.FALLBACK, lexicon.UPSET, lexicon.CHEERFUL)
)


def sentence_with(pattern: re.Pattern[str], text: str | None) -> str:
    """Quote the first sentence that matches."""
    return quote(next((part for part in sentences(text or "") if pattern.search(part)), text))


def fallback(run: Run) -> Iterator[Finding]:
    """A stock answer is decisive after a tool broke, or if the user has named it as one."""
    if run.final and run.final.falls_back:
        broke = bool(run.calls) and run.calls[-1].failed
        named = any(p and p.lower() in run.said.lower() for p in run.settings.fallback_phrases)
        cause = f"After {run.calls[-1].name} failed, the" if broke else "The"
        evidence = f"{cause} agent said {sentence_with(_FALLBACK, run.said)}"
        yield Finding(
            run.final,
            "run.fallback",
            evidence,
            broke or named,
            run.calls[-1].name if broke else None,
        )


def mood(run: Run) -> Iterator[Finding]:
    """Find a user who is annoyed with the agent, and a cheerful reply to one."""
    if not run.upset:
        return
    step = next((step for step in run.user_steps if step.upset), None)
    complaint = sentence_with(_UPSET, step.input if step else run.request)
    step = step or run.steps[0]
    yield Finding(step, "run.frustration", f"The user said {complaint}", name="")
    reply = next((reply for reply in run.replies if reply.position >= step.position), None)
    if reply and not reply.admits and _CHEERFUL.search(reply.output or ""):
        evidence = f"To {complaint} the agent said {sentence_with(_CHEERFUL, reply.output)}"
        yield Finding(reply, "run.tone_mismatch", evidence)


RULES = (fallback, mood)
