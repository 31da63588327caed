"""What each step of a run says, where it got that, and what became of it."""

import math
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Any

import pyarrow as pa
from xxhash import xxh32_intdigest

from agentlab.features.grounding import DISCOURSE, Known, could_be_counted
from agentlab.features.reading import inputs, read_runs
from agentlab.features.run import Run, Step
from agentlab.features.spreading import each_trace, steps_in
from agentlab.features.terms import Terms, figures, hashes, terms
from agentlab.settings import Settings
from agentlab.store.cache import Tables
from agentlab.store.engine import to_table
from agentlab.store.scope import Scope

FLAGS = ("failed", "empty", "admits", "claims", "asks", "promises", "falls_back", "upset")
#: Of a step's *own* terms: a message's, or those in the values of a call's arguments.
MEASURES = (
    "size",  # log of their number
    "figures",  # the numbers and identifiers among them
    "new_share",  # the share that nothing before has
    "invented",  # figures that nothing before has, and that are no sum of others
    "calculated",  # those that are such a sum
    "repeated",  # figures that only the agent's own earlier words have
    "from_user",  # the share that the user said
    "told",  # the share that the agent had said to the user
    "taken_up",  # figures that first appear at this step, and that the agent uses later
    "result_size",
    "echoed",  # the share that is in the call's result
    "result_used",  # the result's new terms that the agent uses later
)
_HASHES = pa.list_(pa.uint32())
_SOURCE = pa.struct([(name, pa.float32()) for name in ("score", "size", "used")])
_STEP = [
    ("trace_id", pa.string()),
    ("step_id", pa.string()),
    ("position", pa.int32()),
    ("sort", pa.string()),  # user, message, decision, call, inner or other
    ("name", pa.string()),  # of a call's tool
]
FLOW = pa.schema(
    [
        *_STEP,
        ("final", pa.bool_()),
        *((name, pa.bool_()) for name in FLAGS),
        *((name, pa.float32()) for name in MEASURES),
        *((name, _HASHES) for name in ("words", "stated", "returned")),
        ("call", pa.uint32()),  # equal for equal arguments
        ("result", pa.uint32()),
        ("draws_on", pa.list_(pa.int32())),  # the positions at which its figures first appeared
        ("sources", pa.list_(_SOURCE)),
    ]
)
#: The little of FLOW that ranks steps, which is cheap enough to work out for every trace. Only a
#: message has a ``size``. In a run with no calls, an ``origin`` invents figures that are taken up.
PLACES = pa.schema(
    [
        *_STEP,
        *((name, pa.bool_()) for name in ("failed", "admits", "origin")),
        ("size", pa.float32()),
    ]
)
_ORIGIN = itemgetter(*map(FLOW.names.index, ("position", "invented", "taken_up")))
#: A step's sort or, for a call, its tool's role; in SQL, over FLOW and the roles.
PART = "if(sort = 'call', coalesce(role, 'read'), sort)"
_KEPT = 96  # terms of a text: those with the least hashes, so that like texts keep like terms
_MOST_DRAWN_ON = 4
_MOST_SOURCES = 20
_FEW = 20_000  # steps, which are quicker to read than the workspace's result is to bring up to date
_NONE: Terms = frozenset()


def flows(scope: Scope) -> pa.Table:
    """Return a row of FLOW for each step of a scope, in no particular order."""
    if scope is not scope.whole and steps_in(scope) <= _FEW:
        return _read(*inputs(scope))["flow"]
    return scope.restrict(
        each_trace(scope, "steps", scope.snapshot.settings.fallback_phrases, _read)["flow"]
    )


def _read(traces: pa.Table, steps: pa.Table, messages: pa.Table, settings: Settings) -> Tables:
    return {"flow": flow_of(read_runs(traces, steps, messages, settings))}


def flow_of(runs: Iterable[Run]) -> pa.Table:
    """Describe the steps of some runs, in their order."""
    return to_table([row for run in runs for row in _rows(run)], FLOW)


def places(run: Run) -> list[tuple[Any, ...]]:
    """Return the PLACES of a run."""
    sorts = [sort_of(step, run) for step in run.steps]
    origins = () if "call" in sorts else _origins(run, sorts)
    return [
        (
            run.trace_id, step.step_id, step.position, sort,
            (step.name or step.kind) if sort == "call" else None,
            step.failed, step.admits, step.position in origins,
            math.log1p(len(_own(step, sort, run))) if sort == "message" else 0.0,
        )
        for step, sort in zip(run.steps, sorts, strict=True)
    ]  # fmt: skip


def _origins(run: Run, sorts: list[str]) -> set[int]:
    """Follow the figures of a run only if a message has any."""
    messages = (step for step, sort in zip(run.steps, sorts, strict=True) if sort == "message")
    if not any(figures(_own(step, "message", run)) for step in messages):
        return set()
    return {position for position, *both in map(_ORIGIN, _rows(run)) if all(both)}


