"""Redaction of texts and of whole Arrow tables."""

import hashlib
from collections import OrderedDict, defaultdict
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.loaders.nested import distinct, edit_texts
from agentlab.loaders.redaction import echoes
from agentlab.loaders.redaction.passes import FirstPass, SecondPass
from agentlab.loaders.redaction.pseudonyms import KINDS
from agentlab.loaders.redaction.scanner import Scanner
from agentlab.loaders.redaction.view import View, swapped
from agentlab.schema import MESSAGES
from agentlab.settings import Settings

_RECENT_TRACES = 20_000


class Redactor:
    """Replaces personal data with pseudonyms that depend on the value and a secret key.

    Parameters
    ----------
    key
        The workspace's secret. Whoever has it can test guesses against the pseudonyms.
    settings
        Of these, ``redaction``, ``redact_fields`` and ``recogniser`` count.
    live
        Whether traces come in parts. What one part shows to be personal is then remembered, in
        memory, for the later parts.

    Attributes
    ----------
    seed
        64 bits derived from the key, for hashes that must not reveal what was hashed.

    Examples
    --------
    >>> Redactor(b"key", Settings()).text("Order 4202497723 for a@example.com")
    'Order 4202497723 for EMAIL_...'
    """

    def __init__(self, key: bytes, settings: Settings, live: bool = False) -> None:
        self._arguments = key, settings
        self._recent: OrderedDict[str, echoes.Known] | None = OrderedDict() if live else None
        self._is_off = settings.redaction == "off"
        self._scanner = Scanner(hashlib.blake2b(key, person=b"pseudonyms").digest(), settings)
        self.seed = int.from_bytes(hashlib.blake2b(key, person=b"seed", digest_size=8).digest())

    def __reduce__(self) -> tuple[Any, ...]:
        return Redactor, self._arguments

    def pseudonyms(self, value: str) -> list[str]:
        """Return every pseudonym that a whole value could have been stored as.

        They are returned even with redaction off, as earlier loads may have had it on.
        """
        return [self._scanner.pseudonym(kind, View(value).text) for kind in KINDS]

    def text(self, text: str) -> str:
        """Return a text with its personal data replaced."""
        if self._is_off:
            return text
        swaps, known = self._scanner.redact(text)
        text = swapped(text, swaps)
        return swapped(text, self._scanner.redact_known(text, _capped(known)))

    def table(self, table: pa.Table) -> pa.Table:
        """Return a table of spans, messages or labels with every text in it redacted.

        What a field shows to be personal is also replaced in the other rows of its trace.
        """
        return self.batch(table, MESSAGES.empty_table())[0]

    def batch(self, spans: pa.Table, messages: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Redact spans together with the messages in their prompts.

        Unlike two calls of `table`, this treats the messages as part of their traces. A message
        that changes for the sake of one trace gets a new id there, as other traces may share it.
        """
        if self._is_off:
            return spans, messages
        first = FirstPass(self._scanner)
        spans = edit_texts(spans, first)
        in_spans, first.known = first.known, defaultdict(dict)
        messages = edit_texts(messages, first)
        if not in_spans and not first.known and not self._recent:
            return spans, messages

        traces = _traces(spans)
        uses = _Uses(spans, traces, messages)
        learnt: defaultdict[int, echoes.Known] = defaultdict(dict)
        for row, values in in_spans.items():
            learnt[traces[row]] |= values
        for trace, row in zip(uses.traces.tolist(), uses.rows.tolist(), strict=True):
            learnt[trace] |= first.known.get(row, {})
        known = defaultdict(dict, {trace: _capped(values) for trace, values in learnt.items()})
        if self._recent is not None:
            _recall(self._recent, distinct(spans["trace_id"].combine_chunks())[0], known)

        spans = edit_texts(spans, SecondPass(self._scanner, [known[t] for t in traces.tolist()]))
        wanted = np.flatnonzero([bool(known[trace]) for trace in uses.traces.tolist()])
        second = SecondPass(self._scanner, [known[trace] for trace in uses.traces[wanted].tolist()])
        copies = edit_texts(messages.take(uses.rows[wanted]), second)
        if changed := sorted(second.changed_rows):
            return uses.redirect(spans, wanted[changed], self._renumbered(copies.take(changed)))
        return spans, messages

    def _renumbered(self, messages: pa.Table) -> pa.Table:
        salt = self.seed.to_bytes(8)
        digests = (
            hashlib.blake2b(repr(message).encode(), key=salt, digest_size=8).digest()
            for message in messages.to_pylist()
        )
        ids = np.frombuffer(b"".join(digests), dtype="<i8")
        return _with_column(messages, "message_id", pa.array(ids))


def _recall(
    recent: OrderedDict[str, echoes.Known], ids: pa.Array, known: dict[int, echoes.Known]
) -> None:
    """Pool what is known of each trace with what its earlier parts showed."""
    for trace, name in enumerate(ids.to_pylist()):
        if values := recent.pop(name, {}) | known[trace]:
            recent[name] = known[trace] = _capped(values)
    while len(recent) > _RECENT_TRACES:
        recent.popitem(last=False)


def _capped(known: echoes.Known) -> echoes.Known:
    return known if len(known) <= echoes.MOST else dict(islice(sorted(known.items()), echoes.MOST))


def _traces(table: pa.Table) -> Any:
    """Number each row's trace. In a table without traces, each row is its own."""
    if "trace_id" not in table.column_names:
        return np.arange(len(table))
    return distinct(table["trace_id"].combine_chunks())[1]


def _with_column(table: pa.Table, name: str, values: pa.Array) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), table.field(name), values)


class _Uses:
    """The distinct pairs of a trace and a message that one of its prompts holds."""

    def __init__(self, spans: pa.Table, traces: Any, messages: pa.Table) -> None:
        self._messages = messages
        self.traces = self.rows = np.zeros(0, dtype=np.int64)
        if len(messages) and len(spans):
            self._prompts = pa.concat_arrays(spans["prompt"].chunks)
            rows = (
                pc.index_in(self._prompts.values, messages["message_id"]).fill_null(-1).to_numpy()
            )
            owners = np.repeat(traces.astype(np.int64), np.diff(self._prompts.offsets.to_numpy()))
            self._present = np.flatnonzero(rows >= 0)
            pairs = (owners * len(messages) + rows)[self._present]
            pairs, self._pair = np.unique(pairs, return_inverse=True)
            self.traces, self.rows = np.divmod(pairs, len(messages))

    def redirect(self, spans: pa.Table, pairs: Any, copies: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Point some pairs at copies of their messages, and drop originals left unused."""
        old = self._messages["message_id"].to_numpy()
        targets = old[self.rows]
        targets[pairs] = copies["message_id"].to_numpy()
        ids = self._prompts.values.to_numpy().copy()
        ids[self._present] = targets[self._pair]
        prompts = pa.ListArray.from_arrays(
            self._prompts.offsets, ids, type=self._prompts.type, mask=self._prompts.is_null()
        )
        unused = np.setdiff1d(old[self.rows], targets)
        firsts = np.unique(targets[pairs], return_index=True)[1]
        messages = [self._messages.filter(~np.isin(old, unused)), copies.take(firsts)]
        return _with_column(spans, "prompt", prompts), pa.concat_tables(messages)
