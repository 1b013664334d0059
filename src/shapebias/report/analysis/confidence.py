"""Accuracy against the share of images kept, if people decide the least confident ones."""

import numpy as np
import pandas as pd

from shapebias.evaluation import statistics
from shapebias.report.analysis.frames import frame_of, in_percent
from shapebias.report.analysis.outcomes import CELL
from shapebias.report.results import Results

THRESHOLDS = (0, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # They are fixed, so no test image has a say.


def at_threshold(predictions: pd.DataFrame, threshold: float) -> dict[str, float]:
    """Return the share of images that reach a threshold, with their confidence and accuracy."""
    kept = predictions[predictions.confidence >= threshold]
    row = {"images": len(kept), "kept": 100 * len(kept) / len(predictions)}
    if kept.empty:
        return row
    hits = np.array([kept.predicted == kept.label], float)
    folds = list(kept.fold) if "fold" in kept else None
    accuracy = statistics.proportion(hits, list(kept.unit), folds=folds)
    return row | {"confidence": 100 * kept.confidence.mean()} | in_percent(accuracy, "accuracy")


def confidence(results: Results) -> pd.DataFrame:
    """A row for each threshold, test set and trained model. Each seed is its own model."""
    rows = []
    for outcome in results.outcomes:
        for test_set, by_seed in outcome.by_test_set().items():
            for seed, own in by_seed.items():
                calibration = outcome.calibration(seed)
                names = {**outcome.cell._asdict(), "seed": seed, "test_set": test_set}
                names["calibrated_on"] = calibration.fitted_on if calibration else ""
                rows += [names | {"min_confidence": t} | at_threshold(own, t) for t in THRESHOLDS]
    columns = [*CELL, "seed", "test_set", "min_confidence", "images", "kept", "confidence"]
    return frame_of(rows, [*columns, "accuracy", "low", "high", "calibrated_on"])


def accuracy_curve(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the images kept, their share and their accuracy, for every threshold there can be."""
    hits = (predictions.predicted == predictions.label).groupby(predictions.confidence)
    totals = hits.agg(["size", "sum"]).sort_index(ascending=False).cumsum()
    images = totals["size"]
    kept, accuracy = 100 * images / len(predictions), 100 * totals["sum"] / images
    return pd.DataFrame({"images": images, "kept": kept, "accuracy": accuracy})
