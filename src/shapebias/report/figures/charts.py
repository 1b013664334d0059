"""This module draws example images, accuracies, trade-offs and learning curves.

The first two correspond to Figures 2 and 4 of Brochu (2019).
"""

import math
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import cycle, product
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from PIL import Image

from shapebias.common.digests import warn_once
from shapebias.common.files import atomic
from shapebias.report.analysis.frames import under_grid_models
from shapebias.report.analysis.outcomes import FINAL, PROVISIONAL, Outcome
from shapebias.report.tables.accuracy_tables import (
    METRICS,
    accuracy_text,
    provenance_notes,
    tone_of,
)
from shapebias.report.tables.formats import GAIN, LOSS
from shapebias.report.text.rows import part_title, row_titles
from shapebias.spec import paths, records
from shapebias.spec.frozen import Study
from shapebias.spec.registry.regimes import BASE, DOMAINS

# Colour-blind readers can tell Okabe and Ito's colours apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")
# Any further rows take their colours from Paul Tol's muted scheme.
MORE_COLOURS: tuple[str, ...] = ("#882255", "#999933", "#44AA99", "#332288", "#CC6677")
MORE_COLOURS += ("#DDCC77", "#AA4499", "#117733")
MARKERS, LINES = "os^Dv<>P", ("-", "--", "-.", ":")
TONES = {GAIN: "#0b5fa5", LOSS: "#b3261e", "": "#6b6b6b"}
# The report shows each panel by itself. One of this width, in inches, can be read on a phone.
PANEL_WIDTH, PANELS_ACROSS, DPI = 3.9, 3, 150
PADDING = 0.1  # inches around a saved figure

EXAMPLE_ROWS = ("as tested", "centre crop", "stylized")

Interval = tuple[float, float, float]  # a value, and the ends of its interval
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
    """Return how each row is drawn. No two rows of a study look the same."""
    looks = zip(cycle((*COLOURS, *MORE_COLOURS)), cycle(MARKERS), cycle(LINES), strict=False)
    return {name: LineStyle(title, *next(looks)) for name, title in row_titles(study).items()}


def save(figure: Figure, name: str, study: Study) -> None:
    """Save a figure in every format, with the study's data and weights named in the metadata.

    Unlike a footnote, metadata does not show when the figure is placed in a paper.
    """
    metadata = {"Subject": " ".join(provenance_notes(study))}
    figure.set_dpi(DPI)  # The page finds each panel by its position in pixels.
    if engine := figure.get_layout_engine():  # Otherwise each format would lay it out twice.
        engine.execute(figure)
        figure.set_layout_engine(None)
    edge = figure.get_tightbbox().padded(PADDING)
    for path in paths.figure_files(name):
        with atomic(path) as temporary:
            figure.savefig(
                temporary, format=path.suffix[1:], dpi=DPI, bbox_inches=edge, metadata=metadata
            )


def examples_figure(examples: Mapping[str, Sequence[Example]]) -> Figure:
    """Draw each dataset's example images in columns, with one row for each version of an image."""
    columns, rows = max(map(len, examples.values())), len(next(iter(examples.values()))[0][1])
    figure = Figure((0.95 * columns + 0.4, 1.15 * rows * len(examples)), layout="constrained")
    grid = figure.subplots(rows * len(examples), columns, squeeze=False)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for (dataset, shown), part in zip(
        examples.items(), grid.reshape(-1, rows, columns), strict=True
    ):
        for axes, name in zip(part[:, 0], EXAMPLE_ROWS, strict=False):
            axes.set_ylabel(f"{dataset}\n{name}", fontsize=8)
        for column, (label, images) in enumerate(shown):
            part[0, column].set_title(textwrap.fill(label, 14, max_lines=2), fontsize=8)
            for axes, image in zip(part[:, column], images, strict=True):
                axes.imshow(image)
    return figure


def panels(count: int, height: float, across: int = PANELS_ACROSS) -> tuple[Figure, list[Axes]]:
    """Create a figure of so many panels, each of which needs its own title and labels."""
    across = min(count, across)
    down = math.ceil(count / across)
    figure = Figure((PANEL_WIDTH * across, height * down + 0.4), DPI, layout="constrained")
    return figure, [figure.add_subplot(down, across, n + 1) for n in range(count)]


def height_for(rows: int) -> float:
    return 0.7 + 0.36 * rows


def draw_intervals(axes: Axes, rows: Mapping[str, Interval | str], signed: bool = False) -> None:
    """Draw each named value with its interval, or the words that say why there is none.

    With `signed`, the values are differences, and are coloured as gains or losses.
    """
    for place, row in enumerate(rows.values()):
        if isinstance(row, str):
            axes.text(0.5, place, row, transform=axes.get_yaxis_transform(), ha="center", c="0.4")
            continue
        value, low, high = row
        colour = TONES[tone_of(low, high)] if signed else "0.15"
        axes.plot([low, high], [place, place], color=colour, lw=1.4)
        axes.plot(value, place, "o", color=colour, ms=4, clip_on=False)
        text = f"{value:+z.1f}" if signed else f"{value:z.1f}"
        axes.text(value, place - 0.17, text, ha="center", color=colour)
    axes.set_yticks(range(len(rows)), [textwrap.fill(name, 18) for name in rows])
    axes.set_ylim(len(rows) - 0.6, -0.8)


