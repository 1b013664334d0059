"""Confusion matrices, with bounded memory even for thousands of classes."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from shapebias.report.figures.charts import DPI, stand_ins

SHADING = "White is 0% of a row's images, and black 100%"
MOST_NAMED = 30  # With more classes than this, a matrix shows neither names nor numbers.
MOST_CELLS = 200  # With more classes than this, neighbouring classes share a cell of the matrix.


def confusion_figure(
    counts: pd.DataFrame,
    classes: Sequence[str],
    regimes: Mapping[str, str],
    test_sets: Mapping[str, str],
) -> Figure:
    """`regimes` and `test_sets` map names to titles. Each pair that has counts gets a matrix."""
    classes = sorted({*classes, *counts.label, *counts.predicted})
    across = [name for name in regimes if name in set(counts.regime)]
    down = [name for name in test_sets if name in set(counts.test_set)]
    side = max(3.2, 1.2 + 0.22 * len(classes)) if len(classes) <= MOST_NAMED else 3.2
    figure = Figure((side * len(across), side * len(down) + 0.3), DPI, layout="constrained")
    grid = figure.subplots(len(down), len(across), squeeze=False)
    for axes, (test_set, regime) in zip(grid.flat, product(down, across), strict=True):
        _draw(axes, counts[(counts.test_set == test_set) & (counts.regime == regime)], classes)
        axes.set_title(f"{regimes[regime]}\n{test_sets[test_set]}".strip(), fontsize=9)
        axes.set(xlabel="Predicted", ylabel="True class")
    figure.supxlabel(SHADING, fontsize=9)
    return figure


def _draw(axes: Axes, counts: pd.DataFrame, classes: Sequence[str]) -> None:
    places, edges = pd.Index(classes), (-0.5, len(classes) - 0.5)
    pairs = places.get_indexer(counts.label), places.get_indexer(counts.predicted)
    cells = min(len(classes), MOST_CELLS)
    matrix = np.histogram2d(*pairs, cells, (edges, edges), weights=counts["count"])[0]
    shares = 100 * matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    extent = (*edges, *edges[::-1])
    axes.imshow(shares, "Greys", vmin=0, vmax=100, interpolation="nearest", extent=extent)
    if len(classes) <= MOST_NAMED:
        substitutes = stand_ins(classes)
        names = [substitutes.get(name, name[:20]) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8)
        size = 9 if len(classes) < 7 else 7
        for row, column in zip(*matrix.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 55 else "black"
            number = f"{matrix[row, column]:.0f}"
            axes.text(column, row, number, ha="center", va="center", color=colour, fontsize=size)
