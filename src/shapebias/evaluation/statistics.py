"""95% intervals and paired tests. Values are arrays of seeds by images, and results are shares.

`units` names each image's group. For cue conflicts, `donors` names the group of each texture.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, ndtri, stdtr, stdtrit

from shapebias.evaluation.variance import (
    GroupIds,
    Values,
    Variance,
    variance_of_mean,
    variance_of_sets,
)

LEVEL = 0.05  # of significance
Z = float(ndtri(1 - LEVEL / 2))
FEW_HITS = 30  # in the denominator of a ratio, for one seed
Limits = tuple[float, float]  # what a measure can be, and so where its interval must end
SHARE: Limits = (0, 1)
UNLIMITED: Limits = (-math.inf, math.inf)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    p: float = math.nan  # of a difference, against none

    def in_percent(self) -> dict[str, float]:
        return {"value": 100 * self.value, "low": 100 * self.low, "high": 100 * self.high}


def is_plain(values: Values, group_ids: GroupIds, donors: GroupIds | None = None) -> bool:
    """Return whether there is one seed, and every image is independent of the others."""
    groupings = [group_ids] if donors is None else [group_ids, donors]
    return len(values) == 1 and all(len(set(groups)) == len(groups) for groups in groupings)


def wilson(share: float, count: float) -> Estimate:
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2) / (1 + Z**2 / count)
    return Estimate(share, float(np.clip(centre - half, 0, 1)), float(np.clip(centre + half, 0, 1)))


def proportion(
    hits: Values, group_ids: GroupIds, trials: float | None = None, donors: GroupIds | None = None
) -> Estimate:
    """Return the share of hits, among trials that are each a hit or not."""
    trials = trials or len(group_ids)
    if is_plain(hits, group_ids, donors):
        return wilson(float(hits.mean()), trials)
    return graded_proportion(hits, group_ids, trials, donors)


def graded_proportion(
    hits: Values, group_ids: GroupIds, trials: float, donors: GroupIds | None = None
) -> Estimate:
    """Return Wilson's interval for the effective sample size, which is at most `trials`."""
    share = float(hits.mean())
    if not 1e-9 < share < 1 - 1e-9:
        return wilson(share, min(trials, len(set(group_ids)), len(set(donors or group_ids))))
    variance, freedom = variance_of_mean(hits, group_ids, donors)
    effective = share * (1 - share) / variance * (Z / stdtrit(freedom, 0.975)) ** 2
    return wilson(share, float(np.minimum(effective, trials)))


def mean(
    values: Values, group_ids: GroupIds, limits: Limits = SHARE, donors: GroupIds | None = None
) -> Estimate:
    return _t_interval(float(values.mean()), variance_of_mean(values, group_ids, donors), limits)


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
) -> Estimate:
    """Paired by image and seed. Plain hits get McNemar's exact test and Agresti-Min's interval."""
    gaps, widest = first - second, limits[1] - limits[0]
    if not (is_plain(gaps, group_ids, donors) and np.isin([first, second], (0, 1)).all()):
        return mean(gaps, group_ids, (-widest, widest), donors)
    wins, losses, count = int((gaps > 0).sum()), int((gaps < 0).sum()), len(group_ids) + 2
    half = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / count) / count
    centre = (wins - losses) / count
    p = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    return Estimate(float(gaps.mean()), max(-1, centre - half), min(1, centre + half), p)


def mean_of_sets(sets: Sequence[tuple[Values, GroupIds]]) -> Estimate:
    """Return the mean of several test sets' differences, in which each set counts alike."""
    centre = float(np.mean([values.mean() for values, _ in sets]))
    return _t_interval(centre, variance_of_sets(sets), (-1, 1))


def above_chance(hits: Values, labels: Sequence[str]) -> Values:
    """Values whose mean is the balanced accuracy minus chance: always naming one class gives 0."""
    _, numbers, sizes = np.unique(np.asarray(labels), return_inverse=True, return_counts=True)
    return np.asarray((hits - 1 / len(sizes)) * len(labels) / (len(sizes) * sizes[numbers]))


def linearised(numerators: Values, denominators: Values) -> Values:
    """Values whose mean is the ratio of the two means, and varies as that ratio does."""
    if (below := denominators.mean()) < 1e-9:  # also a zero that was rounded up
        return np.full_like(numerators, math.nan)
    ratio = numerators.mean() / below
    return np.asarray(ratio + (numerators - ratio * denominators) / below)


def jackknifed(whole: float, without: Values) -> Values:
    """Return a value for each image. Their mean is `whole`, and varies as the jackknife says.

    `without` is the same estimate with each image left out in turn.
    """
    return np.asarray(whole + (len(without) - 1) * (without.mean() - without))


def holm(p_values: Sequence[float]) -> list[float]:
    known = sorted((p, place) for place, p in enumerate(p_values) if not math.isnan(p))
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for rank, (p, place) in enumerate(known):
        highest = adjusted[place] = min(1.0, max(highest, (len(known) - rank) * p))
    return adjusted
