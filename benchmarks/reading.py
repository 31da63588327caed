"""Time reads from a large workspace, made by storing simulated traces many times under new ids.

python benchmarks/reading.py --steps 5000000
"""

import argparse
import random
import time

import pyarrow as pa
from measuring import Meter, milliseconds

import agentlab as al
from agentlab import loaders, simulate
from agentlab.store.engine import query
from agentlab.store.writing import Loaded, add


def copies(ws, steps):
    requests = (trace.request for trace in simulate.generate(traces=4000))
    batches, made = list(loaders.read(requests, redactor=ws._store.redactor())), 0
    while made < steps:
        for batch in batches:
            ids = query(f"select md5(trace_id || {made}) from spans", spans=batch.spans)[0]
            yield batch._replace(spans=batch.spans.set_column(0, "trace_id", ids.cast(pa.string())))
        made += sum(batch.spans.num_rows for batch in batches)


def main(steps):
    ws = al.Workspace()
    add(ws._store, copies(ws, steps), loaded := Loaded())
    print(f"{loaded.steps:,} steps")
    Meter()("assemble traces", lambda: len(ws))
    ids = random.Random(0).sample(ws.sql("select trace_id from traces").trace_id.tolist(), 50)
    print("one trace:", milliseconds(lambda one: ws.where(f"trace_id = '{one}'").steps(), ids))
    start = time.perf_counter()
    rows = len(ws.between("2026-03-02", "2026-03-04").steps())
    print(
        f"steps() of two days, from every file: {rows / (time.perf_counter() - start):,.0f} rows/s"
    )
    start = time.perf_counter()
    rows = len(ws.where("trace_id in (select trace_id from traces limit 100000)").steps())
    print(f"steps() of one stretch: {rows / (time.perf_counter() - start):,.0f} rows/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5_000_000)
    main(parser.parse_args().steps)
