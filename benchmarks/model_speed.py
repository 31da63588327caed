"""Time the model on simulated traffic, whose signals are already worked out.

python benchmarks/model_speed.py [TRACES] [--workspace FOLDER]
"""

import argparse

import numpy as np
from measuring import Meter, milliseconds

import agentlab as al
from agentlab import simulate
from agentlab.gnn.serving import served
from agentlab.judge.learned import graphs_for


def main(size: int, folder: str | None) -> None:
    ws, timed = al.Workspace(folder), Meter()
    if not len(ws):
        truth: list[tuple[str, str]] = []
        ws.load(
            truth.append((t.truth.trace_id, t.truth.outcome)) or t.request
            for t in simulate.generate(traces=size, seed=5)
        )
        ws.label(dict(truth))
    ws.remove_model()
    ids = timed("signals", ws.signals).trace_id
    model = timed(f"train on {len(ids):,} traces, reading their steps included", ws.train)
    graphs, _ = timed("graphs, which train() kept", lambda: graphs_for(ws._scope(), model._trained))
    ready, unseen = served(model._trained), np.full(len(graphs), -1)
    timed("predict from ready graphs", lambda: ready.predict(graphs, unseen))
    print(f"  {len(graphs) / timed.last:,.0f} traces a second")
    timed("predict()", model.predict)
    model.explain(ids[0])
    print("explain():", milliseconds(model.explain, ids.sample(30, random_state=0)))
    timed("suspects()", ws.suspects)
    timed('patterns(by="model")', lambda: ws.patterns(by="model"))
    print(timed, model, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", nargs="?", type=int, default=100_000)
    parser.add_argument("--workspace", help="Keep the traces here, to use them again.")
    options = parser.parse_args()
    main(options.traces, options.workspace)
