import pytest
from traces import agent, llm, otlp

import agentlab as al

PRICES = {"big": {"input": 10, "output": 40}, "small": {"input": 1, "output": 2, "cached": 0.5}}


@pytest.fixture(scope="module")
def jobs(tiny_encoder):
    """The small model can tag, cannot plan, and has never tried to draft."""
    work = [("tag", "big"), ("tag", "small"), ("plan", "big"), ("plan", "small"), ("draft", "big")]
    spans, labels = [], {}
    for trace, (job, model) in enumerate(work * 60, 1):
        more = {"gen_ai.request.model": model}
        said = {"sent": [("user", f"{job} item {trace + 100}")], "says": "Done."}
        spans += [
            agent(1, trace=trace, more={"agent.scenario": job}),
            llm(2, 1, trace=trace, tokens=(1000, 100, 400), more=more, **said),
        ]
        labels[f"{trace:032x}"] = "failure" if (job, model) == ("plan", "small") else "success"
    ws = al.load([otlp(*spans)], encoder=tiny_encoder, prices=PRICES)
    ws.label(labels)
    return ws


def test_the_same_tokens_are_priced_on_the_cheaper_model_beside_its_record(jobs):
    table = jobs.savings().set_index("job")
    assert table.standing.to_dict() == {"draft": "untested", "plan": "worse", "tag": "holds"}
    assert table.cost.tolist() == pytest.approx([60 * (1000 * 10 + 100 * 40) / 1e6] * 3)
    assert table.new_cost.tolist() == pytest.approx([60 * (600 + 400 * 0.5 + 100 * 2) / 1e6] * 3)


def test_the_evidence_may_lie_outside_the_selection(jobs):
    dear = jobs.where("scenario = 'tag' and cost > 0.01").savings()
    assert dear[["runs", "cheaper_runs", "standing"]].values.tolist() == [[60, 60, "holds"]]


def test_a_named_model_may_cost_more_and_must_have_a_price(jobs):
    assert (jobs.savings("big").saving < 0).tolist() == [True, True]
    assert jobs.where("false").savings().empty
    with pytest.raises(al.AgentlabError, match="No price is known for the model 'tiny'"):
        jobs.savings("tiny")


def test_long_prompts_are_priced_at_their_own_tier(ws):
    def calls(model):
        sizes = enumerate((1000, 1500, 200_000, 200_001), 1)
        more = {"gen_ai.request.model": model}
        return [otlp(llm(1, trace=n, tokens=(size, 100), more=more)) for n, size in sizes]

    ws.load(calls("claude-opus-4-1"))
    costs = al.load(calls("gemini-3-pro-preview")).traces().cost
    assert costs[3] > 1.9 * costs[2]
    assert ws.savings("gemini-3-pro-preview").new_cost.sum() == pytest.approx(costs.sum())


def test_a_smaller_sibling_is_offered_where_only_one_model_ran(ws):
    ws.load([otlp(llm(1, tokens=(1000, 100), more={"gen_ai.request.model": "gpt-4o-2024-08-06"}))])
    assert ws.savings()[["cheaper", "standing"]].values.tolist() == [["gpt-4o-mini", "untested"]]
