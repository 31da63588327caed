"""The two passes over a table: each text by itself, then what its trace has revealed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.loaders.nested import Texts, distinct
from agentlab.loaders.redaction.echoes import Known
from agentlab.loaders.redaction.fields import is_vouched_for
from agentlab.loaders.redaction.keys import WEAK, is_named, kind_of
from agentlab.loaders.redaction.scanner import Redacted, Scanner
from agentlab.loaders.redaction.view import Swap, swapped

_IDS = {"trace_id", "step_id", "parent_id", "call_id", "calls.id", "response_id", "faulty_step"}
_OUR_WORDS = {"kind", "status", "outcome", "fragment", "role"}
# What analyses group by must not change from trace to trace.
_CATEGORIES = {"calls.name", "model", "provider", "finish_reason", "agent", "version", "scenario"}
_CATEGORIES |= {"name", "user_id", "conversation_id", "tags.key", "attributes.key"}
# The columns that a user can name, each with the fields that loaders fill it from. Others are left
# out because "name" or "query" in redact_fields means a key in a payload.
_NAMEABLE = {
    "user_id": ("user_id", "enduser_id"),
    "conversation_id": ("conversation_id", "session_id", "thread_id"),
    **{column: (column,) for column in ("agent", "version", "scenario", "note")},
}
_TOKENS = "token_stream.token"


class FirstPass:
    """Redacts each text by itself, and notes which values each row shows to be personal."""

    def __init__(self, scanner: Scanner) -> None:
        self.known: defaultdict[int, Known] = defaultdict(dict)
        self._scanner = scanner
        self._redact = cache(scanner.redact)

    def __call__(self, texts: Texts) -> dict[int, str]:
        if texts.path in _OUR_WORDS:
            return {}
        if texts.path == _TOKENS:
            return self._tokens(texts)
        changes = {}
        for index, text, result in self._results(texts):
            if result.swaps:
                changes[index] = swapped(text, result.swaps)
            if result.known:
                self.known[int(texts.rows[index])] |= result.known
        return changes

    def _results(self, texts: Texts) -> Iterator[tuple[int, str, Redacted]]:
        is_id = texts.path in _IDS
        values, codes = distinct(texts.values)
        fields, hinted = self._fields(texts), self._scanner.hinted(values, ids=is_id)
        if not fields and not hinted:
            return
        wanted = np.isin(codes, hinted)
        wanted[list(fields)] = True
        indices = np.flatnonzero(wanted & (codes >= 0))
        needed = np.unique(codes[indices])
        strings = dict(zip(needed.tolist(), values.take(needed).to_pylist(), strict=True))
        redact = cache(self._scanner.redact_id) if is_id else self._redact
        for index, code in zip(indices.tolist(), codes[indices].tolist(), strict=True):
            yield index, strings[code], redact(strings[code], *fields.get(index, ()))

    def _fields(self, texts: Texts) -> dict[int, tuple[str, str | None]]:
        """Return the name and the sort of each value whose key or column makes it suspect."""
        keys = self._scanner.keys
        if texts.keys is None:
            for name in _NAMEABLE.get(texts.path, ()):
                if is_named(sort := keys.sort(name) or ""):
                    return dict.fromkeys(range(len(texts.values)), (name, sort))
            return {}
        dictionary, codes = distinct(texts.keys)
        names = dictionary.to_pylist()
        suspect = [code for code, name in enumerate(names) if keys.is_suspect(name)]
        fields = {
            index: (names[codes[index]], keys.sort(names[codes[index]]))
            for index in np.flatnonzero(np.isin(codes, suspect)).tolist()
        }
        if fields:
            weak = [code for code, name in enumerate(names) if name.rpartition(".")[2] in WEAK]
            places = np.flatnonzero(np.isin(codes, weak)).tolist()
            fields = _vouched(texts, fields, {i: names[codes[i]] for i in places}) | fields
        return fields

    def _tokens(self, texts: Texts) -> dict[int, str]:
        """Redact the text that each row's tokens spell."""
        streams = _Streams(texts, np.arange(len(texts.values)))
        hinted = self._scanner.hinted(pa.array(streams.texts, pa.string()), ids=False)
        return streams.changes({n: self._redact(streams.texts[n]).swaps for n in hinted})


class SecondPass:
    """Replaces the values that are known for each row."""

    def __init__(self, scanner: Scanner, known: Sequence[Known]) -> None:
        self.changed_rows: set[int] = set()
        self._scanner = scanner
        self._known = known
        self._knows = np.array([bool(values) for values in known])

    def __call__(self, texts: Texts) -> dict[int, str]:
        if texts.path in _IDS | _OUR_WORDS | _CATEGORIES:
            return {}
        indices = np.flatnonzero(self._knows[texts.rows])
        if texts.path == _TOKENS:
            streams = _Streams(texts, indices)
            return streams.changes(self._redact(streams.texts, streams.rows))
        rows = texts.rows[indices].tolist()
        strings = texts.values.take(indices).to_pylist()
        changes = self._redact(strings, rows)
        self.changed_rows.update(rows[n] for n in changes)
        return {int(indices[n]): swapped(strings[n], swaps) for n, swaps in changes.items()}

    def _redact(self, texts: list[str], rows: list[int]) -> dict[int, list[Swap]]:
        redact, known = self._scanner.redact_known, self._known
        return {
            n: swaps
            for n, (text, row) in enumerate(zip(texts, rows, strict=True))
            if text and (swaps := redact(text, known[row]))
        }


def _vouched(
    texts: Texts, fields: dict[int, tuple[str, str | None]], weak: dict[int, str]
) -> dict[int, tuple[str, str | None]]:
    """Pick the bare names and cities of a map that stand beside personal entries."""
    beside = defaultdict(set)
    for index, (name, sort) in fields.items() if weak else ():
        if sort and (kind := kind_of(sort, texts.values[index].as_py() or "")):
            beside[texts.rows[index], name.rpartition(".")[0]].add(kind)
    result: dict[int, tuple[str, str | None]] = {}
    for index, name in weak.items():
        parent, _, last = name.rpartition(".")
        if is_vouched_for(WEAK[last], beside[texts.rows[index], parent], ""):
            result[index] = name, WEAK[last]
    return result


class _Streams:
    """The text that each row's tokens spell."""

    def __init__(self, texts: Texts, indices: NDArray[np.intp]) -> None:
        tokens = texts.values.take(indices).fill_null("").to_pylist()
        entries = zip(texts.rows[indices].tolist(), indices.tolist(), tokens, strict=True)
        self._streams = [list(row) for _, row in groupby(entries, key=lambda entry: entry[0])]
        self.rows = [stream[0][0] for stream in self._streams]
        self.texts = ["".join(token for _, _, token in stream) for stream in self._streams]

    def changes(self, swaps: dict[int, list[Swap]]) -> dict[int, str]:
        """Put each pseudonym in the first token of its value, and empty the rest of the value."""
        changes = {}
        for n in filter(swaps.get, swaps):
            letters, position = list(self.texts[n]), 0
            for start, end, word in swaps[n]:
                letters[start:end] = [word] + [""] * (end - start - 1)
            for _, index, token in self._streams[n]:
                changes[index] = "".join(letters[position : position + len(token)])
                position += len(token)
        return changes
