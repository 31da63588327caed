"""The names that people give to columns, and which of ours each stands for."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

from agentlab import schema
from agentlab.errors import AgentlabError
from agentlab.loaders.values import OUTCOME_FIELDS, VAGUE_OUTCOME_FIELDS

#: For each of our names, others that mean the same, best first.
Vocabulary = Mapping[str, str]
Fields = Mapping[str, str] | None

_CONVERSATION = "session_id thread_id chat_id dialogue_id dialog_id conv_id session 会话id 对话id"
_OUTCOME = " ".join([*OUTCOME_FIELDS, "pass pass_fail 是否成功 是否解决 是否通过 成功"])
#: Columns that hold the outcome only if their values say so.
VAGUE_IN_CHINESE = ("结果", "标签", "结论")
_RUN = "run_id id request_id trace run 追踪id 编号"
_SHARED = {
    "start_time": "timestamp started_at start created_at create_time created datetime date time ts "
    "开始时间 创建时间 时间戳 提问时间 日期 时间",
    "time_of_day": "time 时间",  # beside a column of dates
    "end_time": "ended_at finished_at completed_at end 结束时间",
    "duration_ms": "latency_ms elapsed_ms response_time_ms execution_time_ms 耗时ms 耗时毫秒",
    "duration_s": "duration_sec duration_seconds latency_s latency_sec latency_seconds elapsed_s "
    "elapsed_seconds response_time_s 耗时s 耗时秒",
    "conversation_id": _CONVERSATION,
    "user_id": "end_user_id customer_id uid user 用户id 用户编号",
    "agent": "agent_name bot_name 智能体",
    "version": "agent_version release 版本 版本号",
    "scenario": "场景",
    "weight": "sample_weight 权重",
    "outcome": _OUTCOME,
    "model": "model_name 模型",
    "input_tokens": "prompt_tokens tokens_in 输入token 输入tokens 输入token数",
    "output_tokens": "completion_tokens tokens_out 输出token 输出tokens 输出token数",
    "cached_tokens": "cache_read_tokens cached_input_tokens 缓存token",
    "cost": "cost_usd total_cost total_cost_usd calculated_total_cost 费用 成本",
    "tags": "",
    "metadata": "元数据",
}
RUNS: Vocabulary = {
    "trace_id": _RUN,
    "messages": "conversation conversations dialogue traj trajectory transcript 对话 对话内容",
    "query": "user_query question user_question user_message user_input user_prompt user_text "
    "customer_message input inputs prompt request utterance instruction text message "
    "问题 用户问题 提问 用户提问 用户输入 用户消息 查询 输入 文本",
    "answer": "final_answer response reply agent_response assistant_response bot_response "
    "model_response ai_response agent_reply bot_reply assistant_message model_output output "
    "outputs completion assistant 回答 答案 回复 模型回答 模型回复 机器人回复 助手回复 输出",
    **_SHARED,
}
STEPS: Vocabulary = {
    **dict.fromkeys(schema.STEP.names, ""),
    "trace_id": f"run_id trace run request_id 追踪id conversation_id {_CONVERSATION} id",
    "step_id": "span_id observation_id 步骤id id",
    "parent_id": "parent_span_id parent_step_id parent_run_id parent_observation_id parent "
    "父步骤id",
    "position": "step step_index step_number step_no turn turn_index sequence seq 步骤 步骤序号",
    "kind": "step_type span_kind span_type run_type step_kind type role speaker 类型 步骤类型 角色",
    "name": "step_name span_name operation 名称 步骤名称",
    "tool": "tool_name function_name 工具 工具名 工具名称",
    "status": "status_code level 状态",
    "error": "error_message exception 错误 错误信息",
    "input": "inputs arguments args tool_input tool_args prompt 输入 参数",
    "output": "outputs tool_output tool_result result response completion observation 输出 结果",
    "content": "text message 内容 消息",
    "calls": "tool_calls",
    "call_id": "tool_call_id",
    "reason": "reasoning thought",
    "query": "",
    "answer": "",
    **_SHARED,
}
STEPS = {name: others for name, others in STEPS.items() if name != "prompt"}
LABELS: Vocabulary = {
    "trace_id": _RUN,
    "outcome": " ".join([_OUTCOME, *VAGUE_OUTCOME_FIELDS, *VAGUE_IN_CHINESE, "status"]),
    "score": "rating 分数 评分 得分",
    "faulty_step": "faulty_step_id failed_step root_cause_step error_step step_id "
    "出错步骤 问题步骤",
    "note": "notes comment comments remark remarks 备注 说明",
}
_SYNONYMS = {"id": "trace_id", "timestamp": "start_time"}  # as the plain format spells them


@lru_cache(maxsize=4096)
def squash(name: str) -> str:
    """Drop letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def chosen(fields: Fields, *vocabularies: Vocabulary) -> dict[str, str]:
    """Check a user's ``fields``, and return them as our name to theirs."""
    if not isinstance(fields, Mapping | None):
        raise AgentlabError(f'fields cannot be {fields!r}. Give a dict: {{"query": "my column"}}.')
    names = [name for vocabulary in vocabularies for name in vocabulary]
    ours = {squash(name): name for name in names}
    ours |= {synonym: name for synonym, name in _SYNONYMS.items() if name in names}
    pairs = [(str(left), str(right)) for left, right in (fields or {}).items()]
    if all(squash(right) in ours for _, right in pairs) and any(
        squash(left) not in ours for left, _ in pairs
    ):
        pairs = [(right, left) for left, right in pairs]
    for name, _ in pairs:
        if squash(name) not in ours:
            near = difflib.get_close_matches(name, set(names), n=1) or vocabularies[0]
            raise AgentlabError(
                f"fields has no {name!r}; use {'one of ' * (len(near) > 1)}{', '.join(near)}. "
                'Our name comes first, as in {"trace_id": "my column"}.'
            )
    return {ours[squash(name)]: column for name, column in pairs}


def match(
    header: Sequence[str], vocabulary: Vocabulary, fields: Mapping[str, str]
) -> dict[str, int]:
    """Return the index of the column that stands for each of our names."""
    free: dict[str, int] = {}
    for index, column in enumerate(header):
        free.setdefault(squash(column), index)
    found = {}
    for name, column in fields.items():
        if name in vocabulary and (column in header or squash(column) in free):
            found[name] = header.index(column) if column in header else free[squash(column)]
    for name, others in vocabulary.items():
        for spelling in () if name in found else (name, *others.split()):
            index = free.get(squash(spelling), -1)
            if index >= 0 and index not in found.values():
                found[name] = index
                break
    return found


def require(header: Sequence[str], fields: Mapping[str, str]) -> None:
    """Refuse ``fields`` that name a column which is not there."""
    for name, column in fields.items():
        if squash(column) not in map(squash, header):
            raise AgentlabError(
                f"fields maps {name} to the column {column!r}, but the table has {listed(header)}."
            )


def listed(header: Sequence[str]) -> str:
    """Name a table's columns in a message."""
    names = [repr(name[:40]) for name in header if name]
    return ", ".join(names[:30]) + (" and more" if len(names) > 30 else "") or "no columns"
