"""Our intervals and p-values, compared with scipy's on known cases."""

import math

import numpy as np
import pytest
from scipy import stats

from shapebias.evaluation import statistics
from shapebias.evaluation.variance import variance_of_sets


def own_groups(count):
    return [str(number) for number in range(count)]


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (1, 7), (260, 280), (50, 50)])
def test_one_seed_gets_wilsons_interval(hits, count):
    estimate = statistics.proportion(
        (np.arange(count) < hits)[None].astype(float), own_groups(count)
    )
    expected = stats.binomtest(hits, count).proportion_ci(method="wilson")
    assert estimate[:3] == pytest.approx((hits / count, expected.low, expected.high))


def test_one_seed_gets_mcnemars_exact_test():
    first, second = np.array([[1] * 15 + [0] * 5 + [1] * 80, [0] * 15 + [1] * 5 + [1] * 80], float)
    estimate = statistics.difference(first[None], second[None], own_groups(100))
    assert estimate.p == pytest.approx(2 * stats.binom.cdf(5, 20, 0.5))
    assert estimate[:3] == pytest.approx((0.1, 0.0121, 0.1840), abs=1e-4)
    assert statistics.difference(first[None], first[None], own_groups(100)).p == 1


def test_equal_groups_get_the_paired_t_test_on_their_means():
    first, second = (
        np.random.default_rng(0).random((2, 12, 10)) < np.array([0.8, 0.6])[:, None, None]
    )
    expected = stats.ttest_rel(first.mean(axis=1), second.mean(axis=1))
    values = (each.reshape(1, -1).astype(float) for each in (first, second))
    estimate = statistics.difference(*values, np.repeat(own_groups(12), 10))
    assert estimate[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_seeds_that_alone_vary_get_the_t_test_on_their_means():
    means = [0.1, 0.25, 0.16]
    expected = stats.ttest_1samp(means, 0)
    estimate = statistics.mean(
        np.repeat(np.array(means)[:, None], 500, axis=1), own_groups(500), statistics.UNLIMITED
    )
    assert estimate[1:] == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_intervals_end_where_the_measure_does():
    shares = np.array([[1.0] * 9 + [0.5]])
    assert statistics.mean(shares, own_groups(10)).high == 1
    assert statistics.mean(1 - shares, own_groups(10)).low == 0
    two_seeds = np.array([[1.0] * 10, [0.0] * 10]), np.zeros((2, 10))
    assert statistics.difference(*two_seeds, own_groups(10))[:3] == (0.5, -1, 1)
    unlimited = statistics.difference(*two_seeds, own_groups(10), statistics.UNLIMITED)
    assert unlimited.high == pytest.approx(0.5 + 0.5 * stats.t.ppf(0.975, 1))


def test_holm():
    adjusted = statistics.holm([0.01, 0.04, math.nan, 0.03, 0.005, 0.6])
    assert adjusted == pytest.approx([0.04, 0.09, math.nan, 0.09, 0.025, 0.6], nan_ok=True)


def test_one_group_gets_no_interval():
    estimate = statistics.proportion(np.array([[1.0, 0, 1]]), ["video"] * 3)
    assert math.isnan(estimate.low)


def test_one_mistake_by_one_seed_leaves_an_interval_narrow():
    hits, images = np.ones((3, 120)), [str(number) for number in range(120)]
    hits[0, 0] = 0
    assert 0.93 < statistics.proportion(hits, images).low < statistics.wilson(1, 120).low


def test_two_test_sets_of_the_same_patients_are_worth_one():
    hits = (np.random.default_rng(0).random((1, 200)) < 0.7).astype(float)
    patients, others = own_groups(200), [f"other {n}" for n in range(200)]
    alone = variance_of_sets([(hits, patients)]).value
    assert variance_of_sets([(hits, patients)] * 2).value == pytest.approx(alone, rel=0.01)
    assert variance_of_sets([(hits, patients), (hits, others)]).value == pytest.approx(alone / 2)
