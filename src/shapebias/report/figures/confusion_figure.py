"""This module draws confusion matrices, with bounded memory even for thousands of classes."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shapebias.report.figures import lettering
from shapebias.report.figures.charts import line_styles
from shapebias.spec.frozen import Study

MOST_NAMED = 20  # with more classes than this, the axes show no class names
MOST_CELLS = 200  # with more classes than this, neighbouring classes share a cell of the matrix


def confusion_figure(study: Study, counts: pd.DataFrame, classes: Sequence[str]) -> Figure:
    """Draw a confusion matrix for each regime and main test set of one dataset and model.

    Each row of a matrix shows how the test images of one true class were classified.
    """
    regimes, classes = counts.regime.unique(), sorted({*classes, *counts.label, *counts.predicted})
    places, side = pd.Index(classes), min(len(classes), MOST_CELLS)
    figure = Figure((2.3 * len(regimes) + 2, 2.4 * len(study.domains) + 0.8), layout="constrained")
    grid = figure.subplots(
        len(study.domains), len(regimes), squeeze=False, sharex=True, sharey=True
    )
    edges, stand_ins = (-0.5, len(classes) - 0.5), lettering.stand_ins(classes)
    for axes, (domain, regime) in zip(grid.flat, product(study.domains, regimes), strict=True):
        part = counts[(counts.test_set == domain) & (counts.regime == regime)]
        pairs = places.get_indexer(part.label), places.get_indexer(part.predicted)
        matrix = np.histogram2d(*pairs, side, (edges, edges), weights=part["count"])[0]
        shares = 100 * matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
        shown = axes.imshow(
            shares,
            "Greys",
            vmin=0,
            vmax=100,
            interpolation="nearest",
            extent=(*edges, *edges[::-1]),
        )
        axes.set_title(f"{line_styles(study)[regime].title}\n{study.test_sets[domain]}", fontsize=9)
        if len(classes) <= MOST_NAMED:
            names = [stand_ins.get(name, name[:20]) for name in classes]
            axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
            axes.set_yticks(range(len(names)), names, fontsize=7)
        axes.set(xlabel="Predicted", ylabel="True class")
        axes.label_outer()
    unit = "class" if side == len(classes) else "row's classes"
    figure.colorbar(shown, ax=grid, label=f"% of the {unit}", shrink=0.6)
    figure.suptitle(f"{counts.dataset.iloc[0]}, {counts.model.iloc[0]}", fontsize=10)
    return figure
