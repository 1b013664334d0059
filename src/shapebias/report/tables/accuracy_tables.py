"""This module formats the tables of accuracies for people to read.

They are the summary, the comparisons between training methods, and the comparison with Brochu
(2019). Each method also gets a table in the layout of that paper's Tables 1 to 4.
"""

from typing import Any

import pandas as pd

from shapebias.report.analysis.outcomes import FINAL, PROVISIONAL
from shapebias.report.tables.formats import GAIN, LOSS, ColouredText, Table
from shapebias.report.text.rows import row_caption, row_names
from shapebias.report.text.wording import listed
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import DOMAINS, GIVEN, OWN

METRICS = {"top1": "Top-1", "top5": "Top-5"}
ONE_SEED = "With one seed, intervals cover the choice of test images but not training noise."

TableRow = dict[str, Any]


def names_in(study: Study, row: TableRow, keys: list[str]) -> list[str]:
    """Return a row's values in the listed columns, with display titles in place of internal names.

    The internal name "base" means both a training method and a test set, which would confuse a
    reader.
    """
    regimes = row_names(study)
    titles = {"regime": regimes, "against": regimes, "test_set": study.test_sets}
    if not study.config.rows[row["regime"]].is_fitted:
        titles["model"] = {row["model"]: "trained elsewhere"}
    return [str(titles.get(key, {}).get(row[key], row[key])) for key in keys]


def tone_of(low: float, high: float) -> str:
    """Return GAIN if a difference's confidence interval lies above zero, and LOSS if it lies below.

    Otherwise return an empty string.
    """
    return GAIN if low > 0 else LOSS if high < 0 else ""


def regime_table(study: Study, frame: pd.DataFrame, regime: str) -> Table:
    rows = study.config.rows
    row = rows[regime]
    caption = f"Test accuracy in percent, with 95% intervals, after {row_caption(study, regime)}"
    caption += "." if row.regime in (regime, GIVEN, OWN) else f", variant {regime}."
    if row.builds_on and row.builds_on in rows:
        caption += f" In parentheses, the difference from {row_caption(study, row.builds_on)}."
    return _accuracy_table(study, frame, caption, ["dataset", "model"], row.builds_on)


def summary_table(study: Study, summary: pd.DataFrame) -> Table:
    caption = (
        f"Test accuracy in percent, with 95% intervals, on {listed(study.test_sets.values())}."
    )
    return _accuracy_table(study, summary, caption, ["dataset", "model", "regime"], None)


def _accuracy_table(
    study: Study, frame: pd.DataFrame, caption: str, keys: list[str], reference: str | None
) -> Table:
    """Return a table of accuracies in which the columns `keys` identify each row.

    If `reference` is the name of a training method, each accuracy is followed by its difference
    from that method's accuracy.
    """
    counts = {
        "n_test": "In-distribution test images" if study.extra_columns else "Images",
        **{f"{name}_n_test": f"{name}, images" for name in study.extra_columns},
        "seeds": "Seeds",
        "settings_tried": "Settings tried",
        "updates": "Updates",
    }
    rows = [
        [
            *names_in(study, row, keys),
            METRICS[row["metric"]],
            *(
                accuracy_text(row, name, reference) * (name in study.test_sets_of(row["dataset"]))
                for name in study.test_sets
            ),
            *("" if pd.isna(row[key]) else str(row[key]) for key in counts),
        ]
        for row in frame.to_dict("records")
    ]
    header = [
        *map(str.title, keys),
        "Metric",
        *(study.test_sets[name].capitalize() for name in study.domains),
        *(f"{name}, top-1" for name in study.extra_columns),
        *counts.values(),
    ]
    notes = _caveats(study, frame, rows)
    if (frame.seeds > 1).any():
        notes.append("With several seeds, a value is their mean ± the sample standard deviation.")
    has_seeds = frame.regime.map(lambda name: not study.config.rows[name].is_one_run)
    if (has_seeds & (frame.state == FINAL) & (frame.seeds < len(study.config.grid.seeds))).any():
        notes.append("A row with fewer seeds leaves out seeds that diverged.")
    return Table(caption, header, rows, notes, len(keys) + 1)


def _caveats(study: Study, frame: pd.DataFrame, rows: list[list[str]]) -> list[str]:
    """Return the notes that a table needs if any result is provisional or has only one seed."""
    notes = []
    if any(cell.endswith(f" {PROVISIONAL}") for row in rows for cell in row):
        notes.append("A provisional result uses the finished runs, while others are still missing.")
    return [*notes, ONE_SEED] if (frame.seeds == 1).any() and not study.fold else notes


def accuracy_text(row: TableRow, domain: str, reference: str | None = None, digits: int = 2) -> str:
    """Format an accuracy with its std over seeds and its interval, or say why there is none."""
    if row["state"] not in (FINAL, PROVISIONAL):
        return str(row["state"])
    if pd.isna(row[f"{domain}_accuracy"]):  # The extra test set has not been scored yet.
        return "no result"
    text, states = f"{row[f'{domain}_accuracy']:.{digits}f}", [row["state"]]
    if row["seeds"] > 1:
        text += f" ± {row[f'{domain}_sd']:.{digits}f}"
    text += f" {interval(row[f'{domain}_low'], row[f'{domain}_high'])}"
    if reference and pd.notna(gain := row.get(f"{domain}_minus_{reference}")):
        text += f" ({gain:+z.2f})"
        states.append(row[f"{reference}_state"])
    return f"{text} {PROVISIONAL}" if PROVISIONAL in states else text


