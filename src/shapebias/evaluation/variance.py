"""The variance of a mean over images that are not independent, with its degrees of freedom.

Values are arrays of seeds by images. Images of one group, such as a video or a patient, are
correlated, and so are those of one seed. Seeds and groups are two crossed random samples, as
readers and cases are for Obuchowski and Rockette (1995) and Hillis (2007).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
GroupIds = Sequence[str]  # the group of each image


class Variance(NamedTuple):
    value: float
    freedom: float


def variance_of_mean(
    values: Values, group_ids: GroupIds, donors: GroupIds | None = None
) -> Variance:
    """`donors` is a second grouping: for a cue conflict, the group that gave its texture."""
    return _with_seeds(
        values.mean(axis=1), [_of_images(values, group_ids, donors)], values.shape[1]
    )


def variance_of_sets(sets: Sequence[tuple[Values, GroupIds]]) -> Variance:
    """Return that of the mean of several test sets, each of which counts alike."""
    parts = [_of_images(values / len(sets), group_ids, None) for values, group_ids in sets]
    by_seed = np.mean([values.mean(axis=1) for values, _ in sets], axis=0)
    return _with_seeds(by_seed, parts, len(sets) * min(len(group_ids) for _, group_ids in sets))


def _with_seeds(by_seed: Values, of_images: Sequence[Variance], images: int) -> Variance:
    parts, seeds = list(of_images), len(by_seed)
    if seeds > 1:
        parts.append(Variance(float(by_seed.var(ddof=1)) / seeds, seeds - 1))
    if math.isnan(total := sum(part.value for part in parts)):
        return Variance(math.nan, math.nan)
    # Satterthwaite's exponent is 2. It trusts a part with few seeds or groups too much whenever
    # that part happens to come out small.
    spread = sum(part.value**1.5 / part.freedom for part in parts)
    freedom = total**1.5 / spread if spread else parts[0].freedom
    # The floor is what one more disagreeing image would add. Equal values would else seem certain.
    return Variance(max(total, 1 / images**2), freedom)


def _of_images(values: Values, group_ids: GroupIds, donors: GroupIds | None) -> Variance:
    """Return the part of the variance that more seeds would not lower."""
    groups = _numbered(group_ids)
    by_units = _shared_by_seeds(values, groups)
    if donors is None:
        return by_units
    # Two groupings add up, less what they count twice (Cameron, Gelbach and Miller, 2011).
    others = _numbered(donors)
    by_donors = _shared_by_seeds(values, others)
    twice = _shared_by_seeds(values, _numbered(groups * len(groups) + others))
    both = by_units.value + by_donors.value - twice.value
    return Variance(
        float(np.max([both, by_units.value, by_donors.value])),
        float(np.minimum(by_units.freedom, by_donors.freedom)),
    )


def _numbered(group_ids: GroupIds | NDArray[np.intp]) -> NDArray[np.intp]:
    return np.unique(np.asarray(group_ids), return_inverse=True)[1]


def _shared_by_seeds(values: Values, groups: NDArray[np.intp]) -> Variance:
    sizes, seeds = np.bincount(groups), len(values)
    if len(sizes) < 2:
        return Variance(math.nan, math.nan)
    variance = _between_groups(values.mean(axis=0), groups, sizes)
    if seeds > 1:  # This leaves the mean covariance of two different seeds.
        each = np.mean([_between_groups(row, groups, sizes) for row in values])
        variance = float(np.maximum(0, (seeds * variance - each) / (seeds - 1)))
    return Variance(variance, _effective_freedom(sizes))


def _between_groups(row: Values, groups: NDArray[np.intp], sizes: NDArray[np.intp]) -> float:
    """Return the mean of two estimates, which agree where the groups are equally large.

    The first is the cluster variance CR2 (Bell and McCaffrey, 2002). It is too small whenever the
    few largest groups happen to lie near the mean. The second is that of a random-effects model, in
    which the small groups also tell how much groups differ.
    """
    count, centred = len(row), row - row.mean()
    totals = np.bincount(groups, centred)
    robust = float((totals**2 / (1 - sizes / count)).sum()) / count**2
    means = totals / sizes
    within = float(((centred - means[groups]) ** 2).sum()) / max(1, count - len(sizes))
    between = float(means.var(ddof=1) - (within / sizes).mean())
    modelled = between * float((sizes**2).sum()) / count**2 + within / count
    return float(robust + np.maximum(modelled, min(robust, within / count))) / 2


def _effective_freedom(sizes: NDArray[np.intp]) -> float:
    """Return Bell and McCaffrey's degrees of freedom: one less than the groups if all are equal."""
    shares = sizes / sizes.sum()
    weights = shares**2 / (1 - shares)
    return float(1 / ((shares**2).sum() + weights.sum() ** 2 - (weights**2).sum()))
