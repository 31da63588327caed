"""From a scope to its runs and their dimensions, and from a slice back to SQL."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.diagnosis.causes.dimensions import (
    FIELDS,
    MOST_VALUES,
    dimensions_of,
    names_requests,
    several,
    varies,
)
from agentlab.diagnosis.causes.runs import Codes, Dimension, Floats, Runs, Slice
from agentlab.diagnosis.measures import Metric, measured, model_sql, select
from agentlab.judge.verdicts import Source
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.cache import Tables
from agentlab.store.engine import literal
from agentlab.store.scope import Scope

_SYSTEM = "select message_id from stored_messages where role = 'system'"
_PROMPT_NAME = "printf('%08x', message_id & 4294967295)"
_CONDITIONS = {
    "field": "{name} = {value}",
    "tag": "tags[{key}] = {value}",
    "tool": f"list_contains(string_split(path, {literal(PATH_SEPARATOR)}), {{value}})",
    "model": "trace_id in (select trace_id from steps where model = {value} "
    "or status = 'error' and starts_with({value}, model || '-20'))",
    "system_prompt": "trace_id in (select trace_id from (select trace_id, unnest(prompt[:2]) as "
    f"message_id from steps) where {_PROMPT_NAME} = {{value}})",
}


def read_runs(
    scope: Scope, metrics: Sequence[Metric], source: Source | None = None
) -> tuple[Runs, dict[str, Floats]]:
    """Return a scope's runs in the order of their times, and each metric's values."""
    table = select(
        scope,
        "first_seq, epoch_us(start_time) / 1e6 as time, weight, "
        "if(conversation_id is null, null, hash(conversation_id)) as conversation, "
        "if(request is null, null, hash(request)) as request, "
        f"{', '.join(FIELDS)}, tags, path{measured(metrics, '=')}",
        source,
    )
    seq, time, weight = (table[name].to_numpy() for name in ("first_seq", "time", "weight"))
    with ThreadPoolExecutor(1) as pool:
        groups = pool.map(_groups, (table["conversation"], table["request"]))
        # Runs with one time, such as a bare date, are shuffled: a file may list failures together.
        jitter = seq * 2654435761 % 2**32 / 2**32 * 5e-7
        ranks = time - np.fmin.reduce(time, initial=np.inf) + jitter
        ordering = pool.submit(np.argsort, ranks, kind="stable")
        dimensions = _dimensions(scope, table)
    (conversation, request), order = groups, ordering.result()
    if task := next((d for d in dimensions if names_requests(d, request)), None):
        dimensions = tuple(d for d in dimensions if d is not task)
        request = np.where(task.codes < len(task.values), task.codes, request + len(task.values))
    runs = Runs(seq, time, weight, conversation, request, weight, dimensions)
    return runs.take(order), {m.name: table[f"={m.name}"].to_numpy()[order] for m in metrics}


def ids_of(scope: Scope, runs: Runs) -> pa.Table:
    """Return the ``trace_id`` of each of some runs that is still stored, in their order."""
    wanted = pa.table({"first_seq": runs.seq, "nth": np.arange(len(runs))})
    sql = "select trace_id from located join wanted using (first_seq) order by nth"
    return scope.whole.query(sql, wanted=wanted)


def condition_of(runs: Runs, terms: Slice) -> str:
    """Spell a slice as a condition for ``where()``."""
    parts = [
        _CONDITIONS[d.kind].format(name=d.name, key=literal(d.name), value=literal(d.values[value]))
        for d, value in ((runs.dimensions[place], value) for place, value in terms)
    ]
    return " and ".join(parts) or "true"


def _groups(hashes: pa.ChunkedArray) -> Codes:
    """Number the distinct hashes. A run without one is a group by itself."""
    coded = hashes.combine_chunks().dictionary_encode()
    alone = len(coded.dictionary) + np.cumsum(coded.is_null(), dtype=np.int32) - 1
    return np.asarray(pc.coalesce(coded.indices, alone))


def _dimensions(scope: Scope, table: pa.Table) -> tuple[Dimension, ...]:
    found = dimensions_of(table)
    recorded = scope.snapshot.cached("step dimensions", None, lambda: _of_steps(scope))
    for kind in ("system_prompt", "model"):
        rows = pc.index_in(table["first_seq"], recorded[kind]["first_seq"])
        found.append(several(kind, recorded[kind]["value"].take(rows)))
    found = list(filter(varies, [*found, several("tool", table["path"])]))
    # A tag keeps its own name.
    tags = {d.name for d in found if d.kind == "tag"}
    clash = (d.kind not in ("tag", "field") and d.name in tags for d in found)
    return tuple(
        replace(d, name=f"steps.{d.name}") if taken else d
        for d, taken in zip(found, clash, strict=True)
    )


def _of_steps(scope: Scope) -> Tables:
    """List each run's models and system prompts, unless all runs have the same."""
    snapshot = scope.snapshot
    varied = snapshot.stored(
        f"select (select count(*) between 2 and {MOST_VALUES} from ({_SYSTEM})) as system_prompt, "
        "(select count(distinct model) > 1 from stored_spans) as model"
    ).to_pylist()[0]
    used = {
        "model": f"select trace_id, {model_sql(scope)} as value from stored_spans "
        "where model is not null",
        "system_prompt": f"select trace_id, {_PROMPT_NAME} as value from (select trace_id, "
        f"unnest(prompt[:2]) as message_id from stored_spans) where message_id in ({_SYSTEM})",
    }
    joined = f"string_agg(value, {literal(PATH_SEPARATOR)}) as value"
    return {
        kind: snapshot.stored(
            f"select first_seq, {joined} "
            f"from (select distinct * from ({sql}) where {varied[kind]}) "
            f"join {snapshot.assembled['traces']} using (trace_id) group by 1"
        )
        for kind, sql in used.items()
    }
