"""This module converts images with more than 8 bits per channel to 8 bits.

All images of a set share one white level (the 16-bit value that maps to 255), so that differences
in brightness between them are kept.
"""

import contextlib
import io
from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from shapebias.common.errors import UserError
from shapebias.data.io.archives import DAMAGE, Member
from shapebias.data.io.images import UnreadableImage, decode, encode, is_avif, is_negative
from shapebias.data.io.trees import MAX_FILE_BYTES, ReadFile, Tree

FULL_RANGE = 65535
USUAL_WHITES = tuple(2**bits - 1 for bits in (8, 10, 12, 14, 16))
HEADER_BYTES, BITS_TAG = 64, 258
# An image is rejected if more than this share of its values exceed the white level.
MAX_CLIPPED_SHARE = 0.1
# An image is nearly black if its 99.9th percentile is under this share of the white level.
NEARLY_BLACK = 1 / 15


class Survey(NamedTuple):
    """A `Survey` summarises the bit depths and brightness of a set of image files."""

    peak: int  # This is the largest value in any 16-bit image.
    brightness: list[int]  # This holds the 99.9th percentile of each 16-bit image's values.
    # This is true if the set has an AVIF file, or a 16-bit greyscale TIFF in which 0 means white.
    was_misread: bool

    @property
    def white_level(self) -> int | None:
        """Return the 16-bit pixel value that should become 255 in the conversion to 8 bits.

        For example, this is 4095 if the files use only 12 bits. The result is None if there are no
        16-bit files, or if they use the full range.
        """
        white = min(white for white in USUAL_WHITES if white >= self.peak)
        return white if self.brightness and white < FULL_RANGE else None

    def check_visible(self) -> None:
        """Raise a `UserError` if most 16-bit images would be nearly black in 8 bits.

        One faulty, very bright pixel in a set of 12-bit files is enough to cause that.
        """
        white = self.white_level or FULL_RANGE
        dark = sum(value < NEARLY_BLACK * white for value in self.brightness)
        if 2 * dark > len(self.brightness):
            raise UserError(
                f"Most of its 16-bit files would be nearly black, with {white} as white. Set "
                f"`white_level` to the value that is white, such as 4095 for 12 bits, or to "
                f"{white} if they are meant to be that dark."
            )

    def notes(self, white: int | None) -> Iterator[str]:
        """Yield notes for the user on how 16-bit files are scaled, and how many are very dark."""
        if white and self.brightness:
            yield f"{len(self.brightness):,} 16-bit files are scaled so that {white} is white."
        limit = NEARLY_BLACK * (white or FULL_RANGE)
        if dark := sum(value < limit for value in self.brightness):
            yield (
                f"{dark:,} 16-bit files are nearly black, with {white or FULL_RANGE} as white. "
                "If their bit depth is lower, set `white_level`, such as 4095 for 12 bits."
            )


def survey(tree: Tree, names: Collection[str]) -> Survey:
    """Read the headers of the named files, and measure the brightness of the 16-bit images."""
    wanted, peak, brightness, was_misread = set(names), 0, [], False
    for member in tree.members():
        if member.name in wanted and member.size <= MAX_FILE_BYTES:
            with contextlib.suppress(UnreadableImage, *DAMAGE), member.open() as file:
                start = file.read(HEADER_BYTES)
                was_misread |= is_avif(start)
                if _may_be_16_bit(start) and (image16 := _open_16_bit(start + file.read())):
                    peak = max(peak, int(image16.values.max()))
                    brightness.append(int(np.quantile(image16.values, 0.999)))
                    was_misread |= image16.is_negative
    return Survey(peak, brightness, was_misread)


def rescaled(data: bytes, white: int | None) -> bytes:
    """Convert a 16-bit image file to an 8-bit PNG in which the value `white` maps to 255.

    Any other file is returned unchanged, and so is every file if `white` is None.
    """
    if not (white and _may_be_16_bit(data) and (image16 := _open_16_bit(data))):
        return data
    if (image16.values > white).mean() > MAX_CLIPPED_SHARE:
        raise UnreadableImage(f"its values reach {image16.values.max()}, and white is {white}")
    levels = np.rint(image16.values.clip(max=white) * (255 / white)).astype(np.uint8)
    image = Image.fromarray(255 - levels if image16.is_negative else levels)
    if image16.alpha:
        image.putalpha(image16.alpha)
    return encode(image, "png")


class Rescaled(Tree):
    """This file tree wraps another, and scales its 16-bit images to 8 bits as they are read."""

    def __init__(self, tree: Tree, white: int | None) -> None:
        self._tree, self.white_level, self.hidden = tree, white, tree.hidden
        self.root, self.sizes, self.images = tree.root, tree.sizes, tree.images

    def members(self) -> Iterator[Member]:
        return self._tree.members()

    def read(self, names: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        return ((name, partial(self._load, load)) for name, load in self._tree.read(names))

    def _load(self, load: ReadFile) -> bytes:
        return rescaled(load(), self.white_level)


def scaled_to_8_bits(tree: Tree, white: int | None = None) -> tuple[Rescaled, list[str]]:
    """Wrap a set of files so that its 16-bit images are converted to 8 bits when they are read.

    Return the wrapped files, and notes that tell the user about the conversion. The pixel value
    that becomes 255 is detected from the images, unless it is given.
    """
    found = survey(tree, tree.images)
    white = white or found.white_level
    return Rescaled(tree, white), list(found.notes(white))


class _Image16(NamedTuple):
    """This holds the decoded pixels of a 16-bit image."""

    values: NDArray[np.uint16]  # These are grey or RGB values, with EXIF orientation applied.
    is_negative: bool
    alpha: Image.Image | None


def _may_be_16_bit(start: bytes) -> bool:
    """Return whether a file's first bytes are those of a 16-bit PNG, or of any TIFF."""
    is_deep_png = start.startswith(b"\x89PNG") and start[24:25] == b"\x10"
    return is_deep_png or start.startswith((b"II", b"MM"))


def _open_16_bit(data: bytes) -> _Image16 | None:
    """Decode a PNG or TIFF file with more than 8 bits per channel, or else return None."""
    try:
        image = Image.open(io.BytesIO(data), formats=("PNG", "TIFF"))
    except Exception:  # `decode` reports the error later, when the image is needed.
        return None
    if image.format == "TIFF" and max(getattr(image, "tag_v2", {}).get(BITS_TAG, [1])) <= 8:
        return None
    decode(data)  # This raises an error if the image is damaged, too large or has signed pixels.
    negative, upright = is_negative(image), ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return _Image16(np.asarray(upright).astype(np.uint16), negative, None)
    from shapebias.common.opencv import cv2  # Pillow reads only 8 bits of a colour channel.

    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if values is None or values.dtype != np.uint16:
        raise UnreadableImage("its 16-bit colours cannot be read; save it as PNG")
    alpha = upright.getchannel("A") if image.mode == "RGBA" else None
    return _Image16(values[..., ::-1].astype(np.uint16), False, alpha)
