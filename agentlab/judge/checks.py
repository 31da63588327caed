"""Adding and running the user's own checks."""

import hashlib
import importlib.util
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import duckdb
import msgspec
import pyarrow as pa

from agentlab.errors import AgentlabError
from agentlab.features.codes import CHECK_PREFIX
from agentlab.features.reading import inputs, read_runs
from agentlab.features.rules.tools import validator, violation
from agentlab.features.run import Finding, Run, Step, parse
from agentlab.features.stage import FOUND, found_row, rule_settings
from agentlab.features.terms import quote
from agentlab.judge.saving import read_table, remove_unused, save_function, save_table
from agentlab.settings import Check
from agentlab.store.cache import Tables
from agentlab.store.engine import cause_of, literal, names_in, to_table
from agentlab.store.filters import Filter
from agentlab.store.folder import Store
from agentlab.store.frames import to_frame
from agentlab.store.scope import Scope

#: Findings are compared with outcomes, so they must not be made from them.
_FORBIDDEN = {"outcome", "labels", "signals", "findings", "suspects", "patterns"}

_AT_END = """
    select trace_id, evidence, null::varchar as name,
        arg_max(step_id, place) as step_id, arg_max(position, place) as position
    from (select *, (kind = 'llm' and not in_tool, position) as place from steps)
    join flagged using (trace_id) group by all
"""
_LACKING = """
    select trace_id, answer, {wanted} as wanted from traces anti join (
        from steps where kind = 'llm' and not in_tool and regexp_matches(output, {wanted}, 'i')
    ) using (trace_id)
    where not regexp_matches(answer, {wanted}, 'i')
"""


def add_check(
    scope: Scope, name: str, fields: Mapping[str, Any], function: Any, tables: Mapping[str, Any]
) -> None:
    """Save a check in the settings, once it has run."""
    if not re.fullmatch(r"\w+", str(name)):
        raise AgentlabError(f"name cannot be {name!r}; use only letters, digits and underscores.")
    store = scope.snapshot.store
    with store.writing():
        try:
            if function is not None and not isinstance(function, str):
                function = save_function(store, function)
            places = {table: save_table(store, data) for table, data in tables.items()}
            check = msgspec.convert({**fields, "function": function or "", "tables": places}, Check)
            run_check(scope, name, check)
            store.configure({"checks": store.settings().checks | {name: check}})
        except msgspec.ValidationError as error:
            raise AgentlabError(f"The check {name!r} is not valid: {error}.") from None
        finally:
            remove_unused(store)


def remove_check(store: Store, name: str) -> None:
    """Delete a check from the settings."""
    with store.writing():
        checks = dict(store.settings().checks)
        if checks.pop(name, None) is None:
            known = ", ".join(checks) or "none"
            raise AgentlabError(f"There is no check {name!r}; this workspace has {known}.")
        store.configure({"checks": checks})
        remove_unused(store)


def checks_key(scope: Scope) -> list[object]:
    """Identify the code and the tables that the checks use now."""
    checks = scope.snapshot.settings.checks
    return [[name, _key(scope, name, check)] for name, check in checks.items()]


def run_checks(scope: Scope) -> list[pa.Table]:
    """Return each check's findings in the whole workspace, as rows of FOUND."""
    checks = scope.snapshot.settings.checks
    return [run_check(scope, name, check) for name, check in checks.items()]


def run_check(scope: Scope, name: str, check: Check) -> pa.Table:
    """Run one check over a whole workspace."""
    scope = Scope(scope.snapshot)  # without the views, which are made from what checks find
    key = _key(scope, name, check)
    try:
        result = scope.snapshot.cached(f"found by {name}", key, lambda: _run(scope, name, check))
    except (duckdb.ProgrammingError, duckdb.DataError, ValueError, AgentlabError) as error:
        raise _broken(name, cause_of(error)) from error
    return result["found"]


def _run(scope: Scope, name: str, check: Check) -> Tables:
    tables = {key: read_table(scope.snapshot.store, place) for key, place in check.tables.items()}
    chosen = scope.query(f"select trace_id from traces where {_sql(check.where)}", **tables)
    if check.function:
        return _by_function(scope, name, check, chosen, tables)
    found = _by_rule(scope.among(chosen) if check.where else scope, check, tables)
    found = found.append_column("code", pa.repeat(CHECK_PREFIX + name, len(found)))
    found = found.append_column("firm", pa.repeat(True, len(found)))
    return {"found": found.select(FOUND.names).cast(FOUND)}


def _broken(name: str, cause: object) -> AgentlabError:
    return AgentlabError(f"The check {name!r} cannot run ({cause}); correct it or remove it.")


def _sql(condition: str) -> str:
    Filter().where(condition or "true")  # refuses anything but one expression
    if used := _FORBIDDEN.intersection(names_in(condition)):
        raise AgentlabError(f"a check sees only what a run did, and not {min(used)}")
    return f"({condition or 'true'}\n)"


