"""Adding batches to a workspace, so that nothing is stored twice or dropped in silence."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.errors import AgentlabError
from agentlab.schema import Batch, Rejected
from agentlab.store.engine import query
from agentlab.store.erasing import mark_sql
from agentlab.store.folder import Store
from agentlab.store.snapshot import Snapshot

#: How the reason starts when a known id comes with other content.
CONFLICT = "conflict:"

_COMMIT_BYTES = 64 << 20
_STEP = ["trace_id", "step_id", "fragment"]

# Rows from one record share a line and a digest, and stand or fall together. A run that was
# recorded whole opens its trace, so nothing may have come before it.
_SORT = """
    with seen as (
        select *, min(n) over same_step as first, arg_min(digest, n) over same_step as kept,
            min(n) filter (opens) over same_trace as opener
        from (select *, -1 as n, true as opens from known union all by name from batch)
        window same_trace as (partition by trace_id),
            same_step as (partition by trace_id, step_id, fragment)
    )
    select case
        when bool_or(digest != kept or (opens and n = first and n != opener))
            over (partition by trace_id, digest, source, line) then 'conflict'
        when n = first then 'new' else 'duplicate' end as state
    from seen where n >= 0 order by n
"""


@dataclass
class Loaded:
    """What a load did."""

    files: dict[str, None] = field(default_factory=dict)
    traces: int = 0
    steps: int = 0
    duplicates: int = 0
    forgotten: int = 0
    fragments: int = 0
    rejected: list[Rejected] = field(default_factory=list)


def add(store: Store, batches: Iterable[Batch], loaded: Loaded) -> None:
    """Store batches in a few large commits. After a failure, they can simply be added again."""
    for group in _groups(batches):
        loaded.files |= dict.fromkeys(batch.file for batch in group)
        loaded.rejected += [line for batch in group for line in batch.rejected]
        with store.writing():
            _commit(store, group, loaded)


def compact(store: Store) -> None:
    """Merge the small files that commits have left."""
    with store.writing():
        store.spans.compact()
        store.messages.compact()


@contextmanager
def one_load(store: Store) -> Iterator[Loaded]:
    """Give a load its tally, audit it however it ends, and compact after it."""
    loaded = Loaded()
    try:
        yield loaded
    finally:
        if loaded.files:
            redact = store.redactor().text
            store.audit(
                "load",
                files=[redact(file) for file in list(loaded.files)[:100]],
                traces=loaded.traces,
                steps=loaded.steps,
                duplicates=loaded.duplicates,
                rejected=len(loaded.rejected),
            )
    compact(store)


def write_labels(store: Store, labels: pa.Table) -> pa.Table:
    """Store the labels of traces that the workspace has, and return the ids of the others."""
    labels = store.redactor().table(labels)
    with store.writing():
        known = Snapshot(store).stored(
            "select distinct trace_id from stored_spans semi join labels using (trace_id)",
            labels=labels,
        )
        found = pc.is_in(labels["trace_id"], known["trace_id"])
        if not known.num_rows:
            example = (
                f" (the first has {labels['trace_id'][0].as_py()!r})" if labels.num_rows else ""
            )
            raise AgentlabError(
                f"No label has the trace_id of a trace in this workspace{example}; load the traces "
                "first, and compare with traces().trace_id."
            )
        store.labels.append(labels.filter(found))
        store.labels.compact()
        store.audit("label", traces=known.num_rows)
    return labels.filter(pc.invert(found)).select(["trace_id"])


def _groups(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    group: list[Batch] = []
    size = 0
    for batch in batches:
        group.append(batch)
        size += batch.spans.nbytes + batch.messages.nbytes
        if size > _COMMIT_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _commit(store: Store, group: list[Batch], loaded: Loaded) -> None:
    snapshot = Snapshot(store)
    spans = pa.concat_tables(batch.spans for batch in group)
    rows = _sort(snapshot, group, spans)
    new = pc.equal(rows["state"], "new")
    if not pc.all(new, min_count=0).as_py():
        spans = spans.filter(new)
    # Messages go first, so that a stored step never names one that is missing.
    messages = pa.concat_tables(batch.messages for batch in group)
    store.messages.append(_new_messages(snapshot, messages, spans))
    store.spans.append(spans)
    _count(rows, [batch.file for batch in group], loaded)


def _sort(snapshot: Snapshot, group: list[Batch], spans: pa.Table) -> pa.Table:
    """Give each row a ``state``: new, duplicate, conflict or forgotten."""
    sources = [pa.repeat(i, batch.spans.num_rows) for i, batch in enumerate(group)]
    in_run = spans["message_index"].is_valid()
    rows = pa.table(
        {
            **{name: spans[name] for name in ("trace_id", "step_id", "fragment", "digest", "line")},
            "n": pa.arange(0, spans.num_rows),
            "source": pa.chunked_array(sources),
            "opens": pc.and_kleene(in_run, pc.equal(spans["ordinal"], 0)).fill_null(False),
            "in_run": in_run,
        }
    )
    known = snapshot.store.trace_ids.rows(rows["trace_id"], [*_STEP, "digest"])
    steps = pa.concat_tables([known.select(_STEP), rows.select(_STEP)])
    repeats = len(steps.group_by(_STEP, use_threads=False).aggregate([])) < len(steps)
    opened = rows["trace_id"].filter(rows["opens"])
    if (
        repeats
        or len(pc.unique(opened)) < len(opened)
        or pc.any(pc.is_in(opened, known[0])).as_py()
    ):
        state = query(_SORT, batch=rows, known=known)["state"]
    else:  # as nearly always; the query would slow a small commit by half
        state = pa.repeat("new", len(rows))
    state = pc.if_else(_forgotten(snapshot, rows["trace_id"]), "forgotten", state)
    old = pc.is_in(rows["trace_id"], known.filter(known["fragment"].is_null())["trace_id"])
    return rows.append_column("state", state).append_column("old", old)


def _forgotten(snapshot: Snapshot, ids: pa.ChunkedArray) -> pa.ChunkedArray:
    if not snapshot.versions["forgotten"].files:
        return pa.repeat(False, len(ids))
    erased = snapshot.stored(
        f"from ids where {mark_sql(snapshot.store, 'id')} in (select mark from stored_forgotten)",
        ids=pa.table({"id": pc.unique(ids)}),
    )
    return pc.is_in(ids, erased["id"])


def _new_messages(snapshot: Snapshot, messages: pa.Table, spans: pa.Table) -> pa.Table:
    ids = messages["message_id"]
    firsts = np.unique(ids, return_index=True)[1]  # sorted ids are found in the index far faster
    ids = ids.take(firsts)
    used = pc.is_in(ids, pc.unique(pc.list_flatten(spans["prompt"])))
    wanted = np.asarray(pc.and_not(used, _forgotten(snapshot, ids)))
    return messages.take(np.sort(firsts[wanted & ~snapshot.store.message_ids.has(ids)]))


def _count(rows: pa.Table, files: list[str], loaded: Loaded) -> None:
    new, duplicate, forgotten, conflict = (
        np.asarray(pc.equal(rows["state"], state))
        for state in ("new", "duplicate", "forgotten", "conflict")
    )
    step = np.asarray(rows["fragment"].is_null())
    record = step & (np.asarray(rows["opens"]) | ~np.asarray(rows["in_run"]))
    loaded.traces += len(pc.unique(rows["trace_id"].filter(new & step & ~np.asarray(rows["old"]))))
    loaded.steps += int(np.sum(new & step))
    loaded.fragments += int(np.sum(new & ~step & np.asarray(pc.not_equal(rows["step_id"], ""))))
    loaded.duplicates += int(np.sum(duplicate & record))
    loaded.forgotten += int(np.sum(forgotten & record))
    if not conflict.any():
        return
    conflicts = query(
        "select source, line, trace_id, if(bool_or(in_run), null, min(step_id)) as step_id "
        "from rows group by source, line, trace_id, digest order by min(n)",
        rows=rows.filter(conflict),
    )
    for source, line, trace_id, step_id in zip(*conflicts.to_pydict().values(), strict=True):
        what = f"step {step_id} of trace {trace_id}" if step_id else f"trace {trace_id}"
        reason = f"{CONFLICT} {what} is already stored with other content, which was kept"
        loaded.rejected.append(Rejected(files[source], line, reason))
