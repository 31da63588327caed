"""Time the fit of patterns from ready vectors and profiles, at any size.

    python benchmarks/patterns_speed.py --traces 1000000

Simulated traces are repeated, each copy with its own noise on the request's vector, so that all
are distinct. Reading them from a workspace is not timed; scale.py covers that.
"""

import argparse
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from measuring import Meter

import agentlab as al
from agentlab import simulate
from agentlab.features.encoder import Packed, to_column
from agentlab.features.vectors import TextVectors, request_vectors
from agentlab.patterns import space
from agentlab.patterns.fitting import fit_patterns
from agentlab.patterns.profiles import profile
from agentlab.patterns.recipe import Recipe


def main(size):
    scope = al.load(trace.request for trace in simulate.generate(traces=2000))._scope()
    few = profile(scope)
    texts = request_vectors(scope, few.traces["trace_id"])
    rng = np.random.default_rng(0)
    rows = np.sort(rng.integers(len(few.behaviour), size=size))
    traces = few.traces.take(rows).set_column(1, "first_seq", pa.arange(0, size))
    many = replace(few, traces=traces, behaviour=few.behaviour[rows])
    blocks = map(texts.distinct.__getitem__, np.array_split(texts.rows[rows], 100))
    noisy = (block + 0.01 * rng.standard_normal(block.shape, np.float32) for block in blocks)
    vectors = Packed(pa.chunked_array([pa.concat_arrays(list(map(to_column, noisy)))]))
    with (
        patch.object(space, "profile", return_value=many),
        patch.object(space, "request_vectors", return_value=TextVectors(np.arange(size), vectors)),
    ):
        for by in ("behaviour", "topic"):
            fit = Meter()(f"{size:,} traces by {by}", lambda by=by: fit_patterns(scope, Recipe(by)))
            print(f"  {fit.named('fine').num_rows} patterns")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    main(parser.parse_args().traces)
