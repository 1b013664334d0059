"""The shape bias of well-known ImageNet classifiers, as `benchmarks/calibrate.py` measured it."""

from collections.abc import Mapping
from importlib.resources import files

import pandas as pd
from matplotlib.figure import Figure

from shapebias.report.figures.charts import Interval, draw_intervals, panels


def references() -> pd.DataFrame:
    with (files("shapebias.report.figures") / "references.csv").open() as file:
        return pd.read_csv(file)


def references_figure(own: Mapping[str, Interval]) -> Figure:
    """Plot the shape bias of the user's models above that of the references."""
    known = references().sort_values("shape_bias")
    figure, (axes,) = panels(1, 0.8 + 0.4 * len(own))
    draw_intervals(axes, {**own, f"{len(known)} reference models": ""})
    axes.plot(known.shape_bias, [len(own)] * len(known), "|", color="0.4", ms=9)
    for model, below in zip(known.iloc[[0, -1]].itertuples(), (0.7, -0.4), strict=True):
        name = model.model.partition(".")[0]
        axes.text(model.shape_bias, len(own) + below, name, ha="center", fontsize=8, color="0.4")
    axes.axvline(50, color="0.8", lw=0.8, zorder=0)
    axes.set(xlim=(0, 100), ylim=(len(own) + 0.9, -0.8), xlabel="0% is texture, and 100% is shape")
    return figure
