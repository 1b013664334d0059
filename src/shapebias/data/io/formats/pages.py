"""A file's unscaled pixel values, and the choice among its pages or frames."""

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from shapebias.data.io.images import FORMATS, UnreadableImage, decode, to_rgb
from shapebias.spec.specs import Conversion

MAX_PAGES = 10_000
MAX_VALUES = 250_000_000  # of all channels on all pages
SELECT = "Select one page, or up to three as the colour channels, as in `pages: [1]` or --pages 1"
FULL_RANGE = 65535
# A set's identity holds the first version of the reader that gets all its files right, so that only
# the sets that an earlier one misread are packed again. Version 2 added AVIF, and 16-bit TIFF in
# which 0 means white. Version 3 added HEIC, DICOM, float and signed TIFF, and files with several
# pages. Version 4 added masks, primary images, and what Pillow and pydicom cannot decode.
FIRST_READER, SECOND_READER, THIRD_READER, FOURTH_READER = 1, 2, 3, 4

Array = NDArray[Any]


class SeveralPages(UnreadableImage):
    """A file has several pages or frames, which cannot be read as one image."""


class Storage(NamedTuple):
    """How a DICOM file stores its values."""

    bits: int | None  # None if the values have units, which must be kept
    is_negative: bool
    mirror: float  # A value and its inverse add up to this.
    is_8_bit: bool = False  # Whether the values are bytes, which can be shown as they are.

    def in_units_of(self, conversion: Conversion, values: Array) -> Array:
        """Return the values that the same picture has in the files that `conversion` describes."""
        values = values.astype(float)
        if self._is_opposite(conversion):
            values = self.mirror - values
        if self.bits and conversion.bits_stored:
            values *= (2**conversion.bits_stored - 1) / (2**self.bits - 1)
        return values

    def _is_opposite(self, conversion: Conversion) -> bool:
        return conversion.photometric == ("MONOCHROME2" if self.is_negative else "MONOCHROME1")

    def needs_range(self, conversion: Conversion) -> bool:
        """Return False for an 8-bit file, unless it shares a scale with deeper ones."""
        return not self.is_8_bit or bool(conversion.bits_stored)

    def matters_for(self, conversion: Conversion) -> bool:
        """Return whether `in_units_of` changes the pixels that the file ends up with."""
        if not (conversion.value_range and self.needs_range(conversion)):
            return False
        if self.is_8_bit:
            return not is_whole_depth(conversion.value_range, conversion.bits_stored)
        if self.bits and conversion.bits_stored and self.bits != conversion.bits_stored:
            return True
        return self._is_opposite(conversion) and sum(conversion.value_range) != self.mirror


def is_whole_depth(value_range: tuple[float, float], bits: int | None) -> bool:
    return bits is not None and value_range == (0, 2**bits - 1)


class Raw(NamedTuple):
    """An image's pixel values before they are scaled to 8 bits."""

    values: Array  # The shape is (height, width), or (height, width, 2 or 3 channels).
    is_negative: bool = False  # Whether the lowest value means white.
    alpha: Image.Image | None = None
    is_premultiplied: bool = False  # Whether the values were multiplied by `alpha`.
    padding: Array | None = None  # where the file marks values as "no data"
    storage: Storage | None = None  # only for DICOM files
    white: int = FULL_RANGE  # lower if a TIFF file declares fewer than 16 bits
    is_plain: bool = False  # Whether the file is one ordinary picture, and nothing else.
    reader: int = THIRD_READER

    @property
    def needs_range(self) -> bool:
        """Return whether the values are scaled by `value_range`, and not by `white_level`."""
        dtype = self.values.dtype
        return dtype != np.uint8 and (self.storage is not None or dtype != np.uint16)

    @property
    def real_values(self) -> Array:
        is_real = np.isfinite(self.values)
        return self.values[is_real if self.padding is None else is_real & ~self.padding]


def check_size(pages: int, values: int) -> None:
    if pages > MAX_PAGES:
        raise SeveralPages(f"it has more pages than the limit of {MAX_PAGES:,}")
    if values > MAX_VALUES:
        raise UnreadableImage(f"{values:,} pixel values are over the limit of {MAX_VALUES:,}")


def all_alike(page: Callable[[int], Array], count: int) -> bool:
    first = page(0)
    return all(np.array_equal(first, page(number), equal_nan=True) for number in range(1, count))


def select(page: Callable[[int], Array], count: int, pages: Sequence[int]) -> Array:
    """Return the chosen pages as one image. Without a choice, all pages must be the same."""
    if count == 1 or not pages:
        if not all_alike(page, count):
            raise SeveralPages(f"it has {count:,} pages or frames that differ. {SELECT}")
        return page(0)
    if max(pages) > count:
        raise SeveralPages(f"`pages` asks for page {max(pages)}, but it has {count:,}")
    chosen = [page(number - 1) for number in pages]
    if len(chosen) > 1 and any(each.shape != chosen[0].shape[:2] for each in chosen):
        raise SeveralPages("`pages` can combine only grey pages of one size")
    return np.stack(chosen, axis=2) if len(chosen) > 1 else chosen[0]


def open_animation(data: bytes, pages: Sequence[int]) -> Raw | None:
    """Return the chosen frames of a GIF or a similar file, or None if it shows one picture."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:  # `decode` says which formats can be read.
        return None
    # The further frames of a phone's JPEG are previews and depth maps.
    count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    if count == 1:
        return None
    if image.format == "HEIF" and not pages:  # `decode` reads the file's primary image.
        return Raw(np.asarray(decode(data)), reader=FOURTH_READER)
    check_size(count, count * image.width * image.height)

    def frame(number: int) -> Array:
        image.seek(number)
        values = np.asarray(to_rgb(ImageOps.exif_transpose(image)))
        return values[..., 0] if (values == values[..., :1]).all() else values

    return None if all_alike(frame, count) else Raw(select(frame, count, pages))
