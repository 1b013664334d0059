"""This module computes scores from a model's predictions on edited test images."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.stimuli import CLEAN


class Measure(NamedTuple):
    """This holds a score, with the per-image values that give its confidence interval."""

    # One row for each seed and one column for each image. The mean is the score.
    values: pd.DataFrame
    group_ids: list[str]
    trials: float | None  # If the score is a proportion, the number of trials for one seed.
    denominator_hits: float | None = None  # If the score is a ratio, the hits in its denominator.
    limits: statistics.Limits = statistics.SHARE
    is_graded: bool = False  # Whether a trial can count as a fraction of a hit.
    donors: list[str] | None = None  # For cue conflicts, the group that supplied each texture.
    # If the model predicts one class for every image, that class.
    only_prediction: str | None = None
    is_one_run: bool = False  # Whether its one row stands for every seed, as a linear head's does.
    folds: list[int] | None = None  # Under cross-validation, the fold that scored each image.

    def estimate(self) -> statistics.Estimate:
        """Return the score with its 95% confidence interval."""
        values = self.values.to_numpy()
        if self.trials:
            share = statistics.graded_proportion if self.is_graded else statistics.proportion
            return share(values, self.group_ids, self.trials, self.donors, self.folds)
        return statistics.mean(values, self.group_ids, self.limits, self.donors, self.folds)

    def paired(self, other: "Measure") -> tuple[statistics.Values, statistics.Values]:
        """Return the values of two scores for the training seeds that both have."""
        if self.is_one_run or other.is_one_run:
            first, second = np.broadcast_arrays(self.values.to_numpy(), other.values.to_numpy())
            return first, second
        seeds = self.values.index.intersection(other.values.index)
        return self.values.loc[seeds].to_numpy(), other.values.loc[seeds].to_numpy()

    def minus(self, other: "Measure") -> statistics.Estimate | None:
        """Return this score minus another, paired by image, over the training seeds that both have.

        The result is None if the two scores have no seed in common.
        """
        first, second = self.paired(other)
        if not len(first):
            return None
        folds = self.folds or other.folds
        return statistics.difference(first, second, self.group_ids, self.limits, self.donors, folds)


Measures = dict[tuple[str, str], Measure]  # The key is the condition and the measure's name.


def by_seed(values: Mapping[int, "pd.Series | statistics.Values"]) -> pd.DataFrame:
    """Return a table with one row of values for each seed."""
    return pd.DataFrame(values).T.astype(float)


class Predictions:
    """This computes scores from a model's predictions on edited images, one table per seed."""

    def __init__(self, tables: Mapping[int, pd.DataFrame]) -> None:
        self.tables = tables
        self.rows = next(iter(tables.values()))  # Every seed has the same rows, in the same order.
        self.images = self.rows.groupby("path").first()
        self.conditions: list[str] = list(self.rows.condition.unique())

    def hits(self, conditions: Collection[str], column: str = "label") -> pd.DataFrame:
        """Return, for each seed, the share of each image's versions that are predicted correctly.

        `conditions` lists the versions to count, such as shape alone. A prediction is correct if it
        equals the image's value in `column`.
        """
        rows = self.rows.condition.isin(conditions)
        return by_seed(
            {
                seed: (table.predicted == table[column])[rows].groupby(table.path[rows]).mean()
                for seed, table in self.tables.items()
            }
        )

    def mean(self, values: pd.DataFrame) -> Measure:
        """Return the score that is the mean of a table of values over its seeds and images."""
        return Measure(values, list(self.images.unit[values.columns]), None)

    def accuracy(self, condition: str) -> Measure:
        hits = self.hits([condition])
        return self.mean(hits)._replace(trials=hits.shape[1])

    def above_chance(self, condition: str) -> pd.DataFrame:
        """Return a value per image and seed, whose mean is the balanced accuracy minus chance.

        Only the version of each image that `condition` selects is scored.
        """
        hits = self.hits([condition])
        values = statistics.above_chance(hits.to_numpy(), list(self.images.label[hits.columns]))
        return pd.DataFrame(values, hits.index, hits.columns)

    def kept(self, condition: str) -> Measure:
        """Return the share of the accuracy above chance that remains after an image edit."""
        above, clean = self.above_chance(condition), self.above_chance(CLEAN)
        values = statistics.linearised(above.to_numpy(), clean.to_numpy())
        predicted = {n for t in self.tables.values() for n in t.predicted[t.condition == condition]}
        return self.mean(pd.DataFrame(values, above.index, above.columns))._replace(
            denominator_hits=float(clean.sum(axis=1).mean()),
            limits=statistics.UNLIMITED,
            only_prediction=predicted.pop() if len(predicted) == 1 else None,
        )
