"""The numbers that each node of a trace's graph carries. None is an outcome, a tag or a version."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from agentlab.features.codes import CODES
from agentlab.features.consensus import Consensus, Indices, Items, consensus, numbered
from agentlab.features.flow import FLAGS, MEASURES

Columns = Iterator[tuple[str, NDArray[Any]]]

PARTS = ("user", "message", "decision", "read", "write", "handoff", "inner", "other")


class Runs(NamedTuple):
    """For each graph: the run that it shows or is an altered copy of, and that run's group."""

    origin: Indices
    group: Indices
    real: NDArray[np.bool_]


class Fields:
    """Works out fields from a table of steps, in which each ``graph`` is together and in order."""

    def __init__(self, steps: pa.Table, runs: Runs) -> None:
        self.steps, self.runs = steps, runs
        self.graph = self._column("graph")
        part = pc.index_in(steps["part"], pa.array(PARTS)).to_numpy()
        self.part = {name: part == number for number, name in enumerate(PARTS)}
        self.call = steps["name"].is_valid().to_numpy()
        tool = steps["name"].combine_chunks().dictionary_encode().indices.fill_null(0).to_numpy()
        #: What a step is: its tool, or else its part.
        self.action = np.where(self.call, tool + len(PARTS), part).astype(np.int64)
        self.words, self.stated, self.returned = (
            Items.of(steps[name]) for name in ("words", "stated", "returned")
        )
        self.sizes = np.bincount(self.graph, minlength=len(runs.origin))
        self.start = (np.cumsum(self.sizes) - self.sizes)[self.graph]

    def of_steps(self) -> Columns:
        """Yield the fields of the step nodes, which begin with a flag for each of PARTS."""
        yield from ((f"is.{name}", flags) for name, flags in self.part.items())
        yield from ((name, self._column(name)) for name in ("final", *FLAGS, *MEASURES))
        for name in ("duration_ms", "input_tokens", "output_tokens"):
            yield name, np.log1p(self._column(name).clip(0))
        yield from self._order()
        yield from self._findings()
        yield from self._against_others()

    def of_runs(self) -> Columns:
        """Yield the fields of the query nodes: how whole runs compare with their peers."""
        for name in ("user", "message", "read", "write", "handoff"):
            count = np.log1p(np.bincount(self.graph, self.part[name], len(self.sizes)))
            yield f"count.{name}", count
            yield f"more.{name}", self._beyond_peers(count)
        done, final = self.call & ~self._column("failed"), self._column("final")
        written, given = done & self.part["write"], self.words.plus(self.stated)
        aspects = {
            "tools": self._each(self.action).where(done),
            "writes": self._each(self.action).where(written),
            "calls": self._each(self._column("call")).where(done),
            "arguments": given.where(written),
            "identifiers": self.stated.where(written),
            "results": self._each(self._column("result")).where(done),
            "returned": self.returned.where(done),
            "answer": self.words.where(final),
            "figures": self.stated.where(final),
            "told": self.stated.where(self.part["message"]),
        }
        for aspect, items in aspects.items():
            runs = self.runs
            found = consensus(items.pooled(self.graph), runs.group, runs.origin, runs.real)
            if aspect == "tools":
                yield "peers", found.trust
            for name in ("unusual", "missed", "agreement"):
                yield f"run_{aspect}.{name}", getattr(found, name)
            yield f"run_{aspect}.beyond", self._beyond_peers(found.missed)

    def _column(self, name: str) -> NDArray[Any]:
        column = self.steps[name]
        return np.asarray(column.fill_null(pa.scalar(0).cast(column.type)))

    def _each(self, values: NDArray[Any]) -> Items:
        return Items(np.arange(len(values)), values.astype(np.uint32))

    def _so_far(self, flags: NDArray[Any]) -> NDArray[Any]:
        """Count the earlier steps of the same graph that have a flag."""
        before = np.cumsum(flags) - flags
        return np.asarray(before - before[self.start])

    def _latest(self, flags: NDArray[Any]) -> Indices:
        """Find the last earlier step of the same graph that has a flag, or -1."""
        rows = np.arange(len(flags))
        latest = np.r_[-1, np.maximum.accumulate(np.where(flags, rows, -1))][:-1]
        return np.where(latest >= self.start, latest, -1)

    def _order(self) -> Columns:
        place = np.arange(len(self.graph)) - self.start
        yield "place", np.log1p(place)
        yield "left", np.log1p(self.sizes[self.graph] - 1 - place)
        written = self.part["write"] & ~self._column("failed")
        yield "writes_before", np.log1p(self._so_far(written))
        yield (
            "unbacked",
            self._column("claims") & (self._latest(written) <= self._latest(self.part["user"])),
        )
        same = numbered(self.graph, self.action, self._column("call"))
        yield (
            "again",
            self.call & (np.unique(same, return_index=True)[1][same] != place + self.start),
        )

    def _findings(self) -> Columns:
        codes = self.steps["codes"]
        rows = pc.list_parent_indices(codes).to_numpy()
        known = pc.index_in(pc.list_flatten(codes), pa.array(CODES)).fill_null(len(CODES))
        for number, code in enumerate([*CODES, "check"]):
            yield f"finding.{code}", np.bincount(rows[known.to_numpy() == number], None, len(codes))

    def _against_others(self) -> Columns:
        group, action, call = self.runs.group[self.graph], self.action, self.call
        acts = call | self.part["message"]
        moves, final = acts | self.part["user"], self._column("final")
        latest = self._latest(moves)
        previous = np.where(latest < 0, PARTS.index("other"), action[latest])
        arguments, result = self._column("call"), self._column("result")
        given, each = self.words.plus(self.stated), self._each
        alike = Consensus._fields
        comparisons = {
            "step": (each(action), acts, [group], ("unusual",)),
            "order": (each(action), moves, [previous], ("unusual",)),
            "peer_order": (each(action), moves, [group, previous], ("trust", "unusual")),
            "terms": (given, acts, [group, action, final], alike),
            "peer_figures": (self.stated, acts, [group, action], alike[1:]),
            "call": (each(arguments), call, [group, action], ("unusual", "agreement")),
            "habit": (given, call, [action], alike[1:]),
            "same_call": (self.returned, call, [action, arguments], alike),
            "same_result": (each(result), call, [action, arguments], ("unusual", "agreement")),
            "other_call": (
                each(arguments),
                call,
                [action, result],
                ("trust", "unusual", "agreement"),
            ),
            "peer_result": (self.returned, call, [group, action], alike[1:]),
            "shape": (self.returned, call, [action], ("unusual", "missed", "agreement")),
        }
        origin, real = self.runs.origin[self.graph], self.runs.real[self.graph]
        for what, (items, applies, columns, wanted) in comparisons.items():
            found = consensus(items, np.where(applies, numbered(*columns), -1), origin, real)
            yield from ((f"{what}.{name}", getattr(found, name)) for name in wanted)
            if what == "terms":  # what peers say next may be what this run should have done
                words = consensus(
                    self.words, np.where(acts, numbered(previous, action), -1), origin, real
                )
                yield "sequel.unusual", words.unusual

    def _beyond_peers(self, values: NDArray[Any]) -> NDArray[Any]:
        """Subtract the mean of the other runs of the same request."""
        origin, group, real = self.runs
        others = np.bincount(group, real)[group] - 1
        total = np.bincount(group, values * real)[group] - values[origin]
        return np.asarray((values - total / np.maximum(others, 1)) * (others > 0))
