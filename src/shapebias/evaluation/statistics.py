"""95% confidence intervals and paired significance tests.

Inputs are arrays of shape (seeds, images), and results are fractions. `group_ids` gives each
image's group, `donors` the group of a second image that supplied its texture or background, and
`folds` the fold that scored it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, ndtri, stdtr, stdtrit

from shapebias.evaluation import variance
from shapebias.evaluation.variance import Folds, GroupIds, Values, Variance

LEVEL = 0.05  # The significance level of all tests.
Z = float(ndtri(1 - LEVEL / 2))
FEW_HITS = 30  # A ratio is unreliable if one seed has fewer hits than this in its denominator.
Limits = tuple[float, float]  # A measure's possible range, to which its interval is clipped.
SHARE: Limits = (0, 1)
UNLIMITED: Limits = (-math.inf, math.inf)


class Estimate(NamedTuple):
    """A value and the ends of its 95% interval."""

    value: float
    low: float
    high: float
    p: float = math.nan  # For a difference, the p-value of the test against zero.

    def in_percent(self) -> dict[str, float]:
        return {"value": 100 * self.value, "low": 100 * self.low, "high": 100 * self.high}


UNDEFINED = Estimate(math.nan, math.nan, math.nan)


def is_plain(
    values: Values, group_ids: GroupIds, donors: GroupIds | None = None, folds: Folds | None = None
) -> bool:
    """Return whether there is one model, and every image is independent of the others."""
    if len(values) > 1 or folds is not None:
        return False
    groupings = [group_ids] if donors is None else [group_ids, donors]
    return all(len(set(groups)) == len(groups) for groups in groupings)


def wilson(share: float, count: float) -> Estimate:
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
    """Return a proportion of partial hits, with Wilson's interval for the effective sample size."""
    share = float(hits.mean())
    # With less than one hit or miss in all, the variance is only its floor, which says nothing.
    if not min(share, 1 - share) * hits.size > 1 - 1e-6:
        counts = (len(set(groups)) for groups in (group_ids, donors) if groups is not None)
        return wilson(share, min(trials, *counts))
    # With the default floor on the variance, one mistake by one seed would make the interval huge.
    spread, freedom = variance.variance_of_mean(hits, group_ids, donors, hits.size, folds)
    effective = share * (1 - share) / spread * (Z / stdtrit(freedom, 0.975)) ** 2
    return wilson(share, float(np.minimum(effective, trials)))


def mean(
    values: Values,
    group_ids: GroupIds,
    limits: Limits = SHARE,
    donors: GroupIds | None = None,
    folds: Folds | None = None,
) -> Estimate:
    """Return the mean over seeds and images, with a t interval that is clipped to `limits`."""
    spread = variance.variance_of_mean(values, group_ids, donors, folds=folds)
    return _t_interval(float(values.mean()), spread, limits)


def _t_interval(value: float, spread: Variance, limits: Limits) -> Estimate:
    error = math.sqrt(spread.value)
    half = float(stdtrit(spread.freedom, 0.975)) * error
    low, high = np.clip([value - half, value + half], *limits).tolist()
    return Estimate(value, low, high, 2 * float(stdtr(spread.freedom, -abs(value) / error)))


def difference(
    first: Values,
    second: Values,
    group_ids: GroupIds,
    limits: Limits = SHARE,
    donors: GroupIds | None = None,
    folds: Folds | None = None,
) -> Estimate:
    """Return `first - second`, paired by image and seed.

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
    return _t_interval(centre, variance.variance_of_sets(sets, folds), (-1, 1))


def above_chance(hits: Values, labels: Sequence[str]) -> Values:
    """Return a value for each image, whose mean is the balanced accuracy minus chance."""
    _, numbers, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    return np.asarray((hits - 1 / len(sizes)) * len(labels) / (len(sizes) * sizes[numbers]))


def linearised(numerators: Values, denominators: Values) -> Values:
    """Return a value for each image, whose mean is a ratio of two means (the delta method).

    The values are NaN unless the mean of the denominators is positive.
    """
    below = denominators.mean()
    if below < 1e-9:  # Rounding errors can make a true zero slightly positive.
        return np.full_like(numerators, math.nan)
    ratio = numerators.mean() / below
    return np.asarray(ratio + (numerators - ratio * denominators) / below)


def jackknifed(estimate: float, without: Values) -> Values:
    """Return jackknife pseudo-values with the mean `estimate`, from the leave-one-out estimates."""
    return np.asarray(estimate + (len(without) - 1) * (without.mean() - without))


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct p-values for multiple tests by Holm's method, keeping their order. NaN stays NaN."""
    known = sorted((p, place) for place, p in enumerate(p_values) if not math.isnan(p))
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for rank, (p, place) in enumerate(known):
        highest = adjusted[place] = min(1.0, max(highest, (len(known) - rank) * p))
    return adjusted
