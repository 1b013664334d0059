"""This module looks up a run's test results and its dataset's shortcuts, for its model card.

A shortcut is a simple image property, such as the background, that gives a class away.
"""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from shapebias.common.files import read_json
from shapebias.report.tables.accuracy_tables import METRICS, accuracy_text
from shapebias.report.tables.formats import MARKUP, Table
from shapebias.report.text.shortcuts import shortcut_warnings
from shapebias.report.text.wording import claim
from shapebias.spec import paths
from shapebias.spec.frozen import TEST_SET_TITLES
from shapebias.spec.registry.regimes import CROPPED, DOMAINS
from shapebias.study.inputs.trained_on import place_of


class CardResults(NamedTuple):
    """This holds the parts of a model card that come from the run's study, as Markdown."""

    table: str = ""  # This is empty if the study's tables have no results for the run.
    findings: tuple[str, ...] = ()
    was_checked: bool = False  # Whether the dataset was checked for shortcuts.


def card_results(run: Path) -> CardResults:
    """Return a training run's test results and its dataset's known problems, for its model card."""
    if not (place := place_of(run)):
        return CardResults()
    study, dataset = place
    sheet = study / paths.DATA_FILES["facts"].format(dataset=dataset)
    facts = read_json(sheet) if sheet.exists() else {}
    findings, table = shortcut_warnings(facts), ""
    setting = run.resolve().parent.relative_to(study)
    for row in _table(study, "summary").to_dict("records"):
        if pd.notna(row["run"]) and Path(row["run"]).parent == setting:
            table = _results(row).markdown()
            probes = _table(study, "probes")
            keys = [key for key in ("dataset", "model", "regime") if key in probes]
            own = probes[(probes[keys] == [row[key] for key in keys]).all(axis=1)]
            verdicts = own.verdict.dropna() if "verdict" in own else []
            findings += [claim(name, "the model").capitalize() for name in set(verdicts)]
    safe = tuple(MARKUP.sub(r"\\\g<0>", line) for line in findings)
    return CardResults(table, safe, "shortcuts" in facts)


def _table(study: Path, name: str) -> pd.DataFrame:
    """Return one of a study's tables, which is empty if the study has none of that name."""
    file = study / paths.table_files(name)[0]
    names = dict.fromkeys(("dataset", "model", "regime"), str)
    return (
        pd.read_csv(file, dtype=names, keep_default_na=False, na_values=[""])
        if file.exists()
        else pd.DataFrame()
    )


def _results(row: dict[str, object]) -> Table:
    """Return a table of the accuracies in one row of `summary.csv`, by test set."""
    rows = []
    for column in (c for c in row if c.endswith("_accuracy") and pd.notna(row[c])):
        if (name := column.removesuffix("_accuracy")) != CROPPED:
            metric, count = (
                (row["metric"], "n_test") if name in DOMAINS else ("top1", f"{name}_n_test")
            )
            title, accuracy = TEST_SET_TITLES.get(name, name), accuracy_text(row, name, digits=1)
            rows.append([title, METRICS[str(metric)], accuracy, f"{row[count]:,.0f}"])
    notes = [f"Each value is the mean of {row['seeds']} seeds, of which this model is one."]
    header = ["Test set", "Metric", "Accuracy", "Images"]
    caption = "Test accuracy in percent, with 95% intervals."
    return Table(caption, header, rows, notes * (row["seeds"] != 1), 2)
