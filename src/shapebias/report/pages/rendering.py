"""This module renders self-contained HTML pages, which run no scripts and work offline."""

import base64
import io
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from PIL import Image, ImageOps

THUMBNAIL = 160

_templates = Environment(
    loader=PackageLoader("shapebias.report.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)


def data_uri(data: bytes, kind: str) -> str:
    """Return an encoded image as a `data:` URI, so that a page can embed it."""
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def figure_uri(figure: Figure) -> str:
    """Return a figure as a `data:` URI, so that a page can embed it."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130, bbox_inches="tight")
    return data_uri(buffer.getvalue(), "png")


def thumbnail_uri(image: Image.Image) -> str:
    buffer = io.BytesIO()
    ImageOps.contain(image, (THUMBNAIL, THUMBNAIL)).save(buffer, "jpeg", quality=85)
    return data_uri(buffer.getvalue(), "jpeg")
