"""The public runs as workspaces, with each run's label and half, for the signal benchmarks."""

import gzip
import hashlib
import json
import os
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import agentlab as al

HALVES = ("development", "held out")


def data_file(name: str) -> Path:
    path = Path(os.environ.get("AGENTLAB_DATA", ""), "data", name)
    return path if path.exists() else sys.exit("Set AGENTLAB_DATA to the folder of public data.")


def half(task: object) -> str:
    return HALVES[int(hashlib.sha256(str(task).encode()).hexdigest(), 16) % 2]


def public_runs(name: str) -> list[tuple[Any, bool, Any]]:
    """Return each run's task, whether it failed, and its messages."""
    if name == "AgentDojo":
        with gzip.open(data_file("agentdojo.jsonl.gz")) as lines:
            runs = map(json.loads, lines)
            return [(run["task"], run["outcome"] == "failure", run["messages"]) for run in runs]
    runs = json.loads(data_file(f"{name.replace(' ', '-')}.json").read_text())
    return [(run["task_id"], run["reward"] < 1, run["traj"]) for run in runs]


def agent_runs() -> Iterator[tuple[str, al.Workspace, pd.DataFrame]]:
    """Yield each set's name, a workspace that holds no outcome or tag, and the truth apart."""
    for name in ("tau airline", "tau retail"):
        yield name, *_loaded(public_runs(name))
    dojo = public_runs("AgentDojo")
    yield "AgentDojo", *_loaded(dojo)
    random.Random(0).shuffle(dojo)
    turn = pd.DataFrame({"task": [task for task, *_ in dojo]}).groupby("task").cumcount()
    for name, size, draws in (("three peers", 4, 7), ("no peers", 1, 8)):
        for draw in range(draws):
            chosen = [run for run, nth in zip(dojo, turn, strict=True) if nth // size == draw]
            yield f"AgentDojo, {name}", *_loaded(chosen)


def _loaded(runs: list[tuple[Any, bool, Any]]) -> tuple[al.Workspace, pd.DataFrame]:
    truth = pd.DataFrame(
        {"trace_id": f"r{n:04}", "task": task, "failed": failed, "half": half(task)}
        for n, (task, failed, _) in enumerate(runs)
    )
    records = [{"id": f"r{n:04}", "messages": run[2]} for n, run in enumerate(runs)]
    return al.load(records), truth


def answers(kind: str) -> pd.DataFrame:
    """Return RAGTruth's answers as runs: a request, a search that returns the source, a reply."""
    rows = []
    for line in data_file(f"ragtruth-{kind}.jsonl").read_text().splitlines():
        item = json.loads(line)
        given = item["source"]
        request, source = given.values() if kind == "qa" else ("Summarise the article.", given)
        call = {"id": "c", "type": "function", "function": {"name": "search", "arguments": "{}"}}
        for response in item["responses"]:
            messages = [
                {"role": "user", "content": request},
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "c", "content": source},
                {"role": "assistant", "content": response["response"]},
            ]
            name, task = f"r{len(rows):04}", item["source_id"]
            rows.append(
                {
                    "trace_id": name,
                    "task": task,
                    "half": half(task),
                    "failed": bool(response["labels"]),
                }
                | {"source": f"{request} {source}", "answer": response["response"]}
                | {"record": {"id": name, "messages": messages}}
            )
    return pd.DataFrame(rows)
