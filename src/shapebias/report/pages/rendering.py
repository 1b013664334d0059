"""Self-contained HTML pages, which run no scripts and work offline."""

import base64
import io
import re
from typing import TYPE_CHECKING, Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image, ImageOps

from shapebias.data.io.images import decode, encode
from shapebias.report.tables.formats import CODE

if TYPE_CHECKING:  # The data sheet has no figure, and should not wait for this import.
    from matplotlib.figure import Figure

THUMBNAIL = 160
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


def figure_uri(figure: "Figure") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", bbox_inches="tight")
    return data_uri(buffer.getvalue(), "png")


def thumbnail(source: Image.Image | bytes) -> str:
    """Return the URI of a small copy of an image, or of an image file."""
    image = source if isinstance(source, Image.Image) else decode(source, THUMBNAIL)
    small = ImageOps.contain(image, (THUMBNAIL, THUMBNAIL))
    return data_uri(encode(small, "jpeg", quality=85), "jpeg")
