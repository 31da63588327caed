"""The sections of one run's decision record."""

from typing import Any

from agentlab.diagnosis.record import Record
from agentlab.reports.voice import Voice

_MOST_STEPS = 1000
_CHARACTERS = 800_000  # for all texts together; escaping can make each take six bytes
_LONGEST = 20_000
_TEXTS_A_STEP = 4


def sections(record: Record, redaction: str, voice: Voice) -> list[Any]:
    """What was asked, decided and done, and on what basis. Any cut is stated."""
    steps = record.steps
    if len(steps) > _MOST_STEPS:  # those that matter to an audit go first
        weight = sorted(steps, key=lambda s: not (s["findings"] or s["role"] == "write"))
        steps = sorted(weight[:_MOST_STEPS], key=lambda step: step["position"])
    most = min(_LONGEST, _CHARACTERS // (_TEXTS_A_STEP * max(len(steps), 1)))
    about = {"digest": voice.own(record.digest), "redaction": voice.own(redaction)}
    models = sorted({step["model"] for step in steps if step["model"]})[:10]
    values = {"r": record, "t": record.trace, "steps": steps, "most": most, "models": models}
    return [voice.render("decision", **about, **values)]


def figures(record: Record, voice: Voice) -> dict[str, Any]:
    """The main results, for the JSON summary."""
    steps = record.steps
    names = ("trace_id", "start_time", "agent", "version", "verdict", "risk", "steps", "cost")
    return {name: record.trace[name] for name in names} | {
        "source": record.trace["verdict_source"],
        "model": record.model,
        "changes": [
            {"step": s["position"] + 1, "tool": s["name"], "ok": s["status"] == "ok"}
            for s in steps
            if s["role"] == "write"
        ],
        "findings": [
            {"step": s["position"] + 1, "code": found["code"]}
            for s in steps
            for found in s["findings"]
        ],
        "digest": voice.own(record.digest),
    }
