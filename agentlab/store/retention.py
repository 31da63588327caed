"""Letting old traces go, and keeping their daily totals for good."""

import pyarrow as pa
import pyarrow.parquet as pq

from agentlab.store.erasing import finish_erasing, mark_sql, pending_files, totals_folder
from agentlab.store.files import replace_table
from agentlab.store.scope import Scope
from agentlab.store.snapshot import Snapshot


def expire(scope: Scope, totals: pa.Table) -> int:
    """Replace a scope's traces by their totals, and return their number.

    The caller has held the lock since before the scope was made. Nothing counts until the state
    says so, and from then on the next use of the workspace finishes the job.
    """
    store = scope.snapshot.store
    marks = scope.query(f"select {mark_sql(store, 'trace_id')} as mark from traces")
    if marks.num_rows:
        store.kept.mkdir(mode=0o700, exist_ok=True)
        totals_folder(store).mkdir(mode=0o700, exist_ok=True)
        for file, table in zip(pending_files(store), (totals, marks), strict=True):
            replace_table(file, table, "zstd")
        store.set_state(expiring=True)
        store.audit("expire", traces=marks.num_rows)
        finish_erasing(store)
    return int(marks.num_rows)


def stored_totals(snapshot: Snapshot) -> pa.Table | None:
    """Return the totals of the traces that had expired when a snapshot was made."""
    files = sorted(totals_folder(snapshot.store).glob("[0-9]*.parquet"))
    tables = [pq.ParquetFile(f).read() for f in files if int(f.stem) <= snapshot.cache.erasures]
    return pa.concat_tables(tables, promote_options="permissive") if tables else None
