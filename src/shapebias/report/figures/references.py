"""This module lists the ImageNet classifiers on which our shape-bias measure is calibrated.

benchmarks/calibrate.py writes their scores to `references.csv`.
"""

import textwrap
from collections.abc import Mapping
from importlib.resources import files

import pandas as pd
from matplotlib.figure import Figure

from shapebias.report.figures.charts import PANEL_WIDTH

CAPTION = (
    "Shape bias with its 95% interval, beside that of our reference models on photos of cats, dogs "
    "and elephants. Shape bias depends on the images, so the comparison is rough"
)


def references() -> pd.DataFrame:
    with (files("shapebias.report.figures") / "references.csv").open() as file:
        return pd.read_csv(file)


def references_figure(own: Mapping[str, tuple[float, float, float]]) -> Figure:
    """Plot the shape bias of the user's models above that of well-known ImageNet classifiers."""
    known = references().sort_values("shape_bias")
    figure = Figure((PANEL_WIDTH, 1.2 + 0.4 * len(own)), layout="constrained")
    axes = figure.subplots()
    for row, (value, low, high) in enumerate(own.values()):
        axes.plot([low, high], [row, row], color="#0b5fa5")
        axes.plot(value, row, "o", color="#0b5fa5", ms=5, clip_on=False)
    axes.plot(known.shape_bias, [len(own)] * len(known), "|", color="0.4", ms=9)
    for model, below in zip(known.iloc[[0, -1]].itertuples(), (0.7, -0.4), strict=True):
        name = str(model.model).partition(".")[0]
        axes.text(
            float(model.shape_bias), len(own) + below, name, ha="center", fontsize=8, color="0.4"
        )
    axes.axvline(50, color="0.8", lw=0.8, zorder=0)
    names = (*own, f"{len(known)} reference models")
    axes.set_yticks(range(len(names)), [textwrap.fill(name, 18) for name in names])
    axes.set(xlim=(0, 100), ylim=(len(own) + 0.9, -0.6), xlabel="0% is texture, and 100% is shape")
    return figure
