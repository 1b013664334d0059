"""This module finds the conversion to 8 bits that suits a whole set of image files."""

import contextlib
import io
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from shapebias.common.errors import UserError
from shapebias.common.parallel import ordered_map
from shapebias.data.io.archives import DAMAGE
from shapebias.data.io.depth import (
    MAX_CLIPPED_SHARE,
    decodes_to,
    is_jpeg,
    open_16_bit,
    open_special,
    to_8_bits,
)
from shapebias.data.io.formats.pages import (
    FIRST_READER,
    FOURTH_READER,
    FULL_RANGE,
    SECOND_READER,
    THIRD_READER,
    SeveralPages,
    Storage,
    is_whole_depth,
)
from shapebias.data.io.images import (
    HEADER_BYTES,
    UnreadableImage,
    is_avif,
    is_negative,
    is_tiff,
)
from shapebias.data.io.trees import MAX_FILE_BYTES, Tree
from shapebias.spec.specs import PLAIN, Conversion

DEPTHS = (8, 10, 12, 14, 16)
USUAL_WHITES = tuple(2**bits - 1 for bits in DEPTHS)
USUAL_RANGES = [(0, 1), (-1, 1), *((0, 2**bits - 1) for bits in (*DEPTHS, 32))]
USUAL_RANGES += [(-(2**bits) // 2, 2**bits // 2 - 1) for bits in (*DEPTHS, 32)]
# An image is nearly black or flat if its values span less than this share of the scale.
NEARLY_BLACK = 1 / 15


class Survey(NamedTuple):
    """A `Survey` summarises the pixel values of a set of image files."""

    peak: int  # This is the largest value in any unsigned 16-bit image.
    brightness: list[int]  # This holds the 99.9th percentile of each such image's values.
    # For each image that needs a range, this holds its lowest value, its 0.1th and 99.9th
    # percentiles, and its highest value.
    spans: list[list[float]]
    reader: int
    with_pages: Sequence[str] = ()  # These say which files are rejected for their pages, and why.
    whites: Sequence[int] = ()  # For each `brightness`, this is the white that the file declares.
    storages: Sequence[Storage | None] = ()  # For each span, this is how a DICOM file is stored.

    @classmethod
    def of_all(cls, parts: Sequence["Survey"]) -> "Survey":
        """Return the survey of several sets of files together."""
        return cls(
            max((part.peak for part in parts), default=0),
            [value for part in parts for value in part.brightness],
            [span for part in parts for span in part.spans],
            max((part.reader for part in parts), default=1),
            [line for part in parts for line in part.with_pages],
            [white for part in parts for white in part.whites],
            [storage for part in parts for storage in part.storages],
        )

    @property
    def white_level(self) -> int:
        """Return the highest value of the lowest bit depth that holds all the 16-bit values."""
        return _usual_white(self.peak)

    @property
    def value_range(self) -> tuple[float, float] | None:
        """Return the range that the files get by default, in the units of their `conversion`."""
        return self.conversion(PLAIN).value_range

    @property
    def _scans(self) -> set[Storage]:
        return {Storage(*each) for each in self.storages if each}  # JSON turns them into lists.

    def conversion(self, given: Conversion) -> Conversion:
        """Return the given settings with missing ones filled in, and unused ones removed."""
        white = given.white_level or self.white_level
        found = Conversion(
            white_level=white if self.brightness and white != FULL_RANGE else None,
            pages=given.pages if self.reader >= THIRD_READER else (),
            is_mixed=any(own < white for own in self.whites),
        )
        units = self._units(given)
        ranged = units.with_defaults(Conversion(value_range=self._default_range(units)))
        is_mixed = any(scan.matters_for(ranged) for scan in self._scans)
        if not (is_mixed or self._spans(PLAIN)):
            return found
        return found.with_defaults(ranged).with_defaults(Conversion(is_mixed=is_mixed))

    def _units(self, given: Conversion) -> Conversion:
        """Return the given range, with the kind of DICOM file whose values it is in.

        By default that kind has the set's highest depth, or the lowest one that holds a given
        range. It is MONOCHROME1 only if all the files are.
        """
        scans = [scan for scan in self._scans if not scan.is_8_bit]
        if given.photometric or not scans:
            kept = {"value_range", "bits_stored", "photometric"}
            return Conversion(**given.model_dump(include=kept))
        depths = sorted(scan.bits for scan in scans if scan.bits)
        top = given.value_range[1] if given.value_range else math.inf
        return Conversion(
            value_range=given.value_range,
            bits_stored=next(
                (bits for bits in depths if top <= 2**bits), max(depths, default=None)
            ),
            photometric="MONOCHROME1" if all(s.is_negative for s in scans) else "MONOCHROME2",
        )

    def _spans(self, conversion: Conversion) -> list[list[float]]:
        """Return the spans of the files that the conversion's range applies to, in its units."""
        spans = []
        for span, stored in zip(self.spans, self.storages, strict=True):
            if not stored:
                spans.append(span)
            elif (scan := Storage(*stored)).needs_range(conversion):
                spans.append(sorted(scan.in_units_of(conversion, np.array(span)).tolist()))
        return spans

    def _default_range(self, units: Conversion) -> tuple[float, float] | None:
        as_stored = _usual_range(self._spans(PLAIN))
        if as_stored and is_whole_depth(as_stored, units.bits_stored):
            return as_stored
        return _usual_range(self._spans(units))

    def _dark(self, conversion: Conversion) -> int:
        white = conversion.white_level or FULL_RANGE
        files = zip(self.brightness, self.whites, strict=True)
        return sum(value < NEARLY_BLACK * min(white, own) for value, own in files)

    def _flat(self, conversion: Conversion) -> int:
        low, high = conversion.value_range or (0, 0)
        spans = self._spans(conversion)
        return sum(end - start < NEARLY_BLACK * (high - low) for _, start, end, _ in spans)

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
        spans = self._spans(conversion)
        if conversion.value_range and 2 * self._flat(conversion) > len(spans):
            typical = np.median(spans, axis=0)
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
        if (spans := self._spans(conversion)) and conversion.value_range:
            low, high = conversion.value_range
            yield f"{len(spans):,} files are scaled from the range {low:g} to {high:g}."
        if any(scan.matters_for(conversion) for scan in self._scans):
            depth = f" with {conversion.bits_stored} bits" if conversion.bits_stored else ""
            yield f"All DICOM files are first converted to {conversion.photometric}{depth}."
        if flat := self._flat(conversion):
            yield f"{flat:,} files are nearly flat in that range. `value_range` sets another."


def _usual_white(peak: int) -> int:
    return min(white for white in USUAL_WHITES if white >= peak)


def _usual_range(spans: Sequence[list[float]]) -> tuple[float, float] | None:
    """Return a usual range such as 0 to 1 if the values fill half of it, and else their own."""
    if not spans:
        return None
    low, high = min(span[0] for span in spans), max(span[-1] for span in spans)
    holding = (r for r in USUAL_RANGES if r[0] <= low <= high <= r[1] <= r[0] + 2 * (high - low))
    own = low, high if high > low else low + 1
    start, end = min(holding, key=lambda usual: usual[1] - usual[0], default=own)
    return float(start), float(end)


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
            return Survey(0, [], [], FIRST_READER)
        except UserError as error:
            raise UserError(f"{file[0]}: {error}") from None

    return Survey.of_all(list(ordered_map(measure, files())))


def _of_file(data: bytes, pages: Sequence[int] | None) -> Survey:
    raw = None if pages is None else open_special(data, pages) or open_16_bit(data)
    if not raw:
        return Survey(0, [], [], _pillows_reader(data))
    reader = raw.reader
    if raw.is_plain and reader == FIRST_READER:  # Versions 1 and 2 left these TIFF files to Pillow.
        unscaled = to_8_bits(raw._replace(white=FULL_RANGE), PLAIN)
        reader = _pillows_reader(data) if decodes_to(data, unscaled) else FOURTH_READER
    if (raw.values.dtype == np.uint8 and not raw.storage) or not len(real := raw.real_values):
        return Survey(0, [], [], reader)
    if raw.storage or raw.needs_range:
        span = np.quantile(real.astype(float), (0, 0.001, 0.999, 1)).tolist()
        return Survey(0, [], [span], reader, storages=[raw.storage])
    peak = int(real.max())
    if (raw.values > _usual_white(peak)).mean() > MAX_CLIPPED_SHARE:
        reader = FOURTH_READER  # Earlier ones reject a file with so much padding above white.
    return Survey(peak, [int(np.quantile(real, 0.999))], [], reader, whites=[raw.white])


def _pillows_reader(data: bytes) -> int:
    """Return the version of the reader that a file needs, if it is read as Pillow shows it."""
    if data[4:8] == b"ftyp":
        return SECOND_READER if is_avif(data) else THIRD_READER
    with contextlib.suppress(Exception):  # `decode` reports a damaged file when it is needed.
        if is_tiff(data) and is_negative(Image.open(io.BytesIO(data), formats=["TIFF"])):
            return SECOND_READER
    return FIRST_READER
