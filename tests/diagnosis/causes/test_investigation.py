"""The statistics, on arrays."""

from dataclasses import replace

import numpy as np
import pytest

from agentlab.diagnosis.causes.investigation import investigate
from agentlab.diagnosis.causes.runs import DAY, Dimension, Runs
from agentlab.diagnosis.measures import METRICS

COUNT = 6000
SIZES = {"a": 4, "b": 3, "c": 2}
DAYS = np.linspace(0, 14, COUNT)
LATE = DAYS >= 9
MODES = pytest.mark.parametrize("split", [int((~LATE).sum()), None], ids=["given", "found"])


def draw(seed=0):
    rng = np.random.default_rng(seed)
    return rng, {name: rng.integers(size, size=COUNT) for name, size in SIZES.items()}


def explain(codes, values, split, metric="failure_rate", keep=slice(None), **more):
    own = np.arange(COUNT, dtype=np.int32)
    dimensions = tuple(
        Dimension(name, "tag", list(map(str, range(each.max() + 1))), each.astype(np.int32))
        for name, each in codes.items()
    )
    runs = Runs(own, DAYS * DAY, np.ones(COUNT), own, own, values * 1.0, dimensions)
    runs = replace(runs, **more).take(keep)
    split = split and int((runs.seq < split).sum())
    return investigate(runs, METRICS[metric], split).table()


def named(table):
    return list(zip(table["slice"], table.kind, strict=True))


@MODES
def test_a_shift_in_the_mix_is_not_a_change_of_rate(split):
    rng, codes = draw()
    codes["a"][LATE & (rng.random(COUNT) < 0.5)] = 2
    found = explain(codes, rng.random(COUNT) < np.where(codes["a"] == 2, 0.4, 0.03), split)
    assert named(found) == [({"a": "2"}, "mix")]
    assert found.share_after[0] > 2 * found.share_before[0] and found.explained[0] > 0.8


def test_mix_and_rate_are_both_named():
    rng, codes = draw()
    codes["a"][LATE & (rng.random(COUNT) < 0.4)] = 2
    chance = np.where(codes["a"] == 2, 0.3, 0.03) + 0.5 * (LATE & (codes["b"] == 1))
    found = explain(codes, rng.random(COUNT) < chance, int((~LATE).sum()))
    assert named(found) == [({"b": "1"}, "rate"), ({"a": "2"}, "mix")]


@MODES
def test_a_slice_that_was_always_bad_is_not_blamed(split):
    rng, codes = draw()
    chance = np.where((codes["a"] == 0) & (codes["b"] == 0), 0.7, 0.03)
    chance += 0.3 * (LATE & (codes["a"] == 3) & (codes["c"] == 1))
    assert named(explain(codes, rng.random(COUNT) < chance, split)) == [
        ({"a": "3", "c": "1"}, "rate")
    ]


@MODES
def test_a_change_everywhere_is_the_empty_slice(split):
    rng, codes = draw()
    values = rng.lognormal(7 + codes["a"] / 2, 0.4) * (1 + LATE)
    assert named(explain(codes, values, split, "latency")) == [({}, "rate")]


@MODES
def test_a_release_is_blamed_only_where_it_is_worse(split):
    rng, codes = draw()
    codes["release"] = LATE & (rng.random(COUNT) < 0.5)
    chance = 0.03 + 0.4 * (codes["release"] & (codes["a"] == 1))
    found = explain(codes, rng.random(COUNT) < chance, split)
    assert named(found) == [({"a": "1", "release": "1"}, "new")]
    assert found.start_time[0].timestamp() == pytest.approx(DAYS[codes["release"]][0] * DAY)


def test_each_incident_has_its_own_start_and_end():
    rng, codes = draw()
    spike = (codes["b"] == 2) & (DAYS > 6) & (DAYS < 6.5)
    chance = 0.02 + 0.8 * spike + 0.5 * ((codes["a"] == 1) & (DAYS > 11))
    found = explain(codes, rng.random(COUNT) < chance, None)
    assert list(found["slice"]) == [{"a": "1"}, {"b": "2"}]
    days = [time.timestamp() / DAY for time in (*found.start_time, found.end_time[1])]
    assert days == pytest.approx([11, 6, 6.5], abs=0.05)


@MODES
def test_a_change_of_sampling_is_no_change(split):
    rng, codes = draw()
    failed = rng.random(COUNT) < 0.1
    thinned = LATE & ~failed
    keep, weight = ~thinned | (rng.random(COUNT) < 0.2), np.where(thinned, 5.0, 1)
    assert explain(codes, failed, split, keep=keep, weight=weight).empty
    assert not explain(codes, failed, split, keep=keep).empty


@pytest.mark.parametrize("related", ["conversation", "request"])
def test_related_runs_are_not_separate_evidence(related):
    split, group, alarms = int((~LATE).sum()), np.arange(COUNT, dtype=np.int32) // 12, []
    for seed in range(10):
        rng, codes = draw(seed)
        codes = {name: each[group] for name, each in codes.items()}
        failed = (rng.random(COUNT) < 0.2)[group]
        blind = {"time": np.full(COUNT, np.nan)}
        tries = (blind | {related: group}, blind)
        alarms.append([len(explain(codes, failed, split, **each)) > 0 for each in tries])
    knowing, blind = np.sum(alarms, axis=0)
    assert knowing <= 1 and blind >= 5


def test_one_request_throughout_still_shows_an_incident():
    rng, codes = draw()
    failed = rng.random(COUNT) < 0.03 + 0.3 * (LATE & (codes["a"] == 1))
    found = explain(codes, failed, None, request=codes["a"].astype(np.int32))
    assert list(found["slice"]) == [{"a": "1"}]


def test_daily_cycles_restless_days_and_outliers_are_not_incidents():
    alarms = 0
    for seed in range(10):
        rng, codes = draw(seed)
        usual = 0.4 * np.sin(2 * np.pi * DAYS) + rng.normal(0, 0.1, 15)[DAYS.astype(int)]
        values = rng.lognormal(7 + usual, 0.3) * np.where(rng.random(COUNT) < 0.01, 100, 1)
        alarms += not explain(codes, values, None, "latency").empty
    assert alarms <= 1
