"""From a scope to its runs and their dimensions, and from a slice back to SQL."""

import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.diagnosis.causes.runs import Codes, Dimension, Floats, Kind, Runs, Slice
from agentlab.diagnosis.measures import Metric, model_sql, select
from agentlab.judge.verdicts import Source
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.cache import Tables
from agentlab.store.engine import literal
from agentlab.store.scope import Scope

#: In the order in which they are preferred when two name the same runs.
FIELDS = ("scenario", "version", "agent")

_MOST_VALUES = 100  # of a dimension; rarer ones are not named
_MOST_TAGS = 20
_MOST_NUMBERS = 20  # a tag with more is a measurement
_ID_LIKE = re.compile(r"(?i)(^|[\W_])(u?uid|id|key|hash)$|[a-z](?-i:Id|ID)$")
_RELEASE = re.compile(r"(?i)version|release|build|prompt|model|commit|deploy|variant|experiment")
_LABEL_LIKE = re.compile(
    r"(?i)(^|[\W_])(labels?|outcome|reward|score|rating|grade|verdict|feedback|thumbs|success|"
    r"correct|passed|failed|failure|errors?|exception|status|latency|duration|cost|tokens)($|[\W_])"
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]|$)")
_NUMBER = re.compile(r"-?[\d.]+(e-?\d+)?$")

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
    values = "".join(f', ({metric.sql})::double as "={metric.name}"' for metric in metrics)
    table = select(
        scope,
        "first_seq, epoch_us(start_time) / 1e6 as time, weight, "
        "if(conversation_id is null, null, hash(conversation_id)) as conversation, "
        "if(request is null, null, hash(request)) as request, "
        f"{', '.join(FIELDS)}, tags, path{values}",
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
    if task := next((d for d in dimensions if _names_requests(d, request)), None):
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
    found = [_single(name, "field", *_encoded(table[name])) for name in FIELDS]
    found += sorted(_tags(table["tags"]), key=lambda tag: tag.name)
    recorded = scope.snapshot.cached("step dimensions", None, lambda: _of_steps(scope))
    for kind in ("system_prompt", "model"):
        rows = pc.index_in(table["first_seq"], recorded[kind]["first_seq"])
        found.append(_several(kind, recorded[kind]["value"].take(rows)))
    found.append(replace(_several("tool", table["path"]), given=False))
    found = [d for d in found if d.values and d.codes.min() < d.codes.max()]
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
        f"select (select count(*) between 2 and {_MOST_VALUES} from ({_SYSTEM})) as system_prompt, "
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


def _encoded(column: pa.ChunkedArray) -> tuple[pa.Array, Codes]:
    """Return the distinct texts and each row's place among them. A null comes after the last."""
    coded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
    return coded.dictionary, coded.indices.fill_null(len(coded.dictionary)).to_numpy()


def _single(name: str, kind: Kind, texts: pa.Array, codes: Codes) -> Dimension:
    """Keep the commonest values, in alphabetical order, or none if most values are one-offs."""
    counts = np.bincount(codes, minlength=len(texts) + 1)[:-1]
    distinct = np.count_nonzero(counts)
    common = np.argsort(-counts, kind="stable")[: min(distinct, _MOST_VALUES)]
    if 2 * counts[common].sum() < counts.sum() or distinct > max(2, counts.sum() / 4):
        common = common[:0]
    common = common[pc.sort_indices(texts.take(common)).to_numpy()]
    places = np.full(len(texts) + 1, len(common), np.int32)
    places[common] = np.arange(len(common))
    return Dimension(name, kind, texts.take(common).to_pylist(), places[codes])


def _several(kind: Kind, column: pa.ChunkedArray) -> Dimension:
    """Read texts that each list some values."""
    lists, codes = _encoded(column)
    items = pc.split_pattern(lists, PATH_SEPARATOR)
    if pc.max(pc.list_value_length(items)).as_py() in (None, 1) and kind != "tool":
        return _single(kind, kind, lists, codes)
    names, owners = pc.list_flatten(items), pc.list_parent_indices(items).to_numpy()
    counts = pd.Series(np.bincount(codes)[owners]).groupby(names.to_pandas()).sum()
    values = sorted(counts.drop("", errors="ignore").nlargest(_MOST_VALUES).index)
    holds = np.zeros((len(lists) + 1, len(values) + 1), bool)
    holds[owners, pc.index_in(names, pa.array(values, names.type)).fill_null(-1).to_numpy()] = True
    return Dimension(kind, kind, values, codes, holds[:, :-1], given=False)


def _tags(tags: pa.ChunkedArray) -> Iterator[Dimension]:
    entries = tags.cast(pa.list_(pa.struct([("key", pa.string()), ("value", pa.string())])))
    flat = pc.list_flatten(entries)
    keys, key_codes = _encoded(pc.struct_field(flat, "key"))
    texts, text_codes = _encoded(pc.struct_field(flat, "value"))
    owners, kept = pc.list_parent_indices(entries).to_numpy(), 0
    counts = np.bincount(key_codes, minlength=len(keys))
    for _, name, key in sorted(zip(-counts, keys.to_pylist(), range(len(keys)), strict=True)):
        if name in FIELDS or _ID_LIKE.search(name) or _LABEL_LIKE.search(name):
            continue
        these, column = np.flatnonzero(key_codes == key), np.full(len(tags), len(texts), np.int32)
        column[owners[these]] = text_codes[these]
        tag = _single(name, "tag", texts, column)
        if _groups_runs(tag) and tag.codes.min() < tag.codes.max():
            yield tag
            if (kept := kept + 1) == _MOST_TAGS:
                return


def _names_requests(tag: Dimension, request: Codes) -> bool:
    """Tell whether a tag is the id of a task, each of which is asked in a few wordings at most."""
    count, requests = len(tag.values), request.max(initial=0) + 1
    if tag.kind != "tag" or not (count > _MOST_NUMBERS and count / 2 < requests < 5 * count):
        return False
    return bool(len(np.unique(request * (count + 1) + tag.codes)) < 1.5 * requests)


def _groups_runs(tag: Dimension) -> bool:
    """Tell a tag that sorts runs into kinds from a date or a measurement."""

    def all_are(shape: re.Pattern[str], values: Iterable[str]) -> bool:
        return all(map(shape.match, values))

    measured = len(tag.values) > _MOST_NUMBERS and all_are(_NUMBER, tag.values)
    return bool(_RELEASE.search(tag.name)) or not (measured or all_are(_DATE, tag.values))
