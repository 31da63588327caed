"""How good and how stable patterns are, on public and on simulated data.

AGENTLAB_DATA=... python benchmarks/patterns.py [topics chinese airline stability incidents]
"""

import os
import sys
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score, roc_auc_score
from sklearn.model_selection import GroupKFold

import agentlab as al
from agentlab import simulate

DATA = Path(os.environ.get("AGENTLAB_DATA", "."), "data")


def labels(patterns):
    """Unassigned traces count as one group."""
    return patterns.assignments.set_index("trace_id").pattern_id.fillna(0).astype(int)


def scores(name, truth, found):
    nmi, ari = normalized_mutual_info_score(truth, found), adjusted_rand_score(truth, found)
    groups, loose = len(set(found) - {0}), np.mean(found == 0)
    print(f"{name}: NMI {nmi:.3f}, ARI {ari:.3f}, {groups} groups, {loose:.1%} unassigned")


def load_texts(texts):
    return al.load(pd.DataFrame({"id": [f"t{i}" for i in texts.index], "query": texts}))


def topics(file="banking77-test.csv"):
    from sklearn.cluster import HDBSCAN
    from umap import UMAP

    from agentlab.features.vectors import request_vectors

    table = pd.read_csv(DATA / file)
    ws = load_texts(table.text)
    found = labels(ws.patterns(by="topic"))
    scores("Banking77, agentlab", table.category, found)
    scope = ws._scope()
    vectors = request_vectors(scope, scope.traces()["trace_id"])
    reduce = UMAP(
        15,
        n_components=5,
        min_dist=0,
        metric="cosine",
        random_state=0,
        n_jobs=1,
        compatibility_layout=True,
    )
    reduced = reduce.fit_transform(vectors.distinct[vectors.rows])
    scores(
        "Banking77, UMAP + HDBSCAN", table.category, HDBSCAN(10, copy=True).fit_predict(reduced) + 1
    )
    others = [
        adjusted_rand_score(found, labels(ws.patterns(by="topic", seed=s))) for s in (1, 2, 3)
    ]
    print(f"Banking77, other seeds: ARI {min(others):.3f} to {max(others):.3f}")
    rng = np.random.default_rng(0)
    for count in (3, 10, 30):
        some = table[table.category.isin(rng.choice(table.category.unique(), count, replace=False))]
        selection = ws.where(f"trace_id in {tuple(f't{i}' for i in some.index)}")
        scores(f"{count} of its intents", some.category, labels(selection.patterns(by="topic")))


def chinese():
    table = pd.read_csv(DATA / "crosswoz-first-turns.csv")
    broad = load_texts(table.iloc[:, 0]).patterns(by="topic").broad
    purity = pd.crosstab(labels(broad).to_numpy(), table.iloc[:, 1]).max(axis=1).sum() / len(table)
    print(
        f"CrossWOZ: purity {purity:.3f} in {len(broad)} broad patterns:",
        *broad.table.name,
        sep="\n  ",
    )


def held_out_auroc(groups, failed, tasks):
    """Score each run by its group's failure rate on other tasks, over 20 splits into five folds."""
    pooled, by_fold = [], []
    for seed in range(20):
        risk = np.zeros(len(failed))
        for train, test in GroupKFold(5, shuffle=True, random_state=seed).split(risk, groups=tasks):
            seen = failed.iloc[train].groupby(groups.iloc[train]).agg(["sum", "count"])
            rates = (seen["sum"] + failed.iloc[train].mean()) / (seen["count"] + 1)
            risk[test] = groups.iloc[test].map(rates).fillna(failed.iloc[train].mean())
            by_fold.append(roc_auc_score(failed.iloc[test], risk[test]))
        pooled.append(roc_auc_score(failed, risk))
    return f"{np.mean(by_fold):.3f} as the mean of folds, {np.mean(pooled):.3f} pooled"


def airline():
    ws = al.load(DATA / "tau-airline.json")
    runs = ws.traces().set_index("trace_id")
    failed, tasks = runs.outcome == "failure", runs.tags.map(lambda tags: tags["task_id"])
    acting = set(ws.tools().query("role != 'read'").name)
    writes = runs.path.map(lambda path: " ".join(sorted(acting & set(path.split(" > ")))))
    print(
        "tau-airline, broad patterns: AUROC",
        held_out_auroc(labels(ws.patterns().broad), failed, tasks),
    )
    print(
        "tau-airline, set of write and hand-off tools: AUROC", held_out_auroc(writes, failed, tasks)
    )
    other = adjusted_rand_score(labels(ws.patterns()), labels(ws.patterns(seed=1)))
    print(f"tau-airline, another seed: ARI {other:.3f}")


def stability():
    import gzip
    import json

    texts = pd.read_csv(DATA / "banking77-test.csv").text
    with gzip.open(DATA / "agentdojo.jsonl.gz") as file:
        dojo = [json.loads(line) for line in file]
    sets = {
        "Banking77": ([{"id": f"t{i}", "query": text} for i, text in texts.items()], "topic"),
        "AgentDojo": (dojo, "behaviour"),
        "simulated": ([trace.request for trace in simulate.generate(seed=7)], "behaviour"),
    }
    for name, (records, by) in sets.items():
        order = np.random.default_rng(0).permutation(len(records))
        first, more = np.split(order, [round(len(order) / 1.1)])
        ws = al.load(records[i] for i in first)
        before = labels(ws.patterns(by))
        seeds = adjusted_rand_score(before, labels(ws.patterns(by, seed=1)))
        ws.load(records[i] for i in more)
        kept = [
            np.mean(labels(ws.patterns(by, refit=r))[before.index] == before) for r in (None, True)
        ]
        print(
            f"{name}: seeds ARI {seeds:.3f}; after 10% more, {kept[0]:.1%} keep their id "
            f"({kept[1]:.1%} with refit=True)"
        )


def incidents(seed=7):
    traces = list(simulate.generate(seed=seed))
    truth = pd.DataFrame(msgspec.structs.asdict(trace.truth) for trace in traces).set_index(
        "trace_id"
    )
    patterns = al.load(trace.request for trace in traces).patterns()
    found, changes = labels(patterns), patterns.changes().set_index("pattern_id")
    print(f"Simulated: {len(patterns)} patterns")
    for number in (1, 2, 3, 4, 5, 7, 9):
        hit = truth.incident[found.index] == number
        f1 = 2 * found[hit].value_counts() / (found.value_counts() + hit.sum())
        best = changes.loc[f1.idxmax()]
        print(f"  incident {number}: F1 {f1.max():.2f}, {best.change}, {best['name']!r}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("topics", "chinese", "airline", "stability", "incidents"):
        globals()[part]()
