"""This module builds the tables that appear only in the HTML report.

Most of them cover one dataset and model.
"""

from collections.abc import Iterator

import pandas as pd

from shapebias.evaluation.statistics import LEVEL
from shapebias.report.analysis.outcomes import FINAL, MISSING, PROVISIONAL, Outcome
from shapebias.report.results import Results
from shapebias.report.tables.accuracy_tables import (
    METRICS,
    TableRow,
    accuracy_text,
    interval,
    tone_of,
)
from shapebias.report.tables.formats import ColouredText, Table
from shapebias.report.text.rows import row_titles
from shapebias.report.text.summary import Summary
from shapebias.report.text.wording import capitalised, listed
from shapebias.spec.frozen import TEST_SET_TITLES
from shapebias.spec.registry.regimes import BASE, CROPPED, DOMAINS, KINDS, STYLIZED
from shapebias.spec.specs import ModelSpec

MOST_CLASSES = 200


def accuracies(summary: Summary) -> Table | None:
    """Return the accuracies, unless they add neither top-5 nor seeds to the first screen."""
    rows = [
        [summary.title_of(outcome), *(accuracy_text(row, n, digits=1) for n in summary.test_sets)]
        for outcome, row in zip(
            summary.outcomes, summary.accuracies.to_dict("records"), strict=True
        )
    ]
    metric, notes = summary.accuracies.metric.iloc[0], []
    caption = f"{METRICS[metric]} accuracy in percent, with 95% intervals."
    if metric != "top1" and len(summary.test_sets) > len(summary.study.domains):
        caption += " Extra test sets are in top-1."
    if (summary.accuracies.seeds > 1).any():
        seeds = (f"{summary.title_of(o)} {len(o.files)}" for o in summary.outcomes)
        notes.append(f"Values are the mean ± std over seeds. Numbers of seeds: {', '.join(seeds)}.")
    elif metric == "top1":
        return None
    return Table(caption, ["Regime", *_test_sets(summary)], rows, notes, 1)


def _test_sets(summary: Summary) -> list[str]:
    return [
        capitalised(words) if name in DOMAINS else words
        for name, words in summary.test_sets.items()
    ]


def _difference(row: TableRow) -> ColouredText:
    if pd.isna(row["difference"]):
        return ColouredText(row["state"])
    tone = tone_of(row["low"], row["high"])
    mark = "†" * bool(tone and not row["p_holm"] < LEVEL)
    text = f"{row['difference']:+z.1f}{mark} {interval(row['low'], row['high'], '+')}"
    return ColouredText(text if row["state"] == FINAL else f"{text} {PROVISIONAL}", tone)


def differences(summary: Summary) -> Table:
    """Return a table of paired differences in accuracy between training methods, by test set."""
    titles = row_titles(summary.study)
    rows = [
        [f"{titles[regime]} minus {titles[other]}", *map(_difference, pair.to_dict("records"))]
        for (regime, other), pair in summary.comparisons.groupby(["regime", "against"], sort=False)
    ]
    caption = "Differences in percentage points, paired by image, with 95% intervals."
    notes = ["A difference whose interval excludes zero is blue (a gain) or red (a loss)."]
    if any("†" in cell for row in rows for cell in row[1:]):
        notes.append("† is not significant after Holm's correction over all of the study's tests.")
    return Table(caption, ["Regimes", *_test_sets(summary)], rows, notes, 1)


def framing_control(summary: Summary) -> Table:
    """Return a table that separates the effect of centre cropping from that of stylization."""

    def number(row: TableRow, name: str, stem: str, sign: str = "") -> str:
        if pd.isna(row[name]):
            return MISSING
        return f"{row[name]:{sign}z.1f} {interval(row[f'{stem}_low'], row[f'{stem}_high'], sign)}"

    gap = "stylized_minus_cropped"
    rows = [
        [
            summary.title_of(outcome),
            *(number(row, f"{name}_accuracy", name) for name in (BASE, CROPPED)),
            number(row, gap, gap, "+"),
        ]
        for outcome, row in zip(
            summary.outcomes, summary.accuracies.to_dict("records"), strict=True
        )
    ]
    caption = (
        "Stylized test images are centre crops. The accuracy on the same crops without stylization "
        "shows the effect of cropping, and the last column shows the effect of the style alone."
    )
    return Table(
        caption, ["Regime", "In-distribution", "Crops", "Stylized minus crops"], rows, [], 1
    )


