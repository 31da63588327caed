"""What a model is taught: which runs, with what target, in which folds."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from agentlab.errors import AgentlabError
from agentlab.features.consensus import Indices
from agentlab.store.engine import literal
from agentlab.store.scope import Scope

Target = Literal["outcomes", "scores", "quality"]

FEWEST_RUNS = 10
_FEWEST_OF_EACH = 3
_FOLDS, _FOLDS_IF_MANY = 5, 2
_MANY_STEPS = 60_000
_COLUMNS = ("agent", "version", "scenario", "user_id", "conversation_id")

# A later turn goes with its conversation's first. Joining conversations through every shared
# request would make one group of all that contain "yes".
_RUNS = """
    select trace_id, weight, steps, first_seq, start_time, faulty_step, score, rule_verdict,
        (outcome = 'failure')::double as outcomes,
        (risk + 1 - coalesce(list_avg([grounding, coverage]), 1 - risk)) / 2 as quality,
        first(peer_group) over (partition by coalesce(conversation_id, trace_id)
            order by start_time, first_seq) as request,
        coalesce(conversation_id, trace_id) as conversation, {given} as given
    from located join judged using (trace_id)
    left join (select trace_id, score, faulty_step from labels) using (trace_id)
    order by trace_id
"""


@dataclass(frozen=True)
class Examples:
    """Some runs, each with a target ``y`` from 0 (good) to 1.

    ``weight`` is how many runs each stands for, and ``group`` joins those that are not independent.
    """

    target: Target
    split: str  # what the folds keep together, in words
    ids: pa.ChunkedArray
    y: NDArray[Any]
    weight: NDArray[Any]
    group: Indices
    fold: Indices

    @property
    def folds(self) -> int:
        """How many folds there are."""
        return int(self.fold.max()) + 1

    @property
    def emphasis(self) -> NDArray[Any]:
        """Weights for learning, in which each repeat of a request counts for less."""
        emphasis = np.bincount(self.group)[self.group] ** -0.5
        return np.asarray(emphasis / emphasis.mean())


def teachable(scope: Scope, judged: pa.Table, groups: str | None = None) -> pd.DataFrame:
    """Return a scope's runs with each target that they have, in the order of their ids."""
    given = groups if groups in _COLUMNS else f"tags[{literal(groups or '')}]"
    runs: pd.DataFrame = scope.query(_RUNS.format(given=given), judged=judged).to_pandas()
    lowest, highest = runs.score.min(), runs.score.max()
    if lowest >= 0 and highest <= 1:
        lowest, highest = 0, 1
    return runs.assign(scores=(highest - runs.score) / (highest - lowest))


def choose(runs: pd.DataFrame, groups: str | None, most_steps: float, seed: int) -> Examples:
    """Pick the best target that the runs have, a sample that fits the budget, and its folds."""
    random, target = np.random.default_rng(seed), _target(runs)
    runs = runs[runs[target].notna()]
    chance = _chances(runs.steps.to_numpy(), runs[target].to_numpy() > 0.5, most_steps)
    runs = runs.assign(weight=runs.weight / chance)[random.random(len(runs)) < chance]
    split, kept_together = _together(runs, groups)
    group, y = pd.factorize(kept_together)[0], runs[target].to_numpy(float)
    folds = min(_FOLDS if runs.steps.sum() <= _MANY_STEPS else _FOLDS_IF_MANY, group.max() + 1)
    # Dealing groups in the order of their failures gives each fold a like share.
    failures, sizes = np.bincount(group, y), np.bincount(group)
    order = np.lexsort((random.random(len(sizes)), sizes, failures))
    fold = (np.argsort(order) % folds)[group]
    if len(sizes) < FEWEST_RUNS:  # too few to resample
        group = pd.factorize(_together(runs, None)[1])[0]
    ids = ids_of(runs)
    return Examples(target, split, ids, y, runs.weight.to_numpy(), group, fold)


def ids_of(runs: pd.DataFrame) -> pa.ChunkedArray:
    """Return some runs' ids, however many pieces pandas holds them in."""
    return pa.table({"trace_id": runs.trace_id})[0].cast(pa.string())


def _target(runs: pd.DataFrame) -> Target:
    failures, labelled = runs.outcomes.sum(), runs.outcomes.count()
    if labelled >= FEWEST_RUNS and min(failures, labelled - failures) >= _FEWEST_OF_EACH:
        return "outcomes"
    return "scores" if runs.scores.count() >= FEWEST_RUNS and runs.scores.std() else "quality"


def _chances(steps: NDArray[Any], bad: NDArray[np.bool_], most: float) -> NDArray[Any]:
    """Give the rarer class up to half the sample, which has a few hundred runs however long."""
    most = max(most, 30 * FEWEST_RUNS * steps.mean())
    totals = np.bincount(bad, steps, 2).clip(1)
    return np.asarray((np.maximum(most / 2, most - totals[::-1]) / totals).clip(max=1)[bad * 1])


def _together(runs: pd.DataFrame, groups: str | None) -> tuple[str, "pd.Series[Any]"]:
    if groups is not None:
        if runs.given.nunique() < 2:
            raise AgentlabError(
                f"groups cannot be {groups!r}; name a tag, or one of {', '.join(_COLUMNS)}, that "
                "has at least two values among the runs to learn from."
            )
        return groups, ("=" + runs.given).fillna(runs.request.astype(str))
    column = next(c for c in ("request", "conversation", "trace_id") if runs[c].nunique() >= _FOLDS)
    return column.replace("trace_id", "run"), runs[column]
