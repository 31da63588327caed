"""What each trace was asked and what it did: all that patterns are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab import judge
from agentlab.features.roles import tool_roles
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.engine import query
from agentlab.store.scope import Scope


class Behaviour(NamedTuple):
    """What a run did, apart from its words."""

    path: tuple[str, ...]  # its tools in order, with repeats folded
    actions: tuple[str, ...]  # those that write or hand off
    problems: tuple[str, ...]  # the findings that decide its verdict

    @classmethod
    def of(cls, tools: Sequence[str], problems: Sequence[str], roles: Mapping[str, str]) -> Self:
        """Describe a run. A tool of unknown role counts as an action."""
        actions = sorted({tool for tool in tools if roles.get(tool) != "read"})
        return cls(tuple(tool for tool, _ in groupby(tools)), tuple(actions), tuple(problems))


@dataclass(frozen=True)
class Profiles:
    """Traces, and the distinct behaviours among them, in an order that their content decides."""

    traces: pa.Table  # trace_id, first_seq, request
    behaviour: NDArray[np.int64]
    behaviours: list[Behaviour]
    roles: dict[str, str]


def profile(scope: Scope) -> Profiles:
    """Describe the traces of a scope."""
    roles = tool_roles(scope)
    traces = scope.query(
        """
        with problems as (
            select trace_id, list_sort(list(distinct code)) as problems
            from findings where decisive group by 1)
        select trace_id, first_seq, request, path, coalesce(problems, []) as problems
        from located left join problems using (trace_id)
        order by path, problems, request, trace_id
        """,
        findings=judge.findings(scope),
    )
    distinct = query(
        "select path, problems, count(*) as runs from traces group by all order by path, problems",
        traces=traces,
    )
    role = dict(zip(roles["name"].to_pylist(), roles["role"].to_pylist(), strict=True))
    behaviours = [
        Behaviour.of(path.split(PATH_SEPARATOR) if path else [], problems, role)
        for path, problems in zip(distinct[0].to_pylist(), distinct[1].to_pylist(), strict=True)
    ]
    return Profiles(
        traces.select(["trace_id", "first_seq", "request"]),
        np.repeat(np.arange(len(behaviours)), distinct["runs"].to_numpy()),
        behaviours,
        role,
    )
