"""Examining traces while they still have their text, for workspaces that keep none."""

from collections import defaultdict

import msgspec
import pyarrow as pa
from xxhash import xxh64_hexdigest

from agentlab.features.questions import asked_again
from agentlab.features.run import SEALED
from agentlab.features.scores import SIGNALS
from agentlab.features.sealed import Seal
from agentlab.features.stage import MANNER, examine
from agentlab.settings import Settings
from agentlab.store.engine import to_table

_SCHEMA = pa.schema(
    [
        ("trace_id", pa.string()),
        ("step_id", pa.string()),
        ("attributes", pa.map_(pa.string(), pa.string())),
    ]
)


def seal(traces: pa.Table, steps: pa.Table, messages: pa.Table, settings: Settings) -> pa.Table:
    """Return attributes that keep the scores, fingerprint and finding codes of traces, but no text.

    Parameters
    ----------
    traces, steps, messages
        Whole traces, with the columns that the SQL tables of these names have.
    settings
        The thresholds in force.

    Returns
    -------
    pyarrow.Table
        ``trace_id``, ``step_id`` and the ``attributes`` to add, for the steps that get any.
    """
    tables = examine(traces, steps, messages, settings)
    seals: defaultdict[tuple[str, str], Seal] = defaultdict(Seal)
    for found in (tables["found"], asked_again(tables["mentions"], tables["scores"])):
        for row in found.drop_columns("evidence").to_pylist():
            seals[row["trace_id"], row["step_id"]].findings.append(
                (row["code"], row["name"], row["firm"])
            )
    sizes = {
        count["values"]: count["counts"] for count in steps["trace_id"].value_counts().to_pylist()
    }
    prints = {}
    for row, request in zip(*(tables[n].to_pylist() for n in ("scores", "requests")), strict=True):
        whole = seals[key := (row["trace_id"], row["last_step"])]
        whole.steps = sizes[row["trace_id"]]
        whole.scores = {name: row[name] for name in SIGNALS if row[name] is not None}
        whole.manner = tuple(row[name] for name, _ in MANNER)
        if request["terms"] and not request["fingerprint"]:
            digest = xxh64_hexdigest(msgspec.json.encode(sorted(request["terms"])))
            prints[key] = {"agent.input_fingerprint": digest}
    rows = [
        (*key, {SEALED: msgspec.json.encode(value).decode(), **prints.get(key, {})})
        for key, value in sorted(seals.items())
    ]
    return to_table(rows, _SCHEMA)
