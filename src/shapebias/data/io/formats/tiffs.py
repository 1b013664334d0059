"""TIFF files, from ordinary pictures to stacks of float values."""

import io
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage, TiffPageSeries

from shapebias.common.errors import UserError
from shapebias.data.io.formats.pages import (
    FIRST_READER,
    FOURTH_READER,
    FULL_RANGE,
    MAX_PAGES,
    MAX_VALUES,
    SELECT,
    THIRD_READER,
    Array,
    Raw,
    all_alike,
    check_size,
    select,
)
from shapebias.data.io.images import MAX_PIXELS, UnreadableImage, decode

# tifffile's letters for the axes of a stack, which must not be read as colour.
STACK_AXES = {"Z": "slices in depth", "T": "points in time", "C": "channels", "S": "channels"}
ALPHA = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
MOST_CHANNELS = 16  # No image is this narrow, so such a last axis holds channels.
# Pillow converts these colour spaces to RGB. Each has its mode there, and its number of samples.
COLOUR_SPACES: dict[int, tuple[str, int]] = {
    PHOTOMETRIC.SEPARATED: ("CMYK", 4),
    PHOTOMETRIC.CIELAB: ("LAB", 3),
    PHOTOMETRIC.YCBCR: ("YCbCr", 3),
}
JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
ORIENTATION_TAG, NO_DATA_TAG = 274, 42113
# These orientations transpose the stored pixels, and these reverse some axes after that.
TRANSPOSED = (5, 6, 7, 8)
REVERSED_AXES = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}


class Series:
    """A run of pages of one size, and what its axes mean."""

    def __init__(self, stored: TiffPageSeries, wants_pages: bool) -> None:
        self.stored, self.page, axes = stored, stored.keyframe, stored.axes
        # tifffile writes an array of the shape (height, width, channels) as many narrow pages.
        if axes == "QYX" and stored.shape[2] <= MOST_CHANNELS < min(stored.shape[:2]):
            axes = "YXC"
        extras = tuple(self.page.extrasamples)
        self.axes = axes
        self.has_alpha = "S" in axes and extras in ALPHA and self._looks_like_alpha()
        is_colour = (self.has_alpha or not extras) and not (wants_pages and axes.startswith("S"))
        self.has_alpha &= is_colour
        # A pixel's samples belong to one page if they are just its colour.
        self.picture = "YXS" if "S" in axes and is_colour else "YX"
        sizes = zip(axes, stored.shape, strict=True)
        self.stack = [(axis, size) for axis, size in sizes if axis not in self.picture and size > 1]
        self.count = math.prod(size for _, size in self.stack)

    def _looks_like_alpha(self) -> bool:
        """Check the values, since tifffile marks any fourth channel as alpha, even a stain."""
        if self.stored.size > MAX_VALUES:
            return True
        last = self.values.take(-1, self.stored.axes.index("S"))
        is_opaque = last == _opaque(self.values, self.page.bitspersample)
        return bool(is_opaque.any() and (is_opaque | (last == 0)).mean() > 0.8)

    @cached_property
    def values(self) -> Array:
        page = self.page
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        # A JPEG decoder would fill in what is missing, without an error.
        if page.compression != COMPRESSION.NONE and max(ends) > page.parent.filehandle.size:
            raise UnreadableImage("the file is cut off")
        return self.stored.asarray(maxworkers=1)

    @cached_property
    def pages(self) -> Array:
        """Return the pages in their stored order, along the first axis."""
        picture = [self.axes.index(axis) for axis in self.picture]
        values = np.moveaxis(self.values, picture, range(-len(picture), 0))
        return values.reshape(-1, *values.shape[-len(picture) :])

    def channels(self) -> Sequence[int]:
        """Return the pages that the file marks as two or three channels. Refuse other stacks."""
        if [axis for axis, _ in self.stack] in (["C"], ["S"]) and self.count <= 3:
            return range(1, self.count + 1)
        if named := [f"{size:,} {STACK_AXES[a]}" for a, size in self.stack if a in STACK_AXES]:
            raise UserError(f"It is a stack of {' and '.join(named)}. {SELECT}.")
        return ()