def sort_of(step: Step, run: Run) -> str:
    """Say what part a step plays."""
    if step.in_tool:
        return "inner"
    if step.kind in ("tool", "retrieval"):
        return "call"
    if step.kind in ("llm", "plan") or step is run.final:
        speaks = step is run.final or (step.output and not step.asked_for and step.kind == "llm")
        return "message" if speaks else "decision"
    return "user" if step.kind == "user" else "other"


def leaves(value: Any) -> Iterator[str]:
    """Yield the values in parsed JSON, without its keys."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), dict | list):
            waiting += item.values() if isinstance(item, dict) else item
        elif item is not None:
            yield str(item)


def _own(step: Step, sort: str, run: Run) -> Terms:
    if sort == "call":
        return terms(" ".join(leaves(step.arguments)))
    if sort == "user":
        return terms(step.input)
    text = run.said if step is run.final else step.output
    return terms(text) - DISCOURSE if sort in ("message", "decision") else _NONE


def _result(step: Step, sort: str) -> Terms:
    texts = [step.output, step.error] if sort == "call" else []
    return _NONE.union(*map(terms, texts), *(terms(s["text"]) for s in step.sources or ()))


def _rows(run: Run) -> list[tuple[Any, ...]]:
    sorts = [sort_of(step, run) for step in run.steps]
    own = [_own(step, sort, run) for step, sort in zip(run.steps, sorts, strict=True)]
    # An answer that only the root span holds was still given last.
    order = sorted(range(len(own)), key=lambda n: run.steps[n] is run.final)
    last_use = {
        term: run.steps[n].position + (run.steps[n] is run.final) * len(own)
        for n in order
        if sorts[n] != "user"
        for term in own[n]
    }
    walk = _Walk(run, last_use)
    rows = {n: walk.row(run.steps[n], sorts[n], own[n]) for n in order}
    return [rows[n] for n in range(len(own))]


class _Walk:
    """What has been given to the agent so far, and what it has said."""

    def __init__(self, run: Run, last_use: dict[str, int]) -> None:
        self.run, self.last_use = run, last_use
        opening = run.turns[0].position if run.turns else 0
        # What the steps themselves said and returned is read from them, and not from the prompts.
        apart = ("assistant", "tool") if run.calls else ("assistant",)
        self.waiting = [
            m for m in reversed(run.sent) if m.position <= opening or m.role not in apart
        ]
        self.asked = set(_NONE if run.user_steps else run.request_terms)
        self.known = Known()
        self.known.learn(frozenset(self.asked), terms(run.user_id))
        self.told: set[str] = set()
        self.first: dict[str, int] = {}

    def row(self, step: Step, sort: str, own: Terms) -> tuple[Any, ...]:
        while self.waiting and self.waiting[-1].position <= step.position:
            self.known.learn(terms(self.waiting.pop().text))
        if step.kind == "llm" and not step.in_tool and not self.run.sent:
            self.known.learn(terms(step.input))
        stated, result, size = figures(own), _result(step, sort), len(own) or 1
        telling = {term for term in stated if not could_be_counted(term)}
        drawn = sorted({self.first[term] for term in telling if term in self.first})
        lacking = telling - self.known
        lacking -= self.known.abbreviated(lacking)
        new = [term for term in lacking if term not in self.first] if sort != "user" else []
        sums = len(self.known.calculated(new))
        measures = (
            *map(math.log1p, (len(own), len(stated))),
            len(own - self.known - self.told) / size,
            *map(math.log1p, (len(new) - sums, sums, (len(lacking) - len(new)) * (sort != "user"))),
            len(own & self.asked) / size,
            len(own & self.told) / size,
            math.log1p(self._used(step, telling.difference(self.first))),
            math.log1p(len(result)),
            len(own & result) / size,
            math.log1p(self._used(step, result - self.known - own)),
        )
        for term in (*telling, *figures(result)):
            self.first.setdefault(term, step.position)
        self.known.learn(result | own if sort == "user" else result)
        if sort in ("user", "message"):
            (self.asked if sort == "user" else self.told).update(own)
        call = sort == "call"
        return (
            *(self.run.trace_id, step.step_id, step.position, sort),
            (step.name or step.kind) if call else None,
            step is self.run.final,
            *(getattr(step, name) for name in FLAGS),
            *measures,
            *map(_sketch, (own.difference(stated), stated, result if call else _NONE)),
            *((_digest(own), _digest(result)) if call else (0, 0)),
            drawn[-_MOST_DRAWN_ON:],
            [self._source(step, source) for source in (step.sources or ())[:_MOST_SOURCES]],
        )

    def _used(self, step: Step, found: Iterable[str]) -> int:
        return sum(self.last_use[term] > step.position for term in found if term in self.last_use)

    def _source(self, step: Step, source: dict[str, Any]) -> tuple[float | None, float, float]:
        found = terms(source["text"])
        used = self._used(step, found - self.asked) / (len(found) or 1)
        return source["score"], math.log1p(len(found)), used


def _sketch(found: Iterable[str]) -> list[int]:
    return sorted(hashes(found))[:_KEPT]


def _digest(found: Terms) -> int:
    return xxh32_intdigest(" ".join(sorted(found)).encode())
