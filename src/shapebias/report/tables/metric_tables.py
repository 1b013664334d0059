"""`tables/metrics` for people to read: over all classes, and for each class."""

import pandas as pd

from shapebias.common.grouping import group_by
from shapebias.report.analysis.frames import CELL
from shapebias.report.analysis.outcomes import PROVISIONAL
from shapebias.report.tables.accuracy_tables import TableRow, names_in
from shapebias.report.tables.formats import Table
from shapebias.spec.frozen import Study

OVERALL = {
    "balanced_accuracy": "Balanced accuracy",
    "macro_f1": "Macro F1",
    "auroc": "AUROC",
    "brier": "Brier score",
}
BY_CLASS = {"sensitivity": "Sensitivity", "specificity": "Specificity", "precision": "Precision"}
HEADERS = {"dataset": "Dataset", "model": "Model", "regime": "Regime", "test_set": "Test set"}
HEADERS |= {"label": "Class"}
UNDEFINED = "undefined"
MOST_CLASSES = 20  # With more, only the CSV file lists each class.


def overall_table(study: Study, frame: pd.DataFrame, keys: list[str]) -> Table:
    """Return the metrics over all classes. The columns `keys` identify each row."""
    notes = [
        "All but the Brier score are means over the classes that a test set has. The AUROC sets "
        "each class against the rest. A lower Brier score is better."
    ]
    if frame[frame.metric == "brier"].value.isna().any():
        notes.append("For the AUROC and the Brier score, run the study again. That trains nothing.")
    return _table(study, frame, "Metrics, with 95% intervals.", keys, OVERALL, notes)


def class_table(study: Study, frame: pd.DataFrame, keys: list[str]) -> Table:
    """Return the metrics of each class, in the datasets that have few enough classes to list."""
    classes = frame[frame.metric.isin(BY_CLASS)].groupby("dataset").label.nunique()
    few = frame[frame.dataset.map(classes) <= MOST_CLASSES]
    caption = "Each class against the rest, with 95% intervals."
    return _table(study, few, caption, [*keys, "label"], BY_CLASS, [])


def by_class_in_files(study: Study, frame: pd.DataFrame) -> dict[str, Table]:
    """Return any table that follows the overall one in Markdown and LaTeX, under its label."""
    table = class_table(study, frame, [*CELL, "test_set"])
    return {"metrics-by-class": table} if table.rows else {}


def _table(
    study: Study,
    frame: pd.DataFrame,
    caption: str,
    keys: list[str],
    metrics: dict[str, str],
    notes: list[str],
) -> Table:
    found = frame[frame.metric.isin(metrics)].to_dict("records")
    if keys[0] == "test_set":  # The rows that a reader compares are then neighbours.
        found.sort(key=lambda row: list(study.test_sets).index(row["test_set"]))
    rows = [
        [*names_in(study, own[0], keys), *map(_text, own), f"{own[0]['images']:,}"]
        for own in group_by(found, lambda row: tuple(row[key] for key in keys)).values()
    ]
    if (frame.seeds > 1).any():
        notes = [*notes, "With several seeds, a value is their mean."]
    header = [*(HEADERS[key] for key in keys), *metrics.values(), "Images"]
    return Table(caption, header, rows, notes, len(keys))


def with_interval(value: float, low: float, high: float) -> str:
    if pd.isna(value):
        return UNDEFINED
    return f"{value:.3f} " + ("[no interval]" if pd.isna(low) else f"[{low:.3f}, {high:.3f}]")


def _text(row: TableRow) -> str:
    text = with_interval(row["value"], row["low"], row["high"])
    return f"{text} {PROVISIONAL}" if row["state"] == PROVISIONAL else text
