"""What a tool or a retriever was given and what it returned, without any framework's wrapping."""

import re
from typing import Any

from agentlab.loaders.messages import content_text, is_message, read_messages
from agentlab.loaders.model import Row, Source
from agentlab.loaders.records import first
from agentlab.loaders.text import as_text, from_repr, parsed
from agentlab.loaders.values import number

ERROR_TEXT = re.compile(
    r"\s*(?:(?:[A-Z]\w* )?[\w.]*(?:Error|Exception|ERROR)\s*[:(]|error:|错误[:：]"
    r"|Error (?:executing|running|calling|invoking|while|in tool)|An error occurred"
    r"|Traceback \(most recent)"
)
_WRAPPED = re.compile(r'"|\{\s*"(?:content|type|lc|output)"\s*:|\[\s*\{\s*"type"')
_CALLED = re.compile(r"""\{(?:'|\s*"(?:args|kwargs|input_str)")""")
_DOCUMENT_LISTS = ("documents", "results", "docs", "matches", "hits", "chunks", "nodes", "output")
_DOCUMENT_TEXTS = ("page_content", "content", "text", "pageContent", "snippet", "chunk", "body")
_DOCUMENT_IDS = ("id", "doc_id", "document_id", "source", "url", "doc_uri", "title")
_SCORES = ("score", "relevance_score", "similarity", "_score")


def arguments(value: Any) -> Any:
    """Return what a function was called with, from the ``{args, kwargs}`` of a decorator."""
    if type(value) is str and (_CALLED.match(value)):
        value = from_repr(value)
    if type(value) is dict and "input_str" in value:  # OpenLLMetry's record of a LangChain tool
        return value.get("inputs") or from_repr(value["input_str"])
    if type(value) is dict and value.keys() == {"args", "kwargs"}:
        args, kwargs = value["args"], value["kwargs"]
        if not args:
            return kwargs
        if type(args) is list and not kwargs:
            return args[0] if len(args) == 1 else args
    return value


def set_result(row: Row, value: Any) -> None:
    """Set a tool step's output, and the error and the sources that the output shows."""
    if type(value) is not str or _WRAPPED.match(value):
        value = _unwrapped(row, value)
    row.output = text = as_text(value)
    if text is None:
        return
    if row.status != "error" and ERROR_TEXT.match(text):
        row.status, row.error = "error", text.strip()
    if row.sources is None and text[0] in "[{" and ('score"' in text or "page_content" in text):
        sources = read_sources(text)
        if sources and all(content for _, content, _ in sources):
            row.sources = sources


def _unwrapped(row: Row, value: Any) -> Any:
    inner = parsed(value)
    if type(inner) is dict and inner.keys() == {"output", "kwargs"}:
        value = inner = inner["output"]
    if type(inner) is str:
        return inner
    if is_message(inner) and (message := read_messages(inner, "tool")[0]).role == "tool":
        row.call_id = row.call_id or message.call_id
        failure, value = message.error, message.text
    elif type(inner) is dict and "isError" in inner and "content" in inner:  # MCP
        value = content_text(inner["content"])
        failure = (value or "error") if inner["isError"] else None
    else:
        return content_text(inner) if type(inner) is list else value
    if failure and row.status != "error":
        row.status, row.error = "error", failure
    return value


def read_sources(value: Any) -> list[Source] | None:
    """Read retrieved documents. An empty list is kept, since it says that nothing was found."""
    value = parsed(value)
    if type(value) is dict:
        value = first(value, _DOCUMENT_LISTS)
    return [_source(document) for document in value] if type(value) is list else None


def _source(document: Any) -> Source:
    score = None
    if type(document) is list and len(document) == 2:
        document, score = document
    document = parsed(document)
    if type(document) is not dict:
        return None, as_text(document), number(score)
    if type(inner := first(document, ("document", "node", "kwargs"))) is dict:
        document = {**document, "id": None, **inner}
    name = first(document, _DOCUMENT_IDS)
    score = first(document, _SCORES) if score is None else score
    if (name is None or score is None) and type(extra := parsed(document.get("metadata"))) is dict:
        name = first(extra, _DOCUMENT_IDS) if name is None else name
        score = first(extra, _SCORES) if score is None else score
    return as_text(name), as_text(first(document, _DOCUMENT_TEXTS)), number(score)
