"""The summary, the comparisons, and each row's table in the layout of Brochu (2019)."""

from collections.abc import Sequence

import pandas as pd

from shapebias.report.analysis.frames import TableRow
from shapebias.report.analysis.outcomes import CELL, FINAL, PROVISIONAL
from shapebias.report.results import Results
from shapebias.report.tables.formats import Table, headings, interval
from shapebias.report.text.rows import row_caption, row_names
from shapebias.report.text.wording import ONE_SEED, listed
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import DOMAINS, GIVEN, OWN

METRICS = {"top1": "Top-1", "top5": "Top-5"}


def names_in(study: Study, row: TableRow, keys: Sequence[str]) -> list[str]:
    """Return the titles of what a row has in these columns, as "base" alone would be ambiguous."""
    regimes = row_names(study)
    titles = {"regime": regimes, "against": regimes, "test_set": study.test_sets, "metric": METRICS}
    if not study.config.rows[row["regime"]].is_fitted:
        titles["model"] = {row["model"]: "trained elsewhere"}
    return [str(titles.get(key, {}).get(row[key], row[key])) for key in keys]


def marked(text: str, *states: str) -> str:
    return f"{text} {PROVISIONAL}" if PROVISIONAL in states else text


def p_text(p: float) -> str:
    if pd.isna(p):
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def accuracy_text(row: TableRow, name: str, reference: str | None = None, digits: int = 2) -> str:
    """Format the summary's accuracy on a test set, or say why there is none."""
    if row["state"] not in (FINAL, PROVISIONAL):
        return str(row["state"])
    if pd.isna(row[f"{name}_accuracy"]):  # The extra test set has not been scored yet.
        return "no result"
    text = f"{row[f'{name}_accuracy']:.{digits}f}"
    if row["seeds"] > 1:
        text += f" ± {row[f'{name}_sd']:.{digits}f}"
    text += f" {interval(row[f'{name}_low'], row[f'{name}_high'])}"
    gain = row.get(f"{name}_minus_{reference}")
    if pd.notna(gain):
        return marked(f"{text} ({gain:+z.2f})", row["state"], row[f"{reference}_state"])
    return marked(text, row["state"])


def difference_text(row: TableRow, digits: int, mark: str = "") -> str:
    """Format a row of `comparisons.csv`."""
    if pd.isna(row["difference"]):
        return str(row["state"])
    text = f"{row['difference']:+z.{digits}f}{mark} {interval(row['low'], row['high'], '+')}"
    return marked(text, row["state"])


def row_table(study: Study, frame: pd.DataFrame, name: str) -> Table:
    row = study.config.rows[name]
    caption = f"Test accuracy in percent, with 95% intervals, after {row_caption(study, name)}"
    caption += "." if row.regime in (name, GIVEN, OWN) else f", variant {name}."
    if row.builds_on and row.builds_on in study.config.rows:
        caption += f" In parentheses, the difference from {row_caption(study, row.builds_on)}."
    return _accuracy_table(study, frame, caption, ["dataset", "model", "metric"], row.builds_on)


def summary_table(results: Results) -> Table:
    test_sets = listed(results.study.test_sets.values())
    caption = f"Test accuracy in percent, with 95% intervals, on {test_sets}."
    return _accuracy_table(results.study, results.frame("summary"), caption, [*CELL, "metric"])


def _accuracy_table(
    study: Study, frame: pd.DataFrame, caption: str, keys: list[str], reference: str | None = None
) -> Table:
    """The columns `keys` identify a row. Each accuracy has its difference from row `reference`."""
    counts = {
        "n_test": "In-distribution test images" if study.extra_columns else "Images",
        **{f"{name}_n_test": f"{name}, images" for name in study.extra_columns},
        **{"seeds": "Seeds", "settings_tried": "Settings tried", "updates": "Updates"},
    }
    rows = []
    for row in frame.to_dict("records"):
        own = study.test_sets_of(row["dataset"])
        scores = (accuracy_text(row, n, reference) if n in own else "" for n in study.test_sets)
        numbers = ("" if pd.isna(row[key]) else str(row[key]) for key in counts)
        rows.append([*names_in(study, row, keys), *scores, *numbers])
    header = headings(keys) + [study.test_sets[name].capitalize() for name in study.domains]
    header += [*(f"{name}, top-1" for name in study.extra_columns), *counts.values()]
    notes = _caveats(study, frame, rows)
    if (frame.seeds > 1).any():
        notes.append("With several seeds, a value is their mean ± the sample standard deviation.")
    has_seeds = frame.regime.map(lambda name: not study.config.rows[name].is_one_run)
    if (has_seeds & (frame.state == FINAL) & (frame.seeds < len(study.config.grid.seeds))).any():
        notes.append("A row with fewer seeds leaves out seeds that diverged.")
    return Table(caption, header, rows, notes, len(keys))


def _caveats(study: Study, frame: pd.DataFrame, rows: list[list[str]]) -> list[str]:
    notes = []
    if any(cell.endswith(f" {PROVISIONAL}") for row in rows for cell in row):
        notes.append("A provisional result uses the finished runs, while others are still missing.")
    return [*notes, ONE_SEED] if (frame.seeds == 1).any() and not study.fold else notes


def comparisons_table(results: Results) -> Table:
    study, frame, keys = results.study, results.frame("comparisons"), [*CELL, "against", "test_set"]
    rows = [
        [*names_in(study, r, keys), difference_text(r, 2), p_text(r["p"]), p_text(r["p_holm"])]
        for r in frame.to_dict("records")
    ]
    caption = "Differences in accuracy, in percentage points, paired by image, with 95% intervals."
    notes = ["Holm's correction is over all rows of this table. The intervals are not corrected."]
    notes += _caveats(study, frame, rows)
    grid_models = study.config.grid.models
    if others := [model for model in study.config.all_models if model not in grid_models]:
        notes.append(f"The rows of {listed(others)} are compared with those of {grid_models[0]}.")
    return Table(caption, [*headings(keys), "Difference", "p", "p, Holm"], rows, notes, len(keys))


def paper_table(results: Results) -> Table:
    frame, keys = results.frame("paper"), ["dataset", "model", "paper_model", "regime", "metric"]
    columns, rows = ("ours", "paper", "difference"), []
    for row in frame.to_dict("records"):
        cells, state = names_in(results.study, row, keys), row["state"]
        for domain in DOMAINS:
            ours, paper, gap = (row[f"{domain}_{name}"] for name in columns)
            if pd.isna(ours):
                cells += ["not tested" if state == FINAL else state, f"{paper:.2f}", ""]
            else:
                cells += [marked(f"{ours:.2f}", state), f"{paper:.2f}", f"{gap:+z.2f}"]
        rows.append(cells)
    header = ["Dataset", "Model", "Paper's model", "Regime", "Metric"]
    header += [f"{d}, {name}" for d in ("In-distribution", "Stylized") for name in columns]
    reasons = frame[frame.not_comparable != ""].drop_duplicates(["dataset", "model"]).itertuples()
    notes = [f"Not comparable ({r.dataset}, {r.model}): {r.not_comparable}." for r in reasons]
    splits = frame.drop_duplicates("dataset")
    if used := [f"{row.dataset} has `split: {row.split}`" for row in splits.itertuples()]:
        notes.append(f"The paper split at random, as `split: plain` does. Here, {'; '.join(used)}.")
    notes.append(
        "The paper omits its splits, learning-rate decay epochs and epoch limits, so ours differ."
    )
    return Table("Test accuracy in percent, beside Brochu (2019).", header, rows, notes, len(keys))
