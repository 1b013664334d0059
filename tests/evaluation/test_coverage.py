"""The coverage of intervals and the false-positive rate, by simulation."""

import math

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from shapebias.evaluation import selection, statistics

TRIALS = 2000  # With this many, a rate of 5% is known to within about one point.
SIZES = {
    "no groups": lambda _: np.ones(280, int),
    "equal": lambda _: np.full(30, 12),
    "unequal": lambda random: np.ceil(random.lognormal(1.8, 1, 30)).astype(int),
    "very unequal": lambda random: np.ceil(random.lognormal(1.5, 1.5, 30)).astype(int),
    "three large": lambda _: np.r_[[100] * 3, np.full(27, 4)],
}


def simulate(random, seeds, sizes, accuracies, ease=1.0):
    """Return each simulated image's group, and the hits of a model for each of `accuracies`.

    A hit depends on the model's accuracy, on random effects of the image, its group and the seed,
    and on noise. `ease` is the std of the groups' effect.
    """
    groups = np.repeat(np.arange(len(sizes)), sizes)
    luck, ease = 0.15 * (seeds > 1), ease * (sizes.max() > 1)
    shared = random.normal(0, 1, len(groups)) + random.normal(0, ease, len(sizes))[groups]
    std, hits = math.sqrt(2 + luck**2 + 1.25 * ease**2), []
    for accuracy in accuracies:
        own = random.normal(0, ease / 2, len(sizes))[groups] + random.normal(0, luck, (seeds, 1))
        noise = random.normal(0, 1, own.shape)
        hits.append((ndtr((shared + own + noise) / std) < accuracy).astype(float))
    return groups, hits


@pytest.mark.parametrize(
    ("seeds", "design", "ease"),
    [
        *((1, design, 1) for design in SIZES),
        *((1, "very unequal", ease) for ease in (0.3, 2)),
        *((3, design, 1) for design in ("no groups", "equal", "very unequal")),
    ],
)
def test_intervals_cover_the_truth_and_equal_models_are_seldom_told_apart(seeds, design, ease):
    random, results = np.random.default_rng(0), []
    for _ in range(TRIALS):
        group_ids, (a, b, c) = simulate(random, seeds, SIZES[design](random), (0.7, 0.7, 0.9), ease)
        accuracy, gain = statistics.proportion(a, group_ids), statistics.difference(c, a, group_ids)
        covered = accuracy.low <= 0.7 <= accuracy.high, gain.low <= 0.2 <= gain.high
        results.append((*covered, statistics.difference(a, b, group_ids).p < 0.05, gain.p < 0.05))
    accuracy_covered, gain_covered, false_alarms, found = rates = np.mean(results, axis=0)
    print(rates)
    assert 0.93 <= accuracy_covered <= 0.99
    assert 0.93 <= gain_covered <= 0.99
    assert false_alarms < 0.07
    assert found > 0.4


def test_the_mean_of_test_sets_covers_the_truth_where_one_set_has_few_groups():
    random, covered = np.random.default_rng(0), []
    for _ in range(TRIALS):
        sets = []
        for sizes, better in ((np.full(6, 20), 0.8), (np.ones(300, int), 0.6)):
            group_ids, (base, other) = simulate(random, 1, sizes, (0.5, better))
            sets.append((other - base, group_ids))
        value, low, high, _ = statistics.mean_of_sets(sets)
        assert value == pytest.approx((sets[0][0].mean() + sets[1][0].mean()) / 2)
        covered.append(low < 0.2 < high)
    print(np.mean(covered))
    assert 0.93 <= np.mean(covered) <= 0.99


def recommend(group_ids, base, regimes):
    gains = {n: statistics.difference(hits, base, group_ids) for n, hits in enumerate(regimes)}
    return selection.choose(
        gains,
        dict.fromkeys(gains, 0),
        lambda first, second: statistics.difference(regimes[first], regimes[second], group_ids),
    )


@pytest.mark.parametrize(
    ("design", "gains"),
    [
        ("no groups", (0.05,) * 4),
        ("no groups", (0.2, 0.18, 0.1, 0)),
        ("no groups", (0.07,)),
        ("unequal", (0.12,) * 4),
    ],
)
def test_the_recommended_gain_holds_after_the_choice(design, gains):
    """Only the trials that recommend a regime count, since only they report a gain."""
    random, results = np.random.default_rng(0), []
    while len(results) < TRIALS:
        group_ids, (base, *regimes) = simulate(
            random, 1, SIZES[design](random), 0.6 + np.r_[0, gains]
        )
        if choice := recommend(group_ids, base, regimes):
            truth, (value, low, high, _) = gains[choice.winner], choice.corrected
            results.append((low <= truth <= high, value - truth, choice.measured.value - truth))
    covered, error, measured_error = np.transpose(results)
    print(covered.mean(), np.median(error), np.mean(error), np.median(measured_error))
    assert 0.93 <= covered.mean() <= 0.99
    assert abs(np.median(error)) < 0.015
    assert np.median(measured_error) > np.median(error)


def test_regimes_that_gain_nothing_are_seldom_recommended():
    random, recommended = np.random.default_rng(0), 0
    for _ in range(TRIALS):
        group_ids, (base, *regimes) = simulate(random, 1, SIZES["very unequal"](random), [0.6] * 5)
        recommended += bool(recommend(group_ids, base, regimes))
    print(recommended / TRIALS)
    assert recommended / TRIALS < 0.07


def test_a_clear_win_needs_no_correction():
    gain = statistics.Estimate(0.3, 0.3 - 0.02 * ndtri(0.975), 0.3 + 0.02 * ndtri(0.975), 1e-9)
    choice = selection.choose({"shape": gain}, {"shape": 0}, lambda *_: None)
    assert choice.corrected[:3] == pytest.approx(gain[:3], abs=1e-3)
