"""Spans that come a few at a time, on their way into a workspace."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from agentlab.api.loading import keep
from agentlab.loaders import make_job
from agentlab.loaders.chunks import Reader
from agentlab.loaders.model import Found
from agentlab.loaders.redaction import Redactor
from agentlab.loaders.sequence import FileSequence
from agentlab.loaders.workers import no_collection
from agentlab.schema import Batch
from agentlab.store.folder import Store
from agentlab.store.writing import CONFLICT, Loaded, compact

_AUDIT_SECONDS = 3600


class Receipt(NamedTuple):
    """How many spans or log records of a request were refused, and all that was wrong."""

    rejected: int
    reasons: list[str]


class Delivery(NamedTuple):
    """Some requests, redacted and not yet stored. A row's line is its request's number."""

    batches: list[Batch]
    unread: list[int]  # for each request, how many of its spans gave no row


class Intake:
    """Redacts and stores spans. One thread may read some while another commits others."""

    def __init__(self, store: Store) -> None:
        self.totals: Counter[str] = Counter()
        self._store, self._settings = store, store.settings()
        self._redactor = Redactor(store.key, self._settings, live=True)
        self._audited: Counter[str] = Counter()
        self._next_audit = 0.0
        with store.writing():  # in a large workspace, the first commit would otherwise be slow
            store.trace_ids.refresh()
            store.message_ids.refresh()

    @no_collection()
    def read(self, requests: Sequence[Sequence[Found]]) -> Delivery:
        """Interpret and redact requests, by the settings as they are now."""
        if (settings := self._store.settings()) != self._settings:
            self._redactor = Redactor(self._store.key, settings, live=True)
            self._settings = settings
        job = make_job(self._redactor)
        reader = Reader(job)
        for line, found in enumerate(requests, 1):
            reader.add(line, found)
        result = reader.result()
        read = Counter([*result.spans["line"].to_pylist(), *(line for line, _ in result.logs)])
        unread = [len(found) - read[line] for line, found in enumerate(requests, 1)]
        return Delivery(list(FileSequence("", job).unabridged([result])), unread)

    def commit(self, delivery: Delivery) -> list[Receipt]:
        """Store what was read. It is on the disk when this returns."""
        keep(self._store, delivery.batches, loaded := Loaded())
        receipts = []
        for line, unread in enumerate(delivery.unread, 1):
            reasons = [one.reason for one in loaded.rejected if one.line == line]
            conflicts = sum(reason.startswith(CONFLICT) for reason in reasons)
            receipts.append(Receipt(unread + conflicts, reasons))
        self.totals.update(traces=loaded.traces, steps=loaded.steps, duplicates=loaded.duplicates)
        self.totals.update(rejected=sum(receipt.rejected for receipt in receipts))
        return receipts

    def tidy(self) -> None:
        """Do what no sender needs to wait for."""
        compact(self._store)
        if time.monotonic() >= self._next_audit:
            self.audit()

    def audit(self) -> None:
        """Record what has come since the last record. A line for each commit would be thousands."""
        if news := self.totals - self._audited:
            self._store.audit("receive", **news)
            self._audited, self._next_audit = self.totals.copy(), time.monotonic() + _AUDIT_SECONDS
