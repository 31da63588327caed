"""What makes runs slow or dear: a shallow tree to read, and a forest's SHAP values."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from agentlab.diagnosis.causes.reading import condition_of, read_runs
from agentlab.diagnosis.causes.runs import Floats, Mask, Runs
from agentlab.diagnosis.measures import METRICS, Metric
from agentlab.store.scope import Scope

_SAMPLE = 20_000
_BAG, _EXPLAINED = 4000, 400  # runs for each tree of the forest, and for SHAP
_FEWEST = 30
_DEPTH = 3
_WORST = 0.1
_LEAST_GAIN = 0.01  # of the variance, for a split
_NUMBERS = ("llm_calls", "tool_calls", "input_tokens", "output_tokens", "error_rate")
_NODES = (
    *("node", "parent", "leaf", "step", "rule", "runs", "share", "mean", "share_of_total"),
    *("worst", "condition"),
)


class _Feature(NamedTuple):
    field: str
    value: str | None  # None for a number
    sql: str
    column: Floats | Mask


@dataclass(frozen=True)
class Splits:
    """Which fields bear on a metric, and which groups of runs they make.

    Attributes
    ----------
    nodes
        The tree, each node after its ``parent``. ``worst`` counts its runs in the worst tenth.
    """

    metric: Metric
    nodes: pd.DataFrame
    _explain: Callable[[], tuple[pd.DataFrame, float]]

    @property
    def fields(self) -> pd.DataFrame:
        """Each field's ``share`` of the SHAP values, and the ``value`` that adds most."""
        return self._forest[0]

    @property
    def explained(self) -> float:
        """The share of the variance that the forest explains, in runs that it never saw."""
        return self._forest[1]

    @cached_property
    def _forest(self) -> tuple[pd.DataFrame, float]:
        """Importing shap takes seconds, and reports show only the tree."""
        return self._explain()


def split_runs(scope: Scope, metric: Metric) -> Splits:
    """Explain a metric by what runs were asked, and by what they did."""
    # A metric is not explained by its own parts, nor an outcome by the work that followed from it.
    numbers = [METRICS[name] for name in _NUMBERS if metric.unit in ("ms", "dollars")]
    runs, values = read_runs(scope, [metric, *numbers])
    known = np.isfinite(values[metric.name])
    runs = runs.measuring(values[metric.name])
    features = [*_kinds(runs), *(_number(m, values[m.name][known]) for m in numbers)]
    if len(runs) < _FEWEST or not features or np.ptp(runs.value) == 0:
        fields = pd.DataFrame(columns=["field", "share", "value"])
        return Splits(metric, pd.DataFrame(columns=_NODES), lambda: (fields, np.nan))
    rows = np.random.default_rng(0).permutation(len(runs))[:_SAMPLE]
    x = np.column_stack([feature.column[rows] for feature in features]).astype(np.float32)
    # A few runs that hung for an hour should not shape the whole tree.
    y = runs.value[rows]
    y = np.sqrt(np.clip(y, 0, np.quantile(y, 0.995))) if metric.skewed else y
    y = (y - y.mean()) / (y.std() or 1)
    explain = partial(_shapley, features, x, y, runs.weight[rows])
    # Tokens nearly always tell most, but nobody can act on them, so they are the last resort.
    plain = np.array(["tokens" not in feature.field for feature in features])
    (tree, fit), (fuller, best) = (_tree(x * use, y, runs.weight[rows]) for use in (plain, 1))
    tree = tree if fit >= 0.7 * best else fuller
    return Splits(metric, _nodes(tree, features, runs, metric), explain)


def _kinds(runs: Runs) -> Iterator[_Feature]:
    for place, dimension in enumerate(runs.dimensions):
        for code, value in enumerate(dimension.values):
            if 0.002 < (has := dimension.has(code)).sum() / max(1, len(runs)) < 1:
                yield _Feature(dimension.name, value, condition_of(runs, ((place, code),)), has)


def _number(metric: Metric, column: Floats) -> _Feature:
    if metric.unit == "share":
        return _Feature("errors", "some", "errors > 0", column > 0)
    return _Feature(metric.name, None, f"coalesce({metric.name}, 0)", np.nan_to_num(column))


