"""Time a load of OTLP spans against a bare ``json.loads`` pass over the same file.

    python benchmarks/load.py --spans 1000000

The spans average about 3 kB. Apart from the system prompt and the history that a trace resends,
every text is distinct, and one request in five has an e-mail address to redact.
"""

import argparse
import json
import random
import string
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import Meter
from traffic import message

import agentlab as al
from agentlab.simulate.otlp import dumps, span

TRACES_PER_LINE = 20
TOOL_CALLS = 2
SPANS_PER_TRACE = 2 * TOOL_CALLS + 2


class Writer:
    """Makes traces of an agent span, and model calls with tool calls between them."""

    def __init__(self) -> None:
        self.random = random.Random(0)
        lengths = self.random.choices(range(2, 10), k=20_000)
        words = ["".join(self.random.choices(string.ascii_lowercase, k=n)) for n in lengths]
        self.prose = " ".join(self.random.choices(words, k=1_000_000))
        self.system = self.text(600)
        self.now = 1_772_323_200 * 10**9

    def text(self, size: int) -> str:
        start = self.random.randrange(len(self.prose) - size)
        return f"{self.prose[start : start + size]} order A-{self.random.randrange(10**6)}."

    def trace(self) -> Iterator[dict[str, Any]]:
        trace, root, start = (
            self.random.randbytes(16).hex(),
            self.random.randbytes(8).hex(),
            self.now,
        )
        query = self.text(400)
        if self.random.random() < 0.2:
            query += f" Write to u{self.random.randrange(10**6)}@example.com."
        history = [message("system", content=self.system), message("user", content=query)]
        for turn in range(TOOL_CALLS):
            call = {"id": f"call_{trace[:16]}{turn}", "name": "search_orders"}
            arguments, result = dumps({"query": self.text(100)}), dumps({"note": self.text(900)})
            reply = message("assistant", "tool_call", **call, arguments=arguments)
            yield self.child(trace, root, "chat", self.chat(history, reply))
            tool = {"name": call["name"], "call.id": call["id"]}
            tool |= {"call.arguments": arguments, "call.result": result}
            attributes = {f"gen_ai.tool.{name}": value for name, value in tool.items()}
            yield self.child(trace, root, "execute_tool", attributes)
            history += [
                reply,
                message("tool", "tool_call_response", id=call["id"], response=result),
            ]
        reply = message("assistant", content=self.text(600))
        yield self.child(trace, root, "chat", self.chat(history, reply))
        attributes = {"gen_ai.agent.name": "support", "user.id": f"u{trace[:4]}", "channel": "web"}
        ids, times = (trace, root, None), (start, self.now)
        yield span(
            "invoke_agent", "support", ids=ids, times=times, attributes=attributes, error=None
        )

    def chat(self, history: list[Any], reply: Any) -> dict[str, Any]:
        return {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4.1-mini",
            "gen_ai.response.id": f"chatcmpl-{self.random.randbytes(12).hex()}",
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.input.messages": dumps(history),
            "gen_ai.output.messages": dumps([reply]),
            "gen_ai.usage.input_tokens": self.random.randrange(500, 3000),
            "gen_ai.usage.output_tokens": self.random.randrange(20, 300),
            "server.address": "api.openai.com",
        }

    def child(self, trace: str, root: str, operation: str, attributes: Any) -> dict[str, Any]:
        start, self.now = self.now, self.now + self.random.randrange(10**7, 10**9)
        ids, times = (trace, self.random.randbytes(8).hex(), root), (start, self.now)
        return span(operation, "step", ids=ids, times=times, attributes=attributes, error=None)


def write_spans(path: Path, spans: int) -> None:
    writer = Writer()
    with path.open("w", encoding="utf-8") as file:
        for _ in range(0, spans, SPANS_PER_TRACE * TRACES_PER_LINE):
            batch = [item for _ in range(TRACES_PER_LINE) for item in writer.trace()]
            print(dumps({"resourceSpans": [{"scopeSpans": [{"spans": batch}]}]}), file=file)


def bare_pass(path: Path) -> None:
    with path.open("rb") as file:
        for line in file:
            json.loads(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spans", type=int, default=100_000)
    parser.add_argument("--workers", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spans.jsonl")
        write_spans(path, options.spans)
        workspace = al.Workspace(Path(folder, "workspace"), workers=options.workers)
        meter = Meter()
        meter("json.loads", lambda: bare_pass(path))
        summary = meter("load", lambda: workspace.load(path))
        load, bare = meter.last, meter.seconds - meter.last
        print(
            f"{summary.steps:,} spans of {path.stat().st_size / summary.steps:,.0f} bytes: "
            f"{summary.steps / load:,.0f} a second, {load / bare:.2f} times the bare pass"
        )


if __name__ == "__main__":
    main()
