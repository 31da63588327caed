"""Small runs and spans for tests."""

import json

import pyarrow.parquet as pq

EPOCH_NS = 1_772_359_200 * 10**9  # 2026-03-01 10:00 UTC


def run(query="Where is my order?", calls=(), answer="It is on its way.", **fields):
    """A run in the plain format. A call is a tool's name, or (name, arguments, result)."""
    messages = [{"role": "user", "content": query}]
    for number, call in enumerate(calls):
        name, arguments, result = (call, {}, "fine") if isinstance(call, str) else call
        function = {"name": name, "arguments": json.dumps(arguments)}
        asked = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [asked]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result})
    if answer is not None:
        messages.append({"role": "assistant", "content": answer})
    return {**fields, "messages": messages}


def span(number, parent=None, *, trace=1, name="work", at=(0, 100), error=None, attributes=None):
    """An OTLP span, with times in milliseconds."""
    values = [
        {"key": key, "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)}}
        for key, value in (attributes or {}).items()
        if value is not None
    ]
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": name,
        "startTimeUnixNano": str(EPOCH_NS + at[0] * 10**6),
        "endTimeUnixNano": str(EPOCH_NS + at[1] * 10**6),
        "attributes": values,
        "status": {"code": 2, "message": error} if error else {},
    }


def agent(number, parent=None, *, tokens=None, more=None, **options):
    attributes = {"gen_ai.operation.name": "invoke_agent", **_usage(tokens), **(more or {})}
    return span(number, parent, attributes=attributes, **options)


def llm(number, parent=None, *, tokens=None, sent=(), says=None, more=None, **options):
    """A model call. ``sent`` is (role, text or part) pairs, and ``says`` a text or a part."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": _messages(sent),
        "gen_ai.output.messages": _messages([("assistant", says)] if says else ()),
        **_usage(tokens),
        **(more or {}),
    }
    return span(number, parent, attributes=attributes, **{"name": "chat", **options})


def tool(number, parent, name, *, call=None, **options):
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call,
    }
    return span(number, parent, name=name, attributes=attributes, **options)


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def files_with(folder, text):
    """Search every file, and inside the compressed ones."""
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        content = path.read_bytes()
        if content.endswith(b"PAR1"):
            content += repr(pq.ParquetFile(path).read().to_pylist()).encode()
        if text.encode() in content:
            found.append(path)
    return found


def _usage(tokens):
    names = ("input_tokens", "output_tokens", "cache_read.input_tokens")
    return {f"gen_ai.usage.{name}": count for name, count in zip(names, tokens or (), strict=False)}


def _messages(pairs):
    messages = [
        {"role": role, "parts": [{"type": "text", "content": x} if isinstance(x, str) else x]}
        for role, x in pairs
    ]
    return json.dumps(messages) if messages else None
