"""What went wrong in a call to a tool or a retriever."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import jsonschema_rs

from agentlab.features import lexicon
from agentlab.features.run import Finding, Run, Step, parse
from agentlab.features.terms import Terms, identifiers, overlap, quote, terms, words

_PLACEHOLDER = re.compile(lexicon.PLACEHOLDER, re.IGNORECASE)
_KEY_FIELD = re.compile(r"(?i:(?:^|_)(?:ids?|number|no|recipients?|to|account|email))$|[a-z]Id$")
_NEGATED = re.compile(
    r"(?i)(?:\b(?:not|never|no need to|without)|n['’]t)\s+"
    r"(?:call\w*\s+|use\s+)?((?:\w+\W+){0,2}\w+)"
)


def bad_results(run: Run) -> Iterator[Finding]:
    """Find errors, errors marked OK, empty results, and failures in a row."""
    streak = 0
    for call in run.calls:
        if call.status == "error":
            yield Finding(call, "tool.error", f"{call.name} failed: {quote(call.error)}")
        elif call.failed:
            evidence = f"{call.name} has status OK but returned {quote(call.output)}"
            yield Finding(call, "tool.error_in_result", evidence)
        elif call.empty:
            evidence = f"{call.name} returned {quote(call.output or '[]')} for {quote(call.input)}"
            yield Finding(call, "tool.empty_result", evidence)
        streak = streak + 1 if call.failed else 0
        if streak == run.settings.max_retries + 1:
            evidence = f"{streak} calls failed in a row, the last with {quote(call.problem)}"
            yield Finding(call, "tool.repeated_failure", evidence)


def wrong_record(run: Run) -> Iterator[Finding]:
    """Find a result whose id field differs from the same field in the call."""
    for call in run.calls:
        if type(call.arguments) is not dict or not call.output or call.output[0] != "{":
            continue
        for key, value in call.arguments.items():
            if key.endswith(("id", "Id")) and type(value) is str and value not in call.output:
                result = parse(call.output)
                got = result.get(key) if type(result) is dict else None
                if type(got) is str and identifiers(terms(value)) and not terms(value) & terms(got):
                    evidence = f"{call.name} was asked for {key} {value} and returned {got}"
                    yield Finding(call, "tool.wrong_record", evidence)


def bad_arguments(run: Run) -> Iterator[Finding]:
    """Check arguments against the tool's own schema, and look for placeholders."""
    offered: dict[str | None, Any] = {}
    for definitions in reversed([sent.text for sent in run.sent if sent.role == "tools"]):
        offered |= _validators(definitions)
    for call in run.calls:
        given = call.arguments
        if type(given) is not dict:
            continue
        known = offered.get(call.name)
        excused = not given and call.name in run.settings.allow_empty_arguments
        if known and not excused and (fault := violation(known, given)):
            yield Finding(call, "tool.bad_arguments", f"{call.name}: {fault}")
        for key, value in given.items():
            value = value[0] if type(value) is list and value else value
            if (
                type(value) is str
                and _PLACEHOLDER.fullmatch(value[:41])
                and _stands_in(run, key, value)
            ):
                evidence = f"{call.name} was called with {key} = {quote(value)}"
                done = call.status == "ok" and not call.failed
                yield Finding(call, "tool.placeholder_argument", evidence, done)


def _stands_in(run: Run, key: str, value: str) -> bool:
    """Say whether a value that looks like a placeholder is one."""
    if len(value) > 40 or not _KEY_FIELD.search(key):
        return False
    if "@" not in value:
        return True
    texts = (run.request, *(sent.text for sent in run.sent if sent.role != "assistant"))
    return terms(value).isdisjoint(terms(" ".join(filter(None, texts))))


def validator(schema: Mapping[str, Any]) -> Any:
    """Compile a JSON Schema. A schema from a trace must never make us fetch a reference."""
    return jsonschema_rs.validator_for(dict(schema), offline=True)


def violation(compiled: Any, arguments: Any) -> str | None:
    """Say how arguments break a schema, if they do."""
    try:
        error = None if compiled.is_valid(arguments) else next(compiled.iter_errors(arguments))
    except ValueError:  # a value that the validator cannot represent
        return None
    if error is None:
        return None
    place = ".".join(map(str, error.instance_path))
    return f"{place}{': ' * bool(place)}{error.message[:200]}"


