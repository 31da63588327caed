"""Erasing traces from every file of a workspace, for good."""

import hashlib
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from agentlab.errors import AgentlabError
from agentlab.store.folder import Store
from agentlab.store.scope import Scope
from agentlab.store.snapshot import Snapshot

# Later turns resend a conversation, so a message goes when only erased steps said it, even though
# other steps' prompts still name it.
_WORDS = (
    "select unnest(list_concat([input, output, query, answer, call_id], [c.id for c in calls])) "
    "as words from stored_spans {} join doomed using (trace_id)"
)
_THEIR_WORDS = f"""
    with theirs as ({_WORDS.format("semi")}), private as (
        from theirs except from ({_WORDS.format("anti")}) where words in (from theirs)
    )
    select message_id from stored_messages
    where text in (from private) or call_id in (from private) or calls[1].id in (from private)
"""


def mark_sql(store: Store, column: str) -> str:
    """Spell the keyed hash by which an erased id is recognised without being kept."""
    salt = hashlib.blake2b(b"forgotten", key=store.key).hexdigest()[:32]
    return f"left(sha256('{salt}' || {column}), 32)"


def erase(scope: Scope) -> int:
    """Erase a scope's traces and return their number. The caller has held the lock since before
    the scope was made."""
    snapshot, store = scope.snapshot, scope.snapshot.store
    doomed = scope.query("select trace_id from traces")
    if not doomed.num_rows:
        raise AgentlabError(
            f"No trace matches {str(scope.filter)!r}, so nothing was erased; "
            "try the condition with where() first."
        )
    marks = snapshot.stored(
        f"select {mark_sql(store, 'trace_id')} as mark from doomed union all "
        f"select {mark_sql(store, 'message_id')} from ({_THEIR_WORDS})",
        doomed=doomed,
    )
    store.set_state(erasing=True)
    store.forgotten.append(marks)
    store.audit("forget", traces=doomed.num_rows)  # the condition may name the person
    finish_erasing(store)
    return int(doomed.num_rows)


def totals_folder(store: Store) -> Path:
    """Return where the totals of expired traces are. Each file has the number of its erasure."""
    return store.kept / "totals"


def pending_files(store: Store) -> tuple[Path, Path]:
    """Return where the totals and the marks of expiring traces wait."""
    return totals_folder(store) / "pending.parquet", totals_folder(store) / "marks.parquet"


def finish_erasing(store: Store) -> None:
    """Remove all that is marked as forgotten or expired, also if that was cut short before."""
    if not _unfinished(store):
        return
    with store.writing():
        if not _unfinished(store):  # whoever held the lock has done it
            return
        state, (totals, marks) = store.state(), pending_files(store)
        number = state["erasures"] + 1
        if state.get("expiring"):
            store.forgotten.append(pq.ParquetFile(marks).read())
        _erase_marked(store)
        if state.get("expiring") and totals.exists():
            totals.rename(totals.with_stem(str(number)))
        store.set_state(erasures=number)
        if state.get("erasing"):
            _remove(store.cache, store.reports, store.models)
            for report in store.reports_inside():
                report.unlink(missing_ok=True)
        else:
            _empty_cache(store, number)
        store.set_state(erasing=False, expiring=False)
        marks.unlink(missing_ok=True)


def _unfinished(store: Store) -> bool:
    state = store.state()
    return bool(state.get("erasing") or state.get("expiring"))


def _erase_marked(store: Store) -> None:
    store.spans.erase(_marked(store, "spans", "trace_id"))
    store.labels.erase(_marked(store, "labels", "trace_id"))
    unused = Snapshot(store).stored(
        "select seq from stored_messages anti join "
        "(select distinct unnest(prompt) as message_id from stored_spans) using (message_id)"
    )
    marked = _marked(store, "messages", "message_id")
    store.messages.erase(pa.concat_tables([unused, marked]).group_by("seq").aggregate([]))


def _empty_cache(store: Store, number: int) -> None:
    """Drop the results made from expired traces, but carry over the patterns' generated names."""
    fresh = store.cache / str(number)
    store.cache.mkdir(mode=0o700, exist_ok=True)
    fresh.mkdir(exist_ok=True)
    for names in store.cache.glob("*/names-*.json"):
        names.rename(fresh / names.name)
    _remove(*(folder for folder in store.cache.glob("*/") if folder != fresh))


def _remove(*folders: Path) -> None:
    for folder in folders:
        if folder.exists():
            shutil.rmtree(folder)


def _marked(store: Store, table: str, column: str) -> pa.Table:
    return Snapshot(store).stored(
        f"select seq from stored_{table} "
        f"where {mark_sql(store, column)} in (select mark from stored_forgotten)"
    )