def open_tiff(data: bytes, pages: Sequence[int], is_ome: bool | None = None) -> Raw:
    with tifffile.TiffFile(io.BytesIO(data), is_ome=is_ome) as file:
        stored_pages = sum(1 for _ in islice(file.pages, MAX_PAGES + 1))
        check_size(stored_pages, 0)
        if not stored_pages:
            raise UnreadableImage("it is a TIFF file without a page, or is cut off")
        if file.is_svs or file.is_ndpi or file.is_scn or file.is_philips or file.is_bif:
            raise UnreadableImage("it is a whole-slide image. Cut it into tiles, as with OpenSlide")
        # An OME file can describe a whole set of files, whose other planes would be read as zeros.
        if file.is_ome and sum(len(each.pages) for each in file.series) > stored_pages:
            return open_tiff(data, pages, is_ome=False)
        kept = _pictures(file.series, bool(pages))
        raw = _read(data, [Series(each, bool(pages)) for each in kept], pages)
        # The third reader took a mask for a page, and likewise a preview before the picture.
        place = file.series.index(kept[0]) + 1
        has_mask = any(_is_mask(each) and not each.keyframe.is_reduced for each in file.series)
        if place == 1 and not has_mask:
            return raw
        reader = max(raw.reader, THIRD_READER) if list(pages) == [place] else FOURTH_READER
        return raw._replace(is_plain=False, reader=reader)


def _pictures(series: Sequence[TiffPageSeries], wants_pages: bool) -> Sequence[TiffPageSeries]:
    """Leave out masks, pages that are marked as reduced, and single pages that are far smaller."""
    full = [each for each in series if not (_is_mask(each) or each.keyframe.is_reduced)]
    if not full:
        return series[:1]
    widths = [each.keyframe.imagewidth for each in full]
    main = widths[0] if wants_pages else max(widths)  # A user may well ask for a small first page.
    return [each for each in full if len(each.pages) > 1 or 4 * each.keyframe.imagewidth > main]


def _is_mask(series: TiffPageSeries) -> bool:
    return series.keyframe.is_mask or series.keyframe.photometric == PHOTOMETRIC.MASK


def _read(data: bytes, parts: Sequence[Series], pages: Sequence[int]) -> Raw:
    first, count = parts[0], sum(part.count for part in parts)
    head = first.page
    is_usual = head.sampleformat == 1 and np.max(head.bitspersample) <= 16
    is_usual &= np.max(head.bitspersample) <= 8 or not head.axes.startswith("S")
    is_photo = count == 1 and is_usual and head.samplesperpixel <= 4
    if not is_photo or head.imagewidth * head.imagelength > MAX_PIXELS:
        check_size(count, sum(part.stored.size for part in parts))
    places = [(part, number) for part in parts for number in range(part.count)]

    def page(number: int) -> Array:
        part, place = places[number]
        return np.asarray(part.pages[place])

    if not pages and len(parts) == 1:
        pages = first.channels()
    is_plain = bool(is_usual and (count == 1 or (not pages and all_alike(page, count))))
    if is_plain and _needs_libtiff(head):
        return Raw(np.asarray(decode(data)), is_plain=True, reader=FIRST_READER)
    return _finished(select(page, count, pages), first, is_plain)


def _needs_libtiff(page: TiffPage) -> bool:
    """Return whether an 8-bit picture is of an old kind that only Pillow's libtiff gets right."""
    return page.dtype in (bool, np.uint8) and (
        page.compression not in tifffile.TIFF.DECOMPRESSORS
        or page.compression == COMPRESSION.OJPEG
        or (page.compression, page.photometric) == (COMPRESSION.JPEG, PHOTOMETRIC.CIELAB)
        or _colour_space(page) == PHOTOMETRIC.YCBCR  # It may be subsampled.
    )


