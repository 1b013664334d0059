"""The table of metrics, the ROC curves and the reliability diagram's points."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shapebias.evaluation.metrics import IMAGES_IN_A_BIN, Scored
from shapebias.evaluation.statistics import Estimate
from shapebias.evaluation.variance import Values
from shapebias.report.analysis.frames import CELL, frame_of
from shapebias.report.analysis.outcomes import Outcome
from shapebias.spec.frozen import Study
from shapebias.spec.records import PROBABILITY
from shapebias.study.grid import Cell

COLUMNS = [*CELL, "test_set", "metric", "label", "value", "low", "high", "images", "seeds", "state"]


class Curves(NamedTuple):
    """What the figures show of one row on one test set."""

    cell: Cell
    test_set: str
    classes: list[str]
    auroc: Estimate
    roc: Values | None
    reliability: list[tuple[float, Estimate]]  # each bin's mean confidence, and its accuracy


def metrics_of(study: Study, outcomes: Sequence[Outcome]) -> tuple[pd.DataFrame, list[Curves]]:
    """Return `tables/metrics`, and the curves of each test set that is large enough for them."""
    rows, curves = list[dict[str, Any]](), []
    for outcome in outcomes:
        for name, by_seed in outcome.by_test_set(study, with_probabilities=True).items():
            tables = list(by_seed.values())
            folds = outcome.folds_of(study.extra_columns.get(name, name))
            scored, classes = _scored(tables, folds)
            overall = scored.overall()
            shared = {"test_set": name, "seeds": len(tables), "state": outcome.state}
            rows += (outcome.cell._asdict() | shared | r for r in _rows(scored, classes, overall))
            if len(scored.labels) >= IMAGES_IN_A_BIN:
                points = list(scored.reliability(np.stack([t.confidence for t in tables])))
                curves.append(
                    Curves(
                        outcome.cell, name, classes, overall["auroc"], scored.roc_curve(), points
                    )
                )
    return frame_of(iter(rows), COLUMNS), curves


def _scored(tables: Sequence[pd.DataFrame], folds: list[int] | None) -> tuple[Scored, list[str]]:
    """Number the classes and groups of each seed's predictions. Also return the classes."""
    first = tables[0]
    columns = [name for name in first if name.startswith(PROBABILITY)]
    classes = [name.removeprefix(PROBABILITY) for name in columns]
    if not classes:  # An earlier release stored no probabilities.
        classes = sorted(
            {*first.label, *(name for table in tables for name in table.predicted.unique())}
        )
    numbers = pd.Index(classes).get_indexer
    scored = Scored(
        labels=numbers(first.label),
        predicted=np.stack([numbers(table.predicted) for table in tables]),
        groups=pd.factorize(first.unit)[0],
        probabilities=np.stack([table[columns] for table in tables]) if columns else None,
        folds=np.array(folds) if folds else None,
    )
    return scored, classes


def _rows(
    scored: Scored, classes: Sequence[str], overall: dict[str, Estimate]
) -> Iterator[dict[str, Any]]:
    sizes = np.bincount(scored.labels, minlength=len(classes)).tolist()
    by_class = zip(classes, sizes, scored.by_class(len(classes)), strict=True)
    for label, images, estimates in (("", len(scored.labels), overall), *by_class):
        for metric, (value, low, high, _) in estimates.items():
            numbers = {"value": value, "low": low, "high": high, "images": images}
            yield {"metric": metric, "label": label, **numbers}