def interval(low: float, high: float, sign: str = "") -> str:
    return "[no interval]" if pd.isna(low) else f"[{low:{sign}.1f}, {high:{sign}.1f}]"


def p_text(p: float) -> str:
    return "" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def comparisons_table(study: Study, frame: pd.DataFrame) -> Table:
    def difference(row: TableRow) -> str:
        if pd.isna(row["difference"]):
            return str(row["state"])
        text = f"{row['difference']:+z.2f} {interval(row['low'], row['high'], '+')}"
        text = text if row["state"] == FINAL else f"{text} {PROVISIONAL}"
        return ColouredText(text, tone_of(row["low"], row["high"]))

    keys = ["dataset", "model", "regime", "against", "test_set"]
    rows = [
        [*names_in(study, row, keys), difference(row), p_text(row["p"]), p_text(row["p_holm"])]
        for row in frame.to_dict("records")
    ]
    header = [*(key.replace("_", " ").capitalize() for key in keys), "Difference", "p", "p, Holm"]
    caption = "Differences in accuracy, in percentage points, paired by image, with 95% intervals."
    notes = ["Holm's correction is over all rows of this table. The intervals are not corrected."]
    notes += _caveats(study, frame, rows)
    grid_models = study.config.grid.models
    if others := [model for model in study.config.all_models if model not in grid_models]:
        notes.append(f"The rows of {listed(others)} are compared with those of {grid_models[0]}.")
    return Table(caption, header, rows, notes, len(keys))


def paper_table(study: Study, frame: pd.DataFrame) -> Table:
    """Return the table that sets our accuracies beside those of Brochu (2019)."""

    def numbers(row: TableRow, domain: str) -> list[str]:
        ours, paper, gap = (row[f"{domain}_{name}"] for name in ("ours", "paper", "difference"))
        if pd.isna(ours):
            return ["not tested" if row["state"] == FINAL else row["state"], f"{paper:.2f}", ""]
        mark = "" if row["state"] == FINAL else f" {PROVISIONAL}"
        return [f"{ours:.2f}{mark}", f"{paper:.2f}", f"{gap:+z.2f}"]

    keys = ["dataset", "model", "paper_model", "regime"]
    rows = [
        [
            *names_in(study, row, keys),
            METRICS[row["metric"]],
            *(n for d in DOMAINS for n in numbers(row, d)),
        ]
        for row in frame.to_dict("records")
    ]
    header = ["Dataset", "Model", "Paper's model", "Regime", "Metric"]
    header += [
        f"{d}, {n}"
        for d in ("In-distribution", "Stylized")
        for n in ("ours", "paper", "difference")
    ]
    reasons = frame[frame.not_comparable != ""].drop_duplicates(["dataset", "model"])
    notes = [
        f"Not comparable ({row.dataset}, {row.model}): {row.not_comparable}."
        for row in reasons.itertuples()
    ]
    splits = frame.drop_duplicates("dataset")
    if used := [f"{row.dataset} has `split: {row.split}`" for row in splits.itertuples()]:
        notes.append(f"The paper split at random, as `split: plain` does. Here, {'; '.join(used)}.")
    notes.append(
        "The paper omits its splits, learning-rate decay epochs and epoch limits, so ours differ."
    )
    caption = "Test accuracy in percent, beside Brochu (2019)."
    return Table(caption, header, rows, notes, len(keys) + 1)


def provenance_notes(study: Study) -> list[str]:
    """Return sentences that say which data, pretrained weights and style network a study used."""
    data = "; ".join(f"{name}: {images.title}" for name, images in study.datasets.items())
    used = {
        n: study.models[n]
        for n, row in study.config.trained
        if row.train.pretrained or row.method.is_head
    }
    names = {own.title: name for name, own in (study.teachers | used).items()}
    weights = "; ".join(t if name in t.split() else f"{name}: {t}" for t, name in names.items())
    given = [
        f"{name} is {model.title}, with no further training. Except for the unedited test images, "
        f"its inputs are resized from {study.config.train.image_size} px."
        for name, model in study.given.items()
    ]
    size = study.size_of(None)
    sizes = [
        f"{n} runs at {study.size_of(n)} px." for n in study.config.rows if study.size_of(n) != size
    ]
    resized = f"Their stylized test images are resized from {size} px."
    own = {name: study.stylizer(name) for name in study.config.rows}
    return [
        f"Data: {data}; at {study.config.train.image_size} px.",
        f"Pretrained weights: {weights or 'none'}.",
        *sizes,
        *[resized] * bool(sizes and study.has_paintings),
        *given,
        *[f"Stylizer: {study.stylizer()}."] * study.has_paintings,
        *(f"{name} trains with {s}." for name, s in own.items() if s != study.stylizer()),
    ]
