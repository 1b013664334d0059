"""This module renders self-contained HTML pages, which run no scripts and work offline."""

import base64
import io
import re
from pathlib import Path
from typing import Any, cast

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from PIL import Image, ImageOps

from shapebias.report.figures.charts import DPI, PADDING
from shapebias.report.tables.formats import CODE

THUMBNAIL, CSS_DPI = 160, 96
NOT_PROSE = re.compile(r"(<pre>.*?</pre>|<title>.*?</title>|<[^>]*>)", re.DOTALL)

_templates = Environment(
    loader=PackageLoader("shapebias.report.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def _literal(text: object) -> Markup:
    """Escape a user's text, such as a class name, so that its backticks stay."""
    return escape(text).replace("`", Markup("&#96;"))


_templates.filters["literal"] = _literal


def render(template: str, **values: Any) -> str:
    """Fill a template, and set the words that our sentences put between backticks as code."""
    parts = NOT_PROSE.split(_templates.get_template(template).render(**values))
    parts[::2] = [CODE.sub(r"<code>\1</code>", text) for text in parts[::2]]
    return "".join(parts)


def data_uri(data: bytes, kind: str) -> str:
    """Return an encoded image as a `data:` URI, so that a page can embed it."""
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def figure_uri(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=DPI, bbox_inches="tight")
    return data_uri(buffer.getvalue(), "png")


def panels_of(png: Path, figure: Figure | None = None) -> list[tuple[str, int]]:
    """Cut a saved figure into its legend and panels, which a page can wrap to a narrow screen.

    Return the URI of each, and the width in CSS pixels at which it has its natural size.
    """
    with Image.open(png) as whole:
        pieces = [whole.convert("RGB")]
    if figure and figure.axes:
        edge, boxes = figure.get_tightbbox().padded(PADDING), []
        for artist in (*figure.legends, *figure.axes):
            left, bottom, right, top = cast(Bbox, artist.get_tightbbox()).padded(3).extents
            x, y = edge.x0 * DPI, edge.y1 * DPI
            boxes.append((left - x, y - top, right - x, y - bottom))
        pieces = [pieces[0].crop(box) for box in boxes]
    found = []
    for piece in pieces:
        piece.save(buffer := io.BytesIO(), "png")
        found.append((data_uri(buffer.getvalue(), "png"), piece.width * CSS_DPI // DPI))
    return found


def thumbnail_uri(image: Image.Image) -> str:
    buffer = io.BytesIO()
    ImageOps.contain(image, (THUMBNAIL, THUMBNAIL)).save(buffer, "jpeg", quality=85)
    return data_uri(buffer.getvalue(), "jpeg")
