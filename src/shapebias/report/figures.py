"""The paper's Figures 2 and 4, and learning curves."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import product

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from PIL import Image

from shapebias.files import atomic
from shapebias.report.outcomes import FINAL, PROVISIONAL, Outcome
from shapebias.report.tables import METRICS, provenance_notes
from shapebias.study import paths, records
from shapebias.study.frozen import Study
from shapebias.study.regimes import BASE, REGIMES, STYLIZED

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")
TEST_SETS = {BASE: ("Photos", COLOURS[0]), STYLIZED: ("Stylized photos", COLOURS[1])}

Pair = tuple[str, Image.Image, Image.Image]  # a label, a photo and its stylized version

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a `$` in a class name is text
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "font.size": 9,
    }
)


def save(figure: Figure, name: str, study: Study) -> None:
    width = int(figure.get_figwidth() * 19)
    note = "\n".join(textwrap.fill(line, width) for line in provenance_notes(study))
    figure.text(0.01, 0, note, fontsize=6.5, color="0.35", va="top")
    for path in paths.figure_files(name):
        with atomic(path) as temporary:
            figure.savefig(temporary, format=path.suffix[1:], dpi=150, bbox_inches="tight")


def examples_figure(pairs: Mapping[str, Sequence[Pair]]) -> Figure:
    columns = max(map(len, pairs.values()))
    figure = Figure((1.3 * columns + 0.3, 2.9 * len(pairs)), layout="constrained")
    grid = figure.subplots(2 * len(pairs), columns, squeeze=False)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for (dataset, shown), top, bottom in zip(pairs.items(), grid[::2], grid[1::2], strict=True):
        top[0].set_ylabel(dataset)
        bottom[0].set_ylabel("stylized")
        for column, (label, photo, stylized) in enumerate(shown):
            top[column].imshow(photo)
            top[column].set_title(textwrap.fill(label, 20, max_lines=2), fontsize=8)
            bottom[column].imshow(stylized)
    return figure


def accuracy_figure(study: Study, summary: pd.DataFrame) -> Figure:
    grid = study.config.grid
    width = max(4.5, 1.05 * len(grid.regimes))
    figure = Figure(
        (width * len(grid.models), 2.7 * len(grid.datasets) + 0.3), layout="constrained"
    )
    panels = figure.subplots(len(grid.datasets), len(grid.models), squeeze=False).flat
    for axes, (dataset, model) in zip(panels, product(grid.datasets, grid.models), strict=True):
        _draw_bars(axes, summary[(summary.dataset == dataset) & (summary.model == model)])
        axes.set_title(f"{dataset}, {model}")
    legend = [Patch(color=colour, label=label) for label, colour in TEST_SETS.values()]
    figure.legend(
        handles=legend, title="Test set", loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def _draw_bars(axes: Axes, rows: pd.DataFrame) -> None:
    for place, row in enumerate(rows.to_dict("records")):
        if row["state"] not in (FINAL, PROVISIONAL):
            axes.text(place, 4, row["state"], ha="center", color="0.4")
            continue
        heights = [row[f"{domain}_accuracy"] for domain in TEST_SETS]
        colours = [colour for _, colour in TEST_SETS.values()]
        bars = axes.bar([place - 0.2, place + 0.2], heights, 0.38, color=colours)
        axes.bar_label(bars, fmt="%.1f", fontsize=8, padding=1)
    names = [
        REGIMES[regime].title + (f"\n({state})" if state == PROVISIONAL else "")
        for regime, state in zip(rows.regime, rows.state, strict=True)
    ]
    axes.set_xticks(range(len(rows)), names)
    axes.set(xlim=(-0.6, len(rows) - 0.4), ylim=(0, 108), yticks=range(0, 101, 20))
    axes.set(xlabel="Training regime", ylabel=f"{METRICS[rows.metric.iloc[0]]} accuracy, %")


def curves_figure(study: Study, outcomes: Sequence[Outcome]) -> Figure:
    grid = study.config.grid
    pairs = list(product(grid.datasets, grid.models))
    figure = Figure((8, 2.6 * len(pairs) + 0.4), layout="constrained")
    panels = dict(zip(pairs, figure.subplots(len(pairs), 2, squeeze=False), strict=True))
    colours = dict(zip(REGIMES, COLOURS, strict=False))
    for outcome in outcomes:
        if outcome.winner and (record := outcome.runs[outcome.winner]):
            loss, accuracy = panels[outcome.cell.dataset, outcome.cell.model]
            history = pd.read_csv(outcome.winner.folder / records.HISTORY)
            style = {"color": colours[outcome.cell.regime], "marker": ".", "markersize": 4}
            loss.plot(history.epoch, history.train_loss, **style)
            accuracy.plot(history.epoch, history.val_top1, **style)
            accuracy.plot(record["best_epoch"], record["val_top1"], "o", color=style["color"])
    for (dataset, model), row in panels.items():
        for axes, label in zip(row, ("Training loss", "Validation top-1, %"), strict=True):
            axes.set(title=f"{dataset}, {model}", xlabel="Epoch", ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend = [Patch(color=colours[name], label=REGIMES[name].title) for name in grid.regimes]
    title = "Selected runs, each validated on its own domains. A large dot marks the epoch kept."
    figure.legend(handles=legend, title=title, loc="outside upper center", ncols=4, frameon=False)
    return figure
