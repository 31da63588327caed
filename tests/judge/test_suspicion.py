from traces import run


def first(ws, trace_id):
    return ws.where(f"trace_id = '{trace_id}'").suspects().iloc[0]


def test_a_transcript_with_no_tools_points_at_who_made_the_figure_up(text_ws):
    said = [
        ("planner", "Researcher, find the population of the town, then the writer sums it up."),
        ("researcher", "The town has 48,213 residents."),
        ("critic", "So we go with 48,213 residents, which seems plausible for a town that size."),
        ("writer", "Final answer: the town has 48,213 residents, as our research has shown."),
    ]
    messages = [{"role": "assistant", "name": name, "content": text} for name, text in said]
    text_ws.load([{"id": "a", "messages": [{"role": "user", "content": "How many?"}, *messages]}])
    assert len(text_ws.suspects()) == 3
    assert first(text_ws, "a").step_id == "m2"
    assert "first appear here" in first(text_ws, "a").reason


def test_the_message_that_proposes_a_change_is_listed_with_the_change(text_ws):
    messages = run("Hello", [], "Hello, how can I help?")["messages"]
    messages += run("Cancel SO-1001", ["get_order"], "I would cancel SO-1001. Shall I?")["messages"]
    messages += run("Yes", [("cancel_order", {"id": "SO-1001"}, "ok")], "Done.")["messages"]
    text_ws.load([{"id": "a", "messages": messages}])
    assert list(text_ws.suspects().step_id[:2]) == ["m7.1", "m5"]


def test_a_call_that_disagrees_with_the_same_call_elsewhere_comes_first(text_ws):
    def asking(name, city, result):
        return run(
            f"Weather in Oslo or Lima, {name}?",
            [("get_weather", {"city": city}, result)],
            "Mild.",
            id=name,
        )

    usual = [asking(f"r{n}", "Oslo", "mild and dry") for n in range(6)]
    text_ws.load([*usual, asking("result", "Oslo", "mild"), asking("call", "Lima", "mild and dry")])
    assert (
        first(text_ws, "result").reason
        == "6 of 7 runs that make this very call get another result."
    )
    assert first(text_ws, "call").reason == "6 of 7 runs that get this result give other arguments."
    assert first(text_ws, "r0").step_id == "m3"


def test_the_end_of_a_known_identifier_is_no_invented_figure(text_ws):
    calls = [("get_user", {}, '{"card": "credit_card_7504069"}')]
    text_ws.load(
        run("Which card?", calls, f"The card ending in {n}.", id=n) for n in ("4069", "4070")
    )
    claims = text_ws.findings().query("code == 'logic.unsupported_claim'")
    assert list(claims.trace_id) == ["4070"]
