"""What a study's tables and data sheet say about a run, for its model card."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from shapebias.common.files import read_json
from shapebias.common.spreadsheets import unescape_formula
from shapebias.report.analysis.dataset_facts import shortcut_warnings
from shapebias.report.analysis.frames import TableRow
from shapebias.report.analysis.outcomes import CELL
from shapebias.report.tables.accuracy_tables import METRICS, accuracy_text
from shapebias.report.tables.formats import Table, markdown_of
from shapebias.report.tables.metric_tables import BY_CLASS, confidence_table, metric_text
from shapebias.report.text.wording import ONE_SEED, TAKE_AWAY, claim
from shapebias.spec import paths
from shapebias.spec.frozen import TEST_SET_TITLES
from shapebias.spec.registry.regimes import CROPPED, DOMAINS
from shapebias.study.inputs.trained_on import place_of

OUT_OF_DATE = "The study was changed after its tables were written, so they may be out of date."


class CardResults(NamedTuple):
    """The parts of a model card that come from the run's study, as Markdown. Any may be empty."""

    verdict: str = ""
    warnings: tuple[str, ...] = ()
    accuracies: str = ""
    classes: str = ""
    confidence: str = ""
    was_checked: bool = False  # Whether the dataset was checked for shortcuts.


def card_results(run: Path, seed: int) -> CardResults:
    if not (place := place_of(run)):
        return CardResults()
    study, dataset = place
    sheet = study / paths.DATA_FILES["facts"].format(dataset=dataset)
    facts = read_json(sheet) if sheet.exists() else {}
    warnings, parts = shortcut_warnings(facts), dict[str, Any]()
    setting = run.resolve().parent.relative_to(study)

    def is_own(row: TableRow) -> bool:
        return pd.notna(row["run"]) and Path(row["run"]).parent == setting

    for answer in _table(study, "answer", {"dataset": dataset}).to_dict("records"):
        parts["verdict"] = _verdict(answer, is_own(answer))
        warnings += answer["warnings"].splitlines() if pd.notna(answer["warnings"]) else []
    if row := next(filter(is_own, _table(study, "summary", {}).to_dict("records")), None):
        cell = {key: row[key] for key in CELL}
        parts["accuracies"] = _accuracies(row).markdown()
        parts["classes"] = _classes(study, cell).markdown()
        kept = _table(study, "confidence", cell | {"seed": seed})
        # Thresholds on an earlier release's uncalibrated confidence do not suit the export.
        if len(kept) and kept.calibrated_on.notna().all():
            parts["confidence"] = confidence_table(kept, TEST_SET_TITLES).markdown()
        probes = _table(study, "probes", cell)
        cues = probes.verdict.dropna().unique() if "verdict" in probes else []
        warnings += [claim(name, "the model").capitalize() for name in cues]
        if "folds" in row:
            warnings.append(TAKE_AWAY.format(folds=row["folds"]))
        elif row["seeds"] == 1:
            warnings.append(ONE_SEED)
    if (study / paths.OUT_OF_DATE).exists():
        warnings.append(OUT_OF_DATE)
    lines = tuple(map(markdown_of, warnings))
    return CardResults(warnings=lines, was_checked="shortcuts" in facts, **parts)


def _table(study: Path, name: str, wanted: TableRow) -> pd.DataFrame:
    """Return the rows of a study's table that have these values. A missing table has none."""
    file = study / paths.table_files(name)[0]
    if not file.exists():
        return pd.DataFrame()
    text = dict.fromkeys((*CELL, "test_set", "label"), unescape_formula)
    table = pd.read_csv(file, converters=text, keep_default_na=False, na_values=[""])
    for key in wanted.keys() & set(table):
        table = table[table[key] == wanted[key]]
    return table


def _verdict(answer: TableRow, is_named: bool) -> str:
    text = f"**{markdown_of(answer['verdict'])}**"
    if pd.notna(answer["evidence"]):
        text += f" {markdown_of(answer['evidence'])}"
    if pd.isna(answer["run"]):
        return text
    text += f" Good enough is a top-1 accuracy of at least {answer['least_accuracy']:g}%"
    if pd.notna(answer["least_recall"]):
        text += f", and a recall of at least {answer['least_recall']:g}% for every class"
    if not is_named:
        return f"{text}.\n\n**This export is another model of the study, and not that one.**"
    if answer["is_good_enough"]:
        return f"{text}.\n\nThis export is the recommended model."
    return f"{text}.\n\n**This export is the model that comes closest. It is not good enough.**"


def _accuracies(row: TableRow) -> Table:
    """Return a table of the accuracies in one row of `summary.csv`, by test set."""
    rows = []
    names = [column.removesuffix("_accuracy") for column in row if column.endswith("_accuracy")]
    for name in names:
        if name != CROPPED and pd.notna(row[f"{name}_accuracy"]):
            metric = METRICS[row["metric"] if name in DOMAINS else "top1"]
            count = row["n_test" if name in DOMAINS else f"{name}_n_test"]
            accuracy = accuracy_text(row, name, digits=1)
            rows.append([TEST_SET_TITLES.get(name, name), metric, accuracy, f"{count:,.0f}"])
    notes = []
    if row["seeds"] > 1:
        notes = [f"Here and for each class, a value is the mean of {row['seeds']} seeds."]
    header = ["Test set", "Metric", "Accuracy", "Images"]
    return Table("Test accuracy in percent, with 95% intervals.", header, rows, notes, 2)


def _classes(study: Path, cell: TableRow) -> Table:
    """Return each class's results. The tables of an earlier release hold only its sensitivity."""
    metrics = _table(study, "metrics", cell)
    found = {(r["test_set"], r["label"], r["metric"]): r for r in metrics.to_dict("records")}
    rows = []
    for row in _table(study, "per_class", cell).to_dict("records"):
        name, numbers = row["test_set"], [f"{row['top1']:.1f}"]
        if found:
            own = (found[name, row["label"], metric] for metric in BY_CLASS)
            numbers = [
                metric_text(100 * r["value"], 100 * r["low"], 100 * r["high"], 1) for r in own
            ]
        rows.append([TEST_SET_TITLES.get(name, name), row["label"], *numbers, f"{row['images']:,}"])
    header = ["Test set", "Class", *(BY_CLASS.values() if found else ["Sensitivity"]), "Images"]
    return Table("Each class against the rest, in percent.", header, rows, [], 2)
