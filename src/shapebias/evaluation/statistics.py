"""This module computes 95% confidence intervals and paired significance tests.

Inputs are arrays of shape (seeds, images), and results are fractions instead of percentages.
`group_ids` gives each image's group of related images, such as its video. For images whose texture
was taken from a second image, `donors` gives that second image's group. Under
cross-validation, `folds` gives the fold in which each image was scored.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, ndtri, stdtr, stdtrit

from shapebias.evaluation.variance import (
    Folds,
    GroupIds,
    Values,
    Variance,
    variance_of_mean,
    variance_of_sets,
)

LEVEL = 0.05  # This is the significance level of all tests.
Z = float(ndtri(1 - LEVEL / 2))
FEW_HITS = 30  # A ratio is unreliable if one seed has fewer hits than this in its denominator.
Limits = tuple[float, float]  # A measure's possible range, to which its interval is clipped.
SHARE: Limits = (0, 1)
UNLIMITED: Limits = (-math.inf, math.inf)


class Estimate(NamedTuple):
    """This holds an estimated value and the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float
    p: float = math.nan  # For a difference, this is the p-value of the test against zero.

    def in_percent(self) -> dict[str, float]:
        return {"value": 100 * self.value, "low": 100 * self.low, "high": 100 * self.high}


def is_plain(
    values: Values, group_ids: GroupIds, donors: GroupIds | None = None, folds: Folds | None = None
) -> bool:
    """Return whether there is one model, and every image is independent of the others."""
    if len(values) > 1 or folds is not None:
        return False
    groupings = [group_ids] if donors is None else [group_ids, donors]
    return all(len(set(groups)) == len(groups) for groups in groupings)


def wilson(share: float, count: float) -> Estimate:
    """Return Wilson's 95% interval for a proportion that was observed in `count` trials."""
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2) / (1 + Z**2 / count)
    return Estimate(share, float(np.clip(centre - half, 0, 1)), float(np.clip(centre + half, 0, 1)))


def proportion(
    hits: Values,
    group_ids: GroupIds,
    trials: float | None = None,
    donors: GroupIds | None = None,
    folds: Folds | None = None,
) -> Estimate:
    """Return the proportion of hits and its 95% interval, where each trial is a hit or a miss."""
    trials = trials or len(group_ids)
    if is_plain(hits, group_ids, donors, folds):
        return wilson(float(hits.mean()), trials)
    return graded_proportion(hits, group_ids, trials, donors, folds)


def graded_proportion(
    hits: Values,
    group_ids: GroupIds,
    trials: float,
    donors: GroupIds | None = None,
    folds: Folds | None = None,
) -> Estimate:
    """Return a proportion and its 95% interval, where a trial may count as a partial success.

    The interval is Wilson's, for the effective sample size, which is at most `trials`.
    """
    share = float(hits.mean())
    if not 1e-9 < share < 1 - 1e-9:
        return wilson(share, min(trials, len(set(group_ids)), len(set(donors or group_ids))))
    # With the default floor on the variance, one mistake by one seed would make the interval huge.
    variance, freedom = variance_of_mean(hits, group_ids, donors, hits.size, folds)
    effective = share * (1 - share) / variance * (Z / stdtrit(freedom, 0.975)) ** 2
    return wilson(share, float(np.minimum(effective, trials)))


def mean(
    values: Values,
    group_ids: GroupIds,
    limits: Limits = SHARE,
    donors: GroupIds | None = None,
    folds: Folds | None = None,
) -> Estimate:
    """Return the mean over seeds and images, with a t interval that is clipped to `limits`."""
    variance = variance_of_mean(values, group_ids, donors, folds=folds)
    return _t_interval(float(values.mean()), variance, limits)


def _t_interval(value: float, variance: Variance, limits: Limits) -> Estimate:
    error = math.sqrt(variance.value)
    half = float(stdtrit(variance.freedom, 0.975)) * error
    low, high = np.clip([value - half, value + half], *limits).tolist()
    return Estimate(value, low, high, 2 * float(stdtr(variance.freedom, -abs(value) / error)))


def difference(
    first: Values,
    second: Values,
    group_ids: GroupIds,
    limits: Limits = SHARE,
    donors: GroupIds | None = None,
    folds: Folds | None = None,
) -> Estimate:
    """Return the difference `first - second`, paired by image and seed, with interval and p-value.

    Binary hits from one seed and independent images get McNemar's exact test and Agresti and Min's
    interval. All other values get a t test and a t interval.
    """
    gaps, widest = first - second, limits[1] - limits[0]
    if not (is_plain(gaps, group_ids, donors, folds) and np.isin([first, second], (0, 1)).all()):
        return mean(gaps, group_ids, (-widest, widest), donors, folds)
    wins, losses, count = int((gaps > 0).sum()), int((gaps < 0).sum()), len(group_ids) + 2
    half = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / count) / count
    centre = (wins - losses) / count
    p = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    return Estimate(float(gaps.mean()), max(-1, centre - half), min(1, centre + half), p)


def mean_of_sets(sets: Sequence[tuple[Values, GroupIds]], folds: Folds | None = None) -> Estimate:
    """Return the mean of paired differences over several test sets, weighting each set equally."""
    centre = float(np.mean([values.mean() for values, _ in sets]))
    return _t_interval(centre, variance_of_sets(sets, folds), (-1, 1))


def above_chance(hits: Values, labels: Sequence[str]) -> Values:
    """Return a value for each image, such that their mean is the balanced accuracy minus chance.

    A model that always predicts the same class gets a mean of 0.
    """
    _, numbers, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    return np.asarray((hits - 1 / len(sizes)) * len(labels) / (len(sizes) * sizes[numbers]))


def linearised(numerators: Values, denominators: Values) -> Values:
    """Return one value per image, whose mean is a ratio of two means and has about its variance.

    This linear approximation (the delta method) lets the ratio have a confidence interval like any
    mean. The values are NaN unless the mean of the denominators is positive.
    """
    # Rounding errors can make a true zero slightly positive.
    if (below := denominators.mean()) < 1e-9:
        return np.full_like(numerators, math.nan)
    ratio = numerators.mean() / below
    return np.asarray(ratio + (numerators - ratio * denominators) / below)


def jackknifed(estimate: float, without: Values) -> Values:
    """Turn leave-one-out estimates into one value per image, from which to compute an interval.

    These are jackknife pseudo-values, shifted so that their mean is `estimate`. `without` holds the
    same estimate with each image left out in turn.
    """
    return np.asarray(estimate + (len(without) - 1) * (without.mean() - without))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for multiple tests by Holm's method, keeping their order. NaN stays NaN."""
    known = sorted((p, place) for place, p in enumerate(p_values) if not math.isnan(p))
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for rank, (p, place) in enumerate(known):
        highest = adjusted[place] = min(1.0, max(highest, (len(known) - rank) * p))
    return adjusted
