"""Strict redaction: traces are examined in memory, and stored without their text."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from agentlab.features.sealing import seal
from agentlab.schema import Batch
from agentlab.settings import Settings
from agentlab.store.assembly import assemble
from agentlab.store.engine import query

_HELD_BYTES = 128 << 20
# What can only be a name or a code, not a sentence: one token, a few words, or a Chinese term.
_LABEL = r"[\w.:/@+-]{1,64}|[\w.-]{1,30}( [\w.:/-]{1,30})?|\p{Han}{1,6}"
_NUMBER = r"(?i)true|false|-?[\d.]{1,20}(e-?\d+)?"
_NO_CALL_TEXT = "[{'id': c.id, 'name': c.name, 'arguments': null::text} for c in calls] as calls"

_STRIPPED = f"""
    with added as (
        select trace_id, stored_id as step_id, flatten(list([
            {{'key': prefix || e.key, 'value': e.value}} for e in map_entries(attributes)
        ])) as sealed
        from seals join (
            select trace_id, step_id,
                if(part > 1, regexp_replace(step_id, '\\.\\d+$', ''), step_id) as stored_id,
                if(part > 1, 'call.' || (part - 1) || '.', '') as prefix
            from steps) using (trace_id, step_id)
        group by all
    )
    select s.* exclude (n) replace (
        null as input, null as output, null as reason, null as query, null as answer,
        if(kind in ('tool', 'retrieval') or regexp_full_match(name, '{_LABEL}'), name, null)
            as name,
        if(regexp_full_match(scenario, '{_LABEL}'), scenario, null) as scenario,
        nullif(regexp_extract(error, '^[\\w.]*(Error|Exception|Timeout)\\b'), '') as error,
        {_NO_CALL_TEXT},
        [{{'id': null::text, 'text': null::text, 'score': x.score}} for x in sources] as sources,
        [{{'token': null::text, 'logprob': x.logprob}} for x in token_stream] as token_stream,
        map_from_entries(
            [e for e in map_entries(tags) if regexp_full_match(e.value, '{_LABEL}')]) as tags,
        map_from_entries(list_concat(if(fragment is null, sealed, null), [
            e for e in map_entries(attributes) if not starts_with(e.key, 'agentlab.')
                and (regexp_full_match(e.value, '{_NUMBER}')
                    or starts_with(e.key, 'agent.') and regexp_full_match(e.value, '{_LABEL}'))
                and not list_contains([x.key for x in coalesce(sealed, [])], e.key)
        ])) as attributes)
    from spans s left join added using (trace_id, step_id) order by n
"""


def without_text(batches: Iterable[Batch], settings: Settings) -> Iterator[Batch]:
    """Replace the text in batches by the scores, fingerprints and finding codes that it gave."""
    held: list[Batch] = []
    for batch in batches:
        if sum(one.spans.nbytes + one.messages.nbytes for one in held) > _HELD_BYTES:
            # A trace that goes on in this batch waits, so that it is examined whole.
            going_on = pc.field("trace_id").isin(pc.unique(batch.spans["trace_id"]))
            yield from _strip([_part(one, ~going_on) for one in held], settings)
            rest = (_part(one._replace(rejected=[]), going_on) for one in held)
            held = [one for one in rest if one.spans.num_rows]
        held.append(batch)
    if held:
        yield from _strip(held, settings)


def _part(batch: Batch, rows: pc.Expression) -> Batch:
    spans = batch.spans.filter(rows)
    used = pc.is_in(batch.messages["message_id"], pc.list_flatten(spans["prompt"]))
    return batch._replace(spans=spans, messages=batch.messages.filter(used))


def _strip(batches: list[Batch], settings: Settings) -> Iterator[Batch]:
    spans = pa.concat_tables(batch.spans for batch in batches)
    numbered = spans.append_column("n", pa.arange(0, spans.num_rows))
    distinct = query(
        "select * exclude (n, line), n as seq from spans "
        "qualify n = min(n) over (partition by trace_id, step_id, fragment) order by n",
        spans=numbered,
    )
    messages = query(
        "select distinct on (message_id) * from messages",
        messages=pa.concat_tables(batch.messages for batch in batches),
    )
    whole = assemble(distinct, lambda _: messages, settings.prices)
    seals = seal(whole["traces"], whole["steps"], messages, settings)
    stripped = query(_STRIPPED, spans=numbered, seals=seals, steps=whole["steps"]).cast(
        spans.schema
    )
    for batch in batches:
        blank = f"select * replace (null as text, {_NO_CALL_TEXT}) from messages"
        yield batch._replace(
            spans=stripped.slice(0, batch.spans.num_rows),
            messages=query(blank, messages=batch.messages).cast(batch.messages.schema),
        )
        stripped = stripped.slice(batch.spans.num_rows)
