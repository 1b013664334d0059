"""The conversion of TIFF, DICOM and 16-bit PNG files, and animations, to 8-bit RGB.

All images of a set share one conversion, so that differences in brightness between them are kept.
"""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from shapebias.common.errors import UserError, first_line
from shapebias.data.io.formats.dicom import open_dicom
from shapebias.data.io.formats.pages import FIRST_READER, FULL_RANGE, Array, Raw, open_animation
from shapebias.data.io.formats.tiffs import open_tiff
from shapebias.data.io.images import UnreadableImage, decode, encode, is_dicom, is_tiff, to_rgb
from shapebias.spec.specs import Conversion

# An image is rejected if more than this share of its values exceed the white level.
MAX_CLIPPED_SHARE = 0.1
# A range may be a narrow window on purpose, as for CT scans, so far more values may lie outside it.
MAX_OUTSIDE_SHARE = 0.95


def rescaled(data: bytes, conversion: Conversion) -> bytes:
    """Convert a file to an 8-bit PNG without its tags, unless `decode` gets the same pixels."""
    raw = open_special(data, conversion.pages)
    if not raw and conversion.white_level:
        raw = open_16_bit_png(data)
    if not raw:
        return data
    image = to_8_bits(raw, conversion)
    is_ordinary = raw.is_plain and raw.reader == FIRST_READER
    return data if is_ordinary and decodes_to(data, image) else encode(image, "png")


def decodes_to(data: bytes, image: Image.Image) -> bool:
    try:
        return decode(data).tobytes() == to_rgb(image).tobytes()
    except UnreadableImage:
        return False


def to_8_bits(raw: Raw, conversion: Conversion) -> Image.Image:
    values, is_negative = raw.values, raw.is_negative
    if raw.storage and raw.storage.needs_range(conversion):
        levels = _within_range(raw.storage.in_units_of(conversion, values), conversion)
        if conversion.photometric:
            is_negative = conversion.photometric == "MONOCHROME1"
    elif raw.needs_range:
        levels = _within_range(values, conversion)
    else:
        levels = values if values.dtype == np.uint8 else _up_to_white(raw, conversion)
    levels = 255 - levels if is_negative else levels
    if levels.shape[2:] == (2,):
        levels = np.dstack([levels, np.zeros_like(levels[..., 0])])
    image = Image.fromarray(levels)
    if raw.alpha and raw.is_premultiplied:
        return Image.merge("RGBa", [*image.convert("RGB").split(), raw.alpha]).convert("RGBA")
    if raw.alpha:
        image.putalpha(raw.alpha)
    return image


def _up_to_white(raw: Raw, conversion: Conversion) -> Array:
    white = min(conversion.white_level or FULL_RANGE, raw.white)
    if white == FULL_RANGE and raw.is_plain and raw.values.ndim == 3:
        return (raw.values >> 8).astype(np.uint8)  # Pillow reads a colour PNG in this way too.
    if (raw.real_values > white).sum() > MAX_CLIPPED_SHARE * raw.values.size:
        raise UnreadableImage(f"its values reach {raw.real_values.max()}, and white is {white}")
    return np.rint(raw.values.clip(max=white) * (255 / white)).astype(np.uint8)


def _within_range(values: Array, conversion: Conversion) -> Array:
    if not conversion.value_range:
        raise UnreadableImage("its values have no known range. Set `value_range`")
    low, high = conversion.value_range
    if ((values >= low) & (values <= high)).mean() < 1 - MAX_OUTSIDE_SHARE:
        raise UnreadableImage(f"nearly all its values lie outside the range {low:g} to {high:g}")
    shares = (values.astype(float).clip(low, high) - low) / (high - low)
    return np.rint(255 * np.nan_to_num(shares)).astype(np.uint8)


def is_jpeg(start: bytes) -> bool:
    return start.startswith(b"\xff\xd8")


def open_special(data: bytes, pages: Sequence[int]) -> Raw | None:
    """Return the pixel values of a DICOM file, a TIFF file or an animation, or else None."""
    try:
        if is_dicom(data):
            return open_dicom(data, pages)
        if is_jpeg(data):
            return None
        return open_tiff(data, pages) if is_tiff(data) else open_animation(data, pages)
    except (UnreadableImage, UserError, MemoryError):
        raise
    except Exception as error:  # The libraries raise many types of exception on damaged files.
        raise UnreadableImage(first_line(error)) from error


def open_16_bit_png(data: bytes) -> Raw | None:
    if not (data.startswith(b"\x89PNG") and data[24:25] == b"\x10"):
        return None
    decode(data)  # This raises an error if the image is damaged or too large.
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=["PNG"]))
    if upright.mode.startswith("I;16"):
        return Raw(np.asarray(upright).astype(np.uint16), reader=FIRST_READER)
    from shapebias.common.opencv import cv2  # Pillow reads only 8 bits of a colour channel.

    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    if values is None or values.dtype != np.uint16:
        raise UnreadableImage("its 16-bit colours cannot be read; save it as TIFF")
    alpha = upright.getchannel("A") if upright.mode == "RGBA" else None
    return Raw(values[..., ::-1].astype(np.uint16), alpha=alpha, reader=FIRST_READER)
