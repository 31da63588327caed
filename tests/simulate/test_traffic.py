"""The simulated traffic holds the structure that its truth claims."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median

import pytest
from genai_prices import Usage, calc_price

from agentlab.errors import AgentlabError
from agentlab.simulate import ALL, INCIDENTS, START, Truth, generate

WEEK = timedelta(days=7)


@dataclass
class Run:
    """A trace with each span's attributes flattened beside its other fields."""

    truth: Truth
    spans: list[dict]

    @property
    def root(self):
        return self.spans[-1]

    def of(self, prefix):
        return [span for span in self.spans if span["name"].startswith(prefix)]

    def tool(self, name):
        return self.of(f"execute_tool {name}")[-1]

    @property
    def path(self):
        return [span["gen_ai.tool.name"] for span in self.of("execute_tool")]

    @property
    def seen(self):
        return self.of("chat")[-1]["gen_ai.input.messages"]

    @property
    def query(self):
        return json.loads(self.spans[0]["gen_ai.input.messages"])[-1]["parts"][0]["content"]

    @property
    def answer(self):
        messages = self.of("chat")[-1].get("gen_ai.output.messages")
        return json.loads(messages)[0]["parts"][0].get("content", "") if messages else ""

    @property
    def all_ok(self):
        return not any(span["status"] for span in self.spans)


def flatten(span):
    return span | {a["key"]: next(iter(a["value"].values())) for a in span["attributes"]}


def numbers(text):
    return set(re.findall(r"\d+(?:[.-]\d+)*", text))


def result(span):
    return json.loads(span["gen_ai.tool.call.result"])


