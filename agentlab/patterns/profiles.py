"""What each trace was asked and what it did: all that patterns are made from."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from agentlab import judge
from agentlab.features.roles import tool_roles
from agentlab.store.assembly import PATH_SEPARATOR
from agentlab.store.engine import literal, query
from agentlab.store.scope import Scope


@dataclass(frozen=True)
class Profiles:
    """Traces, and the distinct behaviours among them, in an order that their content decides.

    ``behaviours`` has ``path`` (tools in order, repeats folded), ``actions`` (the set of tools that
    write or hand off) and ``problems`` (the set of findings that decide a verdict).
    """

    traces: pa.Table  # trace_id, request
    behaviour: NDArray[np.int64]
    behaviours: pa.Table
    roles: dict[str, str]


def profile(scope: Scope) -> Profiles:
    """Describe the traces of a scope."""
    roles = tool_roles(scope)
    traces = scope.query(
        """
        with problems as (
            select trace_id, list_sort(list(distinct code)) as problems
            from findings where decisive group by 1)
        select trace_id, request, path, coalesce(problems, []) as problems
        from traces left join problems using (trace_id)
        order by path, problems, request, trace_id
        """,
        findings=judge.findings(scope),
    )
    numbered = "dense_rank() over (order by path, problems) - 1 as behaviour"
    behaviour = query(f"select {numbered} from traces order by 1", traces=traces)["behaviour"]
    behaviours = query(
        f"""
        with calls as (
            select *, if(path = '', [], string_split(path, {literal(PATH_SEPARATOR)})) as calls
            from (select distinct path, problems from traces)
        ), acting as (select coalesce(list(name), []) as names from roles where role != 'read')
        select list_filter(calls, lambda name, i: name is distinct from calls[i + 1]) as path,
            list_sort(list_intersect(calls, names)) as actions, problems
        from calls, acting order by calls.path, problems
        """,
        traces=traces,
        roles=roles,
    )
    return Profiles(
        traces.select(["trace_id", "request"]),
        behaviour.to_numpy(),
        behaviours,
        dict(zip(roles["name"].to_pylist(), roles["role"].to_pylist(), strict=True)),
    )
