"""From tables of whole traces to runs. Phrases are matched here, a column at a time."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.features import lexicon
from agentlab.features.run import TEXT_LIMIT, Run, Sent, Step
from agentlab.settings import Settings
from agentlab.store.engine import query
from agentlab.store.scope import Scope

_FIELDS = Step.__struct_fields__[:-1]
_STORED = _FIELDS[: _FIELDS.index("began")]
_STEP_COLUMNS = ("trace_id", *_STORED, "start_time", "calls", "prompt")
_TRACE_COLUMNS = ("trace_id", "conversation_id", "user_id", "scenario", "request", "answer")
_SUPPLIED = (
    r"^(?:agent|agentlab)\.|context_window$|output\.type$|response_format|stop_reason$|^interrupt$"
)
_THOUGHT = r"(?s)<(?:think|thinking|reasoning)>.*?</(?:think|thinking|reasoning)>"
_AT_MOST = re.compile(r"\{0,\d+\}")
_PART_STEPS = 1000  # as Python objects at a time, which then stay in the processor's cache

Inputs = tuple[pa.Table, pa.Table, pa.Table, Settings]


def inputs(scope: Scope) -> Inputs:
    """Fetch what :func:`read_runs` takes. Outcomes, tags and versions are not among it."""
    steps = scope.query(f"select {', '.join(_STEP_COLUMNS)} from steps")
    traces = scope.query(f"select {', '.join(_TRACE_COLUMNS)} from traces")
    return traces, steps, scope.snapshot.messages_of(steps), scope.snapshot.settings


def read_runs(
    traces: pa.Table, steps: pa.Table, messages: pa.Table, settings: Settings
) -> Iterator[Run]:
    """Make the runs of some whole traces, in the order of their ids."""
    order = [("trace_id", "ascending"), ("position", "ascending")]
    asked_for = pc.list_value_length(steps["calls"]).fill_null(0)
    steps = steps.select(_STEP_COLUMNS).drop_columns("calls").append_column("asked_for", asked_for)
    steps = steps.sort_by(order).combine_chunks()
    fields = [_clipped(traces[name].cast(pa.string())) for name in _TRACE_COLUMNS]
    fields.append(_matches(fields[_TRACE_COLUMNS.index("request")], lexicon.UPSET))
    about: dict[str, Any] = {row[0]: row for row in zip(*map(_list, fields), strict=True)}
    sent = _sent(steps, messages)
    made = _steps(steps, settings)
    for trace_id, group in groupby(_list(steps["trace_id"])):
        own = list(islice(made, len(list(group))))
        given: Any = (*about[trace_id], own, sent.get(trace_id, []), settings)
        yield Run(*given)


def _steps(steps: pa.Table, settings: Settings) -> Iterator[Step]:
    kind, status = steps["kind"], steps["status"].fill_null("ok")
    llm, tool = pc.equal(kind, "llm"), pc.is_in(kind, pa.array(["tool", "retrieval"]))
    given, output = _clipped(steps["input"]), _clipped(steps["output"])
    spoken = pc.if_else(tool, None, output)
    if pc.any(pc.match_substring(spoken.drop_null(), "</")).as_py():
        spoken = pc.utf8_trim_whitespace(pc.replace_substring_regex(spoken, _THOUGHT, ""))
    result = pc.if_else(pc.and_(tool, pc.equal(status, "ok")), output, None)
    unfound = pc.equal(pc.list_value_length(steps["sources"]), 0).fill_null(False)
    stock = map(re.escape, filter(None, settings.fallback_phrases))
    micros = steps["start_time"].cast(pa.int64()).cast(pa.float64(), safe=False)
    made = {
        "status": status,
        "input": given,
        "output": pc.if_else(llm, spoken, output),
        "began": pc.divide(micros, 1e6),
        "admits": _matches(spoken, lexicon.ADMITS),
        "claims": _matches(spoken, lexicon.CLAIMS),
        "asks": (asks := _matches(spoken, lexicon.ASKS)),
        "promises": _matches(spoken, lexicon.PROMISES),
        "falls_back": _matches(spoken, "|".join([lexicon.FALLBACK, *stock])),
        "upset": _matches(pc.if_else(pc.equal(kind, "user"), given, None), lexicon.UPSET),
        "failed": pc.or_(pc.equal(status, "error"), _matches(result, lexicon.REPORTS_ERROR)),
        "empty": pc.or_(unfound, _matches(result, lexicon.REPORTS_NOTHING)),
        "prompt": pc.if_else(asks, steps["prompt"], None),
    }
    table = pa.table({name: made[name] if name in made else steps[name] for name in _FIELDS})
    supplied = _supplied(table["attributes"].combine_chunks())
    for start in range(0, len(table), _PART_STEPS):
        part = table.slice(start, _PART_STEPS)
        columns = (
            supplied[start : start + _PART_STEPS] if name == "attributes" else _list(part[name])
            for name in _FIELDS
        )
        yield from map(Step, *columns)


def _clipped(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    longest = pc.max(pc.binary_length(texts)).as_py() or 0
    return pc.utf8_slice_codeunits(texts, 0, TEXT_LIMIT) if longest > TEXT_LIMIT else texts


def _matches(texts: pa.ChunkedArray, pattern: str) -> pa.Array:
    """RE2 is slow to count, so a pattern with limits only sees the texts that match without."""
    found = texts.is_valid().combine_chunks()
    for sieve in dict.fromkeys((_AT_MOST.sub("*", pattern), pattern)):
        # Filtered, as Arrow would also search the text that lies under a null.
        hits = pc.match_substring_regex(texts.filter(found), sieve, ignore_case=True)
        found = pc.replace_with_mask(found, found, hits.combine_chunks())
    return found


def _list(column: pa.ChunkedArray) -> list[Any]:
    return [None] * len(column) if column.null_count == len(column) else column.to_pylist()


def _supplied(attributes: pa.MapArray) -> list[dict[str, str] | None]:
    """Keep the attributes that rules read, without their prefix and version."""
    entries = attributes.cast(pa.list_(pa.struct([("key", pa.string()), ("value", pa.string())])))
    pairs, owners = entries.flatten(), pc.list_parent_indices(entries)
    wanted = pc.and_(
        pc.match_substring_regex(pairs.field("key"), _SUPPLIED), pairs.field("value").is_valid()
    )
    pairs, owners = pairs.filter(wanted), owners.filter(wanted)
    keys = pairs.field("key").dictionary_encode()
    names = _list(pc.replace_substring_regex(keys.dictionary, r"^(?:agent|gen_ai|llm)\.|_v1$", ""))
    found: list[Any] = [None] * len(attributes)
    for owner, key, value in zip(
        *map(_list, (owners, keys.indices, pairs.field("value"))), strict=True
    ):
        found[owner] = {**(found[owner] or {}), names[key]: value}
    return found


def _sent(steps: pa.Table, messages: pa.Table) -> dict[str, list[Sent]]:
    """List each trace's messages once, however often they were resent."""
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
            sent.setdefault(trace_id, []).append(Sent(place >> 32, *known[key], key))
    return sent