def _shapley(features: list[_Feature], x: Any, y: Floats, weight: Floats) -> tuple[Any, float]:
    import shap
    from sklearn.ensemble import RandomForestRegressor

    # A forest spreads credit over fields that say the same thing, where one tree would pick one.
    held = len(y) // 5
    options = {"min_samples_leaf": 5, "max_features": 0.5, "max_samples": min(len(y) - held, _BAG)}
    forest = RandomForestRegressor(30, max_depth=6, random_state=0, **options)
    forest.fit(x[held:], y[held:], weight[held:])
    explained = max(0.0, forest.score(x[:held], y[:held], weight[:held]))
    credit = shap.TreeExplainer(forest).shap_values(x[:_EXPLAINED], check_additivity=False)
    table = pd.DataFrame([feature[:2] for feature in features], columns=["field", "value"])
    table["adds"] = (credit * (x[:_EXPLAINED] > 0)).sum(axis=0)
    fields = table.sort_values("adds", ascending=False).drop_duplicates("field")
    share = pd.DataFrame(credit.T).groupby(table.field).sum().abs().mean(axis="columns")
    fields.insert(1, "share", fields.field.map(share / (share.sum() or 1)))
    fields = fields.assign(value=fields.value.where(fields.pop("adds") > 0))
    return fields.query("share > 0").sort_values(
        "share", ascending=False, ignore_index=True
    ), explained


def _tree(x: Any, y: Floats, weight: Floats) -> tuple[Any, float]:
    from sklearn.tree import DecisionTreeRegressor

    # Of columns that say the same, the first is the plainest.
    x = x * ~pd.Series([column.tobytes() for column in x.T], dtype=object).duplicated().to_numpy()
    least = max(10, len(y) // 200)
    options = {"min_samples_leaf": least, "min_impurity_decrease": max(_LEAST_GAIN, 15 / len(y))}
    model = DecisionTreeRegressor(max_depth=_DEPTH, random_state=0, **options).fit(x, y, weight)
    return model.tree_, model.score(x, y, weight)


def _nodes(tree: Any, features: list[_Feature], runs: Runs, metric: Metric) -> pd.DataFrame:
    badness = metric.worse * runs.value
    worst = (badness >= np.quantile(badness, 1 - _WORST)) & (badness > badness.min())
    amount = runs.weight * runs.value

    def grow(node: int, parent: int | None, mask: Mask, path: list[tuple[str, str]]) -> Any:
        # A later limit on a number replaces an earlier one.
        steps = {re.sub(r"(?<=[>≤]) [\d,]+$", "", words): (words, sql) for words, sql in path}
        words, conditions = zip(*(steps.values() or [("all runs", "true")]), strict=True)
        leaf = tree.children_left[node] < 0
        yield (
            *(node, parent, leaf, path[-1][0] if path else words[0], ", ".join(words), mask.sum()),
            *(np.average(mask, weights=runs.weight), runs.mean(mask), amount @ mask / amount.sum()),
            *(np.sum(worst & mask), " and ".join(conditions)),
        )
        if not leaf:
            feature, limit = features[tree.feature[node]], int(tree.threshold[node])
            above, (yes, no) = feature.column > limit, _branches(feature, limit)
            yield from grow(tree.children_right[node], node, mask & above, [*path, yes])
            yield from grow(tree.children_left[node], node, mask & ~above, [*path, no])

    nodes = grow(0, None, np.ones(len(runs), bool), [])
    return pd.DataFrame(nodes, columns=_NODES).astype({"parent": "Int64"})


def _branches(feature: _Feature, limit: int) -> list[tuple[str, str]]:
    """Return the words and the SQL for the runs above a limit, then for the others."""
    field, value, sql, _ = feature
    if value is None:
        return [(f"{field} {w} {limit:,}", f"{sql} {s} {limit}") for w, s in (">>", ("≤", "<="))]
    words = (
        ("errors > 0", "errors = 0")
        if field == "errors"
        else (f"{field} {s} {value}" for s in "=≠")
    )
    return list(zip(words, (sql, f"({sql}) is not true"), strict=True))
