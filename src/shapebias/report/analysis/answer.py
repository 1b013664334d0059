"""Which of a dataset's models to use, by the rule that `text/answer_text.py` states."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation import selection, statistics
from shapebias.evaluation.statistics import Estimate
from shapebias.report.analysis.outcomes import Outcome
from shapebias.spec.registry.regimes import BASE, DOMAINS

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


def score_of(outcome: Outcome, test_set: str) -> Score | None:
    if not (measure := outcome.accuracy_on(test_set, "top1")):
        return None
    labels = outcome.first_seed(test_set).label.to_numpy()
    hits = pd.Series(100 * measure.values.to_numpy().mean(axis=0), labels)
    classes = hits.groupby(level=0).agg(["mean", "size"])
    weakest = classes.sort_values(["mean", "size"], ascending=[True, False]).index[0]
    recall, size = classes.loc[weakest]
    value, low, high = (round(x, 1) for x in measure.estimate().in_percent().values())
    guessing = round(100 * float(classes["size"].max()) / len(hits), 1)
    is_weak = bool(hits.drop(weakest).mean() - recall >= FAR_BELOW)
    return Score(
        value, low, high, len(hits), guessing, weakest, round(recall, 1), int(size), is_weak
    )


def mean_gain(first: Outcome, second: Outcome, test_sets: Sequence[str]) -> Estimate | None:
    """Return the mean top-1 gain, paired by image and seed, once both have all these test sets."""
    sets, folds = [], list[int]()
    for name in test_sets:
        one, other = first.accuracy_on(name, "top1"), second.accuracy_on(name, "top1")
        gap = one.minus(other) if one and other else None
        if not (one and other and gap):
            return None
        sets.append((np.subtract(*one.paired(other)), one.group_ids))
        folds += one.folds or other.folds or []
    return gap if len(sets) == 1 else statistics.mean_of_sets(sets, folds or None)


def _clearly_beats_guessing(outcome: Outcome) -> bool:
    measure = outcome.accuracy_on(BASE, "top1")
    assert measure
    largest_class = outcome.first_seed(BASE).label.value_counts(normalize=True).max()
    return bool(min(measure.estimate()[:2]) > largest_class)


class Answer:
    """The choice among all the models of one dataset.

    `winner` gains most over `base`, or else is `base`. `chosen` is the model to use, and is None if
    none is good enough. `best` is that model, or else the one that comes closest. A given model is
    never any of these.
    """

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        first = outcomes[0]
        self.study, self.outcomes, self.dataset = first.study, outcomes, first.cell.dataset
        self.table, self.test_sets = first.table, self.study.test_sets_of(self.dataset)
        self.is_complete = all(outcome.is_complete for outcome in outcomes)
        self.scores = {
            (outcome.cell, name): score
            for outcome in outcomes
            for name in self.test_sets
            if (score := score_of(outcome, name))
        }
        # Stylized images never decide, as gains on them do not carry over to real shifts.
        useless = {*DOMAINS, *self.too_small()}
        self.targets = [name for name in self.test_sets if name not in useless] or [BASE]
        own = [o for o in outcomes if o.files and o.row.is_fitted]
        self.trained = [o for o in own if all(self.score(o, name) for name in self.targets)]
        self.base = next((o for o in own if o.cell.regime == BASE), None)
        self.winner, gain, self.as_good = self._compare_with_base(own)

        self.wanted = self.study.config.datasets[self.dataset].good_enough
        self.good_enough = self.wanted.accuracy or self._default_accuracy()
        self.best = max(self.trained, key=self._merit, default=None)
        if self.winner and self.is_good_everywhere(self.winner):
            self.best = self.winner
        self.chosen = self.best if self.best and self.is_good_everywhere(self.best) else None
        # The correction for selection bias holds only for the winner.
        self.gain = gain if self.chosen is self.winner else None
        self.run, self.seed, self.calibration = None, 0, None
        if self.best:
            run = self.best.selected[0]  # the first seed's, so that no test result picks the seed
            self.run, self.seed = run.folder.as_posix(), run.spec.seed
            if self.seed in self.best.files:
                self.calibration = self.best.calibration(self.seed)

    def too_small(self) -> dict[str, int]:
        """Return the extra test sets with 0 or 1 groups of images, which allows no interval."""
        groups = {
            name: len({row.cluster for row in self.table.scored(key)})
            for name, key in self.study.extra_columns.items()
            if self.table and name in self.test_sets
        }
        return {name: count for name, count in groups.items() if count < 2}

    def _compare_with_base(
        self, outcomes: Sequence[Outcome]
    ) -> tuple[Outcome | None, Estimate | None, list[Outcome]]:
        """Return the winner, its corrected gain, and the models that are not clearly worse."""
        if not self.base:
            return None, None, []
        rows = {outcome.cell: outcome for outcome in outcomes if outcome is not self.base}
        gains, floors = {}, {}
        for cell, row in rows.items():
            source, *each = (mean_gain(row, self.base, [name]) for name in (BASE, *self.targets))
            if gain := mean_gain(row, self.base, self.targets):
                gains[cell] = gain
                loses = any(one and one.high < 0 for one in each)
                if source and not loses and _clearly_beats_guessing(row):
                    floors[cell] = max(0, -source.value)
        choice = selection.choose(
            gains, floors, lambda first, second: mean_gain(rows[first], rows[second], self.targets)
        )
        if not choice:
            return self.base, None, []
        return rows[choice.winner], choice.corrected, [rows[cell] for cell in choice.as_good]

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
