"""Traffic for timing, which shares nothing with the simulator that the product was built on.

    AGENTLAB_DATA=... python benchmarks/traffic.py bank 100000 bank.jsonl

``bank``     Ten OTLP spans a trace. The request is one of Banking77's, plus details of its own.
``chinese``  Chat logs of ten steps, likewise from CrossWOZ's openings.
``coding``   Chat logs of 20 to 400 steps, which read and edit Python's standard library.

Every request and answer is distinct. A CSV file beside the traces gives each one's intent.
"""

import argparse
import csv
import os
import random
import sysconfig
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice
from pathlib import Path

from agentlab.simulate.otlp import Error, dumps, span

DATA = Path(os.environ.get("AGENTLAB_DATA", "."), "data")
START = datetime(2026, 3, 2, tzinfo=UTC)
SYSTEM = (
    "You are the support assistant of a retail bank. Identify the customer, look up the facts with "
    "the tools, and consult the help centre before you act. Never state a figure that no tool gave."
)
CITIES = ["Leeds", "Porto", "Lyon", "Graz", "Turin", "Ghent", "Malmo", "Cork", "Split", "Basel"]
MONTHS = ["January", "February", "March", "April", "May", "June", "July", "August", "September"]
READS = ["card", "transfer", "top_up", "payment", "withdrawal", "identity", "limits", "rates"]
ACTIONS = {
    "create_ticket": "opened a ticket",
    "send_guide": "sent you a guide",
    "update_settings": "updated your settings",
    "issue_refund": "issued a refund",
    "order_card": "ordered a card",
    "schedule_callback": "scheduled a call",
}


@dataclass
class Run:
    intent: str
    request: str
    calls: list  # (tool, arguments, result, error)
    answer: str


@cache
def rows(*files):
    return [row for file in files for row in csv.DictReader((DATA / file).open(encoding="utf-8"))]


def bank(rng):
    row = rng.choice(rows("banking77-train.csv", "banking77-test.csv"))
    choice = zlib.crc32(row["category"].encode())
    read, action = READS[choice % 8], list(ACTIONS)[choice // 8 % 6]
    user, amount = f"C{rng.randrange(10**6)}", f"{rng.randrange(1, 999)}.{rng.randrange(100):02}"
    city, day = rng.choice(CITIES), f"{rng.randint(1, 28)} {rng.choice(MONTHS)}"
    case, wait, fault = f"K-{rng.randrange(10**7)}", rng.randint(2, 9), rng.random()
    record = {"id": f"R{rng.randrange(10**7)}", "amount": amount, "place": city, "date": day}
    article = f"Cases about {read.replace('_', ' ')} are settled within {wait} working days."
    calls = [
        ("get_customer", {"customer_id": user}, {"customer_id": user, "plan": "standard"}, None),
        (f"get_{read}", {"customer_id": user, "date": day}, record, None),
        ("search_help", {"query": row["text"]}, {"articles": [article]}, None),
        (action, {"record_id": record["id"]}, {"case": case, "status": "done"}, None),
    ]
    if fault < 0.03:  # the action fails, and the answer says that it worked
        calls[3] = (*calls[3][:2], {"error": "upstream timeout"}, "upstream timeout")
    elif fault < 0.06:  # the answer invents a figure
        wait += 20
    answer = f"I {ACTIONS[action]} for the {amount} EUR of {day}, as {case}. Allow {wait} days."
    return Run(row["category"], f"{row['text']} {amount} EUR, {city}, {day}.", calls, answer)


def chinese(rng):
    row = rng.choice(rows("crosswoz-first-turns.csv"))
    tool = ["search_hotels", "search_sights", "search_food"][
        zlib.crc32(row["category"].encode()) % 3
    ]
    people, day = rng.randint(1, 9), f"{rng.randint(1, 12)}月{rng.randint(1, 28)}日"
    place = "".join(rng.choices("京华东海明山泉福云金长安新城", k=3)) + row["category"]
    price, order = rng.randrange(30, 900), f"B{rng.randrange(10**7)}"
    error = "服务超时" if rng.random() < 0.05 else None
    calls = [
        (tool, {"关键词": row["text"][:12]}, {"结果": [{"名称": place, "评分": 4.5}]}, None),
        ("get_details", {"名称": place}, {"名称": place, "价格": price, "日期": day}, None),
        ("check_availability", {"名称": place, "人数": people}, {"有空位": True}, None),
        ("create_booking", {"名称": place}, {"错误": error} if error else {"订单": order}, error),
    ]
    request = f"{row['text']}我们{people}个人，{day}去，预算{rng.randrange(100, 999)}元。"
    return Run(row["category"], request, calls, f"已为您预订{place}，{price}元，订单号{order}。")


@cache
def modules():
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = {file.name: file.read_text(encoding="utf-8").splitlines() for file in files}
    return [(name, lines) for name, lines in texts.items() if len(lines) > 200]


def coding(rng):
    def excerpt(lines, size):
        start = rng.randrange(len(lines) - size)
        return "\n".join(lines[start : start + size])

    files, calls = rng.sample(modules(), 4), []
    for _ in range(min(200, 10 + int(rng.expovariate(1 / 40)))):
        (name, lines), draw = rng.choice(files), rng.random()
        if draw < 0.45:
            calls.append(("read_file", {"path": f"src/{name}"}, excerpt(lines, 60), None))
        elif draw < 0.6:
            calls.append(("grep", {"pattern": excerpt(lines, 1)[:30]}, excerpt(lines, 8), None))
        elif draw < 0.8:
            edit = {"path": f"src/{name}", "old": excerpt(lines, 4), "new": excerpt(lines, 6)}
            calls.append(("edit_file", edit, f"Edited src/{name}", None))
        else:
            failed = rng.choice([0, 0, 1, 3])
            output = f"{excerpt(lines, 10 * failed)}\n{failed} failed, {rng.randrange(400)} passed"
            error = "exit status 1" if failed else None
            calls.append(("bash", {"command": f"pytest tests/test_{name}"}, output, error))
    task = rng.choice(["Fix the crash in", "Add tests for", "Speed up", "Document", "Refactor"])
    name, lines = files[0]
    answer = f"I changed {name} in {len(calls)} steps, and the tests pass:\n{excerpt(lines, 5)}"
    return Run(task, f"{task} src/{name}, around here:\n{excerpt(lines, 12)}", calls, answer)


def as_chat(run, trace, time, tags, rng):
    messages = [{"role": "user", "content": run.request}]
    for number, (tool, arguments, result, error) in enumerate(run.calls):
        function = {"name": tool, "arguments": dumps(arguments)}
        call = {"id": f"c{number}", "type": "function", "function": function}
        content = result if isinstance(result, str) else dumps(result)
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": content, "error": error},
        ]
    messages.append({"role": "assistant", "content": run.answer})
    return {"id": trace, "timestamp": time.isoformat(), **tags, "messages": messages}


