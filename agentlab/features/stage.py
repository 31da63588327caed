"""The work that is done once for each trace, and needs no other."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa
from xxhash import xxh32_intdigest

from agentlab.features.grounding import Support, trace_support
from agentlab.features.questions import MENTIONS, mentions
from agentlab.features.rules import RULES, SUPPORT_RULES
from agentlab.features.run import STEP_COLUMNS, TRACE_COLUMNS, Finding, Run, Step, read_runs
from agentlab.features.scores import SIGNALS, intent, past_limits, score
from agentlab.features.terms import Terms, figures, terms
from agentlab.loaders.workers import ordered_map
from agentlab.settings import Settings
from agentlab.store.cache import Tables
from agentlab.store.scope import Scope

_TEXT, _FLAG, _COUNT = pa.string(), pa.bool_(), pa.int32()
_HASHES = pa.list_(pa.uint32())
_STEP = [("trace_id", _TEXT), ("step_id", _TEXT), ("position", _COUNT)]

FOUND = pa.schema([*_STEP, ("code", _TEXT), ("evidence", _TEXT), ("name", _TEXT), ("firm", _FLAG)])
#: The agent's calls and messages. A message has no name.
ACTS = pa.schema([*_STEP, ("name", _TEXT), ("ok", _FLAG), ("arguments", _HASHES)])
SCORES = pa.schema(
    [
        ("trace_id", _TEXT),
        ("conversation_id", _TEXT),
        ("began", pa.float64()),
        ("last_step", _TEXT),
        ("last_position", _COUNT),
        ("intent", _TEXT),
        ("fingerprint", _TEXT),
        ("decision_path", _TEXT),
        ("answer_terms", _HASHES),
        ("answer_figures", _HASHES),
        *((name, pa.float64()) for name in SIGNALS),
        *((name, _FLAG) for name in ("answered", "admits", "asks", "promises")),
        *((name, _COUNT) for name in ("user_turns", "replies", "words")),
    ]
)
_SCHEMAS = {"scores": SCORES, "found": FOUND, "acts": ACTS, "mentions": MENTIONS}
_MOST_TERMS = 300
_UNUSED_SETTINGS = ("encoder", "workers", "tool_roles", "prices", "checks", "min_labelled")

Inputs = tuple[pa.Table, pa.Table, pa.Table, Settings]


def examine(traces: pa.Table, steps: pa.Table, messages: pa.Table, settings: Settings) -> Tables:
    """Apply the rules and the scores to whole traces.

    Returns
    -------
    dict
        ``scores``, ``found``, ``acts`` and ``mentions``. No trace's rows depend on another trace.
    """
    rows: dict[str, list[Sequence[Any]]] = {name: [] for name in _SCHEMAS}
    for run in read_runs(traces, steps, messages, settings):
        support = trace_support(run)
        scores = score(run, support)
        rows["scores"].append((*_about(run), *scores.values(), *_manner(run)))
        found = chain(_findings(run, support), past_limits(run, scores))
        rows["found"] += (found_row(run, finding) for finding in found)
        rows["acts"] += _acts(run)
        rows["mentions"] += mentions(run, support)
    return {name: to_table(rows[name], schema) for name, schema in _SCHEMAS.items()}


def examined(scope: Scope) -> dict[str, pa.Table]:
    """Return :func:`examine`'s tables for the whole workspace, in no particular order."""
    settings = scope.snapshot.settings

    def compute(scopes: Iterable[Scope]) -> Iterator[Tables]:
        work = map(inputs, scopes)
        first = list(islice(work, 2))
        workers = settings.workers if len(first) > 1 else 1
        return ordered_map(_examine, chain(first, work), workers=workers)

    key = {k: v for k, v in msgspec.structs.asdict(settings).items() if k not in _UNUSED_SETTINGS}
    return scope.whole.per_trace("signals", key, compute)


def inputs(scope: Scope) -> Inputs:
    """Fetch what :func:`examine` takes. Outcomes, tags and versions are not among it."""
    steps = scope.query(f"select {', '.join(STEP_COLUMNS)} from steps")
    traces = scope.query(f"select {', '.join(TRACE_COLUMNS)} from traces")
    return traces, steps, scope.snapshot.messages_of(steps), scope.snapshot.settings


def to_table(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    """Make a table from rows."""
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def found_row(run: Run, finding: Finding) -> tuple[Any, ...]:
    """Spell a finding as a row of FOUND."""
    step, code, evidence, firm, name = finding
    if name is None and step.kind in ("tool", "retrieval"):
        name = step.name
    return run.trace_id, step.step_id, step.position, code, evidence, name or None, firm


def _examine(given: Inputs) -> Tables:
    return examine(*given)


def _findings(run: Run, support: Support) -> Iterator[Finding]:
    for rule in RULES:
        yield from rule(run)
    for informed in SUPPORT_RULES:
        yield from informed(run, support)


def _about(run: Run) -> tuple[Any, ...]:
    end, said = run.final or run.last, terms(run.said) - run.request_terms
    return (
        *(run.trace_id, run.conversation_id, run.steps[0].began, end.step_id, end.position),
        *(intent(run), run.supplied.get("input_fingerprint"), run.supplied.get("decision_path")),
        *(_hashes(said), _hashes(figures(said))),
    )


def _manner(run: Run) -> tuple[Any, ...]:
    final = run.final
    flags = (True, final.admits, final.asks, final.promises) if final else (False,) * 4
    user_turns = len({step.input for step in run.user_steps}) or 1
    words = sum(len(terms(reply.output)) for reply in run.replies)
    return *flags, user_turns, len(run.replies), words


def _acts(run: Run) -> Iterator[tuple[Any, ...]]:
    for step in run.calls:
        ok = step.status == "ok" and not step.failed
        yield run.trace_id, step.step_id, step.position, step.name or step.kind, ok, _values(step)


def _values(call: Step) -> list[int]:
    return _hashes(terms(call.input))


def _hashes(found: Terms | list[str]) -> list[int]:
    kept = sorted(found)[:_MOST_TERMS] if len(found) > _MOST_TERMS else found
    return [xxh32_intdigest(term.encode()) for term in kept]
