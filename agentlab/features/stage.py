"""The work that is done once for each trace, and needs no other."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa
from xxhash import xxh32_intdigest, xxh64_hexdigest

from agentlab.features.grounding import Support, trace_support
from agentlab.features.questions import MENTIONS, mentions
from agentlab.features.reading import inputs, read_runs
from agentlab.features.rules import RULES, SUPPORT_RULES
from agentlab.features.run import Finding, Run
from agentlab.features.scores import SIGNALS, intent, past_limits, score
from agentlab.features.sealed import Sealed, unseal
from agentlab.features.terms import figures, identifiers, quote, terms
from agentlab.loaders.workers import for_job, no_collection, ordered_map
from agentlab.settings import Settings
from agentlab.store.cache import Tables
from agentlab.store.engine import to_table
from agentlab.store.scope import Scope

_Work = Callable[[pa.Table, pa.Table, pa.Table, Settings], Tables]

_TEXT, _FLAG, _COUNT = pa.string(), pa.bool_(), pa.int32()
_HASHES = pa.list_(pa.uint32())
_STEP = [("trace_id", _TEXT), ("step_id", _TEXT), ("position", _COUNT)]

FOUND = pa.schema([*_STEP, ("code", _TEXT), ("evidence", _TEXT), ("name", _TEXT), ("firm", _FLAG)])
#: The agent's own calls, with the terms of their arguments.
ACTS = pa.schema(
    [
        *_STEP,
        ("name", _TEXT),
        ("ok", _FLAG),
        ("empty", _FLAG),
        ("arguments", _HASHES),
        ("identifiers", _HASHES),  # those of them that say which record is meant
        ("result", pa.uint32()),
        ("shown", _TEXT),  # the arguments, quoted
    ]
)
MANNER = [
    *((name, _FLAG) for name in ("answered", "admits", "asks", "promises")),
    *((name, _COUNT) for name in ("user_turns", "request_size")),
]
SCORES = pa.schema(
    [
        ("trace_id", _TEXT),
        ("conversation_id", _TEXT),
        ("began", pa.float64()),
        ("last_step", _TEXT),
        ("last_position", _COUNT),
        ("intent", _TEXT),
        ("decision_path", _TEXT),
        ("said", _TEXT),  # the answer, quoted
        ("answer_terms", _HASHES),
        ("answer_figures", _HASHES),
        *((name, pa.float64()) for name in SIGNALS),
        *MANNER,
    ]
)
REQUESTS = pa.schema(
    [
        *((name, _TEXT) for name in ("trace_id", "key", "fingerprint")),  # equal keys: one request
        *((name, _HASHES) for name in ("terms", "figures", "identifiers")),
    ]
)
_SCHEMAS = {
    "scores": SCORES,
    "requests": REQUESTS,
    "found": FOUND,
    "acts": ACTS,
    "mentions": MENTIONS,
}
_PIECE = 4000  # traces
_WORTH_WORKERS = 3  # pieces
_UNUSED_SETTINGS = (
    "encoder",
    "workers",
    "tool_roles",
    "prices",
    "checks",
    "min_labelled",
    "what_if_url",
    "failure_modes",
    *("baseline_days", "alert_points", "alert_factor", "alert_rules", "keep_days"),
)


def examine(traces: pa.Table, steps: pa.Table, messages: pa.Table, settings: Settings) -> Tables:
    """Apply the rules and the scores to whole traces.

    Returns
    -------
    dict
        ``scores``, ``requests``, ``found``, ``acts`` and ``mentions``.
        No trace's rows depend on another trace.
    """
    rows: dict[str, list[Sequence[Any]]] = {name: [] for name in _SCHEMAS}
    for run in read_runs(traces, steps, messages, settings):
        sealed = unseal(run)
        support = trace_support(run)
        scores = score(run, support) | (sealed.scores if sealed else {})
        rows["scores"].append((*_about(run), *scores.values(), *_manner(run, sealed)))
        found = [*_findings(run, support), *past_limits(run, scores)]
        found = sealed.merged(found) if sealed else found
        rows["found"] += (found_row(run, finding) for finding in found)
        rows["requests"].append(_request(run))
        rows["acts"] += _acts(run)
        rows["mentions"] += mentions(run)
    return {name: to_table(rows[name], schema) for name, schema in _SCHEMAS.items()}


def examined(scope: Scope) -> dict[str, pa.Table]:
    """Return :func:`examine`'s tables for the whole workspace, in no particular order."""
    return each_trace(scope, "signals", rule_settings(scope.snapshot.settings), examine)


