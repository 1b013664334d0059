"""The variance of a mean over images that are not independent.

Inputs are as in `statistics`. Results on images of one group are correlated, and so are the results
of one seed. We treat seeds and groups as two crossed random effects, as Obuchowski and Rockette
(1995) and Hillis (2007) treat readers and cases.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Numbers = NDArray[np.intp]
GroupIds = Sequence[str] | Numbers
Folds = Sequence[int] | Numbers

# The models of different folds share training images, so their errors are correlated. No unbiased
# estimate of that covariance exists (Bengio and Grandvalet, 2004), so we add this share of the
# variance between folds. In simulations a half was too little for a model that overfits, and the
# whole too much for a stable one.
FOLDS_SHARE = 0.75


class Variance(NamedTuple):
    value: float
    freedom: float  # The degrees of freedom.


def variance_of_mean(
    values: Values,
    group_ids: GroupIds,
    donors: GroupIds | None = None,
    trials: int | None = None,
    folds: Folds | None = None,
) -> Variance:
    """Return the variance of the mean, which is at least that of one odd result among `trials`."""
    parts = [_of_images(values, group_ids, donors), *_of_folds(values, folds)]
    return _with_seeds(values.mean(axis=1), parts, trials or values.shape[1])


def variance_of_sets(
    sets: Sequence[tuple[Values, GroupIds]], folds: Folds | None = None
) -> Variance:
    """Return the variance of the mean over several test sets, weighting each set equally.

    Sets that share a group, such as a patient, are not independent, and count as one sample.
    `folds` covers the images of all sets, one set after another.
    """
    samples: list[list[tuple[Values, GroupIds]]] = []
    for one in sets:
        shared = [s for s in samples if any(set(one[1]).intersection(ids) for _, ids in s)]
        samples = [s for s in samples if not any(s is other for other in shared)]
        samples.append([*(each for s in shared for each in s), one])
    by_seed = np.mean([values.mean(axis=1) for values, _ in sets], axis=0)

    def weighted(sample: Sequence[tuple[Values, GroupIds]]) -> Values:
        count = sum(len(own) for _, own in sample)
        return np.hstack([(v - v.mean()) * count / len(own) / len(sets) for v, own in sample])

    def total(samples: Sequence[Sequence[tuple[Values, GroupIds]]]) -> Variance:
        parts = [
            _of_images(weighted(sample), [group for _, own in sample for group in own], None)
            for sample in samples
        ]
        parts += _of_folds(weighted(sets), folds)
        return _with_seeds(by_seed, parts, len(samples) * min(len(own) for _, own in sets))

    # A set with few groups is uncertain, even if it shares them with a larger set.
    joined, separate = total(samples), total([[one] for one in sets])
    return Variance(max(joined.value, separate.value), min(joined.freedom, separate.freedom))


def _with_seeds(by_seed: Values, of_images: Sequence[Variance], images: int) -> Variance:
    parts, seeds = list(of_images), len(by_seed)
    if seeds > 1:
        parts.append(Variance(float(by_seed.var(ddof=1)) / seeds, seeds - 1))
    total = sum(part.value for part in parts)
    if math.isnan(total):
        return Variance(math.nan, math.nan)
    # We use the exponent 1.5 instead of Satterthwaite's 2, which gives too many degrees of freedom
    # whenever a part with few seeds or groups happens to come out small.
    spread = sum(part.value**1.5 / part.freedom for part in parts)
    freedom = total**1.5 / spread if spread else parts[0].freedom
    # Identical values would give zero, so the floor is what one disagreeing image would add.
    return Variance(max(total, 1 / images**2), freedom)


def _of_images(values: Values, group_ids: GroupIds, donors: GroupIds | None) -> Variance:
    """Return the variance that is due to the sample of images, which more seeds would not lower."""
    groups = _numbered(group_ids)
    by_groups = _shared_by_seeds(values, groups)
    if donors is None:
        return by_groups
    # With two-way clustering, the two variances are added and that of their intersection is
    # subtracted (Cameron, Gelbach and Miller, 2011).
    others = _numbered(donors)
    by_donors = _shared_by_seeds(values, others)
    twice = _shared_by_seeds(values, _numbered(groups * len(groups) + others))
    both = by_groups.value + by_donors.value - twice.value
    largest = float(np.max([both, by_groups.value, by_donors.value]))
    return Variance(largest, float(np.minimum(by_groups.freedom, by_donors.freedom)))


def _of_folds(values: Values, folds: Folds | None) -> list[Variance]:
    if folds is None or len(set(folds)) == 1:
        return []
    variance, freedom = _shared_by_seeds(values, _numbered(folds))
    return [Variance(FOLDS_SHARE * variance, freedom)]


def _numbered(group_ids: GroupIds | Folds) -> Numbers:
    return np.unique(np.asarray(group_ids), return_inverse=True)[1]


def _shared_by_seeds(values: Values, groups: Numbers) -> Variance:
    """Return the variance from the sample of groups that all seeds have in common."""
    sizes, seeds = np.bincount(groups), len(values)
    if len(sizes) < 2:
        return Variance(math.nan, math.nan)
    variance = _between_groups(values.mean(axis=0), groups, sizes)
    if seeds > 1:  # This leaves the mean covariance of two different seeds.
        each = np.mean([_between_groups(row, groups, sizes) for row in values])
        variance = float(np.maximum(0, (seeds * variance - each) / (seeds - 1)))
    # Bell and McCaffrey's degrees of freedom. For equal sizes they are one less than the groups.
    shares = sizes / sizes.sum()
    weights = shares**2 / (1 - shares)
    freedom = 1 / ((shares**2).sum() + weights.sum() ** 2 - (weights**2).sum())
    return Variance(variance, float(freedom))


def _between_groups(row: Values, groups: Numbers, sizes: Numbers) -> float:
    """Return the variance of a mean over groups, as the average of two estimates.

    The cluster-robust CR2 (Bell and McCaffrey, 2002) is too small whenever the few largest groups
    happen to lie near the mean. In a random-effects model, the small groups also show how much
    groups differ. The two agree if all groups are equally large.
    """
    count, centred = len(row), row - row.mean()
    totals = np.bincount(groups, centred)
    robust = float((totals**2 / (1 - sizes / count)).sum()) / count**2
    means = totals / sizes
    within = float(((centred - means[groups]) ** 2).sum()) / max(1, count - len(sizes))
    between = float(means.var(ddof=1) - (within / sizes).mean())
    modelled = between * float((sizes**2).sum()) / count**2 + within / count
    return float(robust + np.maximum(modelled, min(robust, within / count))) / 2
