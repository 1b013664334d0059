"""This module reads the pixels of DICOM files, and finds which files show the same patient.

No value of a tag is ever stored or shown, not even in an error, because tags identify people.
"""

import contextlib
import io
import logging
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from shapebias.common.errors import UserError
from shapebias.data.io.formats.pages import Raw, check_size, select
from shapebias.data.io.images import HEADER_BYTES, UnreadableImage, is_dicom
from shapebias.data.io.names import may_be_dicom
from shapebias.data.io.trees import Tree

PATIENT_TAGS = ("PatientID", "StudyInstanceUID")


def _pydicom() -> Any:
    import pydicom  # The import is slow, and most datasets do not need it.

    # Its warnings about invalid values quote those values.
    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    logging.getLogger("pydicom").propagate = False
    return pydicom


def open_dicom(data: bytes, pages: Sequence[int]) -> Raw:
    """Return a DICOM file's pixel values, after its rescaling to units such as Hounsfield's."""
    pydicom = _pydicom()
    try:
        scan = pydicom.dcmread(io.BytesIO(data))
        if "Rows" not in scan:
            raise UnreadableImage("it is a DICOM file without an image")
        count = int(scan.get("NumberOfFrames") or 1)
        check_size(count, count * scan.Rows * scan.Columns * scan.SamplesPerPixel)
        syntax = scan.file_meta.TransferSyntaxUID
        if not pydicom.pixels.get_decoder(syntax).is_available:
            # Skipping the file would make results depend on what is installed.
            raise UserError(f"To read DICOM files in {syntax.name}, run: pip install python-gdcm")
        frames = scan.pixel_array if count > 1 else scan.pixel_array[None]
        kind = scan.PhotometricInterpretation
        values = select(lambda number: _rescaled(frames[number], scan, number), count, pages)
        if kind == "PALETTE COLOR":
            colours = pydicom.pixels.apply_color_lut(values, scan)[..., :3]
            return Raw((colours >> 8 * (colours.itemsize - 1)).astype(np.uint8))
        return Raw(values, kind == "MONOCHROME1", is_scan=True)
    except (UnreadableImage, UserError, MemoryError):
        raise
    except NotImplementedError:
        raise UnreadableImage("it is a DICOM video, or has an unknown compression") from None
    except Exception as error:  # pydicom raises many types of exception on damaged files.
        raise UnreadableImage(f"it is a damaged DICOM file ({type(error).__name__})") from None


def _rescaled(values: Any, scan: Any, frame: int) -> Any:
    # An enhanced file keeps its rescaling in a group of tags, for all frames or for each.
    for name, place in (
        ("SharedFunctionalGroupsSequence", 0),
        ("PerFrameFunctionalGroupsSequence", frame),
    ):
        if (groups := scan.get(name)) and groups[place].get("PixelValueTransformationSequence"):
            scan = groups[place].PixelValueTransformationSequence[0]
            break
    if scan.get("ModalityLUTSequence"):
        return _pydicom().pixels.apply_modality_lut(values, scan)
    slope, intercept = (
        float(scan.get("RescaleSlope") or 1),
        float(scan.get("RescaleIntercept") or 0),
    )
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
    notes = []
    if by_tag[0] and not usable[0]:
        instead = (
            "Each examination stays in one split." if found else "Set `group_pattern` if you can."
        )
        notes.append(f"The DICOM files have one patient id, or none. {instead}")
    return found, notes


def patient_tags(tree: Tree, names: Collection[str]) -> dict[str, dict[str, str]]:
    """Return the patient id and the examination id of each DICOM file, by the tag's name."""
    wanted = set(filter(may_be_dicom, names))
    tags: dict[str, dict[str, str]] = {tag: {} for tag in PATIENT_TAGS}
    for member in tree.members() if wanted else ():
        if member.name in wanted:
            # A damaged file is rejected later, when its pixels are read.
            with contextlib.suppress(Exception), member.open() as file:
                if is_dicom(start := file.read(HEADER_BYTES)):
                    whole = file if tree.has_fast_seek else io.BytesIO(start + file.read())
                    whole.seek(0)
                    scan = _pydicom().dcmread(
                        whole, stop_before_pixels=True, specific_tags=PATIENT_TAGS
                    )
                    values = {tag: str(scan.get(tag) or "").strip() for tag in PATIENT_TAGS}
                    for tag, value in values.items():
                        tags[tag][member.name] = value
    return tags