def _parts(study: Study, summary: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, str, str]]:
    """Yield each part's title and summary rows, once for each test set, with its name and title."""
    parts = under_grid_models(study, summary).groupby(["dataset", "model"], sort=False)
    for (dataset, model), rows in parts:
        for name, words in study.test_sets_of(dataset).items():
            yield part_title(study, dataset, model), rows, name, words


def _metric(rows: pd.DataFrame, test_set: str) -> str:
    return METRICS[rows.metric.iloc[0] if test_set in DOMAINS else "top1"]


def _whiskers(row: dict[str, Any], domain: str) -> list[list[float]]:
    """Return the distances from an accuracy to both ends of its interval, for an error bar."""
    value = row[f"{domain}_accuracy"]
    return [[abs(row[f"{domain}_{end}"] - value)] for end in ("low", "high")]


def _legend(figure: Figure, study: Study, drawn: Collection[str], title: str) -> None:
    handles = [
        Line2D([], [], color=look.colour, marker=look.marker, ls=look.line, label=look.title)
        for name, look in line_styles(study).items()
        if name in drawn
    ]
    columns = 2 if max(map(len, row_titles(study).values())) < 22 else 1
    legend = figure.legend(
        handles=handles, title=title, loc="outside upper center", ncols=columns, frameon=False
    )
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def accuracy_figure(study: Study, summary: pd.DataFrame) -> Figure:
    """Draw each row's accuracy, in a panel for each test set."""
    parts, titles = list(_parts(study, summary)), row_titles(study)
    figure, places = panels(len(parts), height_for(len(titles)) + 0.2)
    for axes, (title, rows, name, words) in zip(places, parts, strict=True):
        found: dict[str, Interval | str] = {}
        for row in rows.to_dict("records"):
            value, low, high = (row[f"{name}_{end}"] for end in ("accuracy", "low", "high"))
            mark = f" ({PROVISIONAL})" if row["state"] == PROVISIONAL else ""
            shown = accuracy_text(row, name) if pd.isna(value) else (value, low, high)
            found[titles[row["regime"]] + mark] = shown
        draw_intervals(axes, found)
        axes.set(title=f"{title}\n{words}", xlim=(0, 100))
        axes.set_xlabel(f"{_metric(rows, name)} accuracy, %")
    return figure


def tradeoff_figure(study: Study, summary: pd.DataFrame) -> Figure:
    """Plot accuracy on each other test set against in-distribution accuracy."""
    parts = list(_parts(study, summary))
    parts = [part for part in parts if part[2] != BASE] or parts
    figure, places = panels(len(parts), 3)
    for axes, (title, rows, name, words) in zip(places, parts, strict=True):
        has_result = rows[f"{name}_accuracy"].notna()
        for row in rows[has_result].to_dict("records"):
            look = line_styles(study)[row["regime"]]
            axes.errorbar(
                *(row["base_accuracy"], row[f"{name}_accuracy"]),
                *(_whiskers(row, name), _whiskers(row, BASE)),
                color=look.colour,
                marker=look.marker,
                markerfacecolor=look.colour if row["state"] == FINAL else "white",
                elinewidth=0.7,
            )
        if absent := list(rows.regime[~has_result]):
            title += "\n" + textwrap.fill(f"no result: {', '.join(absent)}", 40)
        axes.set(
            title=title,
            xlabel=f"{_metric(rows, BASE)} on {study.test_sets[BASE]}, %",
            ylabel=f"{_metric(rows, name)} on {words}, %",
        )
    hollow = "\nHollow marks are provisional." if PROVISIONAL in set(summary.state) else ""
    _legend(figure, study, set(summary.regime), f"Lines are 95% intervals.{hollow}")
    return figure


def curves_figure(study: Study, outcomes: Sequence[Outcome]) -> Figure:
    """Plot the learning curves of each training method's best run, marking the epoch kept."""
    config = study.config
    curves = {"train_loss": "Training loss", "val_top1": "Validation top-1, %"}
    if any(row.method.adversarial for row in config.rows.values()):
        curves["domain_accuracy"] = "Domain head's accuracy, %"
    pairs = list(product(config.grid.datasets, config.shown_models))
    figure, places = panels(len(pairs) * len(curves), 2.6, len(curves))
    rows = {pair: places[n * len(curves) :][: len(curves)] for n, pair in enumerate(pairs)}
    drawn = set()
    for outcome in outcomes:
        if outcome.history_problem:
            warn_once(outcome.history_problem, "Its learning curve is left out.")
        elif outcome.winner and config.rows[outcome.cell.regime].has_loop:
            (dataset, model, regime), record = outcome.cell, outcome.runs[outcome.winner] or {}
            row, look = rows[dataset, config.shown_under(model)], line_styles(study)[regime]
            drawn.add(regime)
            history = pd.read_csv(outcome.winner.folder / records.HISTORY)
            for axes, curve in zip(row, curves, strict=True):
                if curve in history:
                    axes.plot(history.epoch, history[curve], ".", ls=look.line, c=look.colour, ms=4)
            row[1].plot(record["best_epoch"], record["val_top1"], look.marker, color=look.colour)
    for (dataset, model), row in rows.items():
        for axes, label in zip(row, curves.values(), strict=True):
            axes.set(title=part_title(study, dataset, model), xlabel="Epoch", ylabel=label)
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        for axes in row[2:]:
            axes.axhline(50, color="0.6", lw=0.8, zorder=0)
    _legend(figure, study, drawn, "A large mark shows the epoch kept.")
    return figure
