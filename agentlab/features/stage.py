"""The work that is done once for each trace, and needs no other."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh32_intdigest, xxh64_hexdigest

from agentlab.features.flow import PLACES, places
from agentlab.features.grounding import Support, trace_support
from agentlab.features.questions import MENTIONS, mentions
from agentlab.features.reading import read_runs
from agentlab.features.rules import RULES, SUPPORT_RULES
from agentlab.features.run import Finding, Run
from agentlab.features.scores import SIGNALS, Scores, intent, past_limits, score
from agentlab.features.sealed import Sealed, unseal
from agentlab.features.spreading import each_trace
from agentlab.features.terms import figures, hashes, identifiers, quote, terms
from agentlab.settings import Settings
from agentlab.store.cache import Layers, Tables
from agentlab.store.engine import query, to_table
from agentlab.store.scope import Scope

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
    "places": PLACES,
}
# A read mostly returns more than it was given; a write, a short acknowledgement.
_USES = r"""
    select trace_id, name, count(*) as calls, bool_or(kind = 'retrieval') as retrieves,
        count(*) filter (status = 'ok') as answered,
        count(*) filter (status = 'ok' and (
            output is null or strlen(coalesce(input, '')) <= 2
            or strlen(output) > strlen(input) + 60
            or not regexp_matches(output, '(?i)success|\bok\b|\bdone\b|ed\b|成功|已')
        )) as informative
    from steps where kind = 'tool' or (kind = 'retrieval' and not in_tool) group by 1, 2
"""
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
        ``scores``, ``requests``, ``found``, ``acts``, ``mentions``, ``places`` and ``uses``.
        No trace's rows depend on another trace.
    """
    rows: dict[str, list[Sequence[Any]]] = {name: [] for name in _SCHEMAS}
    for run in read_runs(traces, steps, messages, settings):
        sealed = unseal(run)
        support = trace_support(run)
        scores = score(run, support) | (sealed.scores if sealed else {})
        rows["scores"].append((*_about(run), *scores.values(), *_manner(run, sealed)))
        found = _findings(run, support, scores)
        found = sealed.merged(found) if sealed else found
        rows["found"] += [found_row(run, finding) for finding in found]
        rows["requests"].append(_request(run))
        rows["acts"] += _acts(run)
        rows["mentions"] += mentions(run)
        rows["places"] += places(run)
    tables = {name: to_table(rows[name], schema) for name, schema in _SCHEMAS.items()}
    return tables | {"uses": query(_USES, steps=steps)}


def examined(scope: Scope, meanwhile: Callable[[], object] = lambda: None) -> Layers:
    """Return :func:`examine`'s tables for the whole workspace, in no particular order."""
    return each_trace(scope, "signals", rule_settings(scope.snapshot.settings), examine, meanwhile)


def rule_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that the rules and scores may depend on."""
    named = msgspec.structs.asdict(settings)
    return {name: value for name, value in named.items() if name not in _UNUSED_SETTINGS}


def with_ranks(table: pa.Table, ids: pa.ChunkedArray) -> pa.Table:
    """Put each trace's place among sorted ids as its ``trace_id``. That is quicker to join on."""
    return table.set_column(0, "trace_id", pc.index_in(table["trace_id"], ids))


def with_ids(table: pa.Table, ids: pa.ChunkedArray) -> pa.Table:
    """Undo :func:`with_ranks`."""
    return table.set_column(0, "trace_id", ids.take(table["trace_id"]))


def found_row(run: Run, finding: Finding) -> tuple[Any, ...]:
    """Spell a finding as a row of FOUND."""
    step, code, evidence, firm, name = finding
    if name is None and step.kind in ("tool", "retrieval"):
        name = step.name
    return run.trace_id, step.step_id, step.position, code, evidence, name or None, firm


def _findings(run: Run, support: Support, scores: Scores) -> list[Finding]:
    found: list[Finding] = []
    for rule in RULES:
        found += rule(run)
    for informed in SUPPORT_RULES:
        found += informed(run, support)
    return [*found, *past_limits(run, scores)]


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
    pairs = len([term for term in run.request_terms if term >= "\u3040" and len(term) == 2])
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
            run.trace_id, step.step_id, step.position, step.name or step.kind,
            step.status == "ok" and not step.failed, step.empty,
            hashes(given), hashes(identifiers(given)), result, quote(step.input),
        )  # fmt: skip