def _colour_space(page: TiffPage) -> int:
    """Return the colour space of the values that tifffile gives, whose JPEG codec undoes YCbCr."""
    if page.photometric != PHOTOMETRIC.YCBCR:
        return page.photometric
    if page.samplesperpixel == 1:
        return PHOTOMETRIC.MINISBLACK
    is_undone = page.compression in JPEGS and page.planarconfig == 1
    return PHOTOMETRIC.RGB if is_undone else PHOTOMETRIC.YCBCR


def _opaque(values: Array, bits: int) -> float:
    if values.dtype.kind in "iu":
        return min(np.iinfo(values.dtype).max, 2**bits - 1)
    return 255 if values.max() > 2 else 1


def _finished(values: Array, part: Series, is_plain: bool) -> Raw:
    """Apply a file's orientation and colour space to its values, and separate any transparency."""
    page, alpha = part.page, None
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8  # As RGB565 becomes.
    reader = FIRST_READER if is_plain else THIRD_READER
    is_big_endian_bigtiff = page.parent.is_bigtiff and page.parent.byteorder == ">"
    if is_plain and (is_big_endian_bigtiff or page.compression == COMPRESSION.WEBP):
        reader = FOURTH_READER  # If the survey asked Pillow, it would print false warnings.
    orientation = page.tags.valueof(ORIENTATION_TAG)
    values = values.swapaxes(0, 1) if orientation in TRANSPOSED else values
    values = np.flip(values, REVERSED_AXES.get(orientation, ()))
    if values.dtype.kind == "c":
        raise UnreadableImage("its values are complex numbers. Save it in grey or RGB")
    if part.has_alpha or (page.photometric == PHOTOMETRIC.RGB and values.shape[2:] == (4,)):
        shares = values[..., -1] / _opaque(values, bits)
        levels = values[..., -1] >> 8 if is_plain and bits == 16 else np.rint(shares * 255)
        alpha = Image.fromarray(levels.clip(0, 255).astype(np.uint8))
        values = values[..., 0] if values.shape[2] == 2 else values[..., :-1]
    is_premultiplied = tuple(page.extrasamples) == (EXTRASAMPLE.ASSOCALPHA,)
    is_converted = bool(alpha and is_premultiplied and any(alpha.histogram()[1:255]))
    if page.photometric == PHOTOMETRIC.PALETTE and values.ndim == 2 and page.colormap is not None:
        values = (page.colormap.T[values.astype(int)] >> 8).astype(np.uint8)
    elif space := COLOUR_SPACES.get(_colour_space(page)):
        values, is_converted = _in_rgb(values, bits, *space), True
    elif bits < 8:
        values, is_converted = np.rint(values * (255 / (2**bits - 1))).astype(np.uint8), bits > 1
    if values.ndim == 3 and values.shape[2] > 3:
        raise UnreadableImage("it has over three samples, and none is marked as an extra one")
    # Earlier readers left such conversions out, except where Pillow read the file at full range.
    if is_converted and (not is_plain or (values.dtype == np.uint16 and values.max() < 2**14)):
        reader = FOURTH_READER
    return Raw(
        values,
        page.photometric == PHOTOMETRIC.MINISWHITE,
        alpha,
        is_premultiplied,
        padding=_no_data(values, page),
        white=2**bits - 1 if values.dtype == np.uint16 else FULL_RANGE,
        is_plain=is_plain,
        reader=reader,
    )


def _in_rgb(values: Array, bits: int, mode: str, samples: int) -> Array:
    if values.dtype.kind != "u" or bits < 8 or values.shape[2:] != (samples,):
        raise UnreadableImage(f"its {mode} colours are of a rare kind. Save it in grey or RGB")
    levels = (values >> (bits - 8)).astype(np.uint8)
    return np.asarray(Image.frombytes(mode, levels.shape[1::-1], levels.tobytes()).convert("RGB"))


def _no_data(values: Array, page: TiffPage) -> Array | None:
    try:
        marker = float(page.tags.valueof(NO_DATA_TAG, "").replace(",", "."))
    except ValueError:
        return None
    # GDAL's tag is text, often with fewer digits than a float has.
    return np.isclose(values.astype(float), marker, 1e-5 if values.dtype.kind == "f" else 0, 0)
