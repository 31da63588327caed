"""Measure risk, grounding and the rule verdicts, with one set of defaults.

    AGENTLAB_DATA=... python benchmarks/signals.py [risk] [grounding] [incidents]

The defaults were chosen on the development half of the tasks. Intervals are 95%, and resample or
count tasks, not runs.
"""

import argparse
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from signals_data import HALVES, agent_runs, answers
from sklearn.metrics import roc_auc_score

import agentlab as al
from agentlab import simulate
from agentlab.judge.rates import interval

#: The finding that each planted incident should give.
INCIDENTS = {
    1: "logic.invented_answer",
    2: "logic.hidden_failure",
    3: "logic.other_user",
    4: "logic.asked_again",
    5: "tool.placeholder_argument",
}


def auroc(runs: pd.DataFrame, score: str) -> str:
    tasks, names = pd.factorize(runs["task"])
    draws = np.random.default_rng(0).multinomial(len(names), [1 / len(names)] * len(names), 300)
    scores = [roc_auc_score(runs["failed"], runs[score], sample_weight=d[tasks]) for d in draws]
    low, high = np.nanquantile(scores, [0.025, 0.975])
    return f"{roc_auc_score(runs['failed'], runs[score]):.3f} ({low:.2f}-{high:.2f})"


def share(hits: pd.Series, tasks: pd.Series) -> str:
    _, low, high = interval(hits, group=pd.factorize(tasks)[0])
    return f"{hits.sum()}/{len(hits)}" + f" = {hits.mean():.2f} ({low:.2f}-{high:.2f})" * len(
        hits[:1]
    )


def halves(runs: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    yield from ((name, runs[runs["half"] == name]) for name in HALVES)
    yield "all", runs


def risk() -> None:
    sql = "select s.*, steps, errors > 0 as erred from signals s join traces using (trace_id)"
    measured = pd.concat(ws.sql(sql).merge(truth).assign(data=n) for n, ws, truth in agent_runs())
    ranking, verdicts = [], []
    for name, data in measured.groupby("data"):
        for part, runs in halves(data):
            row = {"data": name, "half": part}
            plain = {
                c: round(roc_auc_score(runs["failed"], runs[c]), 2) for c in ("steps", "erred")
            }
            ranking.append(row | {"runs": len(runs), "risk": auroc(runs, "risk")} | plain)
            bad, good = (runs[runs["rule_verdict"] == v] for v in ("failure", "success"))
            verdicts.append(
                row
                | {"failure precision": share(bad["failed"], bad["task"])}
                | {"of failures": round(bad["failed"].sum() / runs["failed"].sum(), 2)}
                | {"success precision": share(~good["failed"], good["task"])}
                | {"unknown": round((runs["rule_verdict"] == "unknown").mean(), 2)}
                | {"failed": round(runs["failed"].mean(), 2)}
            )
    show(ranking)
    show(verdicts)


def grounding() -> None:
    rows = []
    for kind in ("qa", "summary"):
        data = answers(kind)
        data = data.merge(al.load(list(data["record"])).signals()[["trace_id", "grounding"]])
        data["doubt"] = 1 - data["grounding"]
        words = data[["answer", "source"]].map(lambda text: set(re.findall(r"\w+", text.lower())))
        data["absent"] = [len(answer - source) for answer, source in words.to_numpy()]
        for part, runs in halves(data):
            scores = {"grounding": auroc(runs, "doubt"), "absent words": auroc(runs, "absent")}
            rows.append({"data": f"RAGTruth {kind}", "half": part, "answers": len(runs)} | scores)
    show(rows)


def incidents(seed: int = 11) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = simulate.write(Path(folder, "shop.jsonl"), seed=seed)
        ws, truth = al.load(paths.traces), pd.read_csv(paths.truth)
    found, first = ws.findings(), ws.suspects().groupby("trace_id")["step_id"].agg(list)
    runs, rows = truth.merge(ws.signals()), []
    for number, code in INCIDENTS.items():
        flagged = runs["trace_id"].isin(found.loc[found["code"] == code, "trace_id"])
        planted = runs["incident"] == number
        ranked = list(
            zip(runs["faulty_step"][planted], first[runs["trace_id"][planted]], strict=True)
        )
        rows.append(
            {"simulated incident": number, "code": code}
            | {"precision": share(planted[flagged], runs["conversation_id"][flagged])}
            | {"recall": share(flagged[planted], runs["conversation_id"][planted])}
            | {"step first": round(np.mean([step == steps[0] for step, steps in ranked]), 2)}
            | {"in three": round(np.mean([step in steps[:3] for step, steps in ranked]), 2)}
        )
    show(rows)
    print(pd.crosstab(runs["outcome"], runs["rule_verdict"]), end="\n\n")


def show(rows: list[dict[str, object]]) -> None:
    print(pd.DataFrame(rows).to_string(index=False), end="\n\n", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (risk, grounding, incidents)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    for chosen in parser.parse_args().parts or parts:
        parts[chosen]()
