"""How well each learner did on runs that it had not seen, which is served, and if it is trusted."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from agentlab.gnn.examples import Examples, Target

Odds = Mapping[str, NDArray[Any]]

MOST_ERROR = 0.2
_FEWEST_TO_CHECK = 8  # of each outcome
_TOLERATED = 0.03
_DRAWS = 300
_CLEARLY = 0.975  # since each of four learners has its chance to beat the blend
_EVENNESS = 12  # how many requests it takes for the blend to move away from equal weights


class Score(msgspec.Struct, frozen=True):
    """One learner's held-out ``score`` (AUROC on outcomes, else mean error) and 95% interval."""

    learner: str
    score: float
    low: float
    high: float
    brier: float


class Card(msgspec.Struct, frozen=True, kw_only=True):
    """All that is known about a model, apart from its weights. It holds no trace text."""

    target: Target
    split: str
    runs: int
    failures: int | None
    folds: int
    scores: list[Score]
    served: str
    weights: dict[str, float]  # of each learner's log-odds in what is served
    bias: float
    fault: str | None  # why it failed its check
    planted: tuple[int, int]  # in held-out runs: the faults whose step it put first, and all
    blamed_steps: int
    trained: datetime
    seconds: float
    cut_short: bool
    device: str
    seed: int


def check(odds: Odds, examples: Examples) -> dict[str, Any]:
    """Score the learners' held-out log-odds and their blend, and return that part of a card."""
    choices = {name: {name: values} for name, values in odds.items()} | {"blend": dict(odds)}
    risks = {name: _cross_fitted(parts, examples) for name, parts in choices.items()}
    by_outcome = examples.target == "outcomes"
    if not by_outcome:
        risks["mean"] = np.full(len(examples.y), np.average(examples.y, weights=examples.weight))
    # Calibrating each fold apart would disturb the order of a single learner's runs.
    measured = _resampled({**risks, **odds} if by_outcome else risks, examples)
    merit = {name: values if by_outcome else -values for name, values in measured.items()}
    better = [name for name in odds if np.mean(merit[name] > merit["blend"]) >= _CLEARLY]
    served = max(better, key=lambda name: merit[name][0], default="blend")
    scores = {
        name: _score(name, values, risks[name], examples) for name, values in measured.items()
    }
    *weights, bias = _calibration(
        choices[served], examples, np.ones(len(examples.y), bool)
    ).tolist()
    return {
        "scores": list(scores.values()),
        "served": served,
        "weights": dict(zip(choices[served], weights, strict=True)),
        "bias": bias,
        "fault": _fault(scores, served, examples),
    }


def has_degraded(card: Card, risk: NDArray[Any], y: NDArray[Any], request: NDArray[Any]) -> bool:
    """Tell whether a model's errors on recent runs are clearly larger than it promised.

    On outcomes, the squared error is set against what the risks themselves imply. Unlike AUROC,
    that stays fair when people label only the runs that the model is unsure of.
    """
    if card.target == "outcomes":
        excess = (y - risk) ** 2 - risk * (1 - risk) - _TOLERATED
    else:
        excess = abs(y - risk) - MOST_ERROR
    by_request = np.bincount(np.unique(request, return_inverse=True)[1], excess - excess.mean())
    return bool(excess.sum() > 2 * np.sqrt(np.sum(by_request**2)))


def _score(name: str, measured: NDArray[Any], risk: NDArray[Any], examples: Examples) -> Score:
    low, high = np.nanquantile(measured, [0.025, 0.975])
    brier = np.average((risk - examples.y) ** 2, weights=examples.weight)
    return Score(name, *map(float, (measured[0], low, high, brier)))


def _fault(scores: Mapping[str, Score], served: str, examples: Examples) -> str | None:
    own = scores[served]
    if examples.target != "outcomes":
        usable = own.score <= MOST_ERROR and own.high < scores["mean"].score
        return None if usable else "inexact"
    if min(examples.y.sum(), (1 - examples.y).sum()) < _FEWEST_TO_CHECK:
        return "unchecked"
    return None if own.low > 0.5 and own.score >= 0.6 else "chance"


def _calibration(odds: Odds, examples: Examples, rows: NDArray[np.bool_]) -> NDArray[Any]:
    """Fit a weight from 0 up for each learner, then a bias; few requests leave them near equal."""
    from scipy.optimize import minimize
    from scipy.special import expit

    x = np.column_stack([*odds.values(), np.ones(len(rows))])[rows]
    y, weight, count = examples.y[rows], examples.weight[rows], len(odds)
    # Runs of one request are worth more than one run, and less than their number.
    weight = weight / weight.sum() * np.sqrt(len(y) * len(np.unique(examples.group[rows])))
    prior = np.zeros((count + 1, count + 1))
    prior[:count, :count] = _EVENNESS * (np.eye(count) - 1 / count) + 4
    prior[-1, -1], start = 0.5, np.r_[np.full(count, 1 / count), 0]

    def loss(w: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        z, pull = x @ w, prior @ (w - start)
        value = weight @ (np.logaddexp(0, z) - y * z) + pull @ (w - start) / 2
        return value, x.T @ (weight * (expit(z) - y)) + pull

    return np.asarray(
        minimize(loss, start, jac=True, bounds=[(0, None)] * count + [(None, None)]).x
    )


def _cross_fitted(odds: Odds, examples: Examples) -> NDArray[Any]:
    from scipy.special import expit

    x, risk = np.column_stack([*odds.values(), np.ones(len(examples.y))]), np.zeros(len(examples.y))
    for fold in range(examples.folds):
        own = examples.fold == fold
        risk[own] = expit(x[own] @ _calibration(odds, examples, ~own))
    return risk


def _resampled(guesses: Odds, examples: Examples) -> dict[str, NDArray[Any]]:
    """Measure each on all the runs, and then on draws of their groups."""
    y, groups, random = examples.y, examples.group.max() + 1, np.random.default_rng(0)
    ranks = {name: np.unique(values, return_inverse=True)[1] for name, values in guesses.items()}
    measured = {name: np.zeros(1 + _DRAWS) for name in guesses}
    for draw in range(1 + _DRAWS):
        times = np.bincount(random.integers(groups, size=groups), minlength=groups)
        weight = examples.weight * (times[examples.group] if draw else 1)
        for name, values in guesses.items():
            measured[name][draw] = (
                _auroc(ranks[name], y, weight)
                if examples.target == "outcomes"
                else np.average(abs(values - y), weights=weight)
            )
    return measured


def _auroc(rank: NDArray[Any], y: NDArray[Any], weight: NDArray[Any]) -> float:
    """Ranks are found once, where scikit-learn would sort for every draw."""
    bad, good = np.bincount(rank, weight * y), np.bincount(rank, weight * (1 - y))
    pairs = bad.sum() * good.sum()
    return float(bad @ (good.cumsum() - good / 2) / pairs) if pairs else np.nan
