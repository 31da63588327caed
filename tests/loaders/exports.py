"""One run in each shape of chat log, and one failed tool call in each kind of export."""

import base64
import json

from google.protobuf.json_format import ParseDict
from loaders.samples import START, TRACE, call, request, say, span
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

OPENAI = {
    "messages": [
        say("system", "Be brief."),
        say("user", "Where is A-1?"),
        say("assistant", None, tool_calls=[call("get_order", "c1", id="A-1")], reasoning="Look."),
        say("tool", "shipped", tool_call_id="c1"),
        say("assistant", "It shipped."),
    ]
}
ANTHROPIC = {
    "system": "Be brief.",
    "messages": [
        say("user", [{"type": "text", "text": "Where is A-1?"}]),
        say(
            "assistant",
            [
                {"type": "thinking", "thinking": "Look."},
                {"type": "tool_use", "id": "c1", "name": "get_order", "input": {"id": "A-1"}},
            ],
        ),
        say(
            "user",
            [
                {
                    "type": "tool_result",
                    "tool_use_id": "c1",
                    "content": [{"type": "text", "text": "shipped"}],
                }
            ],
        ),
        say("assistant", [{"type": "text", "text": "It shipped."}]),
    ],
}
RESPONSES = {
    "instructions": "Be brief.",
    "input": [
        say("user", [{"type": "input_text", "text": "Where is A-1?"}], type="message"),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look."}]},
        {
            "type": "function_call",
            "call_id": "c1",
            "name": "get_order",
            "arguments": '{"id":"A-1"}',
        },
        {"type": "function_call_output", "call_id": "c1", "output": "shipped"},
    ],
    "output": [say("assistant", [{"type": "output_text", "text": "It shipped."}], type="message")],
}
LOGGED_CALL = {
    "request": {"messages": OPENAI["messages"][:-1]},
    "response": {"choices": [{"message": OPENAI["messages"][-1]}]},
}
GEMINI = {
    "system": "Be brief.",
    "contents": [
        {"role": "user", "parts": [{"text": "Where is A-1?"}]},
        {
            "role": "model",
            "parts": [
                {"text": "Look.", "thought": True},
                {"functionCall": {"name": "get_order", "args": {"id": "A-1"}}},
            ],
        },
        {"role": "user", "parts": [{"functionResponse": {"response": "shipped"}}]},
        {"role": "model", "parts": [{"text": "It shipped."}]},
    ],
}

ID = f"{1:016x}"
T0, T1 = "2026-03-01T10:00:00Z", "2026-03-01T10:00:00.005Z"
TAGS = {"gen_ai.tool.name": "get_order", "gen_ai.tool.call.arguments": '{"id": "A-1"}'}
OTLP = request(span(TAGS, status={"code": 2, "message": "no order"}))

FAILED_TOOL = {
    "otlp": OTLP,
    "tempo": {
        "batches": [{"instrumentationLibrarySpans": OTLP["resourceSpans"][0]["scopeSpans"]}],
    },
    "console": {
        "context": {"trace_id": f"0x{TRACE}", "span_id": f"0x{ID}"},
        "start_time": T0,
        "end_time": T1,
        "attributes": TAGS,
        "status": {"status_code": "ERROR", "description": "no order"},
    },
    "phoenix": {
        "context.trace_id": TRACE,
        "context.span_id": ID,
        "span_kind": "TOOL",
        "start_time": START // 10**6,
        "end_time": START // 10**6 + 5,
        "name": "get_order",
        "status_code": "ERROR",
        "status_message": "no order",
        "attributes.input": {"value": '{"id": "A-1"}'},
    },
    "jaeger": {
        "traceID": TRACE,
        "spans": [
            {
                "traceID": TRACE,
                "spanID": ID,
                "startTime": START // 1000,
                "duration": 5000,
                "tags": [
                    {"key": key, "value": value}
                    for key, value in (
                        TAGS | {"error": True, "otel.status_description": "no order"}
                    ).items()
                ],
            }
        ],
    },
    "zipkin": {
        "traceId": TRACE,
        "id": ID,
        "timestamp": START // 1000,
        "duration": 5000,
        "tags": TAGS | {"error": "no order"},
    },
    "mlflow": {
        "info": {"trace_id": TRACE},
        "data": {
            "spans": [
                {
                    "trace_id": "q6urq6urq6urq6urq6urqw==",
                    "span_id": "AAAAAAAAAAE=",
                    "start_time_unix_nano": START,
                    "end_time_unix_nano": START + 5 * 10**6,
                    "name": "get_order",
                    "status": {"code": "STATUS_CODE_ERROR", "message": "no order"},
                    "attributes": {
                        "mlflow.spanType": '"TOOL"',
                        "mlflow.spanInputs": '{"id": "A-1"}',
                    },
                }
            ]
        },
    },
    "langfuse": {
        "id": ID,
        "traceId": TRACE,
        "type": "TOOL",
        "name": "get_order",
        "startTime": T0,
        "endTime": T1,
        "level": "ERROR",
        "statusMessage": "no order",
        "input": {"args": [], "kwargs": {"id": "A-1"}},
        "usage": {"input": 0, "output": 0},
    },
    "langsmith": {
        "id": ID,
        "trace_id": TRACE,
        "run_type": "tool",
        "name": "get_order",
        "start_time": T0[:-1],
        "end_time": T1[:-1],
        "error": "no order",
        "prompt_tokens": 0,
        "inputs": {"input": "{'id': 'A-1'}"},
    },
    "openai-agents": {
        "object": "trace.span",
        "id": ID,
        "trace_id": TRACE,
        "started_at": T0,
        "ended_at": T1,
        "span_data": {"type": "function", "name": "get_order", "input": '{"id": "A-1"}'},
        "error": {"message": "no order"},
    },
}


def protobuf(record, shape=ExportTraceServiceRequest):
    text = json.dumps(record)
    for hexed in (TRACE, ID):
        text = text.replace(hexed, base64.b64encode(bytes.fromhex(hexed)).decode())
    return ParseDict(json.loads(text), shape()).SerializeToString()
