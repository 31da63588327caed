"""What went wrong in a model call, or in how the run ended."""

import json
import re
from collections.abc import Iterator

from agentlab.features import lexicon
from agentlab.features.run import Finding, Run, Step, parse
from agentlab.features.terms import quote, words

_STEP_LIMIT = re.compile(lexicon.STEP_LIMIT, re.IGNORECASE)
_CLOSING = re.compile(
    r"(?:submit|finish|done|terminate|exit|end|complete|respond|final)"
    r"(?: (?:answer|result|response|task|call|conversation|solution))?|answer|task complete"
)
_JSON_START = re.compile(r'\s*(?:```json\s*)?(?=\[?\s*\{\s*")')


def model_errors(run: Run) -> Iterator[Finding]:
    """A failed model call is decisive only if the run ended with it."""
    for step in run.steps:
        if step.kind != "llm":
            continue
        if step.status == "error" and not step.inherited:
            fatal = step is run.last and not run.said
            yield Finding(step, "llm.error", f"The model call failed: {quote(step.error)}", fatal)
        elif step.finish_reason in ("length", "content_filter"):
            ending = f", after {quote(step.output[-120:])}" if step.output else ""
            evidence = f"The model stopped for {step.finish_reason}{ending}"
            yield Finding(step, "llm.cut_off", evidence, step is run.last)


def malformed_output(run: Run) -> Iterator[Finding]:
    """Find JSON that does not parse, in replies and in the arguments of calls."""
    for step in run.replies:
        text = step.output or ""
        required = any(
            "json" in v
            for k, v in (step.attributes or {}).items()
            if "format" in k or k == "output.type"
        )
        opening = _JSON_START.match(text)
        if (opening or required) and (
            fault := _json_fault(step, text, opening.end() if opening else 0)
        ):
            final = step is run.final and step.finish_reason != "length"
            yield Finding(step, "llm.malformed_output", fault, final and required)
    for call in run.calls:
        text = call.input or ""
        if (
            type(call.arguments) is str
            and text[:2] == '{"'
            and (fault := _json_fault(call, text, 0))
        ):
            yield Finding(call, "llm.malformed_output", fault)


def _json_fault(step: Step, text: str, start: int) -> str | None:
    if step.clipped or type(parse(text)) is not str:
        return None
    try:
        json.JSONDecoder(strict=False).raw_decode(text, start)
    except json.JSONDecodeError as error:
        place = quote(text[max(0, error.pos - 60) : error.pos + 20])
        return f"The JSON breaks ({error.msg}){_token_at(step, error.pos)} near {place}"
    except (RecursionError, ValueError):
        pass
    return None


def _token_at(step: Step, offset: int) -> str:
    for index, piece in enumerate(step.token_stream or ()):
        offset -= len(piece["token"] or "")
        if offset < 0:
            return f" at token {index}, {quote(piece['token'])},"
    return ""


def forced_stop(run: Run) -> Iterator[Finding]:
    """Find a run that was stopped at its step limit, or that ended with no answer."""
    if stop := _step_limit(run):
        yield stop
    elif run.final is None and (last := run.last).kind in ("llm", "tool", "retrieval"):
        if last.kind == "llm" and (last.status == "error" or last.finish_reason == "length"):
            return
        crash = next((s.error for s in run.steps[:1] if s.status == "error"), None)
        if crash and run.steps[0] is not last:
            yield Finding(last, "run.no_answer", f"The run ended with {quote(crash)}", True, "")
        elif _content_recorded(run) and not _ends_on_purpose(run):
            ending = "an empty reply" if last.kind == "llm" else f"a call to {last.name}"
            # Without any model call, the answer may simply not have been recorded.
            yield Finding(last, "run.no_answer", f"The run ends with {ending}", bool(run.turns))


def _ends_on_purpose(run: Run) -> bool:
    """A run may pause for a person's approval, or answer through a tool."""
    return "interrupt" in run.supplied or (
        run.last.kind == "tool" and bool(_CLOSING.fullmatch(" ".join(words(run.last.name or ""))))
    )


def _content_recorded(run: Run) -> bool:
    if run.last.kind == "llm":
        return bool(run.replies or any(turn.asked_for for turn in run.turns)) and bool(run.request)
    return bool(run.request and run.turns)


def _step_limit(run: Run) -> Finding | None:
    for step in run.steps:
        if (
            step.error
            and step.kind not in ("tool", "retrieval")
            and not step.in_tool
            and _STEP_LIMIT.search(step.error)
        ):
            return Finding(run.last, "run.step_limit", quote(step.error), True, "")
    for text in (run.supplied.get("stop_reason"), run.said if "stopped" in run.said[:40] else None):
        if text and _STEP_LIMIT.search(text[:100]):
            return Finding(run.last, "run.step_limit", quote(text), True, "")
    limit = run.settings.step_limit or run.number("max_steps")
    if limit and run.final is None and (run.last.kind != "llm" or run.last.asked_for):
        asked = run.user_steps[-1].position if run.user_steps else -1
        if (used := sum(turn.position > asked for turn in run.turns)) >= limit:
            evidence = f"{used} model calls and no answer; the limit is {limit:g}"
            return Finding(run.last, "run.step_limit", evidence, True, "")
    return None


def missing_spans(run: Run) -> Iterator[Finding]:
    """Find a lost parent. One absent parent of the whole trace is only a caller outside it."""
    present = {step.step_id for step in run.steps}
    orphans = [step for step in run.steps if step.parent_id and step.parent_id not in present]
    if len(orphans) > 1 or (orphans and any(step.parent_id is None for step in run.steps)):
        evidence = f"The parent {orphans[-1].parent_id} of this step was not recorded"
        yield Finding(orphans[-1], "run.missing_spans", evidence, name="")


RULES = (model_errors, malformed_output, forced_stop, missing_spans)
