"""Decorators that make a function's calls into steps, and change nothing else about it."""

import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import suppress
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar, overload

from opentelemetry import context, trace

from agentlab.capture.notes import as_text, ids_among, tracer

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MOST_YIELDED = 10_000


class Decorator(NamedTuple):
    """Records calls as one kind of step, under the GenAI conventions' attributes."""

    operation: str
    name: str
    input: str
    output: str

    @overload
    def __call__(self, function: _Function, /) -> _Function: ...
    @overload
    def __call__(self, name: str | None = None) -> Callable[[_Function], _Function]: ...
    def __call__(self, name: Any = None) -> Any:
        """Decorate a function, or take the name that its steps will have."""
        return _wrap(self, None, name) if callable(name) else partial(_wrap, self, name)


#: Marks the function that handles one request, as ``@agent`` or ``@agent(name="support")``. Its
#: arguments ``conversation_id`` (or ``session_id``) and ``user_id`` describe the run.
agent = Decorator("invoke_agent", "gen_ai.agent.name", "input.value", "output.value")
#: Marks a tool, as ``@tool`` or ``@tool(name="get_order")``.
tool = Decorator(
    "execute_tool", "gen_ai.tool.name", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
)
#: Marks a search, which returns a list of texts, or of dicts with ``id``, ``text`` and ``score``.
retriever = Decorator("retrieval", "agentlab.name", "input.value", "output.value")


class _Call:
    """One call's span. It is current only inside ``with``, which a generator enters many times."""

    def __init__(self, kind: Decorator, name: str, arguments: dict[str, Any]) -> None:
        attributes = {"gen_ai.operation.name": kind.operation, kind.name: name}
        attributes[kind.input] = as_text(arguments)
        if kind is agent:
            attributes |= ids_among(arguments)
            said = [value for key, value in arguments.items() if not key.endswith("_id")]
            if len(said) == 1 and type(said[0]) is str:
                attributes["agentlab.query"] = as_text(said[0])
        self._kind, self._yielded = kind, list[Any]()
        self._span = tracer.start_span(f"{kind.operation} {name}", attributes=attributes)
        self._context = trace.set_span_in_context(self._span)

    def __enter__(self) -> None:
        self._token = context.attach(self._context)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._context = context.get_current()  # a generator may pause inside a span of its own
        context.detach(self._token)
        if error is None:
            return
        if not isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit):
            with suppress(Exception):
                self._span.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {error}")
                self._span.record_exception(error)
        self.end(self._joined())

    def note(self, item: Any) -> Any:
        """Keep a copy of what a generator yields."""
        if len(self._yielded) < _MOST_YIELDED:
            self._yielded.append(item if type(item) is str else [as_text(item)])
        return item

    def end(self, result: Any) -> Any:
        """End the span with the call's result."""
        if result is not None:
            self._span.set_attribute(self._kind.output, as_text(result))
        self._span.end()
        return result

    def _joined(self) -> str | None:
        """Streamed text is one text, and anything else a list."""
        if self._kind is not retriever and all(type(item) is str for item in self._yielded):
            return "".join(self._yielded) or None
        items = (as_text([item])[1:-1] if type(item) is str else item[0] for item in self._yielded)
        return f"[{','.join(items)}]" if self._yielded else None


def _wrap(kind: Decorator, name: str | None, function: Any) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_wrap(kind, name, function.__func__))
    name = name or getattr(function, "__name__", type(function).__name__)
    parameters = inspect.signature(function).parameters.values()
    names = [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
        arguments = dict(zip(names, args, strict=False), **kwargs)
        if len(args) > len(names):
            arguments["args"] = args[len(names) :]
        if names and names[0] in ("self", "cls"):
            arguments.pop(names[0], None)
        return _Call(kind, name, arguments)

    def plain(*args: Any, **kwargs: Any) -> Any:
        with (call := begin(args, kwargs)):
            result = function(*args, **kwargs)
        return call.end(result)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        with (call := begin(args, kwargs)):
            result = await function(*args, **kwargs)
        return call.end(result)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner, call = function(*args, **kwargs), begin(args, kwargs)
        resume, given = inner.send, None
        while True:
            try:
                with call:
                    item = call.note(resume(given))
            except StopIteration as stop:
                return stop.value
            try:
                resume, given = inner.send, (yield item)
            except BaseException as thrown:  # closing it throws GeneratorExit
                resume, given = inner.throw, thrown

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner, call = function(*args, **kwargs), begin(args, kwargs)
        resume, given = inner.asend, None
        while True:
            try:
                with call:
                    item = call.note(await resume(given))
            except StopAsyncIteration:
                return
            try:
                resume, given = inner.asend, (yield item)
            except BaseException as thrown:
                resume, given = inner.athrow, thrown

    wrappers: dict[Callable[[Any], bool], Any] = {
        inspect.isasyncgenfunction: async_generator,
        inspect.isgeneratorfunction: generator,
        inspect.iscoroutinefunction: awaited,
    }
    return wraps(function)(next((one for fits, one in wrappers.items() if fits(function)), plain))
