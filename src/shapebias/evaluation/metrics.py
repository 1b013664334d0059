"""scikit-learn's classification metrics, with 95% intervals that respect groups, seeds and folds.

A metric is computed for each seed, and averaged. For its interval it is written as a mean of one
value for each image, by the delta method, or for the AUROC by DeLong's placements. That mean then
gets the same interval as an accuracy. All metrics are fractions, as in scikit-learn.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from shapebias.evaluation import statistics
from shapebias.evaluation.statistics import UNDEFINED, Estimate
from shapebias.evaluation.variance import Numbers, Values, variance_of_mean

Mask = NDArray[np.bool_]

# A small test set may lack the few confident mistakes that make up most of a Brier score. So its
# interval is never narrower than that of an accuracy on this many times as many images.
BRIER_TRIALS = 2
IMAGES_IN_A_BIN, MOST_BINS = 20, 10
FALSE_POSITIVE_RATES = np.linspace(0, 1, 501)


@dataclass(frozen=True)
class Scored:
    """A model's predictions on one test set. Classes and groups are numbered from 0."""

    labels: Numbers  # (images,)
    predicted: Numbers  # (seeds, images)
    groups: Numbers  # (images,)
    probabilities: Values | None = None  # (seeds, images, classes)
    folds: Numbers | None = None  # (images,), under cross-validation

    @cached_property
    def present(self) -> list[int]:
        """Return the classes that the test set has. Only they count in a mean over classes."""
        return list(np.unique(self.labels).tolist())

    def overall(self) -> dict[str, Estimate]:
        return {
            # Unlike `balanced_accuracy_score`, this does not warn of a class that the set lacks.
            "balanced_accuracy": self._macro(metrics.recall_score, self._recall),
            "macro_f1": self._macro(metrics.f1_score, self._f1),
            "auroc": self._auroc(),
            "brier": self._brier(),
        }

    def by_class(self, classes: int) -> Iterator[dict[str, Estimate]]:
        tables = [
            metrics.multilabel_confusion_matrix(self.labels, row, labels=range(classes))
            for row in self.predicted
        ]
        for number in range(classes):
            (rejected, false_alarms), (missed, found) = np.stack([t[number] for t in tables], -1)
            is_true, is_said = self.labels == number, self.predicted == number
            yield {
                "sensitivity": self._share(found, found + missed, is_said, is_true),
                "specificity": self._share(rejected, rejected + false_alarms, ~is_said, ~is_true),
                "precision": self._share(found, found + false_alarms, is_true, is_said),
            }

    def reliability(self, confidence: Values) -> Iterator[tuple[float, Estimate]]:
        """Yield the mean confidence and the accuracy in bins of about equally many predictions."""
        count = int(np.clip(len(self.labels) // IMAGES_IN_A_BIN, 1, MOST_BINS))
        edges = np.quantile(confidence, np.arange(1, count) / count)
        bins, is_right = np.searchsorted(edges, confidence, "right"), self.predicted == self.labels
        for number in np.unique(bins):
            inside = bins == number
            hits, trials = (inside & is_right).sum(axis=1), inside.sum(axis=1)
            yield float(confidence[inside].mean()), self._share(hits, trials, is_right, inside)

    def roc_curve(self) -> Values | None:
        """Return the sensitivity at each of `FALSE_POSITIVE_RATES`, averaged like the AUROC."""
        curves = [
            np.interp(FALSE_POSITIVE_RATES, *metrics.roc_curve(*pair)[:2])
            for pairs in self._rankings
            for pair in pairs
        ]
        return np.mean(curves, axis=0) if curves else None

    @cached_property
    def _rankings(self) -> list[list[tuple[Mask, Values]]]:
        """Return, for each seed and class, which images have the class, and their probabilities."""
        if self.probabilities is None or len(self.present) < 2:
            return []
        # With two classes the two curves mirror each other, and the second is the usual one.
        classes = self.present[1:] if self.probabilities.shape[2] == 2 else self.present
        return [[(self.labels == n, table[:, n]) for n in classes] for table in self.probabilities]

    def _interval(self, value: float, values: Values, trials: float) -> Estimate:
        """Return an estimate that is no more precise than a share of so many trials."""
        estimate = statistics.graded_proportion(values, self.groups, trials, folds=self.folds)
        return estimate._replace(value=float(value))

    @cached_property
    def _design_effect(self) -> float:
        """Return how many times the groups raise the variance of the accuracy."""
        hits = (self.predicted == self.labels).mean(axis=0, keepdims=True)
        if not hits.var():
            return 1
        variance = variance_of_mean(hits, self.groups).value
        return max(1, variance / (float(hits.var()) / hits.size))

    def _share(self, hits: Numbers, trials: Numbers, is_hit: Mask, is_trial: Mask) -> Estimate:
        """Return the mean of `hits / trials` over the seeds that have any trial."""
        seeds = trials > 0
        if not seeds.any():
            return UNDEFINED
        is_hit, is_trial = (np.broadcast_to(m, self.predicted.shape) for m in (is_hit, is_trial))
        images = np.flatnonzero(is_trial.any(axis=0))
        values = [
            _ratio(hit[images] & trial[images], trial[images])
            for hit, trial in zip(is_hit[seeds], is_trial[seeds], strict=True)
        ]
        groups, count = self.groups[images], float(trials[seeds].mean())
        folds = None if self.folds is None else self.folds[images]
        estimate = statistics.proportion(np.array(values), groups, count, folds=folds)
        return estimate._replace(value=float(np.mean(hits[seeds] / trials[seeds])))

    @cached_property
    def _sizes(self) -> Numbers:
        return np.bincount(self.labels)[self.present]

    def _recall(self, predicted: Numbers, number: int) -> Values:
        """Return a value for each image, whose mean is a class's recall.

        A group that holds much of the class pulls the recall towards its own, which hides how much
        groups differ. We undo that as CR2 does for a group's share of all images.
        """
        is_own = self.labels == number
        values = _ratio(is_own & (predicted == number), is_own)
        of_all = np.bincount(self.groups) / len(is_own)
        of_class = np.bincount(self.groups, is_own) / is_own.sum()
        is_shared = (of_all < of_class) & (of_class < 1)
        factors = np.divide(1 - of_all, 1 - of_class, np.ones(len(of_all)), where=is_shared)
        residuals = (values - values.mean()) * np.sqrt(factors)[self.groups]
        return np.asarray(values.mean() + residuals - residuals.mean())

    def _f1(self, predicted: Numbers, number: int) -> Values:
        true, said = (self.labels == number).astype(float), (predicted == number).astype(float)
        return _ratio(2 * true * said, true + said)

    def _auroc(self) -> Estimate:
        """Return the mean of each class's AUROC against the rest."""
        if not self._rankings:
            return UNDEFINED
        score = np.mean([metrics.roc_auc_score(*pair) for own in self._rankings for pair in own])
        values = [sum(_placements(*pair) for pair in own) / len(own) for own in self._rankings]
        # Near an AUROC of 1, the variance for m and n images is about that of a share of
        # 4mn / (m + n) trials (Newcombe, 2006). One class's curve follows from those of the others.
        each, count = 4 * self._sizes * (1 - self._sizes / len(self.labels)), len(self.present)
        trials = count * (count - 1) / (1 / each).sum()
        return self._interval(score, np.array(values), trials / self._design_effect)

    def _macro(
        self, metric: Callable[..., float], by_image: Callable[[Numbers, int], Values]
    ) -> Estimate:
        """Average a metric over the classes. `by_image` writes it as a mean, for one class."""
        present, seeds = self.present, self.predicted
        scores = [metric(self.labels, row, labels=present, average="macro") for row in seeds]
        sums = np.array([sum(by_image(row, n) for n in present) for row in seeds])
        # With so many images in equally large classes, the mean would be as precise.
        trials = len(present) ** 2 / (1 / self._sizes).sum()
        return self._interval(float(np.mean(scores)), sums / len(present), trials)

    def _brier(self) -> Estimate:
        """Return the Brier score, which is at most 1 for two classes, and 2 for more."""
        if self.probabilities is None:
            return UNDEFINED
        classes = np.arange(self.probabilities.shape[2])
        score = np.mean(
            [metrics.brier_score_loss(self.labels, p, labels=classes) for p in self.probabilities]
        )
        truth, most = self.labels[:, None] == classes, 1 if len(classes) == 2 else 2
        halves = np.array([((p - truth) ** 2).sum(axis=1) / 2 for p in self.probabilities])
        trials = BRIER_TRIALS * len(self.labels) / self._design_effect
        _, low, high, _ = self._interval(score, halves, trials)
        return Estimate(float(score), most * low, most * high)


def _ratio(numerators: Values | Mask, denominators: Values | Mask) -> Values:
    return statistics.linearised(numerators.astype(float), denominators.astype(float))


def _placements(is_positive: Mask, scores: Values) -> Values:
    """Return a value for each image, whose mean is the AUROC and has DeLong's variance."""
    values = np.empty(len(scores))
    for own, signed in ((is_positive, scores), (~is_positive, -scores)):
        others = np.sort(signed[~own])
        below, up_to = (np.searchsorted(others, signed[own], side) for side in ("left", "right"))
        beaten = (below + up_to) / 2 / len(others)
        values[own] = beaten.mean() + (beaten - beaten.mean()) / own.mean()
    return values
