"""What the figures share: their style, their panels, and how they are saved."""

import math
import textwrap
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import cycle
from typing import Any, cast

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from shapebias.common.files import atomic
from shapebias.report.tables.formats import GAIN, LOSS, tone_of
from shapebias.report.text.rows import provenance_notes, row_titles
from shapebias.spec import paths
from shapebias.spec.frozen import Study

# Colour-blind readers can tell them apart: Okabe and Ito's, and then Paul Tol's muted scheme.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000"]
COLOURS += ["#882255", "#999933", "#44AA99", "#332288", "#CC6677", "#DDCC77", "#AA4499", "#117733"]
MARKERS, LINES = "os^Dv<>P", ("-", "--", "-.", ":")
TONES = {GAIN: "#0b5fa5", LOSS: "#b3261e", "": "#6b6b6b"}
# The report shows each panel by itself. One of this width, in inches, can be read on a phone.
PANEL_WIDTH, PANELS_ACROSS, DPI = 3.9, 3, 150

Interval = tuple[float, float, float]  # a value, and the ends of its interval
Box = tuple[float, float, float, float]  # left, top, right and bottom, in pixels
Style = dict[str, Any]

matplotlib.rcParams.update(
    {
        "text.parse_math": False,  # a `$` in a class name must not start a formula
        "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.titlesize": 10,
        "font.size": 9,
        "legend.frameon": False,
    }
)


def line_styles(names: Iterable[str]) -> dict[str, Style]:
    """Return a different look for each name."""
    looks = zip(names, cycle(COLOURS), cycle(MARKERS), cycle(LINES), strict=False)
    return {name: {"color": c, "marker": marker, "ls": line} for name, c, marker, line in looks}


@cache
def _letters() -> frozenset[int]:
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())


def stand_ins(classes: Iterable[str]) -> dict[str, str]:
    """Return a substitute, such as "class 3", for each name that the font would draw as boxes."""
    return {
        name: f"class {number}"
        for number, name in enumerate(sorted(set(classes)), 1)
        if not _letters().issuperset(map(ord, name))
    }


def save(figure: Figure, name: str, study: Study) -> list[Box]:
    """Save a figure in every format, and return where its legend and panels lie in the PNG file.

    The study's data and weights are named in the metadata, which does not show in a paper.
    """
    metadata = {"Subject": " ".join(provenance_notes(study))}
    if engine := figure.get_layout_engine():  # Otherwise each format would lay it out twice.
        engine.execute(figure)
        figure.set_layout_engine(None)
    boxes = [cast(Bbox, each.get_tightbbox()) for each in (*figure.legends, *figure.axes)]
    edge = Bbox.union([*boxes, *(text.get_window_extent() for text in figure.texts)]).padded(15)
    inches = edge.transformed(figure.dpi_scale_trans.inverted())
    for path in paths.figure_files(name):
        with atomic(path) as file:
            figure.savefig(file, format=path.suffix[1:], bbox_inches=inches, metadata=metadata)
    boxes = [box.padded(3).translated(-edge.x0, -edge.y1) for box in boxes]
    return [(box.x0, -box.y1, box.x1, -box.y0) for box in boxes]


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


def add_legend(figure: Figure, study: Study, drawn: Collection[str], title: str) -> None:
    """Name the rows that were drawn, above the panels."""
    titles, looks = row_titles(study), line_styles(study.config.rows)
    lines = [Line2D([], [], label=titles[name], **looks[name]) for name in titles if name in drawn]
    columns = 2 if max(map(len, titles.values())) < 22 else 1
    legend = figure.legend(handles=lines, title=title, loc="outside upper center", ncols=columns)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)
