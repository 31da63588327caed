"""All that is known of one run, for an audit."""

import hashlib
from dataclasses import dataclass
from typing import Any

import msgspec

from agentlab import judge
from agentlab.diagnosis.diagnose import model_status
from agentlab.errors import AgentlabError
from agentlab.features.roles import tool_roles
from agentlab.store.scope import Scope

_DIGESTED = ("step_id", "kind", "name", "status", "error", "input", "output", "reason")


@dataclass(frozen=True)
class Record:
    """One run, and nothing of any other.

    Attributes
    ----------
    trace, label
        Its row of ``traces`` with its signals, and what people said of it.
    steps
        Its steps, each with the tool's ``role`` and its ``findings``.
    instructions
        The system messages that its model calls were sent.
    model
        The standing of the workspace's trained model, if it has one.
    digest
        A SHA-256 of its steps as stored, by which two records of it can be checked to agree.
    """

    trace: dict[str, Any]
    label: dict[str, Any]
    steps: list[dict[str, Any]]
    instructions: list[str]
    model: dict[str, Any] | None
    digest: str


def record_of(scope: Scope) -> Record:
    """Gather the record of a scope's only run."""
    traces = scope.query("from traces join scored using (trace_id)", scored=judge.signals(scope))
    if traces.num_rows != 1:
        raise AgentlabError(
            f"A decision record is of one run, and {traces.num_rows:,} are selected; give the "
            "trace_id of a run that is in the selection and the period."
        )
    steps = scope.query(
        """
        with noted as (
            select step_id, list({'code': code, 'evidence': evidence, 'decisive': decisive}
                order by code, evidence) as findings
            from found group by 1)
        select s.* exclude (prompt, token_stream, attributes),
            if(kind = 'tool', role, null) as role, coalesce(findings, []) as findings
        from steps s left join noted using (step_id) left join roles using (name) order by position
        """,
        found=judge.findings(scope),
        roles=tool_roles(scope).select(["name", "role"]),
    ).to_pylist()
    system = scope.query("select distinct text from messages where role = 'system' order by 1")
    content = msgspec.json.encode([[step[name] for name in _DIGESTED] for step in steps])
    return Record(
        trace=traces.to_pylist()[0],
        label=next(iter(scope.query("from labels").to_pylist()), {}),
        steps=steps,
        instructions=system[0].drop_null().to_pylist(),
        model=model_status(scope),
        digest=hashlib.sha256(content).hexdigest(),
    )
