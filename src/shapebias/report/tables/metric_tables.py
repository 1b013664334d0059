"""The tables of metrics, over all classes and for each class, and of accuracy by confidence."""

from collections.abc import Mapping, Sequence

import pandas as pd

from shapebias.common.grouping import group_by
from shapebias.report.analysis.outcomes import CELL
from shapebias.report.results import Results
from shapebias.report.tables.accuracy_tables import marked, names_in
from shapebias.report.tables.formats import Table, headings, with_interval
from shapebias.spec.frozen import Study

OVERALL = {
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "auroc": "AUROC",
    "brier": "Brier score",
}
BY_CLASS = {"sensitivity": "Sensitivity", "specificity": "Specificity", "precision": "Precision"}
KEYS = (*CELL, "test_set")
MOST_CLASSES = 20  # With more, only the CSV file lists each class.


def metrics_table(results: Results) -> Table:
    return overall_table(results.study, results.frame("metrics"))


def overall_table(study: Study, frame: pd.DataFrame, keys: Sequence[str] = KEYS) -> Table:
    """Return the metrics over all classes. The columns `keys` identify each row."""
    notes = [
        "All but the Brier score are means over the classes that a test set has. The AUROC sets "
        "each class against the rest. A lower Brier score is better."
    ]
    if frame[frame.metric == "brier"].value.isna().any():
        notes.append("For the AUROC and the Brier score, run the study again. That trains nothing.")
    header = [*headings(keys), *OVERALL.values(), "Images"]
    rows = _rows(study, frame, keys, OVERALL)
    return Table("Metrics, with 95% intervals.", header, rows, notes + _seeds(frame), len(keys))


def class_table(study: Study, frame: pd.DataFrame, keys: Sequence[str] = KEYS) -> Table:
    """Return the metrics of each class, in the datasets that have few enough classes to list."""
    classes = frame[frame.metric.isin(BY_CLASS)].groupby("dataset").label.nunique()
    few = frame[frame.dataset.map(classes) <= MOST_CLASSES]
    caption = "Each class against the rest, with 95% intervals."
    header = [*headings(keys), "Class", *BY_CLASS.values(), "Images"]
    rows = _rows(study, few, [*keys, "label"], BY_CLASS)
    return Table(caption, header, rows, _seeds(few), len(keys) + 1)


def _seeds(frame: pd.DataFrame) -> list[str]:
    return ["With several seeds, a value is their mean."] if (frame.seeds > 1).any() else []


def _rows(
    study: Study, frame: pd.DataFrame, keys: Sequence[str], metrics: Mapping[str, str]
) -> list[list[str]]:
    found, rows = frame[frame.metric.isin(metrics)].to_dict("records"), []
    if keys[0] == "test_set":  # The rows that a reader compares are then neighbours.
        found.sort(key=lambda row: list(study.test_sets).index(row["test_set"]))
    for own in group_by(found, lambda row: tuple(row[key] for key in keys)).values():
        cells = (marked(metric_text(r["value"], r["low"], r["high"]), r["state"]) for r in own)
        rows.append([*names_in(study, own[0], keys), *cells, f"{own[0]['images']:,}"])
    return rows


def metric_text(value: float, low: float, high: float, digits: int = 3) -> str:
    return "undefined" if pd.isna(value) else with_interval(value, low, high, digits=digits)


def _kept(row: Mapping[str, float]) -> str:
    text = f"{with_interval(row['accuracy'], row['low'], row['high'])} on {row['kept']:.0f}%"
    return text if row["images"] else "none kept"


def confidence_table(rows: pd.DataFrame, titles: Mapping[str, str]) -> Table:
    """Lay out one model's rows of `confidence.csv`. `titles` may rename its test sets."""
    lines = []
    for least, own in rows.groupby("min_confidence"):
        cells = map(_kept, own.to_dict("records"))
        lines.append([f"{least:g}" if least else "any", *cells])
    caption = (
        "Accuracy if only the images that reach a confidence are kept. Each cell has the top-1 "
        "accuracy in percent, its 95% interval, and the share of the test set that is kept."
    )
    note = (
        "These figures hold only for images like those of each test set. At a site without "
        "labelled test images no threshold promises any accuracy, as a model can be confident and "
        "wrong there."
    )
    header = ["Least confidence", *(titles.get(name, name) for name in rows.test_set.unique())]
    return Table(caption, header, lines, [note], 1)
