"""Adding batches to a workspace, so that nothing is stored twice or dropped in silence."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.errors import AgentlabError
from agentlab.schema import Batch, Rejected
from agentlab.store.erasing import mark_sql
from agentlab.store.folder import Store
from agentlab.store.snapshot import Snapshot

_COMMIT_BYTES = 64 << 20

# Rows from one record share a line and a digest, and stand or fall together. A run that was
# recorded whole opens its trace, so nothing may have come before it.
_SORT = """
    with known as (
        select trace_id, step_id, fragment, digest, -1 as n, true as opens
        from stored_spans where trace_id in (select trace_id from batch)
    ), seen as (
        select *, min(n) over same_step as first, arg_min(digest, n) over same_step as kept,
            min(n) filter (opens) over same_trace as opener,
            bool_or(n < 0 and fragment is null) over same_trace as old
        from (from known union all by name from batch)
        window same_trace as (partition by trace_id),
            same_step as (partition by trace_id, step_id, fragment)
    )
    select old, case
        when {forgotten} then 'forgotten'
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


def write(store: Store, batches: Iterable[Batch]) -> Loaded:
    """Store batches in a few large commits. After any failure, the same load can be repeated."""
    loaded = Loaded()
    try:
        for group in _groups(batches):
            loaded.files |= dict.fromkeys(batch.file for batch in group)
            loaded.rejected += [line for batch in group for line in batch.rejected]
            with store.writing():
                _commit(store, group, loaded)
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
    with store.writing():
        store.spans.compact()
        store.messages.compact()
    return loaded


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
            example = f", such as {labels['trace_id'][0].as_py()!r}" if labels.num_rows else ""
            raise AgentlabError(
                f"None of the {labels.num_rows} labels has the trace_id of a trace in this "
                f"workspace{example}; load the traces first, and compare with traces().trace_id."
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
    store.messages.append(messages.take(_new_messages(snapshot, messages, spans)))
    store.spans.append(spans)
    _count(snapshot, rows, [batch.file for batch in group], loaded)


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
    states = snapshot.stored(_SORT.format(forgotten=_forgotten(snapshot, "trace_id")), batch=rows)
    return rows.append_column("state", states["state"]).append_column("old", states["old"])


def _forgotten(snapshot: Snapshot, column: str) -> str:
    if not snapshot.versions["forgotten"].files:
        return "false"
    return f"{mark_sql(snapshot.store, column)} in (select mark from stored_forgotten)"


def _new_messages(snapshot: Snapshot, messages: pa.Table, spans: pa.Table) -> pa.ChunkedArray:
    return snapshot.stored(
        f"""
        with known as (from stored_messages semi join batch using (message_id))
        select min(n) as n from batch anti join known using (message_id)
        where message_id in (select id from used) and not {_forgotten(snapshot, "message_id")}
        group by message_id order by n
        """,
        batch=pa.table({"message_id": messages["message_id"], "n": pa.arange(0, len(messages))}),
        used=pa.table({"id": pc.unique(pc.list_flatten(spans["prompt"]))}),
    )["n"]


def _count(snapshot: Snapshot, rows: pa.Table, files: list[str], loaded: Loaded) -> None:
    counts = snapshot.stored(
        """
        select count(distinct trace_id) filter (state = 'new' and step and not old) as traces,
            count(*) filter (state = 'new' and step) as steps,
            count(*) filter (state = 'new' and not step and step_id != '') as fragments,
            count(*) filter (state = 'duplicate' and record) as duplicates,
            count(*) filter (state = 'forgotten' and record) as forgotten
        from (select *, fragment is null as step, step and (opens or not in_run) as record
            from rows)
        """,
        rows=rows,
    )
    for name, count in counts.to_pylist()[0].items():
        setattr(loaded, name, getattr(loaded, name) + count)
    conflicts = snapshot.stored(
        "select source, line, trace_id, if(bool_or(in_run), null, min(step_id)) as step_id "
        "from rows where state = 'conflict' group by source, line, trace_id, digest "
        "order by min(n)",
        rows=rows,
    )
    for source, line, trace_id, step_id in zip(*conflicts.to_pydict().values(), strict=True):
        what = f"step {step_id} of trace {trace_id}" if step_id else f"trace {trace_id}"
        reason = f"conflict: {what} is already stored with other content, which was kept"
        loaded.rejected.append(Rejected(files[source], line, reason))
