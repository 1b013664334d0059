"""This module draws the figure that accompanies the recommendation at the top of the report."""

import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shapebias.evaluation.probes.stimuli import ALONE
from shapebias.report.tables.accuracy_tables import tone_of
from shapebias.report.tables.formats import GAIN, LOSS
from shapebias.report.text.summary import Summary
from shapebias.spec.registry.probes import CUES
from shapebias.spec.registry.regimes import BASE

TONES = {GAIN: "#0b5fa5", LOSS: "#b3261e", "": "#6b6b6b"}
PANELS_ACROSS = 3

Row = tuple[float, float, float]  # a value, and the two ends of its confidence interval


def summary_figure(summary: Summary) -> Figure:
    """Plot each training method's accuracy gain over ordinary training, and its use of shape."""
    titles = {outcome.cell.regime: summary.title_of(outcome) for outcome in summary.outcomes}
    changes = summary.comparisons[summary.comparisons.against == BASE].dropna(subset="difference")
    cues = summary.probes[summary.probes.probe == CUES]
    kept = cues[(cues.condition == ALONE["shape"]) & (cues.measure == "kept")]
    biases = cues[cues.measure == "shape_bias"]
    count = len(summary.test_sets) + (not kept.empty) + (not biases.empty)
    down = -(-count // PANELS_ACROSS)
    across = -(-count // down)
    size = (1.3 + 1.8 * max(2, across), down * (0.85 + 0.3 * len(titles)))
    figure = Figure(size, layout="constrained")
    panels = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for axes, (name, words) in zip(panels, summary.test_sets.items(), strict=False):
        axes.set_title(textwrap.fill(words[0].upper() + words[1:], 22))
        if changes.empty:  # With nothing to compare, show the accuracies themselves.
            columns = [f"{name}_{end}" for end in ("accuracy", "low", "high")]
            _draw(axes, titles, _rows(summary.accuracies, columns), signed=False)
            axes.set(xlabel="Accuracy, %", xlim=(0, 100))
            continue
        own = changes[changes.test_set == name]
        _draw(axes, titles, _rows(own, ["difference", "low", "high"]), signed=True)
        reach = 1.15 * max(1, changes[["difference", "low", "high"]].abs().max(axis=None))
        axes.set(xlabel="Change from Base, points", xlim=(-reach, reach))
        axes.axvline(0, color="0.6", lw=0.8, zorder=0)
    if not kept.empty:
        axes = panels[len(summary.test_sets)]
        _draw(axes, titles, _rows(kept, ["value", "low", "high"]), signed=False)
        ends = kept[["value", "low", "high"]]
        limits = min(0, ends.min(axis=None)) - 3, max(100, ends.max(axis=None)) + 3
        axes.set(title="With outlines alone", xlabel="Accuracy above\nchance kept, %", xlim=limits)
    if not biases.empty:
        axes = panels[count - 1]
        _draw(axes, titles, _rows(biases, ["value", "low", "high"]), signed=False)
        axes.set(title="In cue conflicts", xlabel="Shape bias, %", xlim=(0, 100))
        axes.axvline(50, color="0.6", lw=0.8, zorder=0)
    for axes in panels[count:]:
        axes.remove()
    names = [textwrap.fill(title, 16) for title in titles.values()]
    panels[0].set_yticks(range(len(titles)), names)
    for axes in panels[:count:across]:
        axes.set_ylabel("Training regime")
    panels[0].set_ylim(len(titles) - 0.6, -0.8)
    return figure


def _rows(frame: pd.DataFrame, columns: list[str]) -> dict[str, Row]:
    """Return the listed columns for each training method that has a value in the first of them."""
    known = frame.dropna(subset=columns[0])
    return {regime: tuple(row) for regime, *row in known[["regime", *columns]].to_numpy()}


def _draw(axes: Axes, regimes: dict[str, str], rows: dict[str, Row], signed: bool) -> None:
    """Draw each training method's value as a point with its confidence interval.

    If `signed` is true, the values are differences from ordinary training, and are coloured as
    gains or losses.
    """
    for place, regime in enumerate(regimes):
        if signed and regime == BASE:
            axes.plot(0, place, "|", color=TONES[""])
        elif regime not in rows:
            where = axes.get_yaxis_transform()
            axes.text(0.5, place, "none", transform=where, ha="center", color="0.5", fontsize=8)
        else:
            value, low, high = rows[regime]
            colour = TONES[tone_of(low, high)] if signed else "0.15"
            axes.plot([low, high], [place, place], color=colour, lw=1.4)
            axes.plot(value, place, "o", color=colour, ms=4, clip_on=False)
            text = f"{value:+z.1f}" if signed else f"{value:.0f}"
            axes.text(value, place - 0.17, text, ha="center", color=colour, fontsize=8)
