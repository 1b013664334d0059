"""A cell's classification metrics, ROC curves and points of the reliability diagram."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation.metrics import IMAGES_IN_A_BIN, Scored
from shapebias.evaluation.statistics import Estimate
from shapebias.evaluation.variance import Values
from shapebias.report.analysis.outcomes import Outcome
from shapebias.spec.records import PROBABILITY


class Metrics(NamedTuple):
    """A cell's metrics on one test set. A small set has no curves."""

    outcome: Outcome
    test_set: str
    classes: list[str]
    # The label, its images and its metrics. The first label is empty, and stands for all classes.
    by_label: list[tuple[str, int, dict[str, Estimate]]]
    roc: Values | None
    reliability: list[tuple[float, Estimate]]  # each bin's mean confidence, and its accuracy


def metrics_of(outcome: Outcome) -> Iterator[Metrics]:
    for name, by_seed in outcome.by_test_set(with_probabilities=True).items():
        tables, folds = list(by_seed.values()), outcome.folds_of(name)
        first = tables[0]
        columns = [column for column in first if column.startswith(PROBABILITY)]
        classes = [column.removeprefix(PROBABILITY) for column in columns]
        if not classes:  # An earlier release stored no probabilities.
            classes = sorted(set(first.label).union(*(table.predicted for table in tables)))
        numbers = pd.Index(classes).get_indexer
        scored = Scored(
            labels=numbers(first.label),
            predicted=np.stack([numbers(table.predicted) for table in tables]),
            groups=pd.factorize(first.unit)[0],
            probabilities=np.stack([table[columns] for table in tables]) if columns else None,
            folds=np.array(folds) if folds else None,
        )
        sizes = np.bincount(scored.labels, minlength=len(classes)).tolist()
        by_label = [("", len(first), scored.overall())]
        by_label += zip(classes, sizes, scored.by_class(len(classes)), strict=True)
        roc, points = None, []
        if len(first) >= IMAGES_IN_A_BIN:
            roc = scored.roc_curve()
            points = list(scored.reliability(np.stack([table.confidence for table in tables])))
        yield Metrics(outcome, name, classes, by_label, roc, points)