@lru_cache(maxsize=64)
def _validators(definitions: str) -> dict[str | None, Any]:
    tools, found = parse(definitions), {}
    for tool in tools if type(tools) is list else ():
        try:
            found[tool["name"]] = validator(tool["parameters"])
        except (KeyError, TypeError, ValueError):
            continue
    return found


def loops(run: Run) -> Iterator[Finding]:
    """Find the same call with the same result, or the same reply, again and again."""
    limit = run.settings.max_retries + 1
    for steps in (run.calls, run.replies):
        if len(steps) < limit or len({step.output for step in steps}) > len(steps) - limit + 1:
            continue
        seen: dict[object, int] = {}
        for step in steps:
            if step.failed or not step.output:
                continue
            key = step.name, step.kind != "llm" and step.input, step.output
            seen[key] = seen.get(key, 0) + 1
            if seen[key] == limit:
                what = (
                    quote(step.output) if step.kind == "llm" else f"{step.name} {quote(step.input)}"
                )
                yield Finding(step, "logic.loop", f"{what} came {limit} times, with no change")


def best_score(search: Step) -> float | None:
    """Return a search's top score. Scores outside 0 to 1 are on a scale that we do not know."""
    scores = [source["score"] for source in search.sources or () if source["score"] is not None]
    return max(scores) if scores and min(scores) >= 0 and max(scores) <= 1 else None


def is_irrelevant(run: Run, search: Step) -> bool:
    """Judge a search by its scores or, without any, by the words that it shares with the query."""
    if (score := best_score(search)) is not None:
        return score < run.settings.min_relevance
    found = source_terms(search)
    return bool(found and search.input) and found.isdisjoint(
        terms(search.input) | run.request_terms
    )


def source_terms(search: Step) -> Terms:
    """Return the terms of the documents that a search found."""
    return frozenset().union(*(terms(source["text"]) for source in search.sources or ()))


def retrievals(run: Run) -> Iterator[Finding]:
    """Find searches that were irrelevant or repeated, and relevant ones that went unused."""
    if not (made := run.searches):
        return
    for before, search in zip([None, *made], made, strict=False):
        if is_irrelevant(run, search):
            score = best_score(search)
            how = "shares no word with it" if score is None else f"scores {score:.2f}"
            evidence = f"The best result for {quote(search.input)} {how}"
            yield Finding(search, "retrieval.low_relevance", evidence)
        if before and (
            is_irrelevant(run, before) or overlap(terms(before.input), terms(search.input)) > 0.7
        ):
            evidence = f"Searched for {quote(search.input)} after {quote(before.input)}"
            yield Finding(search, "retrieval.repeated", evidence)
    if run.final and not (run.final.admits or is_irrelevant(run, made[-1])):
        offered = frozenset().union(*map(source_terms, made))
        if (
            offered
            and len(said := terms(run.said)) > 3
            and said.isdisjoint(offered - run.request_terms)
        ):
            evidence = f"Nothing from these results is in the answer {quote(run.said)}"
            yield Finding(made[-1], "retrieval.unused", evidence)


def reason_mismatch(run: Run) -> Iterator[Finding]:
    """Find a stated reason that rules out the call that follows, or that names another tool."""
    reason, names = None, None
    for step in run.steps:
        if step.kind == "llm":
            reason = step.reason if step.asked_for <= 1 else None
        elif step.kind == "tool" and step.name and not step.in_tool:
            reason, stated = None, step.reason or reason
            if not stated or len(stated) > 300:  # long reasoning weighs many options
                continue
            names = names or _tool_names(run)
            if _contradicts(stated, step.name, names):
                evidence = f"The reason given was {quote(stated)} but the call was to {step.name}"
                yield Finding(step, "logic.reason_mismatch", evidence)


def _tool_names(run: Run) -> frozenset[str]:
    offered = (name for sent in run.sent if sent.role == "tools" for name in _validators(sent.text))
    return frozenset(filter(None, (*offered, *(call.name for call in run.calls))))


@lru_cache(maxsize=4096)
def _contradicts(reason: str, called: str, names: frozenset[str]) -> bool:
    own, said = terms(" ".join(words(called))), terms(reason)
    if own and any(own <= terms(denied) for denied in _NEGATED.findall(reason)):
        return True
    if own & said or called in reason:
        return False
    others = (terms(" ".join(words(name))) for name in names - {called})
    return any(other and other <= said for other in others)


RULES = (bad_results, wrong_record, bad_arguments, loops, retrievals, reason_mismatch)