def rule_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that the rules and scores may depend on."""
    named = msgspec.structs.asdict(settings)
    return {name: value for name, value in named.items() if name not in _UNUSED_SETTINGS}


def each_trace(scope: Scope, name: str, key: object, function: _Work) -> dict[str, pa.Table]:
    """Apply a function of whole traces to all that are new to it, on workers if they are many."""

    def compute(scopes: Iterable[Scope]) -> Iterator[Tables]:
        # Chunks are cut smaller, so that no worker idles for long at the end.
        work = (piece for chunk in scopes for piece in chunk.pieces(_PIECE))
        first = list(islice(work, _WORTH_WORKERS))
        workers = for_job(scope.snapshot.settings.workers, len(first) == _WORTH_WORKERS)
        return ordered_map(partial(_apply, function), chain(first, work), workers=workers)

    return scope.whole.per_trace(name, key, compute)


def found_row(run: Run, finding: Finding) -> tuple[Any, ...]:
    """Spell a finding as a row of FOUND."""
    step, code, evidence, firm, name = finding
    if name is None and step.kind in ("tool", "retrieval"):
        name = step.name
    return run.trace_id, step.step_id, step.position, code, evidence, name or None, firm


def _apply(function: _Work, piece: Scope) -> Tables:
    with no_collection():
        return function(*inputs(piece))


def _findings(run: Run, support: Support) -> Iterator[Finding]:
    for rule in RULES:
        yield from rule(run)
    for informed in SUPPORT_RULES:
        yield from informed(run, support)


def _about(run: Run) -> tuple[Any, ...]:
    end, said = run.final or run.last, terms(run.said) - run.request_terms
    return (
        *(run.trace_id, run.conversation_id, run.steps[0].began, end.step_id, end.position),
        *(intent(run), run.supplied.get("decision_path"), quote(run.said) if run.said else None),
        *(hashes(said), hashes(figures(said))),
    )


def _manner(run: Run, sealed: Sealed | None) -> tuple[Any, ...]:
    if sealed:
        return sealed.manner
    final = run.final
    flags = (True, final.admits, final.asks, final.promises) if final else (False,) * 4
    user_turns = len({step.input for step in run.user_steps}) or 1
    # Chinese terms are overlapping pairs of characters, about two for each word.
    pairs = sum(len(term) == 2 and term >= "\u3040" for term in run.request_terms)
    return *flags, user_turns, len(run.request_terms) - pairs // 2


def _request(run: Run) -> tuple[Any, ...]:
    found, supplied = run.request_terms, run.supplied.get("input_fingerprint")
    key = supplied or (run.request and xxh64_hexdigest(run.request.encode()))
    stated = figures(found)
    return run.trace_id, key, supplied, *map(hashes, (found, stated, identifiers(stated)))


def _acts(run: Run) -> Iterator[tuple[Any, ...]]:
    for step in run.calls:
        given = terms(step.input)
        result = xxh32_intdigest(step.output.encode()) if step.output else None
        yield (
            *(run.trace_id, step.step_id, step.position, step.name or step.kind),
            *(step.status == "ok" and not step.failed, step.empty),
            *(hashes(given), hashes(identifiers(given)), result, quote(step.input)),
        )


def hashes(found: Iterable[str]) -> list[int]:
    """Hash terms, alike in every process."""
    return list(map(xxh32_intdigest, map(str.encode, found)))
