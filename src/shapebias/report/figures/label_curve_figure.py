"""Draws accuracy against the number of labelled target images."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from shapebias.report.figures.charts import COLOURS, DPI, MARKERS, PANEL_WIDTH

DODGE = 0.06  # The test sets' points are set apart by this much, so that their intervals show.


def label_curve_figure(curve: pd.DataFrame) -> Figure:
    """Draw one dataset's rows of `label_curve.csv`, with a line for each test set."""
    figure = Figure((PANEL_WIDTH, 3), DPI, layout="constrained")
    axes, counts = figure.subplots(), sorted(set(curve.labels))
    sets = list(curve.groupby("test_set", sort=False))
    styles = zip(sets, cycle(COLOURS), cycle(MARKERS), strict=False)
    for number, ((name, rows), colour, marker) in enumerate(styles):
        places = [counts.index(n) + DODGE * (number - (len(sets) - 1) / 2) for n in rows.labels]
        axes.plot(places, rows.accuracy, color=colour, marker=marker, label=name)
        axes.vlines(places, rows.low, rows.high, color=colour, linewidth=1)
    axes.set_xticks(range(len(counts)), list(map(str, counts)))
    axes.set(xlabel="Labelled images from the site", ylabel="Top-1 accuracy, %", ylim=(0, 102))
    axes.grid(axis="y", color="#dddddd")
    axes.legend(loc="lower right", frameon=False)
    return figure
