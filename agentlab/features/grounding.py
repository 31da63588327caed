"""Which of the agent's words and arguments come from something that it was given."""

from dataclasses import dataclass, field

from agentlab.features.run import Run, Step
from agentlab.features.terms import Terms, figures, identifiers, sentences, terms

_MATERIAL = 200  # characters of prompt that count as something to answer from


@dataclass
class Support:
    """What the sources lack, at the time of each step."""

    #: Each reply, with the terms that no source has.
    replies: list[tuple[Step, Terms]] = field(default_factory=list)
    #: Each call that uses identifiers which no source has.
    calls: list[tuple[Step, list[str]]] = field(default_factory=list)
    known: set[str] = field(default_factory=set)
    #: Whether there were sources, and their text was recorded.
    checkable: bool = False


def trace_support(run: Run) -> Support:
    """Walk through a run, setting each step against what came before it."""
    support = Support(checkable=_checkable(run))
    known, waiting = support.known, run.sent[::-1]
    opening = run.turns[0].position if run.turns else 0
    if not run.user_steps:
        known |= run.request_terms
    known |= terms(run.user_id)
    for step in run.steps:
        while waiting and waiting[-1].position <= step.position:
            position, role, text = waiting.pop()
            if role != "assistant" or position <= opening:  # earlier turns had their own sources
                known |= terms(text)
        if step.kind == "llm" and not step.in_tool:
            if not run.sent:
                known |= terms(step.input)
            if step.output:
                support.replies.append((step, terms(step.output) - known))
        elif step.kind == "user":
            known |= terms(step.input)
        elif step.kind in ("tool", "retrieval"):
            if not step.in_tool and (new := identifiers(terms(step.input) - known)):
                support.calls.append((step, new))
            known.update(terms(step.output), terms(step.error), terms(step.input))
        if step.sources and not step.in_tool:
            known.update(*(terms(source["text"]) for source in step.sources))
    if run.final and run.final.kind != "llm":
        support.replies.append((run.final, terms(run.said) - known))
    return support


def _checkable(run: Run) -> bool:
    answered = [call for call in run.calls if call.status == "ok"]
    if answered:
        return any(c.output or c.sources == [] or _source_text(c) for c in answered)
    texts = [run.request, *(message.text for message in run.sent)]
    return bool(run.calls and run.request) or any(len(t or "") > _MATERIAL for t in texts)


def _source_text(call: Step) -> bool:
    return any(source["text"] for source in call.sources or ())


def grounding(run: Run, support: Support) -> float | None:
    """Score the least supported reply."""
    if not support.checkable or not support.replies:
        return None
    return min(
        1 / (1 + (len(missing) + 3 * len(figures(missing))) / 20) for _, missing in support.replies
    )


def weakest_claim(text: str, missing: Terms) -> str:
    """Return the sentence that has the most unsupported content."""
    return max(
        sentences(text) or ("",),
        key=lambda claim: len(lacking := terms(claim) & missing) + 3 * len(figures(lacking)),
    )
