"""This module formats the results of the probes (tests on edited images) as a readable table.

The results for single severities of a corruption appear only in the CSV file.
"""

from collections.abc import Iterator

import pandas as pd

from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.statistics import FEW_HITS
from shapebias.report.analysis.frames import under_grid_models
from shapebias.report.analysis.outcomes import FINAL, MISSING, PROVISIONAL
from shapebias.report.tables.accuracy_tables import ONE_SEED, TableRow, interval
from shapebias.report.tables.formats import Table
from shapebias.report.text.rows import part_title, row_titles
from shapebias.spec.frozen import Study

MEASURES = {
    "accuracy": "top-1",
    "mean_accuracy": "mean top-1",
    "kept": "accuracy above chance kept",
    "follows_background": "predictions that follow it",
    "followed_a_cue": "predictions that follow a cue",
}


def _value(row: TableRow) -> str:
    """Format a score on edited images with its confidence interval, or say why it has no value."""
    if pd.isna(row["value"]):
        nothing = "at chance" if row["measure"] == "kept" else "no hits"
        return "a cue is missing" if row.get("cue_missing") is True else nothing
    text = f"{row['value']:z.1f} {interval(row['low'], row['high'], 'z')}"
    text += "*" * bool(row["few_hits"])
    if pd.notna(row["only_prediction"]):
        text = f"{row['value']:z.1f}, always {row['only_prediction']}"
    return text if row["state"] == FINAL else f"{text} {PROVISIONAL}"


def _difference(row: TableRow) -> str:
    """Format a score's difference from the normally trained model's, with any interval."""
    if pd.isna(row["minus_base"]):
        return ""
    return (
        f"{row['minus_base']:+z.1f} {interval(row['minus_base_low'], row['minus_base_high'], '+')}"
    )


def _rows(study: Study, frame: pd.DataFrame, shown: pd.DataFrame) -> Iterator[list[str]]:
    """Yield the rows for `shown`. `frame` also has the models that have no result yet."""
    unfinished = frame[frame.state != FINAL].groupby(["dataset", "model", "regime"]).state.first()
    for (dataset, model, name), probe in shown.groupby(["dataset", "model", "probe"], sort=False):
        names = [part_title(study, dataset, model), name]
        # A cell is empty if that model is finished, or is not one of this dataset and model.
        absent = {r: unfinished.get((dataset, model, r), "") for r in study.config.rows}
        absent = {r: MISSING if state == PROVISIONAL else state for r, state in absent.items()}
        if verdicts := dict(probe.dropna(subset="verdict")[["regime", "verdict"]].to_numpy()):
            yield [*names, "verdict", "", *(absent | verdicts).values()]
        for (condition, measure), part in probe.groupby(["condition", "measure"], sort=False):
            found = {row["regime"]: row for row in part.to_dict("records")}
            values = absent | {regime: _value(row) for regime, row in found.items()}
            title = f"{condition}: {MEASURES.get(measure, measure.replace('_', ' '))}"
            yield [*names, title, f"{part.images.max():,}", *values.values()]
            gaps = [_difference(found[regime]) if regime in found else "" for regime in absent]
            if any(gaps) and not measure.endswith("_hits"):
                yield [*names, f"{title}, minus Base", f"{part.images.max():,}", *gaps]


def probes_table(study: Study, frame: pd.DataFrame, caption: str = "Probes") -> Table:
    """Return a table of the scores on edited images, with one column for each training method."""
    frame = under_grid_models(study, frame)
    known = frame.dropna(subset="probe")
    pairs = zip(known.probe, known.measure, strict=True)
    shown = known.loc[[probe_named(probe).in_table(measure) for probe, measure in pairs]]
    notes = ["Differences are paired by image, and not corrected for the number of probes."]
    notes += [f"* This ratio has fewer than {FEW_HITS} hits in its denominator."] * bool(
        shown.few_hits.any()
    )
    if shown.only_prediction.notna().any():
        notes.append(
            "A model that always predicts one class keeps 0%. That does not show that it ignores "
            "the cue in unedited images."
        )
    notes += [ONE_SEED] * bool((shown.seeds == 1).any())
    header = ["Results", "Probe", "Measure", "Images"]
    titles = list(row_titles(study).values())
    return Table(
        f"{caption}, in percent with 95% intervals.",
        header + titles,
        list(_rows(study, frame, shown)),
        notes,
        len(header),
    )
