"""95% intervals and paired tests. Values are arrays of seeds by images, and results are shares.

Images of one unit, such as a video, are not independent, and neither are those of one seed.
The variance of a mean is therefore that of Obuchowski and Rockette (1995) for readers and
cases, with Hillis's (2007) degrees of freedom; here seeds are the readers and units the cases.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Values = NDArray[np.float64]
Units = Sequence[str]
Z = float(stats.norm.ppf(0.975))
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


def variance_of_mean(values: Values, units: Units) -> tuple[float, float]:
    """And its degrees of freedom."""
    seeds, images = values.shape
    names, numbers = np.unique(np.asarray(units), return_inverse=True)
    if (count := len(names)) < 2:
        return math.nan, math.nan
    centred = values - values.mean(axis=1, keepdims=True)
    totals = np.stack([np.bincount(numbers, row) for row in centred])
    covariance = totals @ totals.T * count / (count - 1) / images**2
    # What one more disagreeing image would add. Without it, all-equal values would seem certain.
    least = 1 / images**2
    if seeds == 1:
        return max(float(covariance[0, 0]), least), count - 1
    of_images = max(0.0, float(covariance[~np.eye(seeds, dtype=bool)].mean()))
    of_seeds = float(values.mean(axis=1).var(ddof=1)) / seeds
    spread = of_seeds**2 / (seeds - 1) + of_images**2 / (count - 1)
    variance = of_seeds + of_images
    return max(variance, least), variance**2 / spread if spread else count - 1


def _is_plain(values: Values, units: Units) -> bool:
    return len(values) == 1 and len(set(units)) == len(units)


def wilson(share: float, count: float) -> Estimate:
    centre = (share + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half = Z * math.sqrt(share * (1 - share) / count + (Z / (2 * count)) ** 2) / (1 + Z**2 / count)
    return Estimate(share, float(np.clip(centre - half, 0, 1)), float(np.clip(centre + half, 0, 1)))


def proportion(hits: Values, units: Units, trials: float | None = None) -> Estimate:
    """Of trials that are each a hit or not."""
    trials = trials or len(units)
    if _is_plain(hits, units):
        return wilson(float(hits.mean()), trials)
    return graded_proportion(hits, units, trials)


def graded_proportion(hits: Values, units: Units, trials: float) -> Estimate:
    """Wilson's interval, for as many independent trials as the data are worth, up to `trials`."""
    share = float(hits.mean())
    if not 1e-9 < share < 1 - 1e-9:
        return wilson(share, min(trials, len(set(units))))
    variance, freedom = variance_of_mean(hits, units)
    worth = share * (1 - share) / variance * (Z / stats.t.ppf(0.975, freedom)) ** 2
    return wilson(share, float(np.minimum(worth, trials)))


def mean(values: Values, units: Units, limits: Limits = SHARE) -> Estimate:
    value, (variance, freedom) = float(values.mean()), variance_of_mean(values, units)
    half = float(stats.t.ppf(0.975, freedom)) * math.sqrt(variance)
    p = 2 * float(stats.t.sf(abs(value) / math.sqrt(variance), freedom))
    low, high = np.clip([value - half, value + half], *limits).tolist()
    return Estimate(value, low, high, p)


def difference(first: Values, second: Values, units: Units, limits: Limits = SHARE) -> Estimate:
    """Paired by image and seed. Plain hits get McNemar's exact test and Agresti-Min's interval."""
    gaps, widest = first - second, limits[1] - limits[0]
    if not (_is_plain(gaps, units) and np.isin([first, second], (0, 1)).all()):
        return mean(gaps, units, (-widest, widest))
    wins, losses, count = int((gaps > 0).sum()), int((gaps < 0).sum()), len(units) + 2
    half = Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / count) / count
    centre = (wins - losses) / count
    p = float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else 1.0
    return Estimate(float(gaps.mean()), max(-1, centre - half), min(1, centre + half), p)


def mean_of_sets(sets: Sequence[tuple[Values, Units]]) -> Estimate:
    """The mean of several test sets' differences, in which each set counts alike."""
    images = sum(len(units) for _, units in sets)
    centre = sum(values.mean() for values, _ in sets) / len(sets)
    # Centred set by set: that the sets differ from each other is no noise.
    parts = [(v - v.mean()) * images / (len(sets) * len(units)) + centre for v, units in sets]
    return mean(np.hstack(parts), [unit for _, units in sets for unit in units], (-1, 1))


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


def jackknifed(whole: float, without: Values, units: Units) -> Values:
    """A value for each image. Their mean is `whole`, and varies as the jackknife says it does.

    `without` is the same estimate with each unit left out in turn, in sorted order.
    """
    _, numbers, sizes = np.unique(np.asarray(units), return_inverse=True, return_counts=True)
    pulls = (without.mean() - without) * (len(sizes) - 1) / len(sizes)
    return np.asarray(whole + (len(units) * pulls / sizes)[numbers])


def holm(p_values: Sequence[float]) -> list[float]:
    known = sorted((p, place) for place, p in enumerate(p_values) if not math.isnan(p))
    adjusted, highest = [math.nan] * len(p_values), 0.0
    for rank, (p, place) in enumerate(known):
        highest = adjusted[place] = min(1.0, max(highest, (len(known) - rank) * p))
    return adjusted
