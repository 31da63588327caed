"""From the stored spans of whole traces to their steps and one row for each trace."""

from collections.abc import Callable, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from agentlab import schema
from agentlab.loaders.tools import ERROR_TEXT
from agentlab.settings import Price
from agentlab.store.engine import literal, query
from agentlab.store.layout import USAGE, lay_out, unspanned
from agentlab.store.prices import costs
from agentlab.store.totals import trace_rows

PATH_SEPARATOR = " > "
#: The columns that a step gets from its trace. They replace stored ones of the same name.
LAYOUT = ("position", "depth", "in_tool", "inherited", "kind", "status", *USAGE)

_KEYS = ("trace_id", "step_id", "seq")
_MERGED = f"""
    select trace_id, step_id, any_value(seq) filter (fragment is null) as seq, 1 as part, {
    ", ".join(
        f"first({name} order by {name} is null, fragment nulls first) as {name}"
        for name in schema.SPANS.names
        if name not in _KEYS
    )
}
    from spans semi join (from spans where fragment is not null) using (trace_id, step_id)
    group by trace_id, step_id having bool_or(fragment is null)
"""

# A trace whose tools were not instrumented still shows their calls in the model's messages. The
# model step's attributes named call.<n>.<name> belong to its nth call.
_IMPLIED = f"""
    with asked as (
        select *, unnest(calls) as call, generate_subscripts(calls, 1) as nth from callers
    ), results as (
        select trace_id, m.call_id, text, min(turn) as turn
        from (select trace_id, unnest(prompt) as message_id, len(prompt) as turn from callers)
        join messages m using (message_id) where role = 'tool' group by all
    )
    select a.trace_id, a.step_id || '.' || nth as step_id, parent_id, seq, 1 + nth as part,
        'tool' as kind, call.name, call.arguments as input, text as output, call.id as call_id,
        start_time + to_microseconds((duration_ms * 1000)::bigint) as start_time, ordinal,
        map_from_entries([(replace(e.key, 'call.' || nth || '.', ''), e.value)
            for e in map_entries(attributes) if starts_with(e.key, 'call.' || nth || '.')])
            as attributes,
        if(regexp_matches(text, {literal(f"^(?:{ERROR_TEXT.pattern})")}), text, null) as error,
        case when error is not null then 'error' when turn is null then 'skipped' else 'ok' end
            as status
    from (select * exclude (error, call_id) from asked) a
    asof left join results r
        on a.trace_id = r.trace_id and a.call.id = r.call_id and len(a.prompt) < r.turn
    qualify row_number() over (
        partition by a.trace_id, coalesce(call.id, a.step_id || nth), call.name, turn
        order by seq) = 1
"""


def assemble(
    spans: pa.Table, messages: Callable[[pa.Table], pa.Table], prices: Mapping[str, Price]
) -> dict[str, pa.Table]:
    """Assemble whole traces.

    Parameters
    ----------
    spans
        Every stored row of some traces, with ``seq``.
    messages
        Fetches the messages in the prompts of some steps.
    prices
        The user's own prices.

    Returns
    -------
    dict
        ``traces``; ``steps``; ``extras``, the steps that are not one stored row as it stands;
        and ``layout``, which names each step by ``seq`` and ``part`` (0 for a stored row) and
        gives its LAYOUT.
    """
    spans = spans.append_column("part", pa.repeat(pa.scalar(0, pa.int64()), spans.num_rows))
    steps = spans
    if spans["fragment"].null_count < spans.num_rows:
        steps = _union(spans, query(_MERGED, spans=spans))
        steps = query(
            "from steps where fragment is null or part = 1 "
            "qualify part = max(part) over (partition by seq) order by seq",
            steps=steps,
        ).cast(spans.schema)
    if (callers := steps.filter(unspanned(steps))).num_rows:
        steps = _union(steps, query(_IMPLIED, callers=callers, messages=messages(callers)))
    steps = _with(steps, {"status": steps["status"].fill_null("ok")})
    extras = steps.filter(pc.field("part") > 0)
    steps = _with(steps, lay_out(steps))
    steps = _with(steps, {"cost": costs(steps, prices)})
    return {
        "traces": trace_rows(steps, spans, PATH_SEPARATOR),
        "steps": steps,
        "extras": extras,
        "layout": steps.select(["trace_id", "seq", "part", *LAYOUT]),
    }


def _union(steps: pa.Table, more: pa.Table) -> pa.Table:
    more = query("from steps where false union all by name from more", steps=steps, more=more)
    return pa.concat_tables([steps, more.cast(steps.schema)])


def _with(table: pa.Table, columns: Mapping[str, pa.Array]) -> pa.Table:
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | dict(columns))
