"""The probes' table. The single severities of a corruption appear only in the CSV file."""

from collections.abc import Iterator
from math import nan

import pandas as pd

from shapebias.evaluation.probes.probe import probe_named
from shapebias.evaluation.statistics import FEW_HITS
from shapebias.report.analysis.frames import TableRow
from shapebias.report.analysis.outcomes import FINAL, MISSING, PROVISIONAL
from shapebias.report.results import Results, under_grid_models
from shapebias.report.tables.accuracy_tables import marked
from shapebias.report.tables.formats import Table, interval, with_interval
from shapebias.report.text.rows import part_title, row_titles
from shapebias.report.text.wording import ONE_SEED
from shapebias.spec.frozen import Study

MEASURES = {
    "accuracy": "top-1",
    "mean_accuracy": "mean top-1",
    "kept": "accuracy above chance kept",
    "follows_background": "predictions that follow it",
    "followed_a_cue": "predictions that follow a cue",
}


def _value(row: TableRow) -> str:
    if pd.isna(row["value"]):
        nothing = "at chance" if row["measure"] == "kept" else "no hits"
        return "a cue is missing" if row.get("cue_missing") is True else nothing
    if pd.notna(row["only_prediction"]):
        return marked(f"{row['value']:z.1f}, always {row['only_prediction']}", row["state"])
    text = with_interval(row["value"], row["low"], row["high"], "z")
    return marked(f"{text}*" if row["few_hits"] else text, row["state"])


def _difference(row: TableRow) -> str:
    gap, low, high = (row.get(f"minus_base{end}", nan) for end in ("", "_low", "_high"))
    return "" if pd.isna(gap) else f"{gap:+z.1f} {interval(low, high, '+')}"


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
            gaps = [_difference(found.get(regime, {})) for regime in absent]
            if any(gaps) and not measure.endswith("_hits"):
                yield [*names, f"{title}, minus Base", f"{part.images.max():,}", *gaps]


def probes_table(study: Study, frame: pd.DataFrame, caption: str = "Probes") -> Table:
    frame = under_grid_models(study, frame)
    known = frame.dropna(subset="probe")
    pairs = zip(known.probe, known.measure, strict=True)
    shown = known.loc[[probe_named(probe).in_table(measure) for probe, measure in pairs]]
    notes = ["Differences are paired by image, and not corrected for the number of probes."]
    if shown.few_hits.any():
        notes.append(f"* This ratio has fewer than {FEW_HITS} hits in its denominator.")
    if shown.only_prediction.notna().any():
        notes.append(
            "A model that always predicts one class keeps 0%. That does not show that it ignores "
            "the cue in unedited images."
        )
    if (shown.seeds == 1).any():
        notes.append(ONE_SEED)
    header = ["Results", "Probe", "Measure", "Images", *row_titles(study).values()]
    rows = list(_rows(study, frame, shown))
    return Table(f"{caption}, in percent with 95% intervals.", header, rows, notes, 4)


def all_probes_table(results: Results) -> Table:
    return probes_table(results.study, results.frame("probes"))
