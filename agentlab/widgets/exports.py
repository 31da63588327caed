"""Runs as an evaluation set, or as a table that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from agentlab import judge
from agentlab.errors import AgentlabError
from agentlab.progress import progress
from agentlab.store.engine import query
from agentlab.store.files import replace_file
from agentlab.store.folder import Store
from agentlab.store.scope import Scope
from agentlab.widgets.messages import as_request, dialogues
from agentlab.widgets.runs import Json, batches, records

_STEPS_AT_ONCE = 50_000
# Spreadsheets skip leading blanks, and some read the full-width signs as the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f\u200b\ufeff]*[-=+@－＝＋＠]")

_TABLE = """
    select t.* exclude (first_seq, last_seq, tags) replace (
            strftime(start_time, '%Y-%m-%dT%H:%M:%S.%fZ') as start_time),
        verdict, verdict_source, risk, codes as findings, score, faulty_step, note, tags
    from located t join judged using (trace_id) left join labels using (trace_id) left join (
        select trace_id, list(distinct code order by code) as codes from found group by 1
    ) using (trace_id) order by first_seq
"""
_KEPT = ("conversation_id", "user_id", "agent", "version", "scenario", "weight", "outcome")
_REVIEW = ("verdict", "verdict_source", "risk", "findings", "score", "faulty_step", "note")


def export(scope: Scope, form: str) -> bytes:
    """Write a scope's runs as ``jsonl`` or ``csv``."""
    if not scope.count():
        raise AgentlabError("There are no runs to export; widen the selection.")
    table = scope.query(_TABLE, judged=judge.signals(scope), found=judge.findings(scope))
    return b"".join(_csv(table) if form == "csv" else _lines(scope, table))


def save(store: Store, path: Path, content: bytes, traces: int) -> Path:
    """Write an export or a page, and its audit line."""
    path = path.expanduser().absolute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_file(path, content)
    except OSError as error:
        raise AgentlabError(f"Could not write {path}: {error.strerror}.") from None
    store.audit("export", file=store.spelled(path), traces=traces)
    return path


def _parts(table: pa.Table) -> Iterator[pa.Table]:
    with progress("Exporting", table.num_rows, " traces") as bar:
        for part in batches(table, _STEPS_AT_ONCE):
            yield part
            bar.update(part.num_rows)


def _csv(table: pa.Table) -> Iterator[bytes]:
    tags = query("select distinct 'tags.' || unnest(map_keys(tags)) from runs", runs=table)
    names = table.column_names[:-1] + sorted(tags[0].to_pylist())
    # Without the mark, Excel garbles Chinese.
    yield codecs.BOM_UTF8 + _quoted([names])
    for part in _parts(table):
        rows = records(part)
        for row in rows:
            row |= {f"tags.{name}": value for name, value in row.pop("tags", ())}
            row["findings"] = " ".join(row.get("findings", ()))
        yield _quoted([_inert(row.get(name)) for name in names] for row in rows)


def _quoted(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    return text.getvalue().encode()


def _inert(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _lines(scope: Scope, table: pa.Table) -> Iterator[bytes]:
    for part in _parts(table):
        said = dialogues(scope.among(part))
        yield msgspec.json.Encoder().encode_lines(
            _case(row, said.get(row["trace_id"], [])) for row in records(part)
        )


def _case(row: Json, messages: list[Json]) -> Json:
    """Write a run in the plain format, with what is known of it where a reload will not look."""
    if "query" in row and not any(message["role"] == "user" for message in messages):
        preamble = sum(message["role"] in ("system", "tools") for message in messages)
        messages.insert(preamble, {"role": "user", "text": row["query"]})
    if "answer" in row and not any(message.get("text") == row["answer"] for message in messages):
        messages.append({"role": "assistant", "text": row["answer"]})
    expected = row.get("answer") if row.get("outcome") == "success" else None
    return {
        "id": row["trace_id"],
        "timestamp": row.get("start_time"),
        **{name: row[name] for name in _KEPT if name in row},
        "tags": dict(row.get("tags", ())),
        **as_request(messages),
        "evaluation": {"input": row.get("query"), "output": row.get("answer"), "expected": expected}
        | {name: row.get(name) for name in _REVIEW},
    }