def as_spans(run, trace, time, tags, rng):
    """An agent span over model calls, which resend the history, and the tool calls between."""
    root, spans = rng.randbytes(8).hex(), []
    start = now = int(time.timestamp() * 1e9)
    history = [message("system", content=SYSTEM), message("user", content=run.request)]

    def child(operation, name, attributes, error=None):
        nonlocal now
        times = now, now + rng.randrange(10**7, 10**9)
        ids, now = (trace, rng.randbytes(8).hex(), root), times[1]
        error = error and Error("ToolError", error)
        spans.append(
            span(operation, name, ids=ids, times=times, attributes=attributes, error=error)
        )

    def chat(reply):
        attributes = {
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4.1-mini",
            "gen_ai.input.messages": dumps(history),
            "gen_ai.output.messages": dumps([reply]),
            "gen_ai.usage.input_tokens": 150 * len(history) + rng.randrange(99),
            "gen_ai.usage.output_tokens": rng.randrange(20, 90),
        }
        child("chat", "gpt-4.1-mini", attributes)
        history.append(reply)

    for tool, arguments, result, error in run.calls:
        call, arguments, result = f"call_{rng.randbytes(8).hex()}", dumps(arguments), dumps(result)
        chat(message("assistant", "tool_call", id=call, name=tool, arguments=arguments))
        fields = {"name": tool, "call.id": call, "call.arguments": arguments, "call.result": result}
        child("execute_tool", tool, {f"gen_ai.tool.{k}": v for k, v in fields.items()}, error)
        history.append(message("tool", "tool_call_response", id=call, response=result))
    chat(message("assistant", content=run.answer))
    about = {"gen_ai.agent.name": "support", "service.version": tags["version"]}
    about |= {"channel": tags["channel"], "user.id": f"u{rng.randrange(10**5)}"}
    ids, times = (trace, root, None), (start, now)
    spans.append(
        span("invoke_agent", "support", ids=ids, times=times, attributes=about, error=None)
    )
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def message(role, kind="text", **part):
    return {"role": role, "parts": [{"type": kind, **part}]}


def distinct(make, rng):
    seen = set()
    while True:
        run = make(rng)
        if seen.isdisjoint((run.request, run.answer)):
            seen |= {run.request, run.answer}
            yield run


KINDS = {"bank": (bank, as_spans), "chinese": (chinese, as_chat), "coding": (coding, as_chat)}


def write(kind, traces, path, days=range(14)):
    """Write traces that are spread over some days, unless the file is there already."""
    truth = path.with_suffix(".truth.csv")
    if truth.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    (make, spell), rng, intents = KINDS[kind], random.Random(days.start), ["trace_id,intent"]
    with path.open("w", encoding="utf-8") as file:
        for number, run in enumerate(islice(distinct(make, rng), traces)):
            day, trace = days.start + len(days) * number / traces, rng.randbytes(16).hex()
            tags = {"version": f"v{1 + (day >= 7)}", "channel": rng.choice(["web", "app", "phone"])}
            print(dumps(spell(run, trace, START + timedelta(days=day), tags, rng)), file=file)
            intents.append(f"{trace},{run.intent}")
    truth.write_text("\n".join(intents), encoding="utf-8")
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("traces", type=int)
    parser.add_argument("path", type=Path)
    write(**vars(parser.parse_args()))
