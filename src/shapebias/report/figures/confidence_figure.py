"""Draws accuracy against the share of images that are kept."""

from collections.abc import Mapping
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from shapebias.report.analysis.confidence import accuracy_curve
from shapebias.report.figures.charts import COLOURS, LINES, PANEL_WIDTH

FEWEST = 10  # The accuracy of fewer images is mostly noise, so a curve starts here.


def confidence_figure(predictions: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw one model's predictions, with a line for each test set's title."""
    figure = Figure((PANEL_WIDTH, 3.2), layout="constrained")
    axes, lines = figure.subplots(), []
    styles = zip(predictions.values(), cycle(COLOURS), cycle(LINES), strict=False)
    for rows, colour, line in styles:
        curve = accuracy_curve(rows)
        curve = curve[curve.images >= min(FEWEST, len(rows))]
        lines += axes.plot(
            curve.kept, curve.accuracy, color=colour, linestyle=line, marker="o", markevery=[-1]
        )
    axes.set(xlabel="Images kept, the most confident first, %", xlim=(0, 102), ylim=(0, 102))
    axes.set(ylabel="Top-1 accuracy on the kept images, %")
    axes.grid(axis="y", color="#dddddd")
    figure.legend(lines, list(predictions), loc="outside upper center", ncols=2, frameon=False)
    return figure
