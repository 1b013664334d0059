"""This module draws example images, accuracies, trade-offs and learning curves.

The first two correspond to Figures 2 and 4 of Brochu (2019).
"""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle, product, zip_longest
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from PIL import Image

from shapebias.common.digests import warn_once
from shapebias.common.files import atomic
from shapebias.report.analysis.frames import under_grid_models
from shapebias.report.analysis.outcomes import FINAL, PROVISIONAL, Outcome
from shapebias.report.tables.accuracy_tables import METRICS, provenance_notes
from shapebias.report.text.rows import row_titles
from shapebias.spec import paths, records
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE, DOMAINS, REGIMES

# Colour-blind readers can tell Okabe and Ito's colours apart. A variant takes its regime's colour.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")
# Any further regimes take their colours from Paul Tol's muted scheme.
MORE_COLOURS: tuple[str, ...] = ("#882255", "#999933", "#44AA99", "#332288", "#CC6677")
MORE_COLOURS += ("#DDCC77", "#AA4499", "#117733")
GIVEN_COLOUR = "#777777"
MARKERS, LINES = "s^Dv<>P*", ("--", ":", "-.")
SHADES = ((1, ""), (0.45, ""), (0.45, "///"), (0.45, "..."), (0.45, "xxx"), (0.45, "---"))

EXAMPLE_ROWS = ("as tested", "centre crop", "stylized")

Example = tuple[str, Sequence[Image.Image]]  # a class name, and one image for each row

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a `$` in a class name must not start a formula
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "font.size": 9,
    }
)


class LineStyle(NamedTuple):
    title: str
    colour: str
    marker: str
    line: str


def line_styles(study: Study) -> dict[str, LineStyle]:
    """Return the title, colour, marker and line style with which each training method is drawn."""
    colours, found = dict(zip(REGIMES, cycle((*COLOURS, *MORE_COLOURS)), strict=False)), {}
    variants = zip(cycle(MARKERS), cycle(LINES), strict=False)
    for name, row in study.config.rows.items():
        marks = ("o", "-") if name == row.regime else next(variants)
        found[name] = LineStyle(
            row_titles(study)[name], colours.get(row.regime, GIVEN_COLOUR), *marks
        )
    return found


def save(figure: Figure, name: str, study: Study) -> None:
    """Save a figure in every format, with the study's data and weights named in the metadata.

    Unlike a footnote, metadata does not show when the figure is placed in a paper.
    """
    metadata = {"Subject": " ".join(provenance_notes(study))}
    for path in paths.figure_files(name):
        with atomic(path) as temporary:
            figure.savefig(
                temporary, format=path.suffix[1:], dpi=150, bbox_inches="tight", metadata=metadata
            )


def examples_figure(examples: Mapping[str, Sequence[Example]]) -> Figure:
    """Draw each dataset's example images in columns, with one row for each version of an image."""
    columns, rows = max(map(len, examples.values())), len(next(iter(examples.values()))[0][1])
    figure = Figure((1.3 * columns + 0.4, 1.42 * rows * len(examples)), layout="constrained")
    grid = figure.subplots(rows * len(examples), columns, squeeze=False)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for (dataset, shown), part in zip(
        examples.items(), grid.reshape(-1, rows, columns), strict=True
    ):
        for axes, name in zip(part[:, 0], EXAMPLE_ROWS, strict=False):
            axes.set_ylabel(f"{dataset}\n{name}", fontsize=8)
        for column, (label, images) in enumerate(shown):
            part[0, column].set_title(textwrap.fill(label, 20, max_lines=2), fontsize=8)
            for axes, image in zip(part[:, column], images, strict=True):
                axes.imshow(image)
    return figure


