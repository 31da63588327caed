"""Records one turn as spans, on a simulated clock."""

from datetime import UTC, datetime, timedelta
from random import Random

from agentlab.simulate import otlp
from agentlab.simulate.model import Context, Model
from agentlab.simulate.otlp import Attributes, Error, Json, Trace, Truth, dumps
from agentlab.simulate.shop import TOOLS

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Recorder:
    """The spans of a turn in progress, and the truth about it."""

    def __init__(
        self, rng: Random, context: Context, *, now: int, conversation_id: str, scenario: str
    ) -> None:
        self.now = self._start = now
        self._rng, self._context = rng, context
        self._root = self._new_id()
        self._spans: list[Json] = []
        start_time = EPOCH + timedelta(microseconds=now // 1000)
        self.truth = Truth(f"{rng.getrandbits(128):032x}", conversation_id, start_time, scenario)

    def chat(self, model: Model, part: Json, finish: str, basis: str | None = None) -> str:
        """Record a model call that returns one message part. Return the span's id."""
        request, tokens = self._context.request(model)
        response, ms = self._context.respond(self._rng, model, tokens, part, finish)
        attributes = {**request, **response}
        if basis:
            attributes["agent.decision_basis"] = basis
        return self._record("chat", model.name, self._wait(ms), attributes)

    def failed_chat(self, model: Model, error: Error) -> str:
        """Record a model call that returns nothing. Return the span's id."""
        request, _ = self._context.request(model)
        return self._record("chat", model.name, self._wait(model.first_token_ms), request, error)

    def tool(self, call: Json, result: object, slowdown: float) -> str:
        """Record the run of a tool, whose result may be an `Error`. Return the span's id."""
        name, span_id = call["name"], self._new_id()
        error = result if isinstance(result, Error) else None
        timed_out = error and error.type == "TimeoutError"
        start = self._wait(5000, 0.001) if timed_out else self._wait(TOOLS[name].ms * slowdown)
        attributes = {
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call["id"],
            "gen_ai.tool.call.arguments": dumps(call["arguments"]),
        }
        if not error:
            attributes["gen_ai.tool.call.result"] = dumps(result)
        if not error and name == "search_help_center":
            retrieval = {
                "gen_ai.data_source.id": "help-center",
                "gen_ai.retrieval.query.text": call["arguments"]["query"],
                "gen_ai.retrieval.documents": attributes["gen_ai.tool.call.result"],
            }
            self._record("retrieval", "help-center", start + 200_000, retrieval, parent=span_id)
        response = {"error": error.message} if error else result
        self._context.add(
            "tool", {"type": "tool_call_response", "id": call["id"], "response": response}
        )
        return self._record("execute_tool", name, start, attributes, error, span_id=span_id)

    def finish(self, agent: str, attributes: Attributes, error: Error | None) -> Trace:
        """Close the root span."""
        self._record("invoke_agent", agent, self._start, attributes, error, span_id=self._root)
        if self.truth.outcome != "success":
            self.truth.noise = None
        return Trace(self._spans, self.truth)

    def _new_id(self) -> str:
        return f"{self._rng.getrandbits(64):016x}"

    def _wait(self, median_ms: float, spread: float = 0.28) -> int:
        """Let a step's time pass, and return when it began."""
        start = self.now + 300_000
        self.now = start + int(median_ms * self._rng.lognormvariate(0, spread) * 1000) * 1000
        return start

    def _record(
        self,
        operation: str,
        target: str,
        start: int,
        attributes: Attributes,
        error: Error | None = None,
        *,
        span_id: str | None = None,
        parent: str | None = None,
    ) -> str:
        span_id = span_id or self._new_id()
        parent = None if span_id == self._root else parent or self._root
        self.now += 100_000
        ids, times = (self.truth.trace_id, span_id, parent), (start, self.now)
        self._spans.append(
            otlp.span(operation, target, ids=ids, times=times, attributes=attributes, error=error)
        )
        return span_id
