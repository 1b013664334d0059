"""Images of more than 8 bits. A set of them has one white level, so that brightness stays a cue."""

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
MOST_CLIPPED = 0.1  # of an image's values
NEARLY_BLACK = 1 / 15  # of white, for all but the brightest thousandth


class Survey(NamedTuple):
    """What a set's headers and deep images show."""

    peak: int  # the largest value in a deep image
    brightness: list[int]  # of each deep image: the value that a thousandth exceeds
    was_misread: bool  # whether version 0.1 rejected or inverted some of its files

    @property
    def white_level(self) -> int | None:
        """None where no scaling is needed."""
        white = min(white for white in USUAL_WHITES if white >= self.peak)
        return white if self.brightness and white < FULL_RANGE else None

    def check_visible(self) -> None:
        """Refuse a set that is mostly black, as one hot pixel in 12-bit files would make it."""
        white = self.white_level or FULL_RANGE
        if 2 * sum(value < NEARLY_BLACK * white for value in self.brightness) > len(
            self.brightness
        ):
            raise UserError(
                f"Most of its 16-bit files would be nearly black, with {white} as white. Set "
                f"`white_level` to the value that is white, such as 4095 for 12 bits, or to "
                f"{white} if they are meant to be that dark."
            )

    def notes(self, white: int | None) -> Iterator[str]:
        if white and self.brightness:
            yield f"{len(self.brightness):,} 16-bit files are scaled so that {white} is white."
        limit = NEARLY_BLACK * (white or FULL_RANGE)
        if dark := sum(value < limit for value in self.brightness):
            yield (
                f"{dark:,} 16-bit files are nearly black, with {white or FULL_RANGE} as white. "
                "If their bit depth is lower, set `white_level`, such as 4095 for 12 bits."
            )


def survey(tree: Tree, names: Collection[str]) -> Survey:
    wanted, peak, brightness, was_misread = set(names), 0, [], False
    for member in tree.members():
        if member.name in wanted and member.size <= MAX_FILE_BYTES:
            with contextlib.suppress(UnreadableImage, *DAMAGE), member.open() as file:
                start = file.read(HEADER_BYTES)
                was_misread |= is_avif(start)
                if _may_be_deep(start) and (deep := _open_deep(start + file.read())):
                    peak = max(peak, int(deep.values.max()))
                    brightness.append(int(np.quantile(deep.values, 0.999)))
                    was_misread |= deep.is_negative
    return Survey(peak, brightness, was_misread)


def rescaled(data: bytes, white: int | None) -> bytes:
    """A deep image as an 8-bit PNG, and any other file as it is."""
    if not (white and _may_be_deep(data) and (deep := _open_deep(data))):
        return data
    if (deep.values > white).mean() > MOST_CLIPPED:
        raise UnreadableImage(f"its values reach {deep.values.max()}, and white is {white}")
    levels = np.rint(deep.values.clip(max=white) * (255 / white)).astype(np.uint8)
    image = Image.fromarray(255 - levels if deep.is_negative else levels)
    if deep.alpha:
        image.putalpha(deep.alpha)
    return encode(image, "png")


class Rescaled(Tree):
    """A tree whose deep images are read under one white level."""

    def __init__(self, tree: Tree, white: int | None) -> None:
        self._tree, self.white_level, self.hidden = tree, white, tree.hidden
        self.root, self.sizes, self.images = tree.root, tree.sizes, tree.images

    def members(self) -> Iterator[Member]:
        return self._tree.members()

    def read(self, names: Collection[str]) -> Iterator[tuple[str, ReadFile]]:
        return ((name, partial(self._load, load)) for name, load in self._tree.read(names))

    def _load(self, load: ReadFile) -> bytes:
        return rescaled(load(), self.white_level)


def in_its_range(tree: Tree, white: int | None = None) -> tuple[Rescaled, list[str]]:
    """For a command outside any study. Also what the user should know of that."""
    found = survey(tree, tree.images)
    white = white or found.white_level
    return Rescaled(tree, white), list(found.notes(white))


class _Deep(NamedTuple):
    values: NDArray[np.uint16]  # upright, in grey or RGB
    is_negative: bool
    alpha: Image.Image | None


def _may_be_deep(start: bytes) -> bool:
    is_deep_png = start.startswith(b"\x89PNG") and start[24:25] == b"\x10"
    return is_deep_png or start.startswith((b"II", b"MM"))


def _open_deep(data: bytes) -> _Deep | None:
    try:
        image = Image.open(io.BytesIO(data), formats=("PNG", "TIFF"))
    except Exception:  # `decode` names the fault, when the image is needed
        return None
    if image.format == "TIFF" and max(getattr(image, "tag_v2", {}).get(BITS_TAG, [1])) <= 8:
        return None
    decode(data)  # which refuses what is damaged, too large or signed
    negative, upright = is_negative(image), ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return _Deep(np.asarray(upright).astype(np.uint16), negative, None)
    from shapebias.common.opencv import cv2  # Pillow keeps only the high byte of a colour

    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if values is None or values.dtype != np.uint16:
        raise UnreadableImage("its 16-bit colours cannot be read; save it as PNG")
    alpha = upright.getchannel("A") if image.mode == "RGBA" else None
    return _Deep(values[..., ::-1].astype(np.uint16), False, alpha)
