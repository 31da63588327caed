"""One trace, as rules and users' checks see it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.features import lexicon
from agentlab.features.terms import Terms, terms
from agentlab.settings import Settings
from agentlab.store.engine import query

#: Of a longer text, rules read this many characters.
TEXT_LIMIT = 200_000
TRACE_COLUMNS = ("trace_id", "conversation_id", "user_id", "scenario", "request", "answer")

_SUPPLIED = r"^(?:agent|agentlab)\.|context_window$|output\.type$|response_format|stop_reason$"
_THOUGHT = r"(?s)<(?:think|thinking|reasoning)>.*?</(?:think|thinking|reasoning)>"
_CUES = {
    "admits": lexicon.ADMITS,
    "claims": lexicon.CLAIMS,
    "asks": lexicon.ASKS,
    "promises": lexicon.PROMISES,
}


class Step(msgspec.Struct, gc=False):
    """A row of ``steps()``, with what its text shows."""

    step_id: str
    parent_id: str | None
    position: int
    kind: str
    name: str | None
    status: str
    error: str | None
    input: str | None
    output: str | None
    reason: str | None
    model: str | None
    finish_reason: str | None
    input_tokens: int | None
    first_token_ms: float | None
    in_tool: bool
    inherited: bool
    sources: list[dict[str, Any]] | None
    token_stream: list[dict[str, Any]] | None
    attributes: dict[str, str] | None  # those that an SDK records for us
    began: float | None  # seconds
    asked_for: int  # the number of tool calls that a model requested
    admits: bool
    claims: bool
    asks: bool
    promises: bool
    falls_back: bool
    upset: bool
    reports_error: bool
    reports_nothing: bool
    arguments: Any = None  # a call's input, parsed if it is JSON

    @property
    def failed(self) -> bool:
        """Whether the step failed, whatever its status says."""
        return self.status == "error" or self.reports_error

    @property
    def problem(self) -> str | None:
        """What a failed step reported."""
        return self.error or self.output

    @property
    def empty(self) -> bool:
        """Whether a call is known to have found nothing. No recorded result is not that."""
        return self.reports_nothing or self.sources == []

    @property
    def clipped(self) -> bool:
        """Whether a text was too long to be read to its end."""
        return max(len(self.input or ""), len(self.output or "")) >= TEXT_LIMIT


#: The columns of ``steps`` that :func:`read_runs` needs.
STEP_COLUMNS = ("trace_id", *Step.__struct_fields__[:19], "start_time", "calls", "prompt")


class Sent(NamedTuple):
    """A message, and the position of the first step that was sent it."""

    position: int
    role: str
    text: str


class Finding(NamedTuple):
    """Something that looks wrong. If ``firm``, it is enough for its code's verdict."""

    step: Step
    code: str
    evidence: str
    firm: bool = False
    name: str | None = None  # the tool concerned, where that is not the step itself


@dataclass
class Run:
    """One trace: its columns in ``traces()``, and its steps in order."""

    trace_id: str
    conversation_id: str | None
    user_id: str | None
    scenario: str | None
    request: str | None
    answer: str | None
    upset: bool  # whether the user shows annoyance anywhere in the request
    steps: list[Step]
    sent: list[Sent]
    settings: Settings = field(repr=False)

    def __post_init__(self) -> None:
        #: Tool calls, and searches made outside any tool.
        self.calls = [
            s for s in self.steps if s.kind == "tool" or (s.kind == "retrieval" and not s.in_tool)
        ]
        #: The agent's own model calls, and those of them that say something.
        self.turns = [s for s in self.steps if s.kind == "llm" and not s.in_tool]
        self.replies = [s for s in self.turns if s.output]
        self.user_steps = [s for s in self.steps if s.kind == "user"]
        #: What an SDK recorded, by bare name. The latest value counts.
        self.supplied = {k: v for s in self.steps if s.attributes for k, v in s.attributes.items()}
        #: The step that ends the run with an answer, if any does.
        self.final = self._final()
        for call in self.calls:
            call.arguments = parse(call.input)

    @cached_property
    def request_terms(self) -> Terms:
        """The terms of all that the user said."""
        return terms(self.request)

    @property
    def said(self) -> str:
        """The final answer, or nothing."""
        return (self.final and (self.final.output or self.answer)) or ""

    @property
    def last(self) -> Step:
        """The last thing that the agent did."""
        return max([*self.calls[-1:], *self.turns[-1:]] or self.steps, key=lambda s: s.position)

    def number(self, name: str) -> float | None:
        """Return a number that an SDK recorded."""
        return as_number(self.supplied.get(name))

    def _final(self) -> Step | None:
        reply = self.replies[-1] if self.replies else None
        if reply and not reply.asked_for and reply is self.last:
            return reply
        # A framework may put the answer on the root span alone.
        root = self.steps[0]
        if self.answer and (reply is None or (root.kind != "llm" and root.output == self.answer)):
            return next((s for s in self.steps if s.output == self.answer), root)
        return None


def parse(text: str | None) -> Any:
    """Read JSON. Any other text is returned as it is."""
    try:
        return msgspec.json.decode(text) if text else None
    except (msgspec.DecodeError, RecursionError):
        return text


def as_number(text: str | None) -> float | None:
    """Read a finite number, or give None."""
    value = parse(text)
    return float(value) if type(value) in (int, float) and abs(value) < 1e300 else None


