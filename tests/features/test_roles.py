from traces import run

import agentlab as al

ROLES = {
    "read": "get_order getOrder orders.list web_search refund_status mcp__github__read_file "
    "get_transfer_to_human_policy 查询订单",
    "write": "cancel_order order_cancel refund_order book_flight transfer_money "
    "transfer_to_account sendEmail mcp__github__create_issue 取消订单",
    "handoff": "transfer_to_human_agents transfer_to_billing_agent escalate handoff 转人工",
}


def roles(ws):
    return ws.tools().set_index("name")


def test_roles_follow_the_verb_in_a_name():
    expected = {name: role for role, names in ROLES.items() for name in names.split()}
    assert roles(al.load([run(calls=list(expected))])).role.to_dict() == expected


def test_a_name_without_a_verb_goes_by_its_description_and_then_its_results():
    calls = [
        ("crm", {"id": 1}, "x"),
        ("kb", {"id": 1}, "An article. " * 20),
        ("zap", {"id": 1}, "Done"),
    ]
    tools = [{"type": "function", "function": {"name": "crm", "description": "Updates a record."}}]
    found = roles(al.load([run(calls=calls, tools=tools)]))
    assert found.role.to_dict() == {"crm": "write", "kb": "read", "zap": "write"}
    assert found.source.to_dict() == {"crm": "description", "kb": "behaviour", "zap": "behaviour"}


def test_a_correction_counts_at_once(ws):
    ws.load([run(calls=["get_ticket"])])
    assert roles(ws).role["get_ticket"] == "read"
    al.Workspace(ws.path, tool_roles={"get_ticket": "write"})
    assert roles(ws).loc["get_ticket", ["role", "source"]].tolist() == ["write", "settings"]
