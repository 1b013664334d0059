"""Computes accuracy against the share of images kept, if people decide the least confident ones."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.report.analysis.frames import CELL, Rows, frame_of
from shapebias.report.analysis.outcomes import Outcome
from shapebias.spec import records
from shapebias.spec.calibration import Calibration
from shapebias.spec.frozen import Study

# They are fixed, so no test image has a say in them.
THRESHOLDS = (0, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
COLUMNS = [*CELL, "seed", "test_set", "min_confidence", "images", "kept", "confidence"]
COLUMNS += ["accuracy", "low", "high", "calibrated_on"]


def calibration_of(outcome: Outcome, seed: int) -> Calibration | None:
    """Return the calibration of a seed's stored predictions. A given model has none."""
    return Calibration.within(
        records.read_record(outcome.files[seed].with_name(records.SELECTION)) or {}
    )


def at_threshold(predictions: pd.DataFrame, threshold: float) -> dict[str, float]:
    """Return the share of images that reach a threshold, with their confidence and accuracy."""
    kept = predictions[predictions.confidence >= threshold]
    row = {"images": len(kept), "kept": 100 * len(kept) / len(predictions)}
    if kept.empty:
        return row
    hits = np.array([kept.predicted == kept.label], float)
    folds = list(kept.fold) if "fold" in kept else None
    accuracy, low, high = (
        statistics.proportion(hits, list(kept.unit), folds=folds).in_percent().values()
    )
    confidence = 100 * kept.confidence.mean()
    return row | {"confidence": confidence, "accuracy": accuracy, "low": low, "high": high}


def confidence_frame(study: Study, outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """Return a row for each threshold, test set and trained model. Each seed is its own model."""

    def rows(outcome: Outcome) -> Rows:
        for test_set, by_seed in outcome.by_test_set(study).items():
            for seed, predictions in by_seed.items():
                calibration = calibration_of(outcome, seed)
                names = {**outcome.cell._asdict(), "seed": seed, "test_set": test_set}
                names["calibrated_on"] = calibration.fitted_on if calibration else ""
                for least in THRESHOLDS:
                    yield names | {"min_confidence": least} | at_threshold(predictions, least)

    return frame_of((row for outcome in outcomes for row in rows(outcome)), COLUMNS)


def accuracy_curve(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the images kept, their share and their accuracy, for every threshold there can be."""
    hits = (predictions.predicted == predictions.label).groupby(predictions.confidence)
    totals = hits.agg(["size", "sum"]).sort_index(ascending=False).cumsum()
    images = totals["size"]
    kept, accuracy = 100 * images / len(predictions), 100 * totals["sum"] / images
    return pd.DataFrame({"images": images, "kept": kept, "accuracy": accuracy})
