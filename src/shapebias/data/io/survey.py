"""The survey of a set's files, which finds the conversion to 8 bits that suits them all."""

import contextlib
import io
import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from shapebias.common.errors import UserError
from shapebias.common.parallel import ordered_map
from shapebias.data.io import depth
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
from shapebias.data.io.images import HEADER_BYTES, UnreadableImage, is_avif, is_negative, is_tiff
from shapebias.data.io.trees import MAX_FILE_BYTES, Tree
from shapebias.spec.specs import PLAIN, Conversion

DEPTHS = (8, 10, 12, 14, 16)
USUAL_WHITES = tuple(2**bits - 1 for bits in DEPTHS)
USUAL_RANGES = [(0, 1), (-1, 1), *((0, 2**bits - 1) for bits in (*DEPTHS, 32))]
USUAL_RANGES += [(-(2**bits) // 2, 2**bits // 2 - 1) for bits in (*DEPTHS, 32)]
# An image is nearly black or flat if its values span less than this share of the scale.
NEARLY_BLACK = 1 / 15


class Survey(NamedTuple):
    """The pixel values of a set's files, apart from those of ordinary 8-bit pictures."""

    reader: int
    # For each unsigned 16-bit image: its 99.9th percentile, its peak, and the white it declares.
    levels: Sequence[tuple[int, int, int]] = ()
    # For each image that needs a range: its percentiles 0, 0.1, 99.9 and 100, and how it is stored.
    spans: Sequence[tuple[list[float], Storage | None]] = ()

    @property
    def brightness(self) -> list[int]:
        return [value for value, _, _ in self.levels]

    @property
    def _scans(self) -> set[Storage]:
        return {Storage(*each) for _, each in self.spans if each}  # JSON turns them into lists.

    def conversion(self, given: Conversion) -> Conversion:
        """Return the given settings with missing ones filled in, and unused ones removed."""
        white = given.white_level or _usual_white(max((n for _, n, _ in self.levels), default=0))
        found = Conversion(
            white_level=white if self.levels and white != FULL_RANGE else None,
            pages=given.pages if self.reader >= THIRD_READER else (),
            is_mixed=any(own < white for _, _, own in self.levels),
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
            bits_stored=next((n for n in depths if top <= 2**n), max(depths, default=None)),
            photometric="MONOCHROME1" if all(s.is_negative for s in scans) else "MONOCHROME2",
        )

    def _spans(self, conversion: Conversion) -> list[list[float]]:
        """Return the spans of the files that the conversion's range applies to, in its units."""
        spans = []
        for span, stored in self.spans:
            scan = Storage(*stored) if stored else None
            if not scan:
                spans.append(span)
            elif scan.needs_range(conversion):
                spans.append(sorted(scan.in_units_of(conversion, np.array(span)).tolist()))
        return spans

    def _default_range(self, units: Conversion) -> tuple[float, float] | None:
        as_stored = _usual_range(self._spans(PLAIN))
        if as_stored and is_whole_depth(as_stored, units.bits_stored):
            return as_stored
        return _usual_range(self._spans(units))

    def _dark(self, conversion: Conversion) -> int:
        white = conversion.white_level or FULL_RANGE
        return sum(value < NEARLY_BLACK * min(white, own) for value, _, own in self.levels)

    def _flat(self, conversion: Conversion) -> int:
        low, high = conversion.value_range or (0, 0)
        spans = self._spans(conversion)
        return sum(end - start < NEARLY_BLACK * (high - low) for _, start, end, _ in spans)

    def check_white(self, conversion: Conversion) -> None:
        """Refuse a nearly black set, which one faulty pixel in 12-bit files is enough to cause."""
        white = conversion.white_level or FULL_RANGE
        if 2 * self._dark(conversion) > len(self.levels):
            raise UserError(
                f"Most of its 16-bit files would be nearly black, with {white} as white. Set "
                f"`white_level` to the value that is white, such as 4095 for 12 bits, or to "
                f"{white} if they are meant to be that dark."
            )

    def check_range(self, conversion: Conversion) -> None:
        spans = self._spans(conversion)
        if conversion.value_range and 2 * self._flat(conversion) > len(spans):
            (low, high), (_, start, end, _) = conversion.value_range, np.median(spans, axis=0)
            raise UserError(
                f"Most of its images would be nearly flat, with values from {low:g} to {high:g} "
                f"scaled to 8 bits. A typical image has values from {start:g} to {end:g}. Set "
                "`value_range` (or --value-range) to the values of black and white."
            )

    def notes(self, conversion: Conversion) -> Iterator[str]:
        white, spans = conversion.white_level, self._spans(conversion)
        if white and self.levels:
            yield f"{len(self.levels):,} 16-bit files are scaled so that {white} is white."
        if dark := self._dark(conversion):
            yield (
                f"{dark:,} 16-bit files are nearly black, with {white or FULL_RANGE} as white. "
                "If their bit depth is lower, set `white_level`, such as 4095 for 12 bits."
            )
        if spans and conversion.value_range:
            low, high = conversion.value_range
            yield f"{len(spans):,} files are scaled from the range {low:g} to {high:g}."
        if any(scan.matters_for(conversion) for scan in self._scans):
            bits = f" with {conversion.bits_stored} bits" if conversion.bits_stored else ""
            yield f"All DICOM files are first converted to {conversion.photometric}{bits}."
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
    """Measure the named files. If `pages` is None, they count only as Pillow shows them."""

    def files() -> Iterator[tuple[str, bytes]]:
        for member in tree.named(names):
            if member.size <= MAX_FILE_BYTES:
                with contextlib.suppress(UnreadableImage), tree.opened(member) as file:
                    start = file.read(HEADER_BYTES)
                    if not depth.is_jpeg(start):
                        yield member.name, start + file.read()

    def measure(file: tuple[str, bytes]) -> Survey:
        try:
            return _of_file(file[1], pages)
        except UnreadableImage as error:
            return Survey(THIRD_READER if isinstance(error, SeveralPages) else FIRST_READER)
        except UserError as error:  # It is a stack, and no pages are selected.
            raise UserError(f"{file[0]}: {error}") from None

    parts = list(ordered_map(measure, files()))
    return Survey(
        max((part.reader for part in parts), default=FIRST_READER),
        [levels for part in parts for levels in part.levels],
        [span for part in parts for span in part.spans],
    )


def _of_file(data: bytes, pages: Sequence[int] | None) -> Survey:
    raw = None if pages is None else depth.open_special(data, pages) or depth.open_16_bit_png(data)
    if not raw:
        return Survey(_pillows_reader(data))
    reader = raw.reader
    if raw.is_plain and reader == FIRST_READER:  # Versions 1 and 2 left these TIFF files to Pillow.
        unscaled = depth.to_8_bits(raw._replace(white=FULL_RANGE), PLAIN)
        reader = _pillows_reader(data) if depth.decodes_to(data, unscaled) else FOURTH_READER
    if raw.values.dtype == np.uint8 and not raw.storage:
        return Survey(reader)
    real = raw.real_values
    if not len(real):
        return Survey(reader)
    if raw.storage or raw.needs_range:
        span = np.quantile(real.astype(float), (0, 0.001, 0.999, 1)).tolist()
        return Survey(reader, spans=[(span, raw.storage)])
    peak = int(real.max())
    if (raw.values > _usual_white(peak)).mean() > depth.MAX_CLIPPED_SHARE:
        reader = FOURTH_READER  # Earlier ones reject a file with so much padding above white.
    return Survey(reader, [(int(np.quantile(real, 0.999)), peak, raw.white)])


def _pillows_reader(data: bytes) -> int:
    """Return the version of the reader that a file needs, if it is read as Pillow shows it."""
    if data[4:8] == b"ftyp":
        return SECOND_READER if is_avif(data) else THIRD_READER
    with contextlib.suppress(Exception):  # `decode` reports a damaged file when it is needed.
        if is_tiff(data) and is_negative(Image.open(io.BytesIO(data), formats=["TIFF"])):
            return SECOND_READER
    return FIRST_READER