def _by_rule(scope: Scope, check: Check, tables: Tables) -> pa.Table:
    if check.arguments:
        return _by_arguments(scope, check)
    if check.steps:
        # A condition on JSON arguments is also tried on steps whose input is plain text.
        condition = (
            _sql(check.steps) if "select" in names_in(check.steps) else f"try{_sql(check.steps)}"
        )
        sql = f"""
            select trace_id, step_id, position,
                if(kind in ('tool', 'retrieval'), name, null) as name,
                {literal(f"Meets {check.steps}")}
                    || coalesce(': “' || left(if(kind = 'llm', output, input), 200) || '”', '')
                    as evidence
            from steps where {condition}"""
        return scope.query(sql, **tables)
    flagged = f"select trace_id, {literal(f'Meets {check.where}')} as evidence from traces"
    if check.requires:
        # One query for each pattern, as one that is not a constant is compiled for every row.
        lacking = (_LACKING.format(wanted=literal(wanted)) for wanted in check.requires)
        flagged = f"""
            select trace_id, 'No reply matches ' || string_agg(wanted, ' or ' order by wanted)
                || '; the last is “' || left(any_value(answer), 200) || '”' as evidence
            from ({" union all ".join(lacking)}) group by 1"""
    return scope.query(_AT_END, flagged=scope.query(flagged))


def _by_arguments(scope: Scope, check: Check) -> pa.Table:
    schema = {"type": "object", "properties": check.arguments, "required": list(check.arguments)}
    compiled = validator(schema)
    calls = scope.query(
        "select trace_id, step_id, position, name, input from steps "
        f"where kind = 'tool' and name = {literal(check.tool)} and input is not null"
    )
    faults = (violation(compiled, parse(text)) for text in calls["input"].to_pylist())
    evidence = pa.array([fault and f"{check.tool}: {fault}" for fault in faults], pa.string())
    return calls.append_column("evidence", evidence).filter(evidence.is_valid())


def _by_function(scope: Scope, name: str, check: Check, chosen: pa.Table, tables: Tables) -> Tables:
    def compute(scopes: Iterable[Scope]) -> Iterator[Tables]:
        function = _load(scope, check.function)
        frames = {key: to_frame(table) for key, table in tables.items()}
        for part in scopes:
            runs = read_runs(*inputs(part.among(part.restrict(chosen)) if check.where else part))
            rows = [found_row(run, f) for run in runs for f in _call(name, function, run, frames)]
            yield {"found": to_table(rows, FOUND)}

    key = [_key(scope, name, check)]
    if "select" in names_in(check.where):  # which runs it picks may depend on the others
        key.append(scope.snapshot.versions["spans"].last_seq)
    return scope.per_trace(f"check {name}", key, compute)


def _call(
    name: str, function: Callable[..., Any], run: Run, frames: Mapping[str, Any]
) -> list[Finding]:
    try:
        result = function(run, **frames)
        problems = list(result) if isinstance(result, Iterator | list) else [result]
        return [_finding(name, run, problem) for problem in problems if problem]
    except Exception as error:
        raise AgentlabError(f"on trace {run.trace_id} it raised {error!r}") from error


def _finding(name: str, run: Run, problem: Any) -> Finding:
    step = run.final or run.last
    if isinstance(problem, tuple):
        step, problem = problem
    elif isinstance(problem, Step):
        step, problem = problem, True
    shown = quote(step.output if step.kind == "llm" else step.input)
    evidence = problem if isinstance(problem, str) else f"Flagged at {shown}"
    return Finding(step, CHECK_PREFIX + name, evidence, True)


def _key(scope: Scope, name: str, check: Check) -> object:
    try:
        files = [(scope.snapshot.store.path / place).stat() for place in check.tables.values()]
        source = _file(scope, check.function).read_bytes() if check.function else b""
    except (OSError, ImportError, ValueError) as error:
        raise _broken(name, error) from error
    settings, stamps = scope.snapshot.settings, [(f.st_size, f.st_mtime_ns) for f in files]
    # A condition may read costs, and a function sees the run as the rules do.
    given = settings.prices, rule_settings(settings)
    return [check, hashlib.sha256(source).hexdigest(), stamps, given]


def _file(scope: Scope, function: str) -> Path:
    """Find the source of "module:function" or "file.py:function"."""
    place = function.rpartition(":")[0]
    if place.endswith(".py"):
        return scope.snapshot.store.path / place
    spec = importlib.util.find_spec(place) if place else None
    if spec is None or spec.origin is None:
        raise ImportError(
            f'{function!r} is not an importable "module:function"; SQL goes in where='
        )
    return Path(spec.origin)


def _load(scope: Scope, function: str) -> Callable[..., Any]:
    """Run the file as it is now. An import would give the version that this kernel first saw."""
    place, _, name = function.rpartition(":")
    file, module = _file(scope, function), ModuleType("agentlab_check")
    module.__file__ = str(file)
    if not place.endswith(".py"):
        module.__package__ = place if file.stem == "__init__" else place.rpartition(".")[0]
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        loaded: Callable[..., Any] = getattr(module, name)
    except Exception as error:
        raise AgentlabError(f"loading {function} raised {error!r}") from error
    return loaded
