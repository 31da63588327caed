"""Whether each tool reads, writes or hands the conversation over."""

import re

import msgspec
import pyarrow as pa

from agentlab.features.stage import examined
from agentlab.features.terms import words
from agentlab.store.engine import query
from agentlab.store.scope import Scope

READ_VERBS = frozenset(
    """get list search find read fetch lookup look retrieve query view show check describe browse
    calculate calculator compute count convert estimate validate verify inspect think reason plan
    summarize summarise translate analyze analyse compare recommend track load download scan grep
    glob ls cat ping parse extract classify rank explain preview quote""".split()  # noqa: SIM905
)
WRITE_VERBS = frozenset(
    """create add insert append update modify edit change set put write save delete remove cancel
    send submit apply reserve pay buy sell approve reject assign invite share upload publish reset
    reschedule rename move replace patch merge commit push deploy install enable disable close
    grant revoke subscribe unsubscribe register place make notify reply forward mark block unblock
    suspend resume activate deactivate redeem renew upgrade downgrade restart
    toggle""".split()  # noqa: SIM905
)
#: Words that are verbs in ``refund_order`` and nouns in ``refund_status``.
NOUN_VERBS = frozenset(
    """book order post schedule email message issue refund transfer return exchange charge file
    report record log purchase deposit withdraw ship open start stop process""".split()  # noqa: SIM905
)
_FACTS = frozenset({"status", "details", "info", "policy", "history", "summary", "eligibility"})
_HANDOFF = re.compile(
    r"\b(hand ?(off|over)|escalat\w+|delegate|(transfer|route|connect) to(?! (account|card|bank))"
    r"|(to|ask|call|contact|request)( a)? (human|operator|supervisor|live agent))\b|转人工|转接"
)
_CHINESE = {
    "read": "查|获取|搜索|检索|读取|列出|计算",
    "write": "创建|新增|添加|修改|更新|删除|取消|发送|提交|预订|退|支付",
}
_SCHEMA = pa.schema(
    [("name", pa.string()), ("role", pa.string()), ("source", pa.string()), ("calls", pa.int64())]
)


def tool_roles(scope: Scope) -> pa.Table:
    """Return each tool of the workspace: ``name``, ``role``, the role's ``source``, ``calls``."""
    corrected = scope.snapshot.settings.tool_roles
    result = scope.snapshot.cached("roles", corrected, lambda: {"roles": _infer(scope.whole)})
    return result["roles"]


def _infer(scope: Scope) -> pa.Table:
    used = query(
        f"""
        select name, sum(calls)::bigint as calls, bool_or(retrieves) as retrieves,
            sum(informative) > sum(answered) / 2 as informative
        from {examined(scope).scan("uses")}
        where name is not null group by 1 order by calls desc, name
        """
    )
    described = _descriptions(scope)
    rows = []
    for tool in used.to_pylist():
        clues = {
            "settings": scope.snapshot.settings.tool_roles.get(tool["name"]),
            "name": _role_in(words(tool["name"])),
            "description": _role_in(_stems(described.get(tool["name"], ""))),
            "behaviour": "read" if tool["retrieves"] or tool["informative"] else "write",
        }
        source = next(source for source, role in clues.items() if role)
        rows.append(tool | {"role": clues[source], "source": source})
    return pa.Table.from_pylist(rows, _SCHEMA)


def _descriptions(scope: Scope) -> dict[str, str]:
    offered = scope.snapshot.stored(
        "select text from stored_messages where role = 'tools' order by 1"
    )
    found: dict[str, str] = {}
    for text in offered["text"].to_pylist():
        try:
            tools = msgspec.json.decode(text or "[]", type=list[dict[str, object]])
        except msgspec.DecodeError:
            continue
        found |= {str(tool.get("name")): str(tool.get("description") or "") for tool in tools}
    return found


def _stems(description: str) -> list[str]:
    """Take a description's opening words. "Returns ..." there means that it reads."""
    opening = [word.removesuffix("s") for word in words(description)[:4]]
    return ["get"] if opening[:1] == ["return"] else opening


def _role_in(parts: list[str]) -> str | None:
    text = " ".join(parts)
    if _HANDOFF.search(text) and not READ_VERBS.intersection(parts[:1]):
        return "handoff"
    for word in parts:
        if word in READ_VERBS or word in WRITE_VERBS:
            return "read" if word in READ_VERBS else "write"
    if _FACTS.intersection(parts[-1:]):
        return "read"
    if NOUN_VERBS.intersection(parts[:1]):
        return "write"
    return next((role for role, verbs in _CHINESE.items() if re.search(verbs, text)), None)
