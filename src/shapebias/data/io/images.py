"""Decoding image files to 8-bit RGB, and encoding images as PNG or JPEG."""

import hashlib
import io
import re
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError, features

from shapebias.common.errors import UserError, first_line

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF")
FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, HEIC, BMP, GIF, TIFF or DICOM"
PHOTOMETRIC, WHITE_IS_ZERO = 262, 0  # a TIFF tag, and one of its values
MAX_PIXELS = 1_000_000_000
HEADER_BYTES = 132  # So many bytes tell a file's format.
# A DICOM file without its header starts with an early tag, and then that tag's type or length.
FIRST_DICOM_TAG = re.compile(rb"[\x02\x08]\0[\0-\x18]\0(UL|UI|OB|CS|DA|[\x02-\xff]\0\0\0)")
DEFAULT_SHARE = 0.05
ALWAYS_ALLOWED = 5  # Unless `max_rejected` is set, a few bad files never stop a small dataset.
JPEG_QUALITY = 95
FAST_PNG = {"compress_level": 1}

# Some paintings in Painter by Numbers exceed Pillow's size limit, so `decode` applies its own.
Image.MAX_IMAGE_PIXELS = None


def _is_heif(start: bytes) -> bool:
    has_brand = start[8:11] in (b"hei", b"hev", b"mif", b"msf")
    return start[4:8] == b"ftyp" and has_brand and not is_avif(start)


def _open_heif(file: IO[bytes], name: str | bytes) -> ImageFile.ImageFile:
    """The decoder is an extra, because its wheels are under the GPL."""
    try:
        import pillow_heif
    except ImportError:
        # Skipping the file would make results depend on what is installed.
        raise UserError(
            "To read HEIC files, run `pip install pillow-heif` in the environment of the jobs."
        ) from None
    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return pillow_heif.HeifImageFile(file, name)


Image.register_open("HEIF", _open_heif, _is_heif)


class UnreadableImage(Exception):
    """An image file cannot be read. The message is the reason that `rejected.csv` gives."""


def looks_like_image(start: bytes) -> bool:
    return is_dicom(start) or bool(_format_of(start))


def _format_of(start: bytes) -> str | None:
    Image.init()
    checks = {name: Image.OPEN[name][1] for name in FORMATS}
    return next((name for name, accepts in checks.items() if accepts and accepts(start)), None)


def is_dicom(start: bytes) -> bool:
    return has_dicom_header(start) or bool(FIRST_DICOM_TAG.match(start))


def has_dicom_header(start: bytes) -> bool:
    return start[128:HEADER_BYTES] == b"DICM"


def is_tiff(start: bytes) -> bool:
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def too_many(rejected: int, total: int, limit: float | None = None) -> bool:
    """Return whether more images are unusable than the share `limit` or the default allows."""
    allowed = max(ALWAYS_ALLOWED, DEFAULT_SHARE * total) if limit is None else limit * total
    return rejected > allowed


def is_avif(start: bytes) -> bool:
    return start[4:8] == b"ftyp" and b"avi" in start[:64]


def decode(data: bytes, at_least: int | None = None) -> Image.Image:
    """Decode a file to upright 8-bit RGB. A JPEG may be reduced to sides of `at_least` pixels."""
    if not data:
        raise UnreadableImage("empty file")
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width} x {image.height} is over {MAX_PIXELS:,} pixels")
        if at_least:
            image.draft(None, (at_least, at_least))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return to_rgb(image)
    except UnidentifiedImageError as error:
        # Skipping the file would make results depend on how Pillow was built.
        if is_avif(data) and not features.check("avif"):
            raise UserError("This Pillow build cannot read AVIF. Use the one on PyPI.") from error
        raise UnreadableImage(_why_not_opened(data)) from error
    except (UserError, MemoryError):
        raise
    except Exception as error:  # Pillow raises many types of exception on damaged files.
        raise UnreadableImage(first_line(error)) from error


def _why_not_opened(data: bytes) -> str:
    if is_dicom(data):  # Only paintings get here, since other images are converted first.
        return "a DICOM file cannot be used here"
    if name := _format_of(data):
        return f"Pillow cannot open this {name} file, which is a rare variant or is damaged"
    if data[:2] in (b"\x02\0", b"\x08\0", b"\0\x08"):  # `is_dicom` knows only the usual starts.
        return "DICOM without its file header; save it with one"
    return f"not a {FORMAT_NAMES} image"


def is_negative(image: Image.Image) -> bool:
    """Return whether 0 means white in a 16-bit TIFF. Pillow inverts only those up to 8 bits."""
    tags = getattr(image, "tag_v2", {})
    return image.mode.startswith("I;16") and tags.get(PHOTOMETRIC) == WHITE_IS_ZERO


def to_rgb(image: Image.Image) -> Image.Image:
    """Return an image in 8-bit RGB, with any transparent parts on white."""
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255.
        levels = np.rint(np.asarray(image) / 257).astype(np.uint8)
        image = Image.fromarray(255 - levels if is_negative(image) else levels)
    elif image.mode in ("I", "F"):
        raise ValueError("32-bit or signed pixels have no known range; save it with 8 or 16 bits")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def pixel_digest(image: Image.Image) -> str:
    return hashlib.sha256(str(image.size).encode() + image.tobytes()).hexdigest()[:32]


def encode(image: Image.Image, file_format: str, **options: int) -> bytes:
    """Return an image as a file, by default as a nearly lossless JPEG or a quickly made PNG."""
    buffer = io.BytesIO()
    default = {"quality": JPEG_QUALITY, "subsampling": 0} if file_format == "jpeg" else FAST_PNG
    image.save(buffer, file_format, **(options or default))
    return buffer.getvalue()
