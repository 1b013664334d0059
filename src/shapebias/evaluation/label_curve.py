"""Estimates what labels from a new site would buy, by fitting `frozen_adapt` with more and more.

The site's images are cross-validated by group. Of the images outside a fold, a random few keep
their labels, and the rest are unlabelled. The heads are thrown away, so no model learns from this.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from shapebias.common.hashing import derive_seed
from shapebias.data.loading.batches import NO_LABEL
from shapebias.evaluation.statistics import Estimate, graded_proportion
from shapebias.training.frozen.adapted import Problem, Target

LABELS = (0, 10, 30, 60, 120, 250, 500)
FOLDS, REPEATS = 5, 2
MOST_IMAGES = 1000  # A larger set is sampled.


class Point(NamedTuple):
    labels: int
    accuracy: Estimate


def label_curve(problem: Problem, site: Target, seed: int) -> Iterator[Point]:
    """Yield the accuracy for each number of labels that every fold can supply.

    Each accuracy is a mean over `FOLDS * REPEATS` draws of the labels. Its interval covers the
    sampling of the site's images, and a single draw of labels varies more.
    """
    groups, device = site.groups.unique(), site.labels.device
    if len(groups) < 2:
        return
    generator = torch.Generator().manual_seed(derive_seed(seed, "label curve"))

    def shuffled(values: torch.Tensor) -> torch.Tensor:
        return values[torch.randperm(len(values), generator=generator).to(device)]

    folds = []
    for order in (shuffled(groups) for _ in range(REPEATS)):
        for fold in range(min(FOLDS, len(groups))):
            is_out = torch.isin(site.groups, order[fold::FOLDS])
            folds.append((is_out, shuffled((~is_out).nonzero()[:, 0])))
    for count in (n for n in LABELS if n <= min(len(pool) for _, pool in folds)):
        hits = torch.zeros(len(site.labels), device=device)
        for is_out, pool in folds:
            target = site.only(pool)
            target.labels[count:] = NO_LABEL
            predicted = problem.fit(target)[0](site.features[is_out]).argmax(dim=1)
            hits[is_out] += (predicted == site.labels[is_out]) / REPEATS
        values = np.array([hits.tolist()])
        group_ids = list(map(str, site.groups.tolist()))
        yield Point(count, graded_proportion(values, group_ids, len(group_ids)))
