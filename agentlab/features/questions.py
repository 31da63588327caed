"""Questions to the user about something that the conversation already holds."""

import re
from collections.abc import Iterator

import pyarrow as pa

from agentlab.features import lexicon
from agentlab.features.run import Run, Step
from agentlab.features.terms import identifiers, quote, sentences, sequence, spelling, terms
from agentlab.store.engine import query

#: A topic is what an identifier is of ("order"), or the terms of a whole question.
MENTIONS = pa.schema(
    [
        ("trace_id", pa.string()),
        ("step_id", pa.string()),
        ("position", pa.int32()),
        ("topic", pa.string()),
        ("asked", pa.bool_()),  # by the agent; otherwise given by the user
        ("text", pa.string()),  # the question, or the identifier
        ("seen", pa.list_(pa.string())),  # for a question, the identifiers in the model's context
    ]
)

_ASKS = re.compile(lexicon.ASKS, re.IGNORECASE)
_WANTED = re.compile(
    r"(?i)(\w{3,})[ _](?:number|id|code|reference)\b|([\u4e00-\u9fff]{2}?)(?:编号|号)"
)
_MOST = 50
_GENERIC = terms("number code reference 单号 编号 号码")


def mentions(run: Run) -> Iterator[tuple[object, ...]]:
    """Yield the MENTIONS of a run."""
    asking = [reply for reply in run.replies if reply.asks and not reply.asked_for]
    sent = {m.message_id: identifiers(terms(m.text)) for m in run.sent} if asking else {}
    for step in asking:
        question = " ".join(part for part in sentences(step.output or "") if _ASKS.search(part))
        wanted = terms(
            " ".join(english or chinese for english, chinese in _WANTED.findall(question))
        )
        seen = _seen(run, step, sent)
        for topic in sorted(wanted) or [" ".join(sorted(terms(question)))]:
            yield run.trace_id, step.step_id, step.position, topic, True, quote(question), seen
    named = identifiers(run.request_terms) if asking or run.conversation_id else []
    if 0 < len(named) <= _MOST:
        said = [(step, step.input) for step in run.user_steps] or [(run.steps[0], run.request)]
        # The agent may repeat an identifier with a better name for it than the user's.
        for step, text in (*said, *((r, r.output) for r in run.replies if not r.asks)):
            yield from _given(run, step, text or "", named)


def _seen(run: Run, step: Step, named: dict[int, list[str]]) -> list[str] | None:
    """Return the identifiers in a model call's prompt, if all of that prompt was recorded."""
    if run.user_steps or len(step.prompt or ()) < 2:
        return None
    return list(set().union(*(named.get(key, ()) for key in step.prompt or ())))


def _given(run: Run, step: Step, text: str, named: list[str]) -> Iterator[tuple[object, ...]]:
    found = list(sequence(text))
    for value in filter(terms(text).__contains__, named):
        place = found.index(value)
        before = [term for term in found[max(0, place - 3) : place] if term not in _GENERIC]
        if before:
            shown = spelling(value, text)
            yield run.trace_id, step.step_id, step.position, before[-1], False, shown, [value]


def asked_again(mentioned: pa.Table, scores: pa.Table) -> pa.Table:
    """Find questions that an earlier turn answered or already asked.

    It is decisive when the user's value has dropped out of what the model was sent, or is asked
    for a third time. Once or twice may be about a second order, or a mistyped one.
    """
    return query(
        """
        with told as (
            select m.*, coalesce(conversation_id, trace_id) as conversation, began
            from mentioned m join scores using (trace_id) where topic != ''
        ), m as (
            select *, row_number() over (
                partition by conversation, topic order by began, trace_id, position, asked, text
            ) as turn
            from told semi join (from told where asked) using (conversation, topic)
        ), history as (
            select *, last(if(asked, null, text) ignore nulls) over earlier as given,
                last(if(asked, null, seen[1]) ignore nulls) over earlier as value,
                turn - 1 - coalesce(max(turn) filter (not asked) over earlier, 0) as times
            from m window earlier as (partition by conversation, topic order by turn
                rows between unbounded preceding and 1 preceding)
        )
        select trace_id, step_id, position, 'logic.asked_again' as code,
            'The agent asked ' || text || coalesce(' after the user had given ' || given,
                ' for the ' || if(times = 2, 'third', 'fourth or later') || ' time') as evidence,
            null::varchar as name,
            given is not null and (times >= 2 or coalesce(not list_contains(seen, value), false))
                as firm
        from history where asked and (given is not null or times >= 2)
        qualify row_number() over (partition by trace_id, step_id order by firm desc, topic) = 1
        """,
        mentioned=mentioned,
        scores=scores,
    )
