"""Scores from a model's predictions on a probe's images."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.stimuli import CLEAN


class Measure(NamedTuple):
    """A score, with the values for each image that give its interval."""

    values: pd.DataFrame  # A row for each seed and a column for each image. The mean is the score.
    group_ids: list[str]
    trials: float | None  # If the score is a proportion, the number of trials for one seed.
    denominator_hits: float | None = None  # If the score is a ratio, the hits in its denominator.
    limits: statistics.Limits = statistics.SHARE
    is_graded: bool = False  # Whether a trial can count as a fraction of a hit.
    donors: list[str] | None = None  # For cue conflicts, the group that supplied each texture.
    only_prediction: str | None = None  # The class, if the model predicts one for every image.
    is_one_run: bool = False  # Whether its one row stands for every seed, as a linear head's does.
    folds: list[int] | None = None  # Under cross-validation, the fold that scored each image.

    def estimate(self) -> statistics.Estimate:
        values = self.values.to_numpy()
        if self.trials:
            share = statistics.graded_proportion if self.is_graded else statistics.proportion
            return share(values, self.group_ids, self.trials, self.donors, self.folds)
        return statistics.mean(values, self.group_ids, self.limits, self.donors, self.folds)

    def paired(self, other: "Measure") -> tuple[statistics.Values, statistics.Values]:
        """Return the values of two scores for the seeds that both have."""
        if self.is_one_run or other.is_one_run:
            first, second = np.broadcast_arrays(self.values.to_numpy(), other.values.to_numpy())
            return first, second
        seeds = self.values.index.intersection(other.values.index)
        return self.values.loc[seeds].to_numpy(), other.values.loc[seeds].to_numpy()

    def minus(self, other: "Measure") -> statistics.Estimate | None:
        """Return the difference, paired by image, or None if the scores share no seed."""
        first, second = self.paired(other)
        if not len(first):
            return None
        folds = self.folds or other.folds
        return statistics.difference(first, second, self.group_ids, self.limits, self.donors, folds)


Measures = dict[tuple[str, str], Measure]  # The key is the condition and the measure's name.


def by_seed(values: Mapping[int, "pd.Series | statistics.Values"]) -> pd.DataFrame:
    return pd.DataFrame(values).T.astype(float)


class Predictions:
    """A model's predictions on a probe's images, as one table for each seed."""

    def __init__(self, tables: Mapping[int, pd.DataFrame]) -> None:
        self.tables = tables
        self.rows = next(iter(tables.values()))  # Every seed has the same rows, in the same order.
        self.images = self.rows.groupby("path").first()
        self.conditions: list[str] = list(self.rows.condition.unique())

    def hits(self, conditions: Collection[str], column: str = "label") -> pd.DataFrame:
        """Return the share of each image's versions in `conditions` predicted as its `column`."""
        rows = self.rows.condition.isin(conditions)
        shares = {
            seed: (table.predicted == table[column])[rows].groupby(table.path[rows]).mean()
            for seed, table in self.tables.items()
        }
        return by_seed(shares)

    def mean(self, values: pd.DataFrame) -> Measure:
        return Measure(values, list(self.images.unit[values.columns]), None)

    def accuracy(self, condition: str) -> Measure:
        hits = self.hits([condition])
        return self.mean(hits)._replace(trials=hits.shape[1])

    def above_chance(self, condition: str) -> pd.DataFrame:
        """Return a value for each seed and image, whose mean is the balanced lead over chance."""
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
