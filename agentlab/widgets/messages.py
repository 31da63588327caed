"""A run as chat messages: what each model step was sent, and the whole dialogue."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from agentlab.features.run import parse
from agentlab.store.scope import Scope
from agentlab.widgets.runs import Json, by_trace, records

_SENT = "select trace_id, step_id, kind, message_index, prompt from steps order by position"
# Of a run's model steps, an export needs the prompt of the first alone.
_STEPS = """
    select trace_id, step_id, kind, name, status, error, input, output, call_id, in_tool,
        message_index, if({every} or position = min(position) filter (kind = 'llm' and not in_tool)
            over (partition by trace_id), prompt, null) as prompt
    from steps order by trace_id, position
"""


@dataclass
class Prompts:
    """A run's distinct ``messages``, and the ranges of them that each model step was ``sent``."""

    messages: list[Json] = field(default_factory=list)
    sent: dict[str, list[tuple[int, int]]] = field(default_factory=dict)

    def of(self, step_id: str) -> list[Json]:
        """Return the messages that one step was sent."""
        ranges = self.sent.get(step_id, ())
        return [message for start, end in ranges for message in self.messages[start:end]]


def prompts(scope: Scope) -> dict[str, Prompts]:
    """Return the prompts of each run."""
    steps = scope.query(_SENT)
    if steps["message_index"].null_count < steps.num_rows:  # only a chat log's texts are needed
        steps = scope.query(_STEPS.format(every=True))
    runs, stored = _read(scope, steps)
    return {id_: _prompts(rows, stored) for id_, rows in runs.items()}


def dialogues(scope: Scope) -> dict[str, list[Json]]:
    """Return each run's messages, beginning with all that its first model step was sent."""
    steps, stored = _read(scope, scope.query(_STEPS.format(every=False)))
    found = {}
    for id_, rows in steps.items():
        first = next((row for row, step in enumerate(rows) if "prompt" in step), 0)
        before = [stored[n] for n in rows[first].get("prompt", ()) if n in stored]
        # A recorded prompt holds what came before it, unless it is only a chat log's preamble.
        whole = any(message["role"] not in ("system", "tools") for message in before)
        found[id_] = before + [message for _, message in _said(rows[first * whole :])]
    return found


def as_request(messages: list[Json]) -> Json:
    """Write messages as the ``messages`` and ``tools`` of a chat completion."""
    offered = (parse(message.get("text")) for message in messages if message["role"] == "tools")
    tools = [
        {"type": "function", "function": {k: v for k, v in tool.items() if v is not None}}
        for listed in offered
        if type(listed) is list
        for tool in listed
    ]
    written = [_written(message) for message in messages if message["role"] != "tools"]
    return {"messages": written} | ({"tools": tools} if tools else {})


def _written(message: Json) -> Json:
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": call["arguments"] or "{}"},
        }
        for call in message.get("calls", ())
    ]
    written = {"role": message["role"], "content": message.get("text", None if calls else "")}
    more = {"tool_calls": calls, "tool_call_id": message.get("call_id")}
    return written | {name: value for name, value in more.items() if value}


def _read(scope: Scope, steps: pa.Table) -> tuple[dict[str, list[Json]], dict[int, Json]]:
    stored = {row.pop("message_id"): row for row in records(scope.snapshot.messages_of(steps))}
    return by_trace(steps), stored


def _prompts(steps: list[Json], stored: dict[int, Json]) -> Prompts:
    # A chat log stores only its system messages with a step: the rest are the steps before it.
    logged = "message_index" in steps[0]
    said = list(_said(steps)) if logged else []
    before = {step_id: n for n, (step_id, _) in enumerate(said)}
    result, places = Prompts([message for _, message in said]), dict[int, int]()
    for step in steps:
        ids = [id_ for id_ in step.get("prompt", ()) if id_ in stored]
        rows = np.array([places.setdefault(id_, len(places)) for id_ in ids], int) + len(said)
        parts = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if ids else []
        ranges = [(int(part[0]), int(part[-1]) + 1) for part in parts]
        if step["kind"] == "llm":
            result.sent[step["step_id"]] = ranges + [(0, before.get(step["step_id"], 0))] * logged
    result.messages += [stored[id_] for id_ in places]
    return result


def _said(steps: list[Json]) -> Iterator[tuple[str, Json]]:
    """Yield each step's message. A call joins the reply that came before it."""
    reply: Json | None = None
    for step in steps:
        id_, kind = step["step_id"], step["kind"]
        if step["in_tool"] or kind not in ("user", "llm", "tool"):
            continue
        if kind == "user":
            reply = None
            yield id_, {"role": "user", "text": step.get("input", "")}
            continue
        if kind == "llm" or reply is None:
            reply = {"role": "assistant"}
            if kind == "llm" and "output" in step:
                reply["text"] = step["output"]
            yield id_, reply
        if kind == "tool":
            call_id = step.get("call_id", id_)
            call = {"id": call_id, "name": step.get("name"), "arguments": step.get("input")}
            reply.setdefault("calls", []).append(call)
            if step["status"] != "skipped":
                text = step.get("output", step.get("error", ""))
                yield id_, {"role": "tool", "text": text, "call_id": call_id}
