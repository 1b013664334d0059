"""Decides which of a dataset's models to use, or that none is good enough."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapebias.report.analysis import recommendation
from shapebias.report.analysis.outcomes import Outcome
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE

ALLOWED_DROP = 10  # By default, good enough is so many points below the best in distribution.
FAR_BELOW = 25  # A class is weak if its recall is so many points below that of the other images.


class Score(NamedTuple):
    """A model's top-1 results on one test set, in percent, rounded as the report shows them."""

    accuracy: float
    low: float
    high: float
    images: int
    guessing: float  # the accuracy of always predicting the largest class
    weakest: str  # the class with the lowest recall
    recall: float
    class_images: int
    is_weak: bool  # whether that class is far below the rest

    @property
    def beats_guessing(self) -> bool:
        return self.accuracy > self.guessing or self.guessing == 100  # the latter has one class


def score_of(study: Study, outcome: Outcome, test_set: str) -> Score | None:
    if not (measure := outcome.accuracy_on(study, test_set, "top1")):
        return None
    labels = next(iter(outcome.predictions[study.extra_columns.get(test_set, test_set)].values()))
    hits = pd.Series(100 * measure.values.to_numpy().mean(axis=0), labels.label.to_numpy())
    classes = hits.groupby(level=0).agg(["mean", "size"])
    weakest = classes.sort_values(["mean", "size"], ascending=[True, False]).index[0]
    recall, size = classes.loc[weakest]
    value, low, high = (round(x, 1) for x in measure.estimate().in_percent().values())
    guessing = round(100 * float(classes["size"].max()) / len(hits), 1)
    is_weak = bool(hits.drop(weakest).mean() - recall >= FAR_BELOW)
    return Score(
        value, low, high, len(hits), guessing, weakest, round(recall, 1), int(size), is_weak
    )


class Answer:
    """The choice among all the models of one dataset.

    `chosen` is the model to use, and is None if none is good enough. `best` is that model, or else
    the one that comes closest. A `given` model is never either.
    """

    def __init__(self, study: Study, outcomes: Sequence[Outcome]) -> None:
        self.study, self.outcomes, self.dataset = study, outcomes, outcomes[0].cell.dataset
        self.test_sets = study.test_sets_of(self.dataset)
        self.scores = {
            (outcome.cell, name): score
            for outcome in outcomes
            for name in self.test_sets
            if (score := score_of(study, outcome, name))
        }
        self.choice = recommendation.recommend(study, outcomes)
        self.targets = self.choice.targets
        self.trained = [
            outcome
            for outcome in outcomes
            if outcome.row.is_fitted and all(self.score(outcome, name) for name in self.targets)
        ]
        self.wanted = study.config.datasets[self.dataset].good_enough
        self.good_enough = self.wanted.accuracy or self._default_accuracy()
        self.best = max(self.trained, key=self._merit, default=None)
        winner = self.choice.chosen
        if winner and self.is_good_everywhere(winner):
            self.best = winner
        self.chosen = self.best if self.best and self.is_good_everywhere(self.best) else None
        # The correction for selection bias holds only for the winner of `recommend`.
        self.gain = self.choice.gain if self.chosen is winner else None

    def score(self, outcome: Outcome, test_set: str) -> Score | None:
        return self.scores.get((outcome.cell, test_set))

    def _default_accuracy(self) -> float:
        own = (self.score(outcome, BASE) for outcome in self.trained)
        best = max((score.accuracy for score in own if score), default=100)
        return max(0, math.floor(best) - ALLOWED_DROP)

    def lacks_recall(self, score: Score) -> bool:
        return score.recall < (self.wanted.recall or 0)

    def is_good_enough(self, outcome: Outcome, test_set: str) -> bool:
        score = self.score(outcome, test_set)
        if not score or self.lacks_recall(score):
            return False
        return score.accuracy >= self.good_enough and score.beats_guessing

    def is_good_everywhere(self, outcome: Outcome) -> bool:
        return all(self.is_good_enough(outcome, name) for name in self.targets)

    def _merit(self, outcome: Outcome) -> tuple[int, float]:
        """Rank a model by the targets on which it is good enough, then by its mean accuracy."""
        passed = sum(self.is_good_enough(outcome, name) for name in self.targets)
        return passed, float(np.mean([self.scores[outcome.cell, n].accuracy for n in self.targets]))

    @property
    def run(self) -> str | None:
        """The folder of `best`. It is the first seed's, so that no test result picks the seed."""
        return self.best.selected[0].folder.as_posix() if self.best else None
