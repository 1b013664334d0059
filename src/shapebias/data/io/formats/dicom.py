"""DICOM files: their pixels, and which of them show the same patient.

No value of a tag is ever stored or shown, not even in an error, because tags identify people.
"""

import contextlib
import io
import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import imagecodecs
import numpy as np

from shapebias.data.io.formats.pages import (
    FOURTH_READER,
    THIRD_READER,
    Array,
    Raw,
    Storage,
    check_size,
    select,
)
from shapebias.data.io.images import HEADER_BYTES, UnreadableImage, has_dicom_header, is_dicom
from shapebias.data.io.names import IMAGE_SUFFIXES, suffix
from shapebias.data.io.trees import Folder, Tree

PATIENT_TAGS = ("PatientID", "StudyInstanceUID")
# These scanners measure a quantity, so `BitsStored` says nothing about which value is white.
WITH_UNITS = ("CT", "MR", "PT", "NM")
JPEG_XL = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112")


def _pydicom() -> Any:
    import pydicom  # The import is slow, and most datasets do not need it.

    # Its warnings about invalid values quote those values.
    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    logging.getLogger("pydicom").propagate = False
    return pydicom


def open_dicom(data: bytes, pages: Sequence[int]) -> Raw:
    """Return a DICOM file's pixel values, after its rescaling to units such as Hounsfield's."""
    try:
        raw = _raw(_pydicom().dcmread(io.BytesIO(data), force=True), pages)
        return raw if has_dicom_header(data) else raw._replace(reader=FOURTH_READER)
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # pydicom raises many types of exception, which may quote a tag.
        raise UnreadableImage(
            f"pydicom cannot read this DICOM file ({type(error).__name__}). Its tags are invalid "
            "or unusual, or it is damaged"
        ) from None


def _raw(scan: Any, pages: Sequence[int]) -> Raw:
    frames, reader = _frames(scan)
    kind = scan.PhotometricInterpretation
    values = select(lambda number: _rescaled(frames[number], scan, number), len(frames), pages)
    if kind == "PALETTE COLOR":
        colours = _pydicom().pixels.apply_color_lut(values, scan)[..., :3]
        return Raw((colours >> 8 * (colours.itemsize - 1)).astype(np.uint8), reader=reader)
    is_negative = kind == "MONOCHROME1"
    if values.dtype == np.uint8 and scan.BitsStored < 8:
        values = np.rint(values * (255 / (2**scan.BitsStored - 1))).astype(np.uint8)
        return Raw(values, is_negative, reader=FOURTH_READER)
    storage = _storage(scan, pages[0] - 1 if pages and len(frames) > 1 else 0, frames.dtype)
    if values.dtype == np.uint8 and not (storage.bits and scan.SamplesPerPixel == 1):
        return Raw(values, is_negative, reader=reader)  # This is a screenshot or a photo.
    padding = _padding(scan, select(lambda number: frames[number], len(frames), pages or [1]))
    return Raw(values, is_negative, padding=padding, storage=storage, reader=reader)


def _frames(scan: Any) -> tuple[Array, int]:
    """Return a file's stored values, with one entry for each frame, and the reader they need."""
    pydicom = _pydicom()
    if "Rows" not in scan or not scan.dir("PixelData"):
        raise UnreadableImage("it is a DICOM file without an image, or is cut off")
    count = int(scan.get("NumberOfFrames") or 1)
    shape = (scan.Rows, scan.Columns, scan.SamplesPerPixel)[: 2 if scan.SamplesPerPixel == 1 else 3]
    check_size(count, count * scan.Rows * scan.Columns * scan.SamplesPerPixel)
    if scan.PhotometricInterpretation.startswith("YBR_FULL") and scan.BitsAllocated > 8:
        raise UnreadableImage("pydicom reads YCbCr colours only with 8 bits. Save it in RGB")
    reader = THIRD_READER
    if not scan.file_meta.get("TransferSyntaxUID"):
        if scan["PixelData"].is_undefined_length or not scan.original_encoding[1]:
            raise UnreadableImage("it is a DICOM file that does not say how its pixels are encoded")
        scan.file_meta.TransferSyntaxUID, reader = pydicom.uid.ImplicitVRLittleEndian, FOURTH_READER
    syntax = scan.file_meta.TransferSyntaxUID
    if syntax in pydicom.uid.MPEGTransferSyntaxes:
        raise UnreadableImage("it is a DICOM video. Save its frames as JPEG files, named by video")
    is_native = syntax in pydicom.uid.UncompressedTransferSyntaxes and "PixelData" in scan
    if is_native and len(scan.PixelData) < pydicom.pixels.utils.get_expected_length(scan):
        raise UnreadableImage("it is a DICOM file whose pixels are cut off")
    try:
        frames = scan.pixel_array
    except RuntimeError:  # None of pydicom's own decoders can read it.
        if syntax in JPEG_XL or syntax in pydicom.pixels.decoders.pillow.DECODER_DEPENDENCIES:
            reader = FOURTH_READER  # The other compressions were never skipped.
        _decompress(scan, count, shape)
        frames = scan.pixel_array
    return frames.reshape(-1, *shape), reader


