"""All that a widget could ask, answered in advance for a page with no kernel."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.alignment import best_peers
from agentlab.errors import AgentlabError
from agentlab.store.scope import Scope
from agentlab.widgets.messages import prompts
from agentlab.widgets.roster import Roster, array
from agentlab.widgets.runs import (
    Json,
    batches,
    compared,
    ids_table,
    records,
    turns,
    whole_runs,
)

_PAGE_BYTES = 3_000_000
_STEPS_AT_ONCE = 3000  # about as many as a page has room for


def replay(scope: Scope, trace_id: str, against: str | bool = False) -> Json:
    """Answer for a run and the other turns of its conversation."""
    others = turns(scope, scope.among(ids_table([trace_id])))["trace_id"].to_pylist()
    ids = list(dict.fromkeys([trace_id, *others]))
    return _replays(scope, ids, {trace_id: against} if isinstance(against, str) else {})


def roster(scope: Scope, runs: pa.Table, total: int, points: int, replays: int) -> Json:
    """Answer for a sample of a list or a map, which stands for a ``total`` of runs."""
    for name, value, least in (("points", points, 1), ("runs", replays, 0)):
        if not isinstance(value, int) or value < least:
            raise AgentlabError(f"{name} cannot be {value!r}; give a count of {least} or more.")
    runs = scope.present(runs)
    runs = runs.take(np.sort(np.random.default_rng(0).permutation(runs.num_rows)[:points]))
    few = scope.among(runs)
    sample = Roster(lambda question: question(few), runs, total)
    rows, about = sample.rows(list(range(len(sample)))), records(sample.facts.about)
    failed = sample.aligned(judge.outcomes(few).table)["failed"].cast(pa.float32())
    return _replays(scope, _worth_replaying(rows)[:replays], {}) | {
        "open": sample.opening(),
        "rows": rows,
        "columns": sample.columns(sample.fields),
        "facts": about,
        "having": [np.packbits(sample.having(n)).tobytes() for n in range(len(about))],
        "failed": array(failed.to_numpy(), "f4"),
    }


def _worth_replaying(rows: Sequence[Json]) -> list[str]:
    """Take one run of each path, verdict and finding in turn, failed and risky ones first."""
    seen: Counter[object] = Counter()
    places = {}
    for row in sorted(rows, key=lambda row: -row.get("risk", 0)):
        seen[kind := (row.get("verdict"), row.get("path"), row.get("finding"))] += 1
        places[row["trace_id"]] = seen[kind] * (1 if kind[0] == "failure" else 3)
    return sorted(places, key=places.__getitem__)


def _replays(scope: Scope, ids: Sequence[str], against: dict[str, str]) -> Json:
    """Answer what replays of some runs would ask, as far as 3 MB allow.

    Each run brings its best peer, or the run that it is set ``against``. The first always fits.
    Peers and turns come only from the scope, so that a page gives away no other run.
    """
    peers = best_peers(scope, ids_table(ids))
    others = {id_: peers[id_][0]["trace_id"] for id_ in ids if peers[id_]} | against
    answers: Json = {"runs": {}, "prompts": {}, "compared": {}}
    room = _PAGE_BYTES
    sizes = scope.among(ids_table(ids)).query("select trace_id, steps from traces")
    sizes = sizes.take(pc.index_in(ids_table(ids)[0], sizes["trace_id"]))
    for part in batches(sizes, _STEPS_AT_ONCE):  # so that those with no room are never read
        batch = part["trace_id"].to_pylist()
        few = scope.among(ids_table({*batch, *(others.get(id_, id_) for id_ in batch)}))
        runs, sent = whole_runs(scope, few), prompts(few)
        for id_ in batch:
            for new in (id_, others.get(id_, id_)):
                if new not in answers["runs"]:
                    answers["runs"][new], answers["prompts"][new] = runs[new], sent.get(new)
                    room -= len(msgspec.json.encode([runs[new], sent.get(new)]))
            if other := others.get(id_):
                answers["compared"][id_] = compared(runs[id_], runs[other]) | {"other": other}
            if room < 0:
                return answers
    return answers