def duration_ms(span):
    return (int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"])) / 1e6


def context_use(run):
    chat = run.of("chat")[-1]
    return int(chat.get("gen_ai.usage.input_tokens", 0)) / int(chat["agent.context_window"])


@pytest.fixture(scope="module")
def runs():
    return [Run(trace.truth, [flatten(span) for span in trace.spans]) for trace in generate()]


@pytest.fixture(scope="module")
def struck(runs):
    by_incident = defaultdict(list)
    for run in runs:
        by_incident[run.truth.incident].append(run)
    return by_incident


@pytest.fixture(scope="module")
def healthy(runs):
    return [run for run in runs if run.truth.outcome == "success"]


def test_spans_form_a_tree_with_children_first(runs):
    assert len({run.truth.trace_id for run in runs}) == 5000
    for run in runs:
        assert run.root["gen_ai.operation.name"] == "invoke_agent"
        assert "parentSpanId" not in run.root
        for index, span in enumerate(run.spans[:-1]):
            (parent,) = [s for s in run.spans[index + 1 :] if s["spanId"] == span["parentSpanId"]]
            assert span["traceId"] == run.truth.trace_id
            assert parent["startTimeUnixNano"] <= span["startTimeUnixNano"]
            assert span["startTimeUnixNano"] < span["endTimeUnixNano"] <= parent["endTimeUnixNano"]


def test_truth_agrees_with_the_spans(runs):
    for run in runs:
        truth = run.truth
        assert truth.scenario == run.root["agent.scenario"]
        assert truth.conversation_id == run.root["gen_ai.conversation.id"]
        assert round(truth.start_time.timestamp() * 1e6) * 1000 == int(
            run.root["startTimeUnixNano"]
        )
        if truth.outcome == "success":
            assert truth.faulty_step is None
        else:
            assert truth.faulty_step in [span["spanId"] for span in run.spans]
            assert truth.noise is None


def test_no_attribute_marks_an_incident(runs, struck):
    def keys(some):
        return {key for run in some for span in run.spans for key in span}

    # A reasoning model reports its reasoning, whatever it is used for.
    assert keys(runs) - keys(struck[None]) == {"gen_ai.usage.reasoning.output_tokens"}


def test_traffic_has_daily_and_weekly_cycles(runs):
    times = [run.truth.start_time for run in runs]
    hours, weekdays = Counter(t.hour for t in times), Counter(t.weekday() for t in times)
    assert START <= min(times) < START + timedelta(hours=2)
    assert START + 2 * WEEK - timedelta(hours=2) < max(times) < START + 2 * WEEK
    assert hours[14] > 3 * hours[4]
    assert weekdays[0] > 1.2 * weekdays[6]


def test_both_weeks_have_noise_and_a_few_ordinary_failures(struck):
    for first in (True, False):
        week = [r.truth for r in struck[None] if (r.truth.start_time < START + WEEK) == first]
        assert 0.01 < sum(truth.outcome != "success" for truth in week) / len(week) < 0.05
        assert len({truth.noise for truth in week} - {None}) == 6


def test_wording_is_varied_and_in_two_languages(runs):
    assert len({run.query for run in runs}) > 0.95 * len(runs)
    assert len({run.answer for run in runs}) > 0.95 * len(runs)
    for run in runs:
        if not re.fullmatch(r"[\w-]+\.?。?", run.query, re.ASCII):
            assert bool(re.search("[一-鿿]", run.query)) == (run.root["language"] == "zh")
        assert not re.search(r"[\[\]|]", run.query + run.answer)


def test_later_turns_resend_the_history(runs):
    pairs = [
        (before, after)
        for before, after in pairwise(runs)
        if before.truth.conversation_id == after.truth.conversation_id
    ]
    assert len(pairs) > 500
    for before, after in pairs:
        assert before.root["endTimeUnixNano"] < after.root["startTimeUnixNano"]
        resent = json.loads(after.spans[0]["gen_ai.input.messages"])
        assert resent[-2]["parts"][0]["content"] == before.answer


def test_usage_is_consistent_and_models_are_priced(runs):
    chats = [span for run in runs for span in run.of("chat") if not span["status"]]
    for chat in chats:
        cached = int(chat["gen_ai.usage.cache_read.input_tokens"])
        assert cached <= int(chat["gen_ai.usage.input_tokens"]) <= int(chat["agent.context_window"])
    prices = {
        model: calc_price(Usage(input_tokens=1000), model, provider_id="openai").total_price
        for model in {chat["gen_ai.response.model"] for chat in chats}
    }
    assert max(prices, key=prices.get) == "o1-2024-12-17"


def test_tools_are_called_as_they_are_defined(runs):
    for run in runs:
        offered = json.loads(run.spans[0]["gen_ai.tool.definitions"])
        schemas = {tool["name"]: tool["parameters"] for tool in offered}
        for span in run.of("execute_tool"):
            schema = schemas[span["gen_ai.tool.name"]]
            arguments = set(json.loads(span["gen_ai.tool.call.arguments"]))
            assert set(schema["required"]) <= arguments <= set(schema["properties"])


def test_healthy_runs_invent_nothing_and_have_room(healthy):
    for run in healthy:
        assert numbers(run.answer) <= numbers(run.seen), run.answer
        assert context_use(run) < 0.9


def test_order_numbers_stay_with_one_user_outside_the_leak(runs, struck):
    leaked = {run.truth.conversation_id for run in struck[3]}
    users = defaultdict(set)
    for run in runs:
        if run.truth.conversation_id not in leaked:
            for order_id in re.findall(r"SO-[A-Z]{2}\d{5}", run.seen):
                users[order_id].add(run.root["user.id"])
    assert {len(owners) for owners in users.values()} == {1}


@pytest.mark.parametrize("number", ALL)
def test_an_incident_stays_in_its_slice_and_time(struck, number):
    incident = INCIDENTS[number]
    assert incident.offset > WEEK
    assert len(struck[number]) >= 30
    for run in struck[number]:
        assert run.truth.start_time >= incident.start_time()
        known = run.root | {
            "scenario": run.root["agent.scenario"],
            "version": run.root["gen_ai.agent.version"],
            "tool": run.path[-1] if run.path else None,
        }
        assert incident.slice.items() <= known.items()


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5, 7])
def test_failing_incidents_are_silent(struck, number):
    for run in struck[number]:
        assert run.truth.outcome == "failure"
        assert not run.root["status"]
    if number != 3:
        assert sum(run.all_ok for run in struck[number]) > 0.8 * len(struck[number])


