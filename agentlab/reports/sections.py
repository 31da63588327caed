"""The sections of a diagnosis, as things that a notebook can display.

Each function returns a list of HTML blocks and figures, for ``display(*blocks)``.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any

import jinja2
import pandas as pd

from agentlab.charts.rates import failed_against_healthy, rate_over_time, runs_by_group
from agentlab.charts.steps import decay_map
from agentlab.diagnosis.advice import advise
from agentlab.diagnosis.diagnose import Diagnosis
from agentlab.features.codes import describe
from agentlab.reports import wording

_MOST_DETAILED = 6
_MOST_ACTIONS = 12
_MOST_CONTRASTS = 5
_LEAST_GAP = 0.15
_FEWEST_RUNS = 3
_COMMON_STEP = 0.03
_LEAST_DECAY = 0.15
_LARGE_SHARE_OF_FAILURES = 0.1


@dataclass(frozen=True, repr=False)
class Block:
    """A piece of HTML in which all trace text is escaped."""

    html: str

    def _repr_html_(self) -> str:
        # The classes stop JupyterLab reading the text between two prices as a formula.
        return f'<div class="agentlab tex2jax_ignore mathjax_ignore">{self.html}</div>'

    def __repr__(self) -> str:
        return "<a section of a report>"


@cache
def _layouts() -> jinja2.Environment:
    layouts = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "layouts"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    filters = (wording.percent, wording.count, wording.dollars, wording.day, wording.clip)
    layouts.filters |= {function.__name__: function for function in filters}
    layouts.filters["rows"] = lambda table: table.to_dict("records")
    layouts.filters["finding"] = lambda code: describe(code).title
    return layouts


def render(layout: str, diagnosis: Diagnosis | None = None, **values: Any) -> Block:
    """Fill one of the layouts."""
    if diagnosis:
        values |= {"d": diagnosis, "failed": wording.FAILED[diagnosis.source]}
    return Block(_layouts().get_template(f"{layout}.html.j2").render(values))


def failing(patterns: pd.DataFrame, whole: Diagnosis) -> pd.DataFrame:
    """Keep the patterns that fail more than most, or hold many failures: the worst six."""
    large = patterns.failures >= _LARGE_SHARE_OF_FAILURES * whole.totals["failures"]
    kept = (patterns.failures > 0) & (
        large | (patterns.failure_rate > whole.totals["failure_rate"])
    )
    return (
        patterns[pd.Series(kept, dtype=bool)]
        .astype({"failures": int})
        .nlargest(_MOST_DETAILED, "failures")
    )


def pattern_list(patterns: pd.DataFrame) -> Block:
    """A table of patterns on its own, with their ids."""
    word = wording.FAILED[next(iter(patterns.source), "label")]
    table = render("pattern_table", patterns=patterns, failed=word, detailed=None)
    return Block(render("style").html + table.html)


def summary(d: Diagnosis, title: str, subtitle: str = "") -> list[Any]:
    """The heading, the totals and the things to fix first."""
    now = datetime.now(UTC)
    return [render("style"), render("summary", d, title=title, subtitle=subtitle, now=now)]


def overview(d: Diagnosis, patterns: pd.DataFrame) -> list[Any]:
    """What the agent does and how that ends: by pattern, by action, over time and by finding."""
    if not d.totals["traces"]:
        return []
    word = wording.FAILED[d.source]
    ranked = patterns[patterns.traces > 0].sort_values("failures", ascending=False, kind="stable")
    detailed = set(failing(patterns, d).pattern_id)
    blocks = [render("patterns", d, patterns=ranked, detailed=detailed)]
    if (d.actions.kind == "write").any():
        writes = d.actions[d.actions.kind == "write"]
        actions = pd.concat([writes.head(_MOST_ACTIONS), d.actions.drop(writes.index)])
        actions["name"] = [wording.action(row) for row in actions.to_dict("records")]
        hidden = len(d.actions) - len(actions)
        blocks += [
            render("actions", d, actions=actions, hidden=hidden),
            runs_by_group(actions, word),
        ]
    if len(d.timeline) > 1:
        blocks += [render("timeline", d), rate_over_time(d.timeline, word)]
    return [*blocks, render("findings", d), render("review", d)]


def details(d: Diagnosis, pattern: Any = None, variants: pd.DataFrame | None = None) -> list[Any]:
    """The What, Why and How of a pattern (a row of ``patterns.table``), or of any runs."""
    word = wording.FAILED[d.source]
    blocks = [render("what", d, pattern=pattern, variants=variants)]
    if not d.totals["failures"]:
        return blocks
    if len(d.timeline) > 2:
        blocks.append(rate_over_time(d.timeline, word, height=180))
    gaps = _telling(d)
    blocks.append(render("why", d, gaps=gaps))
    if len(gaps):
        healthy = "Successful runs" if d.source == "label" else "Other runs"
        blocks.append(failed_against_healthy(gaps, (f"{word.capitalize()} runs", healthy)))
    common = d.decay[d.decay.steps >= max(_FEWEST_RUNS, _COMMON_STEP * d.totals["traces"])]
    if (common.decay >= _LEAST_DECAY).any():
        blocks += [render("decay", d, worst=common.nlargest(1, "decay").iloc[0]), decay_map(common)]
    return [*blocks, render("how", d, fallback=advise("pattern", "this pattern"))]


def driver_rows(drivers: pd.DataFrame) -> list[dict[Any, Any]]:
    """Name the strongest of the fields that set some runs apart."""
    rows = drivers.head(_MOST_CONTRASTS).assign(subject=drivers.field).to_dict("records")
    return [row | {"name": wording.fact(row, {})} for row in rows]


def notes(d: Diagnosis) -> list[Any]:
    """How to read the figures."""
    return [render("notes", d)] if d.totals["traces"] else []


def _telling(d: Diagnosis) -> pd.DataFrame:
    """Pick the differences worth a picture: the proven ones, then the largest."""
    gaps = d.contrast[d.contrast.kind != "pattern"]
    enough = (gaps.failures + gaps.healthy) >= _FEWEST_RUNS
    gaps = gaps[enough & (gaps.gap.abs() >= _LEAST_GAP)]
    # "Is not in English" would only mirror "is in Chinese", and any tag may differ by chance.
    gaps = gaps[(gaps.kind != "dimension") | (gaps.clear & (gaps.gap > 0))]
    gaps = gaps[(gaps.kind != "finding") | (gaps.gap > 0)]
    gaps = gaps.sort_values("clear", ascending=False, kind="stable").head(_MOST_CONTRASTS)
    titles = dict(zip(d.findings.code, d.findings.title, strict=True))
    names = [
        wording.fact(row, titles) + " *" * (not row["clear"]) for row in gaps.to_dict("records")
    ]
    return gaps.assign(name=names)
