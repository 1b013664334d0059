"""This module selects among the pages or frames of a file, and holds their unscaled values."""

import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from shapebias.data.io.images import FORMATS, UnreadableImage, to_rgb

MAX_PAGES = 10_000
MAX_VALUES = 250_000_000  # This counts every channel of every pixel on every page.
SELECT = "Select one page, or up to three as the colour channels, as in `pages: [1]` or --pages 1"

Array = NDArray[Any]


class SeveralPages(UnreadableImage):
    """A file has several pages or frames, which cannot be read as one image."""


class Raw(NamedTuple):
    """This holds an image's pixel values before they are scaled to 8 bits."""

    values: (
        Array  # The shape is (height, width) or (height, width, channels), with 2 or 3 channels.
    )
    is_negative: bool = False  # Whether the lowest value means white.
    alpha: Image.Image | None = None
    is_scan: bool = False  # Whether the values are from a DICOM file.

    @property
    def needs_range(self) -> bool:
        """Return whether the values are scaled by `value_range`, and not by `white_level`."""
        dtype = self.values.dtype
        return dtype != np.uint8 and (self.is_scan or dtype != np.uint16)


def check_size(pages: int, values: int) -> None:
    """Raise `UnreadableImage` if a file's header says that it is too large to decode."""
    if pages > MAX_PAGES:
        raise SeveralPages(f"it has more pages than the limit of {MAX_PAGES:,}")
    if values > MAX_VALUES:
        raise UnreadableImage(f"{values:,} pixel values are over the limit of {MAX_VALUES:,}")


def all_alike(page: Callable[[int], Array], count: int) -> bool:
    first = page(0)
    return all(np.array_equal(first, page(number), equal_nan=True) for number in range(1, count))


def select(page: Callable[[int], Array], count: int, pages: Sequence[int]) -> Array:
    """Return the chosen pages as one image. `page` reads one of the file's `count` pages.

    Without a choice, a file can be read only if all its pages are the same.
    """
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
    if image.format == "MPO" or (count := getattr(image, "n_frames", 1)) == 1:
        return None
    check_size(count, count * image.width * image.height)

    def frame(number: int) -> Array:
        image.seek(number)
        values = np.asarray(to_rgb(ImageOps.exif_transpose(image)))
        return values[..., 0] if (values == values[..., :1]).all() else values

    return None if all_alike(frame, count) else Raw(select(frame, count, pages))