def read_runs(
    traces: pa.Table, steps: pa.Table, messages: pa.Table, settings: Settings
) -> Iterator[Run]:
    """Make the runs of some whole traces, in the order of their ids."""
    steps = steps.select(STEP_COLUMNS).sort_by(
        [("trace_id", "ascending"), ("position", "ascending")]
    )
    fields = [_clipped(traces[name].cast(pa.string())) for name in TRACE_COLUMNS]
    fields.append(_matches(fields[TRACE_COLUMNS.index("request")], lexicon.UPSET))
    about = {row[0]: row for row in zip(*map(_list, fields), strict=True)}
    sent = _sent(steps, messages)
    for part in _parts(steps):
        columns = _columns(part, settings)
        made = map(Step, *(columns[name] for name in Step.__struct_fields__[:-1]))
        for trace_id, group in groupby(_list(part["trace_id"])):
            own = [next(made) for _ in group]
            yield Run(*about[trace_id], own, sent.get(trace_id, []), settings)  # type: ignore[call-arg]


def _parts(steps: pa.Table, size: int = 20_000) -> Iterator[pa.Table]:
    """Cut between traces, so that only some steps are Python objects at a time."""
    ends = pc.run_end_encode(steps["trace_id"].combine_chunks()).run_ends.to_pylist()
    start = 0
    for end in ends:
        if end - start >= size or end == steps.num_rows:
            yield steps.slice(start, end - start)
            start = end


def _columns(steps: pa.Table, settings: Settings) -> Mapping[str, list[Any]]:
    kind = steps["kind"]
    llm, tool = pc.equal(kind, "llm"), pc.is_in(kind, pa.array(["tool", "retrieval"]))
    given, output = (_clipped(steps[name]) for name in ("input", "output"))
    spoken = pc.if_else(tool, None, output)
    if pc.any(pc.match_substring(spoken, "</")).as_py():
        spoken = pc.utf8_trim_whitespace(pc.replace_substring_regex(spoken, _THOUGHT, ""))
    result = pc.if_else(pc.and_(tool, pc.equal(steps["status"], "ok")), output, None)
    fallback = "|".join(
        [lexicon.FALLBACK, *map(re.escape, filter(None, settings.fallback_phrases))]
    )
    made = {
        "input": given,
        "output": pc.if_else(llm, spoken, output),
        "began": pc.divide(
            steps["start_time"].cast(pa.int64()).cast(pa.float64(), safe=False), 1e6
        ),
        "asked_for": pc.list_value_length(steps["calls"]).fill_null(0),
        "falls_back": _matches(spoken, fallback),
        "upset": _matches(pc.if_else(pc.equal(kind, "user"), given, None), lexicon.UPSET),
        "reports_error": _matches(result, lexicon.REPORTS_ERROR),
        "reports_nothing": _matches(result, lexicon.REPORTS_NOTHING),
        **{name: _matches(spoken, pattern) for name, pattern in _CUES.items()},
    }
    plain = [name for name in Step.__struct_fields__[:18] if name not in made]
    lists = {name: _list(column) for name, column in (made | {n: steps[n] for n in plain}).items()}
    return lists | {"attributes": _supplied(steps["attributes"].combine_chunks())}


def _clipped(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    longest = pc.max(pc.binary_length(texts)).as_py() or 0
    return pc.utf8_slice_codeunits(texts, 0, TEXT_LIMIT) if longest > TEXT_LIMIT else texts


def _matches(texts: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(texts, pattern, ignore_case=True).fill_null(False)


def _list(column: pa.ChunkedArray) -> list[Any]:
    return [None] * len(column) if column.null_count == len(column) else column.to_pylist()


def _supplied(attributes: pa.MapArray) -> list[dict[str, str] | None]:
    entries = attributes.cast(pa.list_(pa.struct([("key", pa.string()), ("value", pa.string())])))
    pairs, owners = entries.flatten(), pc.list_parent_indices(entries)
    wanted = pc.match_substring_regex(pairs.field("key"), _SUPPLIED)
    pairs, owners = pairs.filter(wanted), owners.filter(wanted)
    names = pc.replace_substring_regex(pairs.field("key"), r"^(?:agent|gen_ai|llm)\.|_v1$", "")
    found: list[Any] = [None] * len(attributes)
    for owner, name, value in zip(*map(_list, (owners, names, pairs.field("value"))), strict=True):
        found[owner] = {**(found[owner] or {}), name: value}
    return found


def _sent(steps: pa.Table, messages: pa.Table) -> dict[str, list[Sent]]:
    firsts = query(
        """
        select trace_id, message_id, min((position::bigint << 32) + nth) as place
        from (select trace_id, position, unnest(prompt) as message_id,
            generate_subscripts(prompt, 1) as nth from steps)
        group by all order by trace_id, place
        """,
        steps=steps.select(["trace_id", "position", "prompt"]),
    )
    parts = (messages["message_id"], messages["role"], _clipped(messages["text"]))
    known = {key: (role, text) for key, role, text in zip(*map(_list, parts), strict=True) if text}
    sent: dict[str, list[Sent]] = {}
    for trace_id, key, place in zip(*map(_list, firsts.columns), strict=True):
        if key in known:
            sent.setdefault(trace_id, []).append(Sent(place >> 32, *known[key]))
    return sent
