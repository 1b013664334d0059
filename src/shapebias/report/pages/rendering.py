"""Self-contained HTML pages, which run no scripts and work offline."""

import base64
import io
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from shapebias.data.io.images import decode
from shapebias.report.figures.charts import DPI, Box
from shapebias.report.tables.formats import CODE

THUMBNAIL, CSS_DPI = 160, 96
NOT_PROSE = re.compile(r"(<pre>.*?</pre>|<title>.*?</title>|<[^>]*>)", re.DOTALL)

Item = tuple[list[str], list[str]]  # In a gallery: the URIs of some images, and their caption.


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


_templates = Environment(
    loader=PackageLoader("shapebias.report.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# This escapes a user's text, such as a class name, so that its backticks stay.
_templates.filters["literal"] = lambda text: escape(text).replace("`", Markup("&#96;"))
_templates.filters["data_uri"] = data_uri


def render(template: str, **values: Any) -> str:
    """Fill a template, and set the words that our sentences put between backticks as code."""
    parts = NOT_PROSE.split(_templates.get_template(template).render(**values))
    parts[::2] = [CODE.sub(r"<code>\1</code>", text) for text in parts[::2]]
    return "".join(parts)


def figure_uri(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return data_uri(buffer.getvalue(), "png")


def _image_uri(image: Image.Image, kind: str) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, quality=85)
    return data_uri(buffer.getvalue(), kind)


def panels_of(png: Path, boxes: list[Box]) -> list[tuple[str, int]]:
    """Cut a saved figure into any boxes, which a page can wrap to a narrow screen.

    Return the URI of each, and the width in CSS pixels at which it has its natural size.
    """
    whole = Image.open(png).convert("RGB")
    pieces = [whole.crop(box) for box in boxes] or [whole]
    return [(_image_uri(piece, "png"), piece.width * CSS_DPI // DPI) for piece in pieces]


def thumbnail(source: Image.Image | bytes) -> str:
    """Return the URI of a small copy of an image, or of an image file."""
    image = source if isinstance(source, Image.Image) else decode(source, THUMBNAIL)
    return _image_uri(ImageOps.contain(image, (THUMBNAIL, THUMBNAIL)), "jpeg")
