"""This module reads TIFF stacks, and TIFF files with float, signed or 32-bit pixels."""

import io
import math
from collections.abc import Sequence
from functools import cache
from itertools import islice

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffPageSeries

from shapebias.common.errors import UserError
from shapebias.data.io.formats.pages import (
    MAX_PAGES,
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


def open_tiff(data: bytes, pages: Sequence[int]) -> Raw | None:
    """Return a TIFF file's pixel values, or None if it is one picture that Pillow can read."""
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        check_size(sum(1 for _ in islice(file.pages, MAX_PAGES + 1)), 0)
        if file.is_svs or file.is_ndpi or file.is_scn or file.is_philips or file.is_bif:
            raise UnreadableImage(
                "it is a whole-slide image. Cut it into PNG tiles, as with OpenSlide"
            )
        # A reduced page is a preview, or a coarser level of a pyramid.
        parts = [part for part in file.series if not part.keyframe.is_reduced] or file.series[:1]
        first, counts = parts[0], [_page_count(part) for part in parts]
        is_usual = first.keyframe.sampleformat == 1 and first.keyframe.bitspersample <= 16
        # Pillow and OpenCV misread 16-bit colours that are stored one channel after the other.
        is_usual &= first.keyframe.bitspersample <= 8 or not first.keyframe.axes.startswith("S")
        if counts == [1] and is_usual:
            return None
        check_size(sum(counts), sum(part.size for part in parts))
        places = [(part, number) for part, count in enumerate(counts) for number in range(count)]
        read = cache(lambda part: _pages_of(parts[part]))

        def page(number: int) -> Array:
            return np.asarray(read(places[number][0])[places[number][1]])

        if not pages and len(parts) == 1:
            pages = _channels(first)
        if not pages and is_usual and all_alike(page, len(places)):
            return None
        return _finished(select(page, len(places), pages), first, has_samples=len(pages) < 2)


def _has_alpha(part: TiffPageSeries) -> bool:
    return tuple(part.keyframe.extrasamples) in (
        (EXTRASAMPLE.ASSOCALPHA,),
        (EXTRASAMPLE.UNASSALPHA,),
    )


def _picture_axes(part: TiffPageSeries) -> str:
    """Return the axes of one page. A pixel's samples belong to it if they are just its colour."""
    page = part.keyframe
    is_colour = not page.extrasamples or _has_alpha(part)
    return "YXS" if "S" in part.axes and is_colour else "YX"


def _stack_axes(part: TiffPageSeries) -> dict[str, int]:
    sizes = zip(part.axes, part.shape, strict=True)
    return {
        f"{a}{n}": size
        for n, (a, size) in enumerate(sizes)
        if a not in _picture_axes(part) and size > 1
    }


def _page_count(part: TiffPageSeries) -> int:
    return math.prod(_stack_axes(part).values())


def _channels(part: TiffPageSeries) -> Sequence[int]:
    """Return the pages that are a file's two or three channels, or nothing if it does not say.

    Raise a `UserError` if the file says that it has more channels, or is a stack in depth or time.
    """
    axes = _stack_axes(part)
    if [axis[0] for axis in axes] in (["C"], ["S"]) and (count := _page_count(part)) <= 3:
        return range(1, count + 1)
    if named := [f"{size:,} {STACK_AXES[a[0]]}" for a, size in axes.items() if a[0] in STACK_AXES]:
        raise UserError(f"It is a stack of {' and '.join(named)}. {SELECT}.")
    return ()


def _pages_of(part: TiffPageSeries) -> Array:
    """Decode a stack, and return its pages in their stored order along the first axis."""
    picture = [part.axes.index(axis) for axis in _picture_axes(part)]
    values = np.moveaxis(part.asarray(maxworkers=1), picture, range(-len(picture), 0))
    return values.reshape(-1, *values.shape[-len(picture) :])


def _finished(values: Array, part: TiffPageSeries, has_samples: bool) -> Raw:
    """Apply a file's orientation and palette to its values, and separate any transparency."""
    page, alpha = part.keyframe, None
    transposes, reversed_axes = ORIENTATIONS.get(page.tags.valueof(ORIENTATION_TAG), (0, ()))
    values = np.flip(values.swapaxes(0, 1) if transposes else values, reversed_axes)
    if page.photometric == PHOTOMETRIC.SEPARATED or values.dtype.kind == "c":
        raise UnreadableImage("its values are CMYK or complex. Save it in grey or RGB")
    if values.ndim == 3 and has_samples and _has_alpha(part):
        opaque = (
            np.iinfo(values.dtype).max if values.dtype.kind in "iu" else values[..., -1].max() or 1
        )
        alpha = Image.fromarray(
            np.rint(values[..., -1] / opaque * 255).clip(0, 255).astype(np.uint8)
        )
        values = values[..., 0] if values.shape[2] == 2 else values[..., :3]
    if page.photometric == PHOTOMETRIC.PALETTE and values.ndim == 2 and page.colormap is not None:
        values = (page.colormap.T[values] >> 8).astype(np.uint8)
    values = values.astype(np.uint8) * 255 if values.dtype == bool else values
    return Raw(values, page.photometric == PHOTOMETRIC.MINISWHITE, alpha)
