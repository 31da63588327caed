"""The do-it-yourself notebook: pandas, sentence-transformers, UMAP and HDBSCAN.

    python benchmarks/baseline.py bank.jsonl out/

It reads OTLP, encodes each distinct request and answer with agentlab's default encoder, groups
them, and writes a page with each group's size, error rate, words and place on a map. It redacts
and stores nothing, and looks for no failure but an error status. The map reuses the grouping's
layout, where many notebooks run UMAP a second time.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import plotly.express as px
from hdbscan import HDBSCAN
from sentence_transformers import SentenceTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from umap import UMAP

ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def spans(path):
    with path.open(encoding="utf-8") as file:
        for line in file:
            for span in json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]:
                values = {one["key"]: one["value"].get("stringValue") for one in span["attributes"]}
                yield {
                    "trace_id": span["traceId"],
                    "error": span["status"].get("code") == 2,
                    "input": values.get("gen_ai.input.messages"),
                    "output": values.get("gen_ai.output.messages"),
                }


def read(path):
    steps = pd.DataFrame(spans(path)).groupby("trace_id")
    runs = steps.agg(query=("input", "first"), answer=("output", "last"), error=("error", "any"))
    for column in ("query", "answer"):
        runs[column] = [json.loads(text)[-1]["parts"][0]["content"] for text in runs[column]]
    return runs


def encode(model, texts):
    rows, distinct = pd.factorize(texts)
    return model.encode(list(distinct), batch_size=64, normalize_embeddings=True)[rows]


def group(vectors):
    umap = UMAP(15, n_components=5, min_dist=0, metric="cosine", compatibility_layout=True)
    layout = umap.fit_transform(vectors)
    # BERTopic's default of 10 would give thousands of groups at this size.
    return layout, HDBSCAN(max(10, len(vectors) // 1000)).fit_predict(layout)


def page(runs, layout):
    table = runs.groupby("group").agg(
        runs=("error", "size"), error_rate=("error", "mean"), text=("query", " ".join)
    )
    words = TfidfVectorizer(stop_words="english")
    weights = words.fit_transform(table.pop("text")).toarray()
    table["words"] = [", ".join(words.get_feature_names_out()[w.argsort()[-4:]]) for w in weights]
    chart = px.scatter(x=layout[:, 0], y=layout[:, 1], color=runs.group, render_mode="webgl")
    return table.sort_values("error_rate", ascending=False).to_html() + chart.to_html()


def main(path, folder):
    def done(stage):
        nonlocal clock
        print(f"{stage:20}{time.perf_counter() - clock:7.1f} s", flush=True)
        clock = time.perf_counter()

    clock = time.perf_counter()
    folder.mkdir(parents=True, exist_ok=True)
    runs = read(path)
    done("read")
    model = SentenceTransformer(ENCODER)
    requests, answers = encode(model, runs["query"]), encode(model, runs["answer"])
    done("encode")
    layout, runs["group"] = group(np.hstack([requests, answers]))
    done("UMAP and HDBSCAN")
    (folder / "notebook.html").write_text(page(runs, layout), encoding="utf-8")
    runs.group.to_csv(folder / "groups.csv")
    np.save(folder / "requests.npy", requests)
    done("report")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
