"""What the same work would cost on a cheaper model, and how that model has done at it."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
from scipy import special

from agentlab import judge
from agentlab.diagnosis.estimates import Design, Runs
from agentlab.errors import AgentlabError
from agentlab.patterns.saved import workspace_patterns
from agentlab.store.engine import query
from agentlab.store.frames import to_frame
from agentlab.store.layout import USAGE
from agentlab.store.prices import costs
from agentlab.store.scope import Scope

#: From the best evidence for a switch to the worst.
STANDINGS = ("holds", "unproven", "untested", "worse")
#: A cheaper model holds if it is known to add less than this to the failure rate.
TOLERATED = 0.05

_LEAST_SAVING = 0.1
_COLUMNS = (
    *("job", "model", "cheaper", "runs", "cost", "new_cost", "saving", "standing"),
    *("failure_rate", "cheaper_rate", "cheaper_runs", "added_high"),
)
#: How makers name the next size down.
_SMALLER = {
    "opus": "sonnet",
    "sonnet": "haiku",
    "-pro": "-flash",
    "-flash$": "-flash-lite",
    "-mini$": "-nano",
    "-large": "-small",
    "$": "-mini",
}
_TOKENS = [name for name in USAGE if name != "cost"]
# Prices are linear in tokens within a tier, and tiers start at round sizes of prompt. So the calls
# within each thousand tokens can be priced as their mean.
_USED = f"""
    select trace_id, model, ceil(input_tokens / 1000) as size, cost > 0 as paid, count(*) as calls,
        {", ".join(f"coalesce(sum({name}), 0)::double as {name}" for name in USAGE)}
    from steps where model is not null and steps.output_tokens > 0 group by 1, 2, 3, 4
"""
_CALLS = f"""
    with work as (from used join jobs using (trace_id) where paid), sized as (
        select job, model, sum(calls * weight) as volume, sum(cost * weight) as cost,
            {", ".join(f"sum({name} * weight) / volume as {name}" for name in _TOKENS)}
        from work group by job, model, size)
    select sized.*, runs from sized join (
        select job, model, count(distinct trace_id) as runs from work group by all
        having count(size) = count(*)
    ) known on sized.job is not distinct from known.job and sized.model = known.model
"""
_TRIED = """
    select job, model, failed::double as failed, weight, peer_group from (
        select trace_id, arg_max(model, (tokens, model)) as model from (
            select trace_id, model, sum(output_tokens) as tokens from used group by all)
        group by all)
    join jobs using (trace_id) join outcomes using (trace_id, weight) where failed is not null
"""


def jobs_of(scope: Scope) -> pa.Table:
    """Give each run its ``weight`` and ``job``: its scenario, or else its broad pattern's name."""
    fit = workspace_patterns(scope)
    return scope.query(
        "select trace_id, weight, coalesce(scenario, name) as job from traces "
        "left join members using (trace_id) left join named using (pattern_id)",
        members=fit.assignments("broad"),
        named=fit.named("broad"),
    )


def savings(scope: Scope, model: str | None = None) -> pd.DataFrame:
    """Price each job's tokens on the cheaper model with the best evidence, or on the one given."""
    if model is not None:
        _check(scope, model)
    jobs, used = jobs_of(scope.whole), scope.whole.query(_USED)
    calls = query(_CALLS, used=scope.restrict(used), jobs=jobs)
    # The evidence may lie outside the selection, as when the job used to run on the other model.
    outcomes = judge.outcomes(scope.whole).table
    tried = query(_TRIED, used=used, jobs=jobs, outcomes=outcomes).to_pandas(
        strings_to_categorical=True
    )
    known = sorted(tried.model.unique())
    guesses = smaller(calls["model"].unique().to_pylist())
    options = [model] if model else {_bare(name): name for name in [*guesses, *known]}.values()
    rows = [
        row | _evidence(tried[tried.job.isin([row["job"]])], row["model"], option)
        for option in options
        for row in _priced(scope, calls, option)
        if row["saving"] >= _LEAST_SAVING * row["cost"] or model
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS).sort_values(
        "saving", ascending=False, kind="stable"
    )
    if model is None:
        table = table.sort_values("standing", key=lambda s: s.map(STANDINGS.index), kind="stable")
        table = table.drop_duplicates(["job", "model"])
    return table.sort_values(["saving", "job"], ascending=[False, True], ignore_index=True)


def _bare(model: str) -> str:
    return re.sub(r"-(\d{4}-\d\d-\d\d|\d{8}|latest)$", "", model)


def smaller(models: list[str]) -> Iterator[str]:
    """Guess at each model's smaller sibling. A guess with no list price comes to nothing."""
    for bare in map(_bare, sorted(models)):
        old, new = next((old, new) for old, new in _SMALLER.items() if re.search(old, bare))
        yield re.sub(old, new, bare)


def _reprice(scope: Scope, calls: pa.Table, model: str) -> pa.ChunkedArray:
    """With no time and no recorded cost, calls get the model's price of today."""
    steps = query(
        "select * exclude (model, cost), option as model, null::text as provider, "
        "null::timestamptz as start_time, null::double as cost from calls",
        calls=calls.append_column("option", pa.repeat(model, len(calls))),
    )
    return costs(steps, scope.snapshot.settings.prices)


def _check(scope: Scope, model: object) -> None:
    call = pa.table({name: [1] for name in ("model", *USAGE)})
    if not isinstance(model, str) or not _reprice(scope, call, model)[0].is_valid:
        raise AgentlabError(
            f"No price is known for the model {model!r}; check its name, or add it to the setting "
            "prices."
        )


def _priced(scope: Scope, calls: pa.Table, option: str) -> list[dict[Any, Any]]:
    table = query(
        """
        select job, model, any_value(runs) as runs, sum(calls.cost) as cost,
            sum(new * volume) as new_cost, sum(calls.cost) - new_cost as saving
        from calls group by job, model having count(new) = count(*) order by job, model
        """,
        calls=calls.append_column("new", _reprice(scope, calls, option)),
    )
    rows = to_frame(table).assign(cheaper=option)
    return rows[rows.model != option].to_dict("records")


def _evidence(job: pd.DataFrame, model: str, cheaper: str) -> dict[str, Any]:
    """Compare the failure rates of one job's runs on two models. A name may lack its date."""
    names = [name for name in job.model.unique() if _bare(name) == _bare(cheaper)]
    runs = job[job.model.isin([model, *names])]
    request = pd.factorize(runs.peer_group)[0]
    sides = Runs((runs.model != model).to_numpy(), runs.weight.to_numpy(), request, request)
    found = Design(sides, paired=False).mean(runs.failed.to_numpy(), binary=True)
    added, margin = (
        found.value - found.baseline,
        found.error * special.stdtrit(found.freedom, 0.975),
    )
    tests = {
        "untested": not found.runs,
        "worse": added > margin,
        "holds": added + margin < TOLERATED,
    }
    return {
        "standing": next((name for name, met in tests.items() if met), "unproven"),
        "failure_rate": found.baseline,
        "cheaper_rate": found.value,
        "cheaper_runs": found.runs,
        "added_high": added + margin,
    }
