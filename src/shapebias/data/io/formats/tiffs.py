"""This module reads TIFF stacks, and TIFF files with float, signed or 32-bit pixels."""

import io
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPageSeries

from shapebias.common.errors import UserError
from shapebias.data.io.formats.pages import (
    MAX_PAGES,
    MAX_VALUES,
    SELECT,
    Array,
    Raw,
    all_alike,
    check_size,
    select,
)
from shapebias.data.io.images import UnreadableImage

# These are tifffile's letters for the axes of a stack that must not be read as colour.
STACK_AXES = {"Z": "slices in depth", "T": "points in time", "C": "channels", "S": "channels"}
ALPHA = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
MOST_CHANNELS = 16  # No image is this narrow, so such a last axis holds channels.
ORIENTATION_TAG = 274
# For each value of that tag, this says whether to transpose the stored pixels, and which axes to
# reverse after that.
ORIENTATIONS = {
    2: (0, (1,)),
    3: (0, (0, 1)),
    4: (0, (0,)),
    5: (1, ()),
    6: (1, (1,)),
    7: (1, (0, 1)),
    8: (1, (0,)),
}


class Series:
    """This holds a run of pages of one size in a TIFF file, and says what its axes mean."""

    def __init__(self, stored: TiffPageSeries, wants_pages: bool) -> None:
        self.stored, self.page, axes = stored, stored.keyframe, stored.axes
        # tifffile writes an array of the shape (height, width, channels) as many narrow pages.
        if axes == "QYX" and stored.shape[2] <= MOST_CHANNELS < min(stored.shape[:2]):
            axes = "YXC"
        extras = tuple(self.page.extrasamples)
        self.axes, self.has_alpha = (
            axes,
            "S" in axes and extras in ALPHA and self._looks_like_alpha(),
        )
        is_colour = (self.has_alpha or not extras) and not (wants_pages and axes.startswith("S"))
        self.has_alpha &= is_colour
        # A pixel's samples belong to one page if they are just its colour.
        self.picture = "YXS" if "S" in axes and is_colour else "YX"
        sizes = zip(axes, stored.shape, strict=True)
        self.stack = [(axis, size) for axis, size in sizes if axis not in self.picture and size > 1]
        self.count = math.prod(size for _, size in self.stack)

    def _looks_like_alpha(self) -> bool:
        """Return whether most of the last sample is fully opaque or fully transparent.

        tifffile marks any fourth channel as transparency, although it is often a stain.
        """
        if self.stored.size > MAX_VALUES:
            return True
        last = self.values.take(-1, self.stored.axes.index("S"))
        is_opaque = last == _opaque(self.values)
        return bool(is_opaque.any() and (is_opaque | (last == 0)).mean() > 0.8)

    @cached_property
    def values(self) -> Array:
        return self.stored.asarray(maxworkers=1)

    @cached_property
    def pages(self) -> Array:
        """Return the pages in their stored order, along the first axis."""
        picture = [self.axes.index(axis) for axis in self.picture]
        values = np.moveaxis(self.values, picture, range(-len(picture), 0))
        return values.reshape(-1, *values.shape[-len(picture) :])

    def channels(self) -> Sequence[int]:
        """Return the pages that are the two or three channels, or nothing if the file does not say.

        Raise a `UserError` if it says that it has more channels, or is a stack in depth or time.
        """
        if [axis for axis, _ in self.stack] in (["C"], ["S"]) and self.count <= 3:
            return range(1, self.count + 1)
        if named := [f"{size:,} {STACK_AXES[a]}" for a, size in self.stack if a in STACK_AXES]:
            raise UserError(f"It is a stack of {' and '.join(named)}. {SELECT}.")
        return ()


def open_tiff(data: bytes, pages: Sequence[int], is_ome: bool | None = None) -> Raw | None:
    """Return a TIFF file's pixel values, or None if it is one picture that Pillow can read."""
    with tifffile.TiffFile(io.BytesIO(data), is_ome=is_ome) as file:
        stored_pages = sum(1 for _ in islice(file.pages, MAX_PAGES + 1))
        check_size(stored_pages, 0)
        if file.is_svs or file.is_ndpi or file.is_scn or file.is_philips or file.is_bif:
            raise UnreadableImage("it is a whole-slide image. Cut it into tiles, as with OpenSlide")
        # An OME file can describe a whole set of files, whose other planes would be read as zeros.
        if file.is_ome and sum(len(each.pages) for each in file.series) > stored_pages:
            return open_tiff(data, pages, is_ome=False)
        main, *others = file.series
        kept = [main, *(other for other in others if not _is_preview(other, main))]
        first, *_ = parts = [Series(each, bool(pages)) for each in kept]
        is_usual = first.page.sampleformat == 1 and first.page.bitspersample <= 16
        # Pillow and OpenCV misread 16-bit colours that are stored one channel after the other.
        is_usual &= first.page.bitspersample <= 8 or not first.page.axes.startswith("S")
        if (count := sum(part.count for part in parts)) == 1 and is_usual:
            return None
        check_size(count, sum(each.size for each in kept))
        places = [(part, number) for part in parts for number in range(part.count)]

        def page(number: int) -> Array:
            part, place = places[number]
            return np.asarray(part.pages[place])

        if not pages and len(parts) == 1:
            pages = first.channels()
        if not pages and is_usual and all_alike(page, count):
            return None
        return _finished(select(page, count, pages), first)


def _is_preview(other: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Return whether pages are marked as reduced, or are one picture that is far smaller."""
    is_small = len(other.pages) == 1 and 4 * other.keyframe.imagewidth <= main.keyframe.imagewidth
    return bool(other.keyframe.is_reduced or is_small)


def _opaque(values: Array) -> float:
    """Return the value that means "fully opaque" in an image with these values."""
    return (
        np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 255 if values.max() > 2 else 1
    )


def _finished(values: Array, part: Series) -> Raw:
    """Apply a file's orientation and palette to its values, and separate any transparency."""
    page, alpha = part.page, None
    transposes, reversed_axes = ORIENTATIONS.get(page.tags.valueof(ORIENTATION_TAG), (0, ()))
    values = np.flip(values.swapaxes(0, 1) if transposes else values, reversed_axes)
    if page.photometric == PHOTOMETRIC.SEPARATED or values.dtype.kind == "c":
        raise UnreadableImage("its values are CMYK or complex. Save it in grey or RGB")
    if part.has_alpha:
        alpha = Image.fromarray(
            np.rint(values[..., -1] / _opaque(values) * 255).clip(0, 255).astype(np.uint8)
        )
        values = values[..., 0] if values.shape[2] == 2 else values[..., :3]
    if page.photometric == PHOTOMETRIC.PALETTE and values.ndim == 2 and page.colormap is not None:
        values = (page.colormap.T[values] >> 8).astype(np.uint8)
    values = values.astype(np.uint8) * 255 if values.dtype == bool else values
    return Raw(values, page.photometric == PHOTOMETRIC.MINISWHITE, alpha)
