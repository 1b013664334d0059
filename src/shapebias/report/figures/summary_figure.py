"""Draws what each regime changes from Base, and its use of shape."""

import pandas as pd
from matplotlib.figure import Figure

from shapebias.evaluation.probes.stimuli import ALONE
from shapebias.report.figures import charts
from shapebias.report.text.summary import Summary
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE


def summary_figure(summary: Summary) -> Figure:
    """Draw a panel of gains for each test set. With no gain to show, draw the accuracies."""
    titles = {outcome.cell.regime: summary.title_of(outcome) for outcome in summary.outcomes}
    changes = summary.comparisons[summary.comparisons.against == BASE].dropna(subset="difference")
    if changes.empty:
        return charts.accuracy_figure(summary.study, summary.accuracies)
    cues = summary.probes[summary.probes.probe == CUES]
    kept = cues[(cues.condition == ALONE["shape"]) & (cues.measure == "kept")]
    of_cues = [
        ("Shape alone (grey, smoothed)", "Accuracy above chance kept, %", kept),
        ("Cue conflicts", "Shape bias, %", cues[cues.measure == "shape_bias"]),
    ]
    of_cues = [(title, label, rows) for title, label, rows in of_cues if rows.value.notna().any()]
    count = len(summary.test_sets)
    figure, panels = charts.panels(count + len(of_cues), charts.height_for(len(titles)))
    others = {regime: title for regime, title in titles.items() if regime != BASE}
    reach = 1.25 * max(1, changes[["difference", "low", "high"]].abs().max(axis=None))
    for axes, (name, words) in zip(panels, summary.test_sets.items(), strict=False):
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
