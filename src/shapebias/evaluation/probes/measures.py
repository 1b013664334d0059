"""From a model's answers on a probe to its measures. Studies and audits share this."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import pandas as pd

from shapebias.evaluation import statistics
from shapebias.evaluation.probes.stimuli import CLEAN


class Measure(NamedTuple):
    values: pd.DataFrame  # seeds by images; their mean is the estimate
    group_ids: list[str]
    trials: float | None  # for one seed, where the estimate is a share of so many
    rests_on: float | None = None  # the hits in a ratio's denominator
    limits: statistics.Limits = statistics.SHARE
    is_graded: bool = False  # a trial can be part of a hit
    donors: list[str] | None = None  # for conflicts, the group that gave each one its texture
    only_prediction: str | None = None  # the class, if the model predicts one for every image

    def estimate(self) -> statistics.Estimate:
        values = self.values.to_numpy()
        if self.trials:
            share = statistics.graded_proportion if self.is_graded else statistics.proportion
            return share(values, self.group_ids, self.trials, self.donors)
        return statistics.mean(values, self.group_ids, self.limits, self.donors)

    def minus(self, other: "Measure") -> statistics.Estimate | None:
        """Paired by image, over the seeds that both have."""
        if not len(seeds := self.values.index.intersection(other.values.index)):
            return None
        first, second = (each.values.loc[seeds].to_numpy() for each in (self, other))
        return statistics.difference(first, second, self.group_ids, self.limits, self.donors)


Measures = dict[tuple[str, str], Measure]  # by condition and name


def by_seed(values: Mapping[int, "pd.Series | statistics.Values"]) -> pd.DataFrame:
    return pd.DataFrame(values).T.astype(float)


class Predictions:
    """This class turns a model's predictions on a probe, one table for each seed, into measures."""

    def __init__(self, tables: Mapping[int, pd.DataFrame]) -> None:
        self.tables = tables
        self.rows = next(iter(tables.values()))  # Every seed has the same rows, in the same order.
        self.images = self.rows.groupby("path").first()
        self.conditions: list[str] = list(self.rows.condition.unique())

    def hits(self, conditions: Collection[str], column: str = "label") -> pd.DataFrame:
        """Return the share of each image's versions on which the prediction equals the column."""
        rows = self.rows.condition.isin(conditions)
        return by_seed(
            {
                seed: (table.predicted == table[column])[rows].groupby(table.path[rows]).mean()
                for seed, table in self.tables.items()
            }
        )

    def mean(self, values: pd.DataFrame) -> Measure:
        """Return the measure that is the mean of these values, of which each image has one."""
        return Measure(values, list(self.images.unit[values.columns]), None)

    def accuracy(self, condition: str) -> Measure:
        hits = self.hits([condition])
        return self.mean(hits)._replace(trials=hits.shape[1])

    def above_chance(self, condition: str) -> pd.DataFrame:
        """Return a value for each image, whose mean is the balanced accuracy minus chance."""
        hits = self.hits([condition])
        values = statistics.above_chance(hits.to_numpy(), list(self.images.label[hits.columns]))
        return pd.DataFrame(values, hits.index, hits.columns)

    def kept(self, condition: str) -> Measure:
        """Return the share of the clean images' accuracy above chance that a condition leaves."""
        above, clean = self.above_chance(condition), self.above_chance(CLEAN)
        values = statistics.linearised(above.to_numpy(), clean.to_numpy())
        said = {n for t in self.tables.values() for n in t.predicted[t.condition == condition]}
        return self.mean(pd.DataFrame(values, above.index, above.columns))._replace(
            rests_on=float(clean.sum(axis=1).mean()),
            limits=statistics.UNLIMITED,
            only_prediction=said.pop() if len(said) == 1 else None,
        )
