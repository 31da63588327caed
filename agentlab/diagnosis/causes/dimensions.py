"""Which fields and tags sort runs into kinds, for root cause and for contrasts alike."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from agentlab.diagnosis.causes.runs import Codes, Dimension, Kind
from agentlab.store.assembly import PATH_SEPARATOR

#: In the order in which they are preferred when two name the same runs.
FIELDS = ("scenario", "version", "agent")
MOST_VALUES = 100  # of a dimension; rarer ones are not named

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


def dimensions_of(traces: pa.Table, labels: bool = False) -> list[Dimension]:
    """Read the FIELDS and ``tags`` that vary. Tags named like ``labels`` only restate outcomes."""
    fields = [_single(name, "field", *encoded(traces[name])) for name in FIELDS]
    tags = sorted(_tags(traces["tags"], labels), key=lambda tag: tag.name)
    return [*filter(varies, fields), *tags]


def varies(dimension: Dimension) -> bool:
    """Tell whether a dimension tells any runs apart."""
    return bool(dimension.values and dimension.codes.min() < dimension.codes.max())


def names_requests(tag: Dimension, request: Codes) -> bool:
    """Tell whether a tag is the id of a task, each of which is asked in a few wordings at most."""
    count, requests = len(tag.values), request.max(initial=0) + 1
    if tag.kind != "tag" or not (count > _MOST_NUMBERS and count / 2 < requests < 5 * count):
        return False
    return bool(len(np.unique(request * (count + 1) + tag.codes)) < 1.5 * requests)


def encoded(column: pa.ChunkedArray | pa.Array) -> tuple[pa.Array, Codes]:
    """Return the distinct values and each row's place among them. A null comes after the last."""
    coded = (
        column if isinstance(column, pa.Array) else column.combine_chunks()
    ).dictionary_encode()
    return coded.dictionary, coded.indices.fill_null(len(coded.dictionary)).to_numpy()


def listed(column: pa.ChunkedArray) -> tuple[pa.Array, Codes, sparse.csr_array]:
    """Read texts such as paths. Return their distinct items, a code for each row's text, and how
    often the text of each code has each item."""
    texts, codes = encoded(column.cast(pa.large_string()))
    lists = pc.split_pattern(texts, PATH_SEPARATOR)
    items, item = encoded(pc.list_flatten(lists))
    places = pc.list_parent_indices(lists).to_numpy(), item
    shape = len(texts) + 1, len(items)
    return items, codes, sparse.csr_array((np.ones(len(item), np.int32), places), shape)


def several(kind: Kind, column: pa.ChunkedArray) -> Dimension:
    """Read texts that each list some values."""
    items, codes, times = listed(column)
    if kind != "tool" and times.sum(axis=1).max() <= 1:
        return _single(kind, kind, *encoded(column))
    counts = np.bincount(codes, minlength=times.shape[0]) @ times
    common = _commonest(items, counts * np.asarray(pc.not_equal(items, "")))
    holds = (times[:, common] > 0).toarray()
    return Dimension(kind, kind, items.take(common).to_pylist(), codes, holds, given=False)


def _commonest(texts: pa.Array, counts: np.ndarray) -> np.ndarray:
    """Return the places of the commonest texts, in alphabetical order."""
    common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MOST_VALUES)]
    return np.asarray(common[pc.sort_indices(texts.take(common)).to_numpy()])


def _single(name: str, kind: Kind, texts: pa.Array, codes: Codes) -> Dimension:
    """Keep the commonest values, or none if most values are one-offs."""
    counts = np.bincount(codes, minlength=len(texts) + 1)[:-1]
    common, total = _commonest(texts, counts), counts.sum()
    if 2 * counts[common].sum() < total or np.count_nonzero(counts) > max(2, total / 4):
        common = common[:0]
    places = np.full(len(texts) + 1, len(common), np.int32)
    places[common] = np.arange(len(common))
    return Dimension(name, kind, texts.take(common).to_pylist(), places[codes])


def _tags(tags: pa.ChunkedArray, labels: bool) -> Iterator[Dimension]:
    entries = tags.cast(pa.list_(pa.struct([("key", pa.string()), ("value", pa.string())])))
    flat = pc.list_flatten(entries)
    keys, key_codes = encoded(pc.struct_field(flat, "key"))
    values, owners = pc.struct_field(flat, "value"), pc.list_parent_indices(entries).to_numpy()
    counts, kept = np.bincount(key_codes, minlength=len(keys)), 0
    for _, name, key in sorted(zip(-counts, keys.to_pylist(), range(len(keys)), strict=True)):
        if kept == _MOST_TAGS:
            return
        if name in FIELDS or _ID_LIKE.search(name) or (_LABEL_LIKE.search(name) and not labels):
            continue
        texts, codes = encoded(values.filter(these := key_codes == key))
        column = np.full(len(tags), len(texts), np.int32)
        column[owners[these]] = codes
        if varies(tag := _single(name, "tag", texts, column)) and _groups_runs(tag):
            kept += 1
            yield tag


def _groups_runs(tag: Dimension) -> bool:
    """Tell a tag that sorts runs into kinds from a date or a measurement."""
    measured = len(tag.values) > _MOST_NUMBERS and all(map(_NUMBER.match, tag.values))
    return bool(_RELEASE.search(tag.name)) or not (measured or all(map(_DATE.match, tag.values)))
