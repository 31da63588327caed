"""One row of a table as one step."""

from collections import Counter
from functools import lru_cache

from xxhash import xxh3_64_hexdigest

from agentlab.errors import AgentlabError
from agentlab.loaders import values
from agentlab.loaders.tables import names
from agentlab.loaders.tables.rows import Record
from agentlab.loaders.text import encode

_KIND_WORDS = {
    "user": "user human customer 用户 客户",
    "llm": "llm generation model chat completion assistant ai bot 模型 助手 客服",
    "tool": "tool function action 工具 工具调用",
    "retrieval": "retrieval retriever retrieve rag 检索",
    "plan": "plan planning planner 规划",
    "agent": "agent 智能体",
    "other": "other chain span event system embedding reranker guardrail evaluator prompt parser",
}
_KINDS = values.lookup(_KIND_WORDS)
_STATUS_WORDS = {
    "ok": "unset default debug warning completed complete done",
    "error": "exception timeout timedout err 错误 超时",
    "skipped": "skipped skip cancelled canceled pending 跳过",
}
_STATUSES = values.lookup(_STATUS_WORDS)
_LONGEST_TAG = 100


@lru_cache(maxsize=256)
def kind_of(cell: str) -> str | None:
    """Read a kind of step from the first of its words that names one, as in ``LLM call``."""
    return next(filter(None, map(_KINDS.get, values.field_name(cell).split("_"))), None)


def step(known: Record, others: Record, counts: Counter[str] | None) -> Record:
    """Make a flat step. ``counts`` has each trace's rows so far, where their order is known."""
    if "trace_id" not in known:
        raise AgentlabError("the step has no trace id")
    position = known.pop("position", None)
    if counts is not None:
        counts[known["trace_id"]] += 1
        known["ordinal"] = counts[known["trace_id"]] - 1
    if position is not None:
        known["ordinal"] = position
    if "step_id" not in known:
        known["step_id"] = _step_id(known, position, counts)
    if tool := known.pop("tool", None):
        known["name"] = tool
    guess = "tool" if tool else "llm" if "model" in known else "other"
    kind = known["kind"] = kind_of(known.get("kind", "")) or guess
    if content := known.pop("content", None):
        known.setdefault("input" if kind == "user" else "output", content)
    # Nothing tells whether another column is about the step or its run, so short ones are both.
    short = {name: cell for name, cell in others.items() if len(str(cell)) <= _LONGEST_TAG}
    if short and "tags" not in known:
        known["tags"] = short
    if "status" in known:
        known["status"] = _status(known["status"])
    return known


def _step_id(known: Record, position: int | None, counts: Counter[str] | None) -> str:
    if counts is not None:
        return str(counts[known["trace_id"]] - 1)
    if position is None and "start_time" not in known:
        raise AgentlabError(
            "a step in JSON needs a step_id, a position or a time; to go by the order of the "
            "lines, load pandas.read_json(file, lines=True)"
        )
    return xxh3_64_hexdigest(encode(known))


def _status(cell: str) -> str:
    word = names.squash(cell).removeprefix("statuscode")
    if word.isdigit() and len(word) == 3:  # an HTTP status
        return "error" if word >= "400" else "ok"
    if word not in _STATUSES and not values.is_outcome_word(word):
        raise AgentlabError(f"the status {cell[:40]!r} is not ok, error or skipped")
    return _STATUSES.get(word) or ("error" if values.outcome(word) == "failure" else "ok")
