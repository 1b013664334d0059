"""Figures of accuracies and their differences. The first is like Figure 4 of Brochu (2019)."""

import textwrap
from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from shapebias.evaluation.probes.stimuli import ALONE
from shapebias.report.analysis.outcomes import FINAL, PROVISIONAL
from shapebias.report.figures import charts
from shapebias.report.results import Part, under_grid_models
from shapebias.report.tables.accuracy_tables import METRICS, accuracy_text
from shapebias.report.text.rows import part_title, row_titles
from shapebias.spec.frozen import Study
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE, DOMAINS


def _by_test_set(study: Study, summary: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str]]:
    """Yield each part's title and rows, once with the name of each of its test sets."""
    parts = under_grid_models(study, summary).groupby(["dataset", "model"], sort=False)
    for (dataset, model), rows in parts:
        for name in study.test_sets_of(dataset):
            yield part_title(study, dataset, model), rows, name


def _metric(rows: pd.DataFrame, test_set: str) -> str:
    return METRICS[rows.metric.iloc[0] if test_set in DOMAINS else "top1"]


def accuracy_figure(study: Study, summary: pd.DataFrame) -> Figure:
    parts, titles = list(_by_test_set(study, summary)), row_titles(study)
    figure, places = charts.panels(len(parts), charts.height_for(len(titles)) + 0.2)
    for axes, (title, rows, name) in zip(places, parts, strict=True):
        found: dict[str, charts.Interval | str] = {}
        for row in rows.to_dict("records"):
            value, low, high = (row[f"{name}_{end}"] for end in ("accuracy", "low", "high"))
            mark = f" ({PROVISIONAL})" if row["state"] == PROVISIONAL else ""
            shown = accuracy_text(row, name) if pd.isna(value) else (value, low, high)
            found[titles[row["regime"]] + mark] = shown
        charts.draw_intervals(axes, found)
        axes.set(title=f"{title}\n{study.test_sets[name]}", xlim=(0, 100))
        axes.set_xlabel(f"{_metric(rows, name)} accuracy, %")
    return figure


def tradeoff_figure(study: Study, summary: pd.DataFrame) -> Figure:
    """Plot accuracy on each other test set against in-distribution accuracy."""
    parts, looks = list(_by_test_set(study, summary)), charts.line_styles(study.config.rows)
    parts = [part for part in parts if part[2] != BASE] or parts
    figure, places = charts.panels(len(parts), 3)
    for axes, (title, rows, name) in zip(places, parts, strict=True):
        has_result = rows[f"{name}_accuracy"].notna()
        for row in rows[has_result].to_dict("records"):
            x, y, look = row["base_accuracy"], row[f"{name}_accuracy"], looks[row["regime"]]
            axes.plot([row["base_low"], row["base_high"]], [y, y], c=look["color"], lw=0.7)
            axes.plot([x, x], [row[f"{name}_low"], row[f"{name}_high"]], c=look["color"], lw=0.7)
            axes.plot(x, y, mfc=look["color"] if row["state"] == FINAL else "white", **look)
        if absent := list(rows.regime[~has_result]):
            title += "\n" + textwrap.fill(f"no result: {', '.join(absent)}", 40)
        axes.set(title=title, xlabel=f"{_metric(rows, BASE)} on {study.test_sets[BASE]}, %")
        axes.set_ylabel(f"{_metric(rows, name)} on {study.test_sets[name]}, %")
    hollow = "\nHollow marks are provisional." if PROVISIONAL in set(summary.state) else ""
    charts.add_legend(figure, study, set(summary.regime), f"Lines are 95% intervals.{hollow}")
    return figure


def gains_figure(part: Part) -> Figure:
    """Draw what each row gains over Base, and its use of shape. With no gain, draw accuracies."""
    regimes = {outcome.cell.regime for outcome in part.outcomes}
    titles = {name: title for name, title in row_titles(part.study).items() if name in regimes}
    pairs, probes = part.frame("comparisons"), part.frame("probes")
    changes = pairs[pairs.against == BASE].dropna(subset="difference")
    if changes.empty:
        return accuracy_figure(part.study, part.frame("summary"))
    cues = probes[probes.probe == CUES]
    kept = cues[(cues.condition == ALONE["shape"]) & (cues.measure == "kept")]
    of_cues = [
        ("Shape alone (grey, smoothed)", "Accuracy above chance kept, %", kept),
        ("Cue conflicts", "Shape bias, %", cues[cues.measure == "shape_bias"]),
    ]
    of_cues = [(title, label, rows) for title, label, rows in of_cues if rows.value.notna().any()]
    count = len(part.test_sets)
    figure, panels = charts.panels(count + len(of_cues), charts.height_for(len(titles)))
    others = {regime: title for regime, title in titles.items() if regime != BASE}
    reach = 1.25 * max(1, changes[["difference", "low", "high"]].abs().max(axis=None))
    for axes, (name, words) in zip(panels, part.test_sets.items(), strict=False):
        rows = _intervals(changes[changes.test_set == name], "difference", others)
        charts.draw_intervals(axes, rows, signed=True)
        axes.set(title=words, xlabel="Change from Base, points", xlim=(-reach, reach))
        axes.axvline(0, color="0.6", lw=0.8, zorder=0)
    for axes, (title, label, frame) in zip(panels[count:], of_cues, strict=True):
        charts.draw_intervals(axes, _intervals(frame, "value", titles))
        ends = frame[["value", "low", "high"]]
        limits = min(0, ends.min(axis=None)) - 3, max(100, ends.max(axis=None)) + 3
        axes.set(title=title, xlabel=label, xlim=limits)
    return figure


def _intervals(
    frame: pd.DataFrame, value: str, titles: dict[str, str]
) -> dict[str, charts.Interval | str]:
    rows = frame.dropna(subset=value)[["regime", value, "low", "high"]].to_numpy()
    known = {regime: tuple(row) for regime, *row in rows}
    return {title: known.get(regime, "no result") for regime, title in titles.items()}
