"""What is true of each run: its findings, tools, fields and pattern, all by number."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab import judge
from agentlab.diagnosis.causes.dimensions import (
    FIELDS,
    dimensions_of,
    encoded,
    listed,
    names_requests,
)
from agentlab.diagnosis.causes.runs import Codes, Mask
from agentlab.features.roles import tool_roles
from agentlab.patterns.model import Fit
from agentlab.store.scope import Scope

#: The columns of ``traces`` that :func:`facts_of` reads.
DESCRIBED = ("trace_id", "path", "tags", *FIELDS)


class Facts(NamedTuple):
    """Numbered facts: what each is ``about``, and which ``fact`` holds in which ``row`` of runs."""

    about: pa.Table
    row: Codes
    fact: Codes

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray | pa.Array) -> Self:
        """Make a fact of each value in a column."""
        values, codes = encoded(column)
        row = np.flatnonzero(codes < len(values)).astype(np.int32)
        return cls(pa.table({name: values}), row, codes[row])

    @classmethod
    def joined(cls, *parts: "Facts") -> Self:
        """Put facts of the same runs together, in the order of what they are about."""
        about = pa.concat_tables(part.about for part in parts)
        order = pc.sort_indices(about, [(name, "ascending") for name in about.column_names])
        ends = np.cumsum([len(part.about) for part in parts])
        places = np.split(np.argsort(order.to_numpy()).astype(np.int32), ends)
        fact = np.concatenate([new[part.fact] for part, new in zip(parts, places, strict=False)])
        return cls(about.take(order), np.concatenate([p.row for p in parts], dtype=np.int32), fact)

    def among(self, runs: Mask) -> Self:
        """Keep some runs, and number them anew."""
        if runs.all():
            return self
        kept, rows = runs[self.row], np.cumsum(runs, dtype=np.int32) - 1
        return self._replace(row=rows[self.row[kept]], fact=self.fact[kept])

    def only(self, facts: Any) -> Self:
        """Keep the facts that a mask marks. They keep their numbers."""
        kept = np.asarray(facts, bool)[self.fact]
        return self._replace(row=self.row[kept], fact=self.fact[kept])

    def of_kind(self, *kinds: str) -> Self:
        """Keep the facts of some kinds."""
        return self.only(pc.is_in(self.about["kind"], pa.array(kinds)))

    def sums(self, values: Any = None) -> Any:
        """Count the runs of each fact, or add up a value of each."""
        return np.bincount(self.fact, None if values is None else values[self.row], len(self.about))


def facts_of(scope: Scope, runs: pa.Table, labels: bool = False) -> Facts:
    """Say what is true of a scope's runs, given their DESCRIBED columns and ``peer_group``.

    Each fact has a ``kind``, a ``subject`` and a ``value``. The kinds are ``finding`` (a code),
    ``action`` and ``tool`` (a tool that writes, or another), ``repeat`` (a writing tool called more
    than once) and ``dimension`` (a field and its value; with ``labels``, also a tag like a rating).
    """
    parts = [finding_facts(judge.findings(scope), runs), *_tool_facts(scope, runs)]
    request = encoded(runs["peer_group"])[1]
    for one in dimensions_of(runs, labels):
        if not names_requests(one, request):
            row = np.flatnonzero(one.codes < len(one.values))
            names = [one.name] * len(one.values)
            parts.append(named("dimension", names, row, one.codes[row], one.values))
    return Facts.joined(*parts)


def finding_facts(found: pa.Table, runs: pa.Table) -> Facts:
    """Make a fact of each code among some findings."""
    rows = pc.index_in(found["trace_id"], runs["trace_id"])
    codes, code = encoded(found["code"].filter(rows.is_valid()))
    pairs = pd.unique(rows.drop_null().to_numpy().astype(np.int64) * len(codes) + code)
    return named("finding", codes, *np.divmod(pairs, max(1, len(codes))))


def pattern_facts(fit: Fit, runs: pa.Table) -> Facts:
    """Make a fact of kind ``pattern`` of each broad one: its name, and its id."""
    members, patterns = fit.assignments("broad"), fit.named("broad")
    own = members["pattern_id"].take(pc.index_in(runs["trace_id"], members["trace_id"]))
    place = pc.index_in(own, patterns["pattern_id"])
    row, fact = np.flatnonzero(place.is_valid()), place.drop_null().to_numpy()
    return named("pattern", patterns["name"], row, fact, patterns["pattern_id"])


def named(kind: str, subjects: Any, row: Any, fact: Any, values: Any = None) -> Facts:
    """Make facts of one kind."""
    count = len(subjects)
    columns = [[kind] * count, subjects, [""] * count if values is None else values]
    about = pa.table(columns, names=["kind", "subject", "value"])
    return Facts(about.cast(pa.schema((n, pa.string()) for n in about.column_names)), row, fact)


def _tool_facts(scope: Scope, runs: pa.Table) -> list[Facts]:
    (tools, route, times), roles = listed(runs["path"]), tool_roles(scope)
    role = roles["role"].take(pc.index_in(tools, roles["name"].cast(tools.type)))
    writes = np.asarray(pc.equal(role, "write").fill_null(False))
    others = np.asarray(role.is_valid()) & ~writes
    kinds = (("action", writes, 0), ("repeat", writes, 1), ("tool", others, 0))
    return [
        named(kind, tools.filter(own), *(times[:, np.flatnonzero(own)] > above)[route].nonzero())
        for kind, own, above in kinds
    ]
