"""The columns of everything that a workspace stores.

Unknown is null, never zero or empty text.
"""

from typing import NamedTuple

import pyarrow as pa

KINDS = ("user", "llm", "tool", "retrieval", "plan", "agent", "other")
OUTCOMES = ("success", "partial", "failure")

_TEXT = pa.string()
_COUNT = pa.int64()
_TIME = pa.timestamp("us", tz="UTC")
_MAP = pa.map_(_TEXT, _TEXT)
_CALLS = pa.list_(pa.struct([("id", _TEXT), ("name", _TEXT), ("arguments", _TEXT)]))
_SOURCES = pa.list_(pa.struct([("id", _TEXT), ("text", _TEXT), ("score", pa.float64())]))
_TOKENS = pa.list_(pa.struct([("token", _TEXT), ("logprob", pa.float64())]))

#: What a step shows in ``steps()``, apart from what only its whole trace can tell.
STEP = pa.schema(
    [
        ("trace_id", _TEXT),
        ("step_id", _TEXT),  # unique within its trace
        ("parent_id", _TEXT),
        ("kind", _TEXT),  # one of KINDS
        ("name", _TEXT),  # for a tool, its bare name; in a chat log, the speaker
        ("status", _TEXT),  # ok, error or skipped
        ("error", _TEXT),
        ("input", _TEXT),  # user: the message; llm: what is new in the prompt; tool: arguments
        ("output", _TEXT),  # llm: its text alone; tool: the bare result
        ("start_time", _TIME),
        ("duration_ms", pa.float64()),
        ("model", _TEXT),
        ("provider", _TEXT),
        ("input_tokens", _COUNT),  # cached tokens, read or written, included
        ("output_tokens", _COUNT),  # reasoning included
        ("cached_tokens", _COUNT),
        ("cache_write_tokens", _COUNT),
        ("reasoning_tokens", _COUNT),
        ("cost", pa.float64()),  # US dollars
        ("first_token_ms", pa.float64()),
        ("finish_reason", _TEXT),  # stop, tool_calls, length, content_filter, or as recorded
        ("response_id", _TEXT),
        ("calls", _CALLS),  # llm: the tool calls that it asked for
        ("call_id", _TEXT),  # tool: the call that it answers
        ("prompt", pa.list_(pa.int64())),  # llm: the ids in MESSAGES of all that it was sent
        ("reason", _TEXT),
        ("sources", _SOURCES),
        ("token_stream", _TOKENS),
        ("attributes", _MAP),  # whatever was recorded and has no column
        ("message_index", pa.int32()),
    ]
)

#: What a step says about its trace. Any step may; the one nearest the root wins.
ABOUT_TRACE = pa.schema(
    [
        ("conversation_id", _TEXT),
        ("user_id", _TEXT),
        ("agent", _TEXT),
        ("version", _TEXT),
        ("scenario", _TEXT),
        ("weight", pa.float64()),
        ("outcome", _TEXT),  # one of OUTCOMES
        ("tags", _MAP),
        ("query", _TEXT),  # the new user message in this step's input; user steps leave it null
        ("answer", _TEXT),  # the reply in an agent's or a wrapper's output; llm steps leave it null
    ]
)

#: What loaders produce: one row per span, which depends on that span alone.
SPANS = pa.schema(
    [
        *STEP,
        *ABOUT_TRACE,
        ("ordinal", pa.int32()),  # the order within the trace, where the source gives one
        # Null for a span. A name marks a row that only fills the nulls of the span with the same
        # ids (a log record, a patch). With an empty step_id it describes the trace alone.
        ("fragment", _TEXT),
        # A hash of the content before redaction, which tells a reload from a conflict. The steps
        # of a run that was recorded whole (a chat log) all carry the hash of that run.
        ("digest", pa.int64()),
    ]
)

#: Each distinct message that a model was sent, stored once however often it was resent.
MESSAGES = pa.schema(
    [
        ("message_id", pa.int64()),  # a hash of the other columns
        ("role", _TEXT),  # system, user, assistant, tool, or tools (their definitions, as JSON)
        ("text", _TEXT),
        ("calls", _CALLS),
        ("call_id", _TEXT),
    ]
)

#: What people said about a trace. The latest value of each column counts.
LABELS = pa.schema(
    [
        ("trace_id", _TEXT),
        ("outcome", _TEXT),
        ("score", pa.float64()),
        ("faulty_step", _TEXT),
        ("note", _TEXT),
    ]
)


class Rejected(NamedTuple):
    """A part of a source that was not loaded, and why."""

    file: str
    line: int | None
    reason: str


class Batch(NamedTuple):
    """A redacted part of one source, on its way from a loader to the store."""

    file: str
    spans: pa.Table  # SPANS, plus "line": where the row's record starts in the file, from 1
    messages: pa.Table  # MESSAGES: at least those in these spans' prompts
    rejected: list[Rejected]
