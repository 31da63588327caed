"""Small records of our own making."""

import json

TRACE = "ab" * 16
START = 1_772_359_200 * 10**9  # 2026-03-01T10:00:00Z


def any_value(value):
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": value}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": key_values(value)}}
    return {"stringValue": value}


def key_values(attributes):
    return [{"key": key, "value": any_value(value)} for key, value in attributes.items()]


def span(attributes=None, *, number=1, parent=None, events=(), **more):
    return {
        "traceId": TRACE,
        "spanId": f"{number:016x}",
        **({"parentSpanId": f"{parent:016x}"} if parent else {}),
        "name": "step",
        "startTimeUnixNano": str(START),
        "endTimeUnixNano": str(START + 5 * 10**6),
        "attributes": key_values(attributes or {}),
        "events": [{"name": name, "attributes": key_values(body)} for name, body in events],
        **more,
    }


def request(*spans, resource=None):
    group = {"resource": {"attributes": key_values(resource or {})}}
    return {"resourceSpans": [group | {"scopeSpans": [{"spans": list(spans)}]}]}


def log(name, body, *, number=1, time=1):
    record = {"traceId": TRACE, "spanId": f"{number:016x}", "eventName": name}
    record |= {"observedTimeUnixNano": str(START + time * 1000), "body": any_value(body)}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(name, call_id=None, **arguments):
    return {"id": call_id, "function": {"name": name, "arguments": json.dumps(arguments)}}


def run(query="Where is my order?", **fields):
    return {"messages": [say("user", query), say("assistant", "On its way.")], **fields}


def chat(sent, reply="Done.", **attributes):
    """The attributes of a model call in the GenAI conventions."""
    replies = [{"role": "assistant", "parts": [{"type": "text", "content": reply}]}]
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(sent),
        "gen_ai.output.messages": json.dumps(replies),
        **attributes,
    }


def tool(result, **attributes):
    named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "get_order"}
    return {**named, "gen_ai.tool.call.result": result, **attributes}


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()