def validation_set(spec: ModelSpec) -> str:
    """Return a phrase that describes the images on which a run was validated."""
    if spec.target_validation:
        return f"{spec.target_validation.count:,} labelled target images"
    images = listed(TEST_SET_TITLES[name] for name in spec.validation or KINDS[spec.regime].domains)
    if spec.validation_views == "shifted":
        return f"{images} under transforms that no run trained on"
    return f"{images} under the regime's own augmentations" if spec.validation_views else images


def winners(summary: Summary) -> Iterator[Table]:
    """Yield tables of each training method's best hyperparameters, one table per validation set.

    Scores on different validation images are not comparable, so they never share a table.
    """
    groups: dict[tuple[str, object], list[Outcome]] = {}
    for outcome in summary.outcomes:
        spec = outcome.jobs.runs[0].spec
        domains = spec.validation or KINDS[spec.regime].domains
        stylized = spec.stylized if STYLIZED in domains else None
        views = spec.views if spec.validation_views == "own" else None
        groups.setdefault((validation_set(spec), (stylized, views)), []).append(outcome)

    def best_run(outcome: Outcome) -> list[str]:
        if not (outcome.winner and (record := outcome.runs[outcome.winner])):
            return [outcome.state, "", "", ""]
        if not outcome.row.has_loop:
            return ["", "", "", f"{record['val_top1']:.1f}"]
        epoch = f"{record['best_epoch']} of {record['epochs']}"
        tried = str(len(outcome.jobs.tried))
        return [outcome.winner.spec.name, tried, epoch, f"{record['val_top1']:.1f}"]

    header = ["Regime", "Best setting", "Settings tried", "Epoch", "Validation top-1"]
    for (images, _), outcomes in groups.items():
        rows = [[summary.title_of(outcome), *best_run(outcome)] for outcome in outcomes]
        yield Table(f"Validated on {images}.", header, rows, [], 2)


def decisions(search: pd.DataFrame) -> Table:
    """Return a table of the hyperparameter search's decisions, each with its reason."""
    search = search[search.next != "pause"]  # search.csv lists the paused settings too
    shown = search[["regime", "round", "winner", "next", "reason"]]
    shown = shown.assign(winner=search.winner.combine_first(search.setting))
    rows = shown.astype(object).fillna("none").astype(str).to_numpy().tolist()
    return Table("", list(map(str.title, shown)), rows, [], shown.shape[1])


def classes(summary: Summary, per_class: pd.DataFrame) -> Iterator[Table]:
    """Yield a table of top-1 accuracy by class for each test set.

    If there are many classes, only those with the lowest accuracy are shown.
    """
    for test_set, part in per_class.groupby("test_set", sort=False):
        shown = part.pivot(index="label", columns="regime", values="top1")[part.regime.unique()]
        sizes, weakest = (
            part.groupby("label").images.max(),
            shown.mean(axis=1).nsmallest(MOST_CLASSES),
        )
        rows = [
            [label, f"{sizes[label]:,}", *(f"{value:.0f}" for value in row)]
            for label, row in shown.loc[sorted(weakest.index)].iterrows()
        ]
        caption = f"Top-1 accuracy in percent, on {summary.test_sets[test_set]}."
        notes = [f"These are the {MOST_CLASSES} weakest of {len(shown):,} classes."]
        header = ["Class", "Images", *(row_titles(summary.study)[name] for name in shown)]
        yield Table(caption, header, rows, notes * (len(shown) > MOST_CLASSES), 1)


def compute(results: Results) -> Table:
    """Return a table of the runs, updates and minutes used, by training method and device."""
    titles = row_titles(results.study)
    records = pd.DataFrame(
        [{**o.cell._asdict(), **r} for o in results.outcomes for r in o.runs.values() if r],
        columns=["regime", "device", "updates", "seconds"],
    )
    rows = [
        [
            titles[regime],
            device,
            f"{len(runs):,}",
            f"{runs.updates.sum():,}",
            f"{runs.seconds.sum() / 60:,.1f}",
        ]
        for (regime, device), runs in records.groupby(["regime", "device"], sort=False)
    ]
    header = ["Regime", "Device", "Runs", "Updates", "Minutes"]
    return Table(
        "All runs of this study, without the time for frozen features.", header, rows, [], 2
    )
