"""What can be measured of a run, each defined once for tables, comparisons and alerts."""

import difflib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from agentlab import judge
from agentlab.errors import AgentlabError
from agentlab.features.codes import CHECK_PREFIX, CODES, describe
from agentlab.judge.verdicts import Source, outcome_source
from agentlab.store.engine import literal, names_in
from agentlab.store.scope import Scope

#: A share is 0 or 1 in each run, and a score lies between them. The others are skewed amounts.
Unit = Literal["share", "score", "ms", "dollars", "count"]


@dataclass(frozen=True)
class Metric:
    """A number that each run has, or null. The metric of many runs is its weighted mean.

    Attributes
    ----------
    sql
        Over the columns of ``traces``, and over ``failed``, ``judgement``, ``codes`` (the run's
        findings) and ``signals.<column>``.
    worse
        1 if more is worse, -1 if less is.
    """

    name: str
    title: str
    sql: str
    unit: Unit
    worse: Literal[1, -1] = 1

    @property
    def skewed(self) -> bool:
        """Whether it is an amount, which changes by a factor and not by points."""
        return self.unit not in ("share", "score")

    def show(self, value: float) -> str:
        """Spell a value with its unit."""
        if math.isnan(value):
            return "unknown"
        if self.unit == "share":
            return f"{value:.1%}" if 0 < value < 0.095 or 0.99 < value < 1 else f"{value:.0%}"
        if self.unit == "ms":
            return f"{value:.0f} ms" if value < 1000 else f"{value / 1000:,.1f} s"
        places = 2 if value <= 0 else max(2, 1 - math.floor(math.log10(value)))
        if self.unit == "dollars":
            return f"${value:,.{places}f}"
        return f"{value:,.{0 if value >= 100 else 2}f}"


def _signal(name: str, title: str, unit: Unit = "score", worse: Literal[1, -1] = -1) -> Metric:
    return Metric(name, title, f"signals.{name}", unit, worse)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("failure_rate", "Failure rate", "failed", "share"),
        Metric("reach", "Reach", "judgement = 'success'", "share", -1),
        Metric("error_rate", "Share of runs with an error", "traces.errors > 0", "share"),
        Metric("latency", "Latency", "traces.duration_ms", "ms"),
        Metric("cost", "Cost of a run", "traces.cost", "dollars"),
        Metric("tokens", "Tokens", "traces.input_tokens + coalesce(output_tokens, 0)", "count"),
        Metric("input_tokens", "Input tokens", "traces.input_tokens", "count"),
        Metric("output_tokens", "Output tokens", "traces.output_tokens", "count"),
        Metric("steps", "Steps", "traces.steps", "count"),
        Metric("llm_calls", "Model calls", "traces.llm_calls", "count"),
        Metric("tool_calls", "Tool calls", "traces.tool_calls", "count"),
        _signal("risk", "Risk", worse=1),
        _signal("grounding", "Grounding"),
        _signal("coverage", "Coverage of the request"),
        _signal("coherence", "Coherence"),
        _signal("relevance", "Relevance of the answer"),
        _signal("intent_confidence", "Confidence in the intent"),
        _signal("intent_fidelity", "Fidelity of the intent"),
        _signal("tool_relevance", "Relevance of the tools"),
        _signal("retrieval_relevance", "Relevance of searches"),
        _signal("context_use", "Use of the context", worse=1),
        _signal("frustration", "Frustration", worse=1),
        _signal("context_age_s", "Age of the context in seconds", "count", 1),
        _signal("token_entropy", "Token entropy", "count", 1),
        _signal("call_depth", "Call depth", "count", 1),
        _signal("retries", "Retries", "count", 1),
        _signal("first_token_ms", "Time to first token", "ms", 1),
    )
}
#: The steps that make up a run's ``path``.
TOOL_CALL = "kind = 'tool' or (kind = 'retrieval' and not in_tool)"
_ALIASES = {"duration_ms": "latency", "latency_ms": "latency", "duration": "latency"}
_LABELLED = "(select *, outcome = 'failure' as failed, outcome as judgement from located)"
_CODES = "(select trace_id, list(distinct code) as codes from found group by 1)"


def metric_named(name: str) -> Metric:
    """Look up a metric. A finding's code stands for the share of runs that have it."""
    if isinstance(name, str):
        if known := METRICS.get(_ALIASES.get(name, name)):
            return known
        if name in CODES or name.startswith(CHECK_PREFIX):
            has = f"coalesce(list_contains(codes, {literal(name)}), false)"
            return Metric(name, f'Share of runs with "{describe(name).title}"', has, "share")
    near = [each for each in METRICS if each == f"{str(name).removesuffix('s')}_rate"]
    near += difflib.get_close_matches(str(name), [*METRICS, *CODES], n=1)
    choices = near[0] if near else f"{', '.join(METRICS)} or a finding's code"
    raise AgentlabError(f"metric cannot be {name!r}; use {choices}.")


def select(scope: Scope, columns: str, source: Source | None = None, rest: str = "") -> pa.Table:
    """Select from a scope's runs, with the names that a metric's SQL may use.

    Signals are worked out only if they are named, so labels, times and costs need no encoder.
    """
    names, joins, tables = set(names_in(columns)), [], {}
    judged = bool(names & {"failed", "judgement"})
    by_label = judged and (source := source or outcome_source(scope)) == "label"
    if "failed" in names and not by_label:
        tables["outcomes"] = judge.outcomes(scope, source).table.select(["trace_id", "failed"])
        joins.append("left join outcomes using (trace_id)")
    if "signals" in names or ("judgement" in names and not by_label):
        tables["signals"] = judge.signals(scope)  # or the view of that name would be made as well
        verdict = "" if by_label else ", nullif(verdict, 'unknown') as judgement"
        joins.append(f"left join (select *{verdict} from signals) signals using (trace_id)")
    if "codes" in names:
        tables["found"] = judge.findings(scope).select(["trace_id", "code"])
        joins.append(f"left join {_CODES} using (trace_id)")
    runs = _LABELLED if by_label else "located"
    return scope.query(f"select {columns} from {runs} traces {' '.join(joins)} {rest}", **tables)


def model_sql(scope: Scope) -> str:
    """Spell a step's model. A failed call knows only the name that it asked for, and is counted
    with the dated release that usually answers to that name."""
    sql = """
        with used as (
            select model, count(*) as calls, bool_and(status is not distinct from 'error') as failed
            from stored_spans where model is not null group by 1)
        select asked.model as asked, arg_max(dated.model, dated.calls) as dated
        from used asked join used dated on starts_with(dated.model, asked.model || '-20')
        where asked.failed group by 1"""
    pairs = scope.snapshot.cached("models", None, lambda: {"pairs": scope.snapshot.stored(sql)})
    cases = [
        f"when {' then '.join(map(literal, row.values()))}" for row in pairs["pairs"].to_pylist()
    ]
    return f"case model {' '.join(cases)} else model end" if cases else "model"


def measured(metrics: Sequence[Metric], prefix: str = "") -> str:
    """Spell a column of floats for each metric, to follow other columns in :func:`select`."""
    return "".join(f', ({metric.sql})::double as "{prefix}{metric.name}"' for metric in metrics)
