"""This module draws confusion matrices, with bounded memory even for thousands of classes."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from shapebias.report.figures import lettering

MOST_NAMED = 30  # With more classes than this, a matrix shows neither names nor numbers.
MOST_CELLS = 200  # With more classes than this, neighbouring classes share a cell of the matrix.


def confusion_figure(
    counts: pd.DataFrame,
    classes: Sequence[str],
    regimes: Mapping[str, str],
    test_sets: Mapping[str, str],
) -> Figure:
    """Draw a confusion matrix for each training method and test set.

    The methods and the test sets are each given as a dict from name to title. Each row of a matrix
    shows how the test images of one true class were classified.
    """
    classes = sorted({*classes, *counts.label, *counts.predicted})
    across = [name for name in regimes if name in set(counts.regime)]
    down = [name for name in test_sets if name in set(counts.test_set)]
    side = max(2.3, 0.2 * len(classes)) if len(classes) <= MOST_NAMED else 2.6
    figure = Figure((side * len(across) + 2, (side + 0.1) * len(down) + 0.8), layout="constrained")
    grid = figure.subplots(len(down), len(across), squeeze=False, sharex=True, sharey=True)
    for axes, (test_set, regime) in zip(grid.flat, product(down, across), strict=True):
        shown = _draw(
            axes, counts[(counts.test_set == test_set) & (counts.regime == regime)], classes
        )
        title = f"{regimes[regime]}\n{test_sets[test_set]}".strip()
        axes.set_title(title, fontsize=9, parse_math=False)
        axes.set(xlabel="Predicted", ylabel="True class")
        axes.label_outer()
    unit = "class" if len(classes) <= MOST_CELLS else "row's classes"
    figure.colorbar(shown, ax=grid, label=f"% of the true {unit}", shrink=0.6)
    return figure


def _draw(axes: Axes, counts: pd.DataFrame, classes: Sequence[str]) -> AxesImage:
    """Draw one confusion matrix, with each count shaded by its share of the true class's images."""
    places, edges = pd.Index(classes), (-0.5, len(classes) - 0.5)
    pairs = places.get_indexer(counts.label), places.get_indexer(counts.predicted)
    cells = min(len(classes), MOST_CELLS)
    matrix = np.histogram2d(*pairs, cells, (edges, edges), weights=counts["count"])[0]
    shares = 100 * matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    extent = (*edges, *edges[::-1])
    shown = axes.imshow(shares, "Greys", vmin=0, vmax=100, interpolation="nearest", extent=extent)
    if len(classes) <= MOST_NAMED:
        stand_ins = lettering.stand_ins(classes)
        names = [stand_ins.get(name, name[:20]) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7, parse_math=False)
        axes.set_yticks(range(len(names)), names, fontsize=7, parse_math=False)
        size = 9 if len(classes) < 7 else 6
        for row, column in zip(*matrix.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 55 else "black"
            number = f"{matrix[row, column]:.0f}"
            axes.text(column, row, number, ha="center", va="center", color=colour, fontsize=size)
    return shown