def _decompress(scan: Any, count: int, shape: tuple[int, ...]) -> None:
    """Replace a file's compressed pixels by plain ones. pydicom then applies signs and colours."""
    pydicom, syntax = _pydicom(), scan.file_meta.TransferSyntaxUID
    uid, kind = pydicom.uid, scan.PhotometricInterpretation
    codec: Callable[[bytes], Any]
    if syntax in uid.JPEGTransferSyntaxes:
        space = "RGB" if len(shape) == 3 else None  # The same one twice turns conversion off.
        codec = partial(imagecodecs.jpeg_decode, colorspace=space, outcolorspace=space)
        kind = kind.removesuffix("_422")
    elif syntax in uid.JPEGLSTransferSyntaxes:
        codec = imagecodecs.jpegls_decode
    elif syntax in uid.JPEG2000TransferSyntaxes:
        codec, kind = imagecodecs.jpeg2k_decode, "RGB" if kind in ("YBR_RCT", "YBR_ICT") else kind
    elif syntax in JPEG_XL:
        codec, kind = imagecodecs.jpegxl_decode, "RGB" if len(shape) == 3 else kind
    elif syntax == uid.RLELossless:
        raise UnreadableImage("it is a DICOM file whose compressed pixels are damaged")
    else:
        raise UnreadableImage("it is a DICOM file with an unknown compression. Save it without")
    try:
        stored = pydicom.encaps.generate_frames(scan.PixelData, number_of_frames=count)
        frames = np.stack([codec(frame) for frame in stored])
    except (RuntimeError, ValueError):
        raise UnreadableImage(f"its pixels in {syntax.name} cannot be decoded") from None
    if frames.shape != (count, *shape):
        raise UnreadableImage("its compressed pixels do not have the size that its tags give")
    scan.PixelData = frames.astype(f"<u{scan.BitsAllocated // 8}").tobytes()
    scan.PhotometricInterpretation, scan.PlanarConfiguration = kind, 0
    scan.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian


def _storage(scan: Any, frame: int, dtype: np.dtype[Any]) -> Storage:
    is_negative = scan.PhotometricInterpretation == "MONOCHROME1"
    if dtype.kind == "f":
        return Storage(None, is_negative, 0)
    bits = int(scan.BitsStored)
    stored = np.array([0, 2**bits - 1]) - (2 ** (bits - 1) if dtype.kind == "i" else 0)
    ends = _rescaled(stored, scan, frame)
    has_units = dtype.kind == "i" or (ends != stored).any() or scan.get("Modality") in WITH_UNITS
    if has_units:
        return Storage(None, is_negative, float(ends.sum()))
    return Storage(bits, is_negative, 2**bits - 1, is_8_bit=dtype == np.uint8)


def _padding(scan: Any, stored: Array) -> Array | None:
    """Return where the stored values are `PixelPaddingValue`, or in the range that it starts."""
    tags = ("PixelPaddingValue", "PixelPaddingRangeLimit")
    given = [scan.get(kind + tag) for kind in ("", "Float", "DoubleFloat") for tag in tags]
    # Some scanners write a negative value as an unsigned number, which this cast undoes.
    ends = np.array([end for end in given if isinstance(end, int | float)]).astype(stored.dtype)
    return (stored >= ends.min()) & (stored <= ends.max()) if len(ends) else None


def _rescaled(values: Any, scan: Any, frame: int) -> Any:
    # An enhanced file keeps its rescaling in a group of tags, for all frames or for each.
    for kind, place in (("Shared", 0), ("PerFrame", frame)):
        groups = scan.get(f"{kind}FunctionalGroupsSequence")
        if groups and groups[place].get("PixelValueTransformationSequence"):
            scan = groups[place].PixelValueTransformationSequence[0]
            break
    if scan.get("ModalityLUTSequence"):
        return _pydicom().pixels.apply_modality_lut(values, scan)
    slope = float(scan.get("RescaleSlope") or 1)
    intercept = float(scan.get("RescaleIntercept") or 0)
    return values if (slope, intercept) == (1, 0) else slope * values.astype(float) + intercept


def patients_in(tree: Tree, names: Collection[str]) -> tuple[dict[str, str], list[str]]:
    """Return a name such as `patient 3` for the patient of each DICOM file, and notes for the user.

    Anonymisers often give all files one patient id. The examination then stands for the patient.
    """
    by_tag = list(patient_tags(tree, names).values())
    usable = [len(set(values.values()) - {""}) > 1 for values in by_tag]
    numbers: dict[str, int] = {}
    found = {}
    for name in sorted(by_tag[0]):
        ids = (values[name] for values, is_usable in zip(by_tag, usable, strict=True) if is_usable)
        if key := next(filter(None, ids), None):
            found[name] = f"patient {numbers.setdefault(key, len(numbers) + 1)}"
    if usable[0] or not by_tag[0]:
        return found, []
    instead = "Each examination stays in one split." if found else "Set `group_pattern` if you can."
    return found, [f"The DICOM files have one patient id, or none. {instead}"]


def patient_tags(tree: Tree, names: Collection[str]) -> dict[str, dict[str, str]]:
    """Return the patient id and the examination id of each DICOM file, by the tag's name."""
    tags: dict[str, dict[str, str]] = {tag: {} for tag in PATIENT_TAGS}
    # Many DICOM files have a number as their suffix.
    for member in tree.named([name for name in names if suffix(name) not in IMAGE_SUFFIXES]):
        # A damaged file is rejected later, when its pixels are read.
        with contextlib.suppress(Exception), tree.opened(member) as file:
            start = file.read(HEADER_BYTES)
            if is_dicom(start):
                # Rewinding a file in an archive may read the whole archive again.
                whole = file if isinstance(tree, Folder) else io.BytesIO(start + file.read())
                whole.seek(0)
                scan = _pydicom().dcmread(
                    whole, force=True, stop_before_pixels=True, specific_tags=PATIENT_TAGS
                )
                values = {tag: str(scan.get(tag) or "").strip() for tag in PATIENT_TAGS}
                for tag, value in values.items():
                    tags[tag][member.name] = value
    return tags