def _panels(
    study: Study, summary: pd.DataFrame, width: float, height: float
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Create a figure with one panel for each dataset and model.

    Return the figure, and each panel with its rows of the summary.
    """
    grid, summary = study.config.grid, under_grid_models(study, summary)
    size = (width * len(study.config.shown_models), height * len(grid.datasets) + 0.5)
    figure, panels = Figure(size, layout="constrained"), []
    places = figure.subplots(len(grid.datasets), len(study.config.shown_models), squeeze=False).flat
    for axes, (dataset, model) in zip(
        places, product(grid.datasets, study.config.shown_models), strict=True
    ):
        axes.set_title(f"{dataset}, {model}")
        panels.append((axes, summary[(summary.dataset == dataset) & (summary.model == model)]))
    return figure, panels


def _whiskers(row: dict[str, Any], domain: str) -> list[list[float]]:
    """Return the distances from an accuracy to both ends of its interval, for an error bar."""
    value = row[f"{domain}_accuracy"]
    return [[abs(row[f"{domain}_{end}"] - value)] for end in ("low", "high")]


def _legend(figure: Figure, study: Study, title: str) -> None:
    handles = [
        Line2D([], [], color=look.colour, marker=look.marker, ls=look.line, label=look.title)
        for look in line_styles(study).values()
    ]
    figure.legend(handles=handles, title=title, loc="outside upper center", ncols=4, frameon=False)


def accuracy_figure(study: Study, summary: pd.DataFrame) -> Figure:
    """Draw each training method's accuracy on each test set as a bar with an error bar."""
    tests = {name: study.test_sets_of(name) for name in study.config.grid.datasets}
    # Each dataset has its own test sets, so one shade may stand for a different set in each panel.
    columns = list(zip_longest(*(own.values() for own in tests.values())))
    width = max(4.5, max(2, len(columns)) * 0.52 * len(study.config.rows))
    figure, panels = _panels(study, summary, width, 2.7)
    for axes, rows in panels:
        shades = dict(zip(tests[rows.dataset.iloc[0]], cycle(SHADES), strict=False))
        _draw_bars(axes, rows, line_styles(study), shades)
    labels = (" or ".join(dict.fromkeys(filter(None, titles))) for titles in columns)
    legend = [
        Patch(facecolor="0.3", alpha=alpha, hatch=hatch, label=label.capitalize())
        for label, (alpha, hatch) in zip(labels, cycle(SHADES), strict=False)
    ]
    title = "Test set, with 95% intervals"
    figure.legend(handles=legend, title=title, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _draw_bars(
    axes: Axes,
    rows: pd.DataFrame,
    look: Mapping[str, LineStyle],
    shades: Mapping[str, tuple[float, str]],
) -> None:
    step = 0.8 / len(shades)
    for place, row in enumerate(rows.to_dict("records")):
        if row["state"] not in (FINAL, PROVISIONAL):
            axes.text(place, 4, row["state"], ha="center", color="0.4")
            continue
        for number, (name, (alpha, hatch)) in enumerate(shades.items()):
            if pd.isna(height := row[f"{name}_accuracy"]):
                continue
            style: Any = {"color": look[row["regime"]].colour, "alpha": alpha, "hatch": hatch}
            style |= {"yerr": _whiskers(row, name), "error_kw": {"ecolor": "0.4", "lw": 1}}
            bars = axes.bar(place - 0.4 + step * (number + 0.5), height, 0.95 * step, **style)
            axes.bar_label(bars, fmt="%.1f", fontsize=8, padding=1)
    names = [
        textwrap.fill(look[regime].title, 13) + (f"\n({state})" if state == PROVISIONAL else "")
        for regime, state in zip(rows.regime, rows.state, strict=True)
    ]
    axes.set_xticks(range(len(rows)), names)
    axes.set(xlim=(-0.6, len(rows) - 0.4), ylim=(0, 108), yticks=range(0, 101, 20))
    axes.set(xlabel="Training regime", ylabel=f"{METRICS[rows.metric.iloc[0]]} accuracy, %")


def tradeoff_figure(study: Study, summary: pd.DataFrame) -> Figure:
    """Plot each training method's accuracy on a second test set against its in-distribution one.

    The second test set is the stylized one if the study has it, and otherwise the dataset's first
    extra test set. For a dataset with neither, both axes show the in-distribution accuracy.
    """
    figure, panels = _panels(study, summary, 5, 3.4)
    for axes, rows in panels:
        other, words = list(study.test_sets_of(rows.dataset.iloc[0]).items())[:2][-1]
        for row in rows.dropna(subset="base_accuracy").to_dict("records"):
            look = line_styles(study)[row["regime"]]
            axes.errorbar(
                *(row["base_accuracy"], row[f"{other}_accuracy"]),
                *(_whiskers(row, other), _whiskers(row, BASE)),
                color=look.colour,
                marker=look.marker,
                markerfacecolor=look.colour if row["state"] == FINAL else "white",
                elinewidth=0.7,
            )
        metric = METRICS[rows.metric.iloc[0]]
        axes.set(
            xlabel=f"{metric} on {study.test_sets[BASE]}, %",
            ylabel=f"{metric if other in DOMAINS else METRICS['top1']} on {words}, %",
        )
        if absent := list(rows.regime[rows.base_accuracy.isna()]):
            axes.set_title(f"{axes.get_title()}\nmissing: {', '.join(absent)}")
    hollow = " Hollow marks are provisional." * (PROVISIONAL in set(summary.state))
    _legend(figure, study, f"Up and to the right is better. Lines are 95% intervals.{hollow}")
    return figure


def curves_figure(study: Study, outcomes: Sequence[Outcome]) -> Figure:
    """Plot the learning curves of each training method's best run, marking the epoch kept."""
    config = study.config
    curves = {"train_loss": "Training loss", "val_top1": "Validation top-1, %"}
    if any(row.method.adversarial for row in config.rows.values()):
        curves["domain_accuracy"] = "Domain head's accuracy, %"
    pairs = list(product(config.grid.datasets, config.shown_models))
    figure = Figure((3.2 * len(curves), 2.6 * len(pairs) + 0.6), layout="constrained")
    panels = dict(zip(pairs, figure.subplots(len(pairs), len(curves), squeeze=False), strict=True))
    for outcome in outcomes:
        if outcome.history_problem:
            warn_once(outcome.history_problem, "Its learning curve is left out.")
        elif outcome.winner and (record := outcome.runs[outcome.winner]) and record["epochs"]:
            dataset, model, regime = outcome.cell
            row, look = (
                panels[dataset, config.shown_under(model)],
                line_styles(study)[regime],
            )
            history = pd.read_csv(outcome.winner.folder / records.HISTORY)
            for axes, curve in zip(row, curves, strict=True):
                if curve in history:
                    axes.plot(history.epoch, history[curve], ".", ls=look.line, c=look.colour, ms=4)
            row[1].plot(record["best_epoch"], record["val_top1"], look.marker, color=look.colour)
    for (dataset, model), row in panels.items():
        for axes, label in zip(row, curves.values(), strict=True):
            axes.set(title=f"{dataset}, {model}", xlabel="Epoch", ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        for axes in row[2:]:
            axes.axhline(50, color="0.6", lw=0.8, zorder=0)
    _legend(figure, study, "The best run of each regime. A large mark shows the epoch kept.")
    return figure
