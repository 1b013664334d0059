"""The tables that appear only in the HTML report."""

from collections.abc import Iterator

import pandas as pd

from shapebias.common.grouping import group_by
from shapebias.evaluation.statistics import LEVEL
from shapebias.report.analysis.frames import TableRow
from shapebias.report.analysis.outcomes import MISSING, Outcome
from shapebias.report.results import Part, Results
from shapebias.report.tables.accuracy_tables import METRICS, accuracy_text, difference_text
from shapebias.report.tables.formats import ColouredText, Table, headings, interval, tone_of
from shapebias.report.text.rows import row_titles, validation_set
from shapebias.spec.registry.regimes import DOMAINS, STYLIZED

MOST_CLASSES = 200


def _test_sets(part: Part) -> list[str]:
    return [words.capitalize() if n in DOMAINS else words for n, words in part.test_sets.items()]


def accuracies(part: Part) -> Table | None:
    """Return the accuracies, unless they add neither top-5 nor seeds to the first screen."""
    frame, titles = part.frame("summary"), row_titles(part.study)
    rows = [
        [titles[row["regime"]], *(accuracy_text(row, name, digits=1) for name in part.test_sets)]
        for row in frame.to_dict("records")
    ]
    metric, notes = frame.metric.iloc[0], []
    caption = f"{METRICS[metric]} accuracy in percent, with 95% intervals."
    if metric != "top1" and len(part.test_sets) > len(part.study.domains):
        caption += " Extra test sets are in top-1."
    if (frame.seeds > 1).any():
        seeds = (f"{titles[row.regime]} {row.seeds}" for row in frame.itertuples())
        notes.append(f"Values are the mean ± std over seeds. Numbers of seeds: {', '.join(seeds)}.")
    elif metric == "top1":
        return None
    return Table(caption, ["Regime", *_test_sets(part)], rows, notes, 1)


def _difference(row: TableRow) -> ColouredText:
    tone = tone_of(row["low"], row["high"])
    mark = "†" if tone and not row["p_holm"] < LEVEL else ""
    return ColouredText(difference_text(row, 1, mark), tone)


def differences(part: Part) -> Table:
    titles, pairs = row_titles(part.study), part.frame("comparisons")
    rows = [
        [f"{titles[regime]} minus {titles[other]}", *map(_difference, pair.to_dict("records"))]
        for (regime, other), pair in pairs.groupby(["regime", "against"], sort=False)
    ]
    caption = "Differences in percentage points, paired by image, with 95% intervals."
    notes = ["A difference whose interval excludes zero is blue (a gain) or red (a loss)."]
    if any("†" in cell for row in rows for cell in row[1:]):
        notes.append("† is not significant after Holm's correction over all of the study's tests.")
    return Table(caption, ["Regimes", *_test_sets(part)], rows, notes, 1)


def framing_control(part: Part) -> Table:
    def number(row: TableRow, name: str, sign: str = "") -> str:
        stem = name.removesuffix("_accuracy")
        ends = interval(row[f"{stem}_low"], row[f"{stem}_high"], sign)
        return MISSING if pd.isna(row[name]) else f"{row[name]:{sign}z.1f} {ends}"

    rows, titles = [], row_titles(part.study)
    for row in part.frame("summary").to_dict("records"):
        scores = number(row, "base_accuracy"), number(row, "cropped_accuracy")
        rows.append([titles[row["regime"]], *scores, number(row, "stylized_minus_cropped", "+")])
    caption = (
        "Stylized test images are centre crops. The accuracy on the same crops without stylization "
        "shows the effect of cropping, and the last column shows the effect of the style alone."
    )
    header = ["Regime", "In-distribution", "Crops", "Stylized minus crops"]
    return Table(caption, header, rows, [], 1)


def winners(part: Part) -> Iterator[Table]:
    """Yield the best settings, in a table for each validation set, as only those compare."""

    def validated_on(outcome: Outcome) -> tuple[str, object, object]:
        spec = outcome.spec
        domains = spec.validation or outcome.row.method.domains
        stylized = spec.stylized if STYLIZED in domains else None
        views = spec.views if spec.validation_views == "own" else None
        return validation_set(spec), stylized, views

    def best_run(outcome: Outcome) -> list[str]:
        record, tried = outcome.best_record, str(len(outcome.jobs.tried))
        if not outcome.winner:
            return [outcome.state, "", "", ""]
        if not outcome.row.has_loop:
            return ["", "", "", f"{record['val_top1']:.1f}"]
        epoch = f"{record['best_epoch']} of {record['epochs']}"
        return [outcome.winner.spec.name, tried, epoch, f"{record['val_top1']:.1f}"]

    header = ["Regime", "Best setting", "Settings tried", "Epoch", "Validation top-1"]
    for (images, *_), outcomes in group_by(part.outcomes, validated_on).items():
        rows = [[row_titles(part.study)[o.cell.regime], *best_run(o)] for o in outcomes]
        yield Table(f"Validated on {images}.", header, rows, [], 2)


def decisions(part: Part) -> Table:
    search = part.frame("search").query("next != 'pause'")  # search.csv lists the paused ones too
    shown = search[["regime", "round", "winner", "next", "reason"]]
    shown = shown.assign(winner=search.winner.combine_first(search.setting))
    rows = shown.astype(object).fillna("none").astype(str).to_numpy().tolist()
    return Table("", headings(shown), rows, [], shown.shape[1])


def classes(part: Part) -> Iterator[Table]:
    """Yield each test set's top-1 accuracy by class. Of many classes, the weakest are shown."""
    for test_set, own in part.frame("per_class").groupby("test_set", sort=False):
        shown = own.pivot(index="label", columns="regime", values="top1")[own.regime.unique()]
        sizes = own.groupby("label").images.max()
        weakest = sorted(shown.mean(axis=1).nsmallest(MOST_CLASSES).index)
        rows = [[c, f"{sizes[c]:,}", *(f"{value:.0f}" for value in shown.loc[c])] for c in weakest]
        caption, notes = f"Top-1 accuracy in percent, on {part.test_sets[test_set]}.", []
        if len(shown) > MOST_CLASSES:
            notes.append(f"These are the {MOST_CLASSES} weakest of {len(shown):,} classes.")
        header = ["Class", "Images", *(row_titles(part.study)[name] for name in shown)]
        yield Table(caption, header, rows, notes, 1)


def compute(results: Results) -> Table:
    titles, rows = row_titles(results.study), []
    runs = [(titles[o.cell.regime], record) for o in results.outcomes for record in o.records]
    for names, own in group_by(runs, lambda run: (run[0], run[1]["device"])).items():
        updates, seconds = (sum(record[key] for _, record in own) for key in ("updates", "seconds"))
        rows.append([*names, f"{len(own):,}", f"{updates:,}", f"{seconds / 60:,.1f}"])
    caption = "All runs of this study, without the time for frozen features."
    return Table(caption, ["Regime", "Device", "Runs", "Updates", "Minutes"], rows, [], 2)
