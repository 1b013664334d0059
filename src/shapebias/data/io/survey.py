"""This module finds the conversion to 8 bits that suits a whole set of image files."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from shapebias.common.errors import UserError
from shapebias.common.parallel import ordered_map
from shapebias.data.io.archives import DAMAGE
from shapebias.data.io.depth import FULL_RANGE, is_jpeg, open_16_bit, open_special
from shapebias.data.io.formats.pages import SeveralPages
from shapebias.data.io.images import HEADER_BYTES, UnreadableImage, is_avif
from shapebias.data.io.trees import MAX_FILE_BYTES, Tree
from shapebias.spec.specs import Conversion

DEPTHS = (8, 10, 12, 14, 16)
USUAL_WHITES = tuple(2**bits - 1 for bits in DEPTHS)
USUAL_RANGES = [(0, 1), (-1, 1), *((0, 2**bits - 1) for bits in (*DEPTHS, 32))]
USUAL_RANGES += [(-(2**bits) // 2, 2**bits // 2 - 1) for bits in (*DEPTHS, 32)]
# An image is nearly black or flat if its values span less than this share of the scale.
NEARLY_BLACK = 1 / 15
# Version 2 of the reader added AVIF, and 16-bit TIFF in which 0 means white. Version 3 added HEIC,
# DICOM, float and signed TIFF, and files with several pages. A set's identity holds the version
# that it needs, so that only the sets that an earlier one misread are packed again.
SECOND_READER, THIRD_READER = 2, 3


class Survey(NamedTuple):
    """A `Survey` summarises the pixel values of a set of image files."""

    peak: int  # This is the largest value in any unsigned 16-bit image.
    brightness: list[int]  # This holds the 99.9th percentile of each such image's values.
    # For each image that needs a range, this holds its lowest value, its 0.1th and 99.9th
    # percentiles, and its highest value.
    spans: list[list[float]]
    reader: int
    with_pages: Sequence[str] = ()  # These say which files are rejected for their pages, and why.

    @classmethod
    def of_all(cls, parts: Sequence["Survey"]) -> "Survey":
        """Return the survey of several sets of files together."""
        return cls(
            max((part.peak for part in parts), default=0),
            [value for part in parts for value in part.brightness],
            [span for part in parts for span in part.spans],
            max((part.reader for part in parts), default=1),
            [line for part in parts for line in part.with_pages],
        )

    @property
    def white_level(self) -> int:
        """Return the highest value of the lowest bit depth that holds all the 16-bit values."""
        return min(white for white in USUAL_WHITES if white >= self.peak)

    @property
    def value_range(self) -> tuple[float, float] | None:
        """Return a usual range such as 0 to 1 if the values fill half of it, and else their own."""
        if not self.spans:
            return None
        low, high = min(span[0] for span in self.spans), max(span[-1] for span in self.spans)
        holding = (
            r for r in USUAL_RANGES if r[0] <= low <= high <= r[1] <= r[0] + 2 * (high - low)
        )
        own = low, high if high > low else low + 1
        start, end = min(holding, key=lambda usual: usual[1] - usual[0], default=own)
        return float(start), float(end)

    def conversion(self, given: Conversion) -> Conversion:
        """Return the given settings with missing ones filled in, and unused ones removed."""
        white = given.white_level or self.white_level
        return Conversion(
            white_level=white if self.brightness and white != FULL_RANGE else None,
            value_range=(given.value_range or self.value_range) if self.spans else None,
            pages=given.pages if self.reader == THIRD_READER else (),
        )

    def _dark(self, conversion: Conversion) -> int:
        limit = NEARLY_BLACK * (conversion.white_level or FULL_RANGE)
        return sum(value < limit for value in self.brightness)

    def _flat(self, conversion: Conversion) -> int:
        low, high = conversion.value_range or (0, 0)
        return sum(end - start < NEARLY_BLACK * (high - low) for _, start, end, _ in self.spans)

    def check_white(self, conversion: Conversion) -> None:
        """Raise a `UserError` if most 16-bit images would be nearly black in 8 bits.

        One faulty, very bright pixel in a set of 12-bit files is enough to cause that.
        """
        white = conversion.white_level or FULL_RANGE
        if 2 * self._dark(conversion) > len(self.brightness):
            raise UserError(
                f"Most of its 16-bit files would be nearly black, with {white} as white. Set "
                f"`white_level` to the value that is white, such as 4095 for 12 bits, or to "
                f"{white} if they are meant to be that dark."
            )

    def check_range(self, conversion: Conversion) -> None:
        """Raise a `UserError` if most float, signed or DICOM images would be nearly flat."""
        if conversion.value_range and 2 * self._flat(conversion) > len(self.spans):
            typical = np.median(self.spans, axis=0)
            raise UserError(
                "Most of its images would be nearly flat, with values from {:g} to {:g} scaled to "
                "8 bits. A typical image has values from {:g} to {:g}. Set `value_range` (or "
                "--value-range) to the values of black and white.".format(
                    *conversion.value_range, *typical[1:3]
                )
            )

    def notes(self, conversion: Conversion) -> Iterator[str]:
        """Yield notes for the user on how the files are scaled, and how many are hard to see."""
        if (white := conversion.white_level) and self.brightness:
            yield f"{len(self.brightness):,} 16-bit files are scaled so that {white} is white."
        if dark := self._dark(conversion):
            yield (
                f"{dark:,} 16-bit files are nearly black, with {white or FULL_RANGE} as white. "
                "If their bit depth is lower, set `white_level`, such as 4095 for 12 bits."
            )
        if self.spans and conversion.value_range:
            low, high = conversion.value_range
            yield f"{len(self.spans):,} files are scaled from the range {low:g} to {high:g}."
        if flat := self._flat(conversion):
            yield f"{flat:,} files are nearly flat in that range. `value_range` sets another."


def survey(tree: Tree, names: Collection[str], pages: Sequence[int] | None = ()) -> Survey:
    """Measure the values of the named files, except for those of ordinary 8-bit pictures.

    Raise a `UserError` if a file is a stack, and no pages are selected. If `pages` is None, the
    files are looked at only as Pillow shows them.
    """
    wanted = set(names)

    def files() -> Iterator[tuple[str, bytes]]:
        for member in tree.members():
            if member.name in wanted and member.size <= MAX_FILE_BYTES:
                with contextlib.suppress(UnreadableImage, *DAMAGE), member.open() as file:
                    if not is_jpeg(start := file.read(HEADER_BYTES)):
                        yield member.name, start + file.read()

    def measure(file: tuple[str, bytes]) -> Survey:
        try:
            return _of_file(file[1], pages)
        except SeveralPages as error:
            return Survey(0, [], [], THIRD_READER, [f"{file[0]}: {error}"])
        except UnreadableImage:
            return Survey(0, [], [], 1)
        except UserError as error:
            raise UserError(f"{file[0]}: {error}") from None

    return Survey.of_all(list(ordered_map(measure, files())))


def _of_file(data: bytes, pages: Sequence[int] | None) -> Survey:
    raw, reader = None if pages is None else open_special(data, pages), THIRD_READER
    if not raw and data[4:8] == b"ftyp":
        reader = SECOND_READER if is_avif(data) else THIRD_READER
    elif not raw:
        raw = open_16_bit(data)
        reader = SECOND_READER if raw and raw.is_negative else 1
    if not raw or raw.values.dtype == np.uint8:
        return Survey(0, [], [], reader)
    if not raw.needs_range:
        return Survey(int(raw.values.max()), [int(np.quantile(raw.values, 0.999))], [], reader)
    finite = raw.values[np.isfinite(raw.values)].astype(float)
    return Survey(
        0, [], [np.quantile(finite, (0, 0.001, 0.999, 1)).tolist()] if len(finite) else [], reader
    )
