from datetime import UTC, datetime

import pandas as pd
import pytest
from genai_prices import Usage, calc_price
from traces import agent, llm, otlp

import agentlab as al


def call(number, model, tokens, **more):
    more |= {"gen_ai.request.model": model}
    return llm(number, 1, tokens=tokens, at=(number * 10, number * 10 + 5), more=more)


@pytest.mark.parametrize(
    "model", ["gpt-4o", "gemini-2.5-pro", "claude-sonnet-4-5", "deepseek-chat"]
)
@pytest.mark.parametrize("tokens", [(1000, 50, 600), (200_000, 50, 0), (200_001, 900, 150_000)])
def test_cost_is_the_list_price(model, tokens):
    usage = Usage(input_tokens=tokens[0], output_tokens=tokens[1], cache_read_tokens=tokens[2])
    when = datetime(2026, 3, 1, 10, tzinfo=UTC)
    listed = calc_price(usage, model, genai_request_timestamp=when).total_price
    ws = al.load([otlp(agent(1), call(2, model, tokens))])
    assert ws.traces().cost[0] == pytest.approx(float(listed))


def test_an_unpriced_model_leaves_the_cost_unknown_until_it_gets_a_price(ws):
    ws.load([otlp(agent(1), call(2, "gpt-4o", (1000, 0)), call(3, "in-house", (1000, 100, 400)))])
    assert pd.isna(ws.traces().cost[0])
    assert ws.steps().cost.notna().tolist() == [False, True, False]
    al.Workspace(ws.path, prices={"in-house": {"input": 10, "cached": 1, "output": 100}})
    assert ws.steps().cost[2] == pytest.approx((600 * 10 + 400 + 100 * 100) / 1e6)
    assert ws.traces().cost[0] == pytest.approx(ws.steps().cost.sum())


def test_own_prices_beat_recorded_costs_which_beat_the_list(ws):
    ws.load([otlp(call(2, "gpt-4o-2024-08-06", (1_000_000, 0), **{"operation.cost": "7"}))])
    assert ws.traces().cost[0] == 7
    al.Workspace(ws.path, prices={"gpt-4o": {"input": 1, "output": 1}})
    assert ws.traces().cost[0] == 1
