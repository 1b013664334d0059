"""This module converts 16-bit and float image files, stacks and DICOM files to 8-bit RGB.

All images of a set share one conversion, so that differences in brightness between them are kept.
"""

import io
from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
from PIL import Image, ImageOps

from shapebias.common.errors import UserError, first_line
from shapebias.data.io.archives import Member
from shapebias.data.io.formats.dicom import open_dicom
from shapebias.data.io.formats.pages import Raw, open_animation
from shapebias.data.io.formats.tiffs import open_tiff
from shapebias.data.io.images import UnreadableImage, decode, encode, is_dicom, is_negative, is_tiff
from shapebias.data.io.trees import ReadFile, Tree
from shapebias.spec.specs import Conversion

FULL_RANGE = 65535
BITS_TAG = 258
# An image is rejected if more than this share of its values exceed the white level.
MAX_CLIPPED_SHARE = 0.1
# A range may be a narrow window on purpose, as for CT scans, so far more values may lie outside it.
MAX_OUTSIDE_SHARE = 0.95


def rescaled(data: bytes, conversion: Conversion) -> bytes:
    """Convert a scientific image file to an 8-bit PNG, which holds none of the file's tags.

    Any other file is returned unchanged. So is a plain 16-bit file if there is no white level.
    """
    raw = open_special(data, conversion.pages) or (conversion.white_level and open_16_bit(data))
    if not raw:
        return data
    levels = _levels(raw, conversion)
    levels = 255 - levels if raw.is_negative else levels
    if levels.shape[2:] == (2,):
        levels = np.dstack([levels, np.zeros_like(levels[..., 0])])
    image = Image.fromarray(levels)
    if raw.alpha:
        image.putalpha(raw.alpha)
    return encode(image, "png")


def _levels(raw: Raw, conversion: Conversion) -> np.ndarray:
    """Scale pixel values to 0..255, or raise `UnreadableImage` if they do not fit the scale."""
    values = raw.values
    if values.dtype == np.uint8:
        return values
    if not raw.needs_range:
        white = conversion.white_level or FULL_RANGE
        if (values > white).mean() > MAX_CLIPPED_SHARE:
            raise UnreadableImage(f"its values reach {values.max()}, and white is {white}")
        return np.rint(values.clip(max=white) * (255 / white)).astype(np.uint8)
    if not conversion.value_range:
        raise UnreadableImage("its values have no known range. Set `value_range`")
    low, high = conversion.value_range
    if ((values >= low) & (values <= high)).mean() < 1 - MAX_OUTSIDE_SHARE:
        raise UnreadableImage(f"nearly all its values lie outside the range {low:g} to {high:g}")
    shares = (values.astype(float).clip(low, high) - low) / (high - low)
    return np.rint(255 * np.nan_to_num(shares)).astype(np.uint8)


def is_jpeg(start: bytes) -> bool:
    return start.startswith(b"\xff\xd8")


def open_special(data: bytes, pages: Sequence[int]) -> Raw | None:
    """Return the pixel values of a DICOM file, a stack, an animation, or a float or signed TIFF.

    Return None for any other file.
    """
    try:
        if is_dicom(data):
            return open_dicom(data, pages)
        if is_jpeg(data):
            return None
        return open_tiff(data, pages) if is_tiff(data) else open_animation(data, pages)
    except (UnreadableImage, UserError, MemoryError):
        raise
    except Exception as error:  # The libraries raise many types of exception on damaged files.
        raise UnreadableImage(first_line(error)) from error


def open_16_bit(data: bytes) -> Raw | None:
    """Decode a plain PNG or TIFF file with more than 8 bits per channel, or else return None."""
    if not (is_tiff(data) or (data.startswith(b"\x89PNG") and data[24:25] == b"\x10")):
        return None
    try:
        image = Image.open(io.BytesIO(data), formats=("PNG", "TIFF"))
    except Exception:  # `decode` reports the error later, when the image is needed.
        return None
    if image.format == "TIFF" and max(getattr(image, "tag_v2", {}).get(BITS_TAG, [1])) <= 8:
        return None
    decode(data)  # This raises an error if the image is damaged or too large.
    negative, upright = is_negative(image), ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return Raw(np.asarray(upright).astype(np.uint16), negative)
    from shapebias.common.opencv import cv2  # Pillow reads only 8 bits of a colour channel.

    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if values is None or values.dtype != np.uint16:
        raise UnreadableImage("its 16-bit colours cannot be read; save it as PNG")
    alpha = upright.getchannel("A") if image.mode == "RGBA" else None
    return Raw(values[..., ::-1].astype(np.uint16), False, alpha)


class Rescaled(Tree):
    """This file tree wraps another, and converts its images to 8-bit RGB as they are read."""

    def __init__(self, tree: Tree, conversion: Conversion) -> None:
        self._tree, self.conversion, self.hidden = tree, conversion, tree.hidden
        self.root, self.sizes, self.images = tree.root, tree.sizes, tree.images

    def members(self) -> Iterator[Member]:
        return self._tree.members()

    def read(self, names: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        return ((name, partial(self._load, load)) for name, load in self._tree.read(names))

    def _load(self, load: ReadFile) -> bytes:
        return rescaled(load(), self.conversion)