def test_an_invented_clause_follows_an_irrelevant_second_search(struck):
    for run in struck[1]:
        _, second = run.of("retrieval")
        assert max(d["score"] for d in json.loads(second["gen_ai.retrieval.documents"])) < 0.4
        assert any(re.fullmatch(r"20\d\d", n) for n in numbers(run.answer) - numbers(run.seen))


def test_a_failed_update_is_reported_as_done(struck):
    for run in struck[2]:
        update = run.tool("update_address")
        assert result(update)["ok"] is False
        assert not update["status"]
        assert json.loads(update["gen_ai.tool.call.arguments"])["address"] in run.answer


def test_a_timeout_leaks_an_order_that_another_user_asked_about(struck):
    for run in struck[3]:
        order = result(run.tool("get_cached_order"))
        assert run.tool("get_order")["error.type"] == "TimeoutError"
        assert order["customer_id"] != run.root["user.id"]
        assert order["order_id"] in run.answer


def test_a_full_context_loses_the_order_number(struck):
    for run in struck[4]:
        assert context_use(run) > 0.9
        assert "SO-" not in run.seen
        assert re.search("order number|订单号", run.answer)
    assert median(Counter(run.truth.conversation_id for run in struck[4]).values()) >= 3


def test_a_refund_skips_the_lookup(struck):
    for run in struck[5]:
        assert list(dict.fromkeys(run.path)) == ["track_shipment", "issue_refund"]
        assert result(run.tool("issue_refund"))["order_id"] == "unknown"


def test_the_stock_check_slows_tenfold(struck):
    def typical(some):
        checks = [run.tool("check_stock") for run in some if "check_stock" in run.path]
        return median(duration_ms(span) for span in checks)

    assert typical(struck[None]) == pytest.approx(200, rel=0.15)
    assert typical(struck[6]) == pytest.approx(2000, rel=0.15)


def test_the_new_prompt_refuses_orders_that_have_not_shipped(struck):
    for run in struck[7]:
        assert result(run.tool("get_order"))["status"] == "processing"
        assert "cancel_order" not in run.path


def test_the_night_job_changes_model(runs):
    for run in runs:
        if run.truth.scenario == "review_tagging":
            dear = run.truth.start_time >= INCIDENTS[8].start_time()
            assert run.truth.start_time.hour == 2
            assert run.spans[0]["gen_ai.request.model"] == ("o1" if dear else "gpt-4.1-nano")


def test_the_launch_is_new_and_healthy(runs, struck):
    assert [run for run in runs if run.truth.scenario == "gift_card"] == struck[9]
    assert {run.truth.outcome for run in struck[9]} == {"success"}


def test_incidents_leave_the_first_week_alone():
    quiet, planted = list(generate(traces=300, incidents=())), list(generate(traces=300))
    first_week = sum(trace.truth.start_time < START + WEEK for trace in quiet)
    assert quiet[:first_week] == planted[:first_week]
    assert {trace.truth.incident for trace in quiet} == {None}


def test_start_moves_the_chosen_incidents():
    start = datetime(2025, 6, 4)
    truths = [trace.truth for trace in generate(traces=400, incidents=[9], start=start)]
    assert {truth.incident for truth in truths} == {None, 9}
    launch = INCIDENTS[9].start_time(start.replace(tzinfo=UTC))
    assert all(launch <= t.start_time < launch + WEEK for t in truths if t.incident)


@pytest.mark.parametrize("count", [1, 2, 3, 17])
def test_the_count_is_exact(count):
    assert {len(list(generate(traces=count, seed=seed))) for seed in range(10)} == {count}


@pytest.mark.parametrize(
    ("argument", "value"), [("traces", 0), ("traces", 1e3), ("incidents", [10]), ("start", "May")]
)
def test_a_bad_argument_is_named_at_once(argument, value):
    with pytest.raises(AgentlabError, match=argument):
        generate(**{argument: value})
