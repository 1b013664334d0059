"""DICOM files from different devices, their padding and their compressions."""

from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from formats import gap, pixels, read, save_dicom, surveyed
from pydicom import uid
from support import picture

from shapebias.data.io.depth import open_special, rescaled
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.opening import open_tree
from shapebias.data.layouts.recognise import find_labelled
from shapebias.spec.specs import PLAIN, Conversion, PackSpec, Source

RGB = np.asarray(picture(0))
GREY = np.resize(np.arange(256, dtype="u1"), (20, 24))
SAMPLES = Path(pydicom.__file__).parent / "data/test_files"


def radiograph(folder, bits, kind=2, grey=GREY, **tags):
    white = 2**bits - 1
    values = np.rint(grey / 255 * white).astype("u1" if bits == 8 else "u2")
    path = folder / f"{bits:02}_{kind}.dcm"
    save_dicom(path, white - values if kind == 1 else values, f"MONOCHROME{kind}", bits, **tags)


def source_of(folder, **keys):
    found = surveyed(folder)
    conversion = found.conversion(Conversion(**keys))
    return Source(kind="folder", id="x", reader=found.reader, **dict(conversion))


@pytest.mark.parametrize("dimmed", [1, 3])
def test_devices_give_the_same_pixels(tmp_path, dimmed):
    for bits, kind in [(8, 1), (8, 2), (10, 2), (12, 1), (12, 2), (14, 2)]:
        radiograph(tmp_path, bits, kind, GREY // dimmed)
    assert max(gap(found, GREY // dimmed * dimmed) for found in read(tmp_path)) <= 1
    found = surveyed(tmp_path)
    assert "MONOCHROME2 with 14 bits" in " ".join(found.notes(found.conversion(PLAIN)))


def test_a_given_range_is_in_the_lowest_depth_that_holds_it(tmp_path):
    radiograph(tmp_path, 12, 1)
    radiograph(tmp_path, 14)
    for top, factor in [(1365, 3), (5461, 3), (16383, 1)]:
        wanted = (factor * GREY.astype(int)).clip(max=255)
        assert max(gap(found, wanted) for found in read(tmp_path, value_range=(0, top))) <= 1


@pytest.mark.parametrize("kind", [1, 2])
def test_a_run_converts_files_of_other_devices_to_its_own(tmp_path, kind):
    radiograph(tmp_path / "own", 12, kind, GREY // 3)
    radiograph(tmp_path / "other", 14, 3 - kind, GREY // 3)
    recorded = Source(**source_of(tmp_path / "own").model_dump()).conversion
    beside = surveyed(tmp_path / "other").conversion(recorded)
    for conversion in (recorded, beside):
        assert gap(pixels(tmp_path / "other", conversion)[0], GREY // 3 * 3) <= 1
    assert beside.digest != recorded.digest


@pytest.mark.parametrize(
    "tags", [{"Modality": "MR"}, {"RescaleSlope": 1, "RescaleIntercept": -1024}]
)
def test_values_with_units_keep_them(tmp_path, tags):
    for bits in (12, 16):
        save_dicom(tmp_path / f"{bits}.dcm", 4 * GREY.astype("u2"), bits=bits, **tags)
    assert max(gap(found, GREY) for found in read(tmp_path)) <= 1


def test_signed_values_are_inverted_within_their_own_range(tmp_path):
    save_dicom(tmp_path / "a.dcm", values := GREY.astype("i2") + 100)
    save_dicom(tmp_path / "b.dcm", -1 - values, "MONOCHROME1")
    assert max(gap(found, GREY) for found in read(tmp_path)) == 0


@pytest.mark.parametrize(
    ("devices", "dimmed", "keys", "stored_range", "is_same"),
    [
        ([(12, 2)], 1, {}, (0, 4095), True),
        ([(12, 1)], 3, {}, (2730, 4095), True),
        ([(8, 1), (8, 2)], 3, {}, None, True),
        ([(8, 2), (12, 2)], 1, {}, (0, 4095), True),
        ([(12, 1), (12, 2)], 3, {}, (0, 4095), True),
        ([(12, 1), (12, 2)], 1, {"value_range": (0, 3000)}, (0, 3000), False),
        ([(12, 2), (14, 2)], 1, {}, (0, 16383), False),
    ],
)
def test_a_set_keeps_its_identity_only_if_its_stored_values_give_the_same_pixels(
    tmp_path, devices, dimmed, keys, stored_range, is_same
):
    for bits, kind in devices:
        radiograph(tmp_path, bits, kind, GREY // dimmed)
    as_stored = Source(kind="folder", id="x", reader=3, value_range=stored_range)
    both = (as_stored, source_of(tmp_path, **keys))
    assert (len({PackSpec(source=each, version=1).digest for each in both}) == 1) == is_same
    assert np.array_equal(*(pixels(tmp_path, each.conversion) for each in both)) == is_same


@pytest.mark.parametrize(
    "tags",
    [
        [("PixelPaddingValue", "SS", -2000)],
        [("PixelPaddingValue", "US", 65536 - 2000)],
        [("PixelPaddingValue", "SS", -1500), ("PixelPaddingRangeLimit", "SS", -2048)],
    ],
)
def test_padding_does_not_set_the_range(tmp_path, tags):
    values = np.pad(8 * GREY.astype("i2") + 24, 4, constant_values=-2000)
    path = save_dicom(tmp_path / "a.dcm", values, bits=16, RescaleSlope=1, RescaleIntercept=-1024)
    scan = pydicom.dcmread(path)
    for tag in tags:
        scan.add_new(*tag)
    scan.save_as(path, implicit_vr=False)
    assert surveyed(tmp_path).conversion(Conversion()).value_range == (-1000, 1040)
    assert gap(read(tmp_path)[0], np.pad(GREY, 4)) == 0


def without_header(path, keeps_meta, **tags):
    scan = pydicom.dcmread(save_dicom(path, GREY, bits=8, **tags))
    scan.preamble = None
    if not keeps_meta:
        del scan.file_meta
    scan.save_as(path, implicit_vr=not keeps_meta)


@pytest.mark.parametrize("keeps_meta", [True, False])
def test_a_file_without_its_header_is_read(tmp_path, keeps_meta):
    without_header(tmp_path / "IM0001", keeps_meta)
    assert (gap(read(tmp_path)[0], GREY), surveyed(tmp_path).reader) == (0, 4)


def test_a_file_without_its_header_has_its_patient(tmp_path):
    for n in range(8):
        without_header(tmp_path / "ab"[n % 2] / f"{n}.dcm", True, PatientID=f"7{n % 3}")
    assert len(set(find_labelled(open_tree(tmp_path)).groups.values())) == 3


def test_one_bit_is_black_and_white():
    found = decode(rescaled((SAMPLES / "liver_1frame.dcm").read_bytes(), PLAIN))
    assert set(np.unique(found)) == {0, 255}


def compressed(path, values, syntax, encoded, **keys):
    scan = pydicom.dcmread(save_dicom(path, values, **keys))
    scan.PixelData = pydicom.encaps.encapsulate([bytes(encoded)])
    scan["PixelData"].VR, scan["PixelData"].is_undefined_length = "OB", True
    scan.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, scan, implicit_vr=False, little_endian=True, force_encoding=True)
    return path.read_bytes()


JPEG = partial(imagecodecs.jpeg8_encode, bitspersample=12)
DEEP, DEEP_RGB = 16 * RGB[..., 0].astype("u2"), 16 * RGB.astype("u2")
SIGNED = DEEP.astype("i2") - 2048
COMPRESSIONS = {
    "12-bit JPEG": (DEEP, uid.JPEGExtended12Bit, partial(JPEG, level=100), 4),
    "lossless JPEG": (DEEP, uid.JPEGLosslessSV1, partial(JPEG, lossless=True), 3),
    "signed lossless JPEG": (SIGNED, uid.JPEGLossless, partial(JPEG, lossless=True), 3),
    "signed JPEG-LS": (SIGNED, uid.JPEGLSLossless, imagecodecs.jpegls_encode, 3),
    "12-bit colour JPEG 2000": (
        DEEP_RGB,
        uid.JPEG2000Lossless,
        partial(imagecodecs.jpeg2k_encode, codecformat="j2k", bitspersample=12),
        4,
    ),
    "JPEG XL": (DEEP, uid.UID("1.2.840.10008.1.2.4.110"), imagecodecs.jpegxl_encode, 4),
}


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_compressed_pixels_are_read(tmp_path, name):
    values, syntax, encode, reader = COMPRESSIONS[name]
    kind = "RGB" if values.ndim == 3 else "MONOCHROME2"
    data = compressed(
        tmp_path / "a.dcm", values, syntax, encode(values.astype("u2") & 4095), kind=kind
    )
    raw = open_special(data, ())
    assert np.abs(raw.values.astype(int) - values).max() <= 2
    assert raw.reader == reader


def test_ycbcr_is_converted_to_rgb_once(tmp_path):
    stored = np.asarray(picture(0).convert("YCbCr"))
    encoded = imagecodecs.jpeg8_encode(stored, lossless=True, colorspace="RGB", outcolorspace="RGB")
    compressed(tmp_path / "a.dcm", stored, uid.JPEGLosslessSV1, encoded, kind="YBR_FULL", bits=8)
    assert gap(read(tmp_path)[0], RGB) <= 3
    save_dicom(tmp_path / "a.dcm", DEEP_RGB, "YBR_FULL")
    with pytest.raises(UnreadableImage, match=r"YCbCr.*8 bits"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("syntax", "words"),
    [
        (uid.MPEG4HP41, "video"),
        (uid.UID("1.2.3"), "unknown compression"),
        (uid.JPEGLSLossless, "JPEG-LS.*cannot be decoded"),
    ],
)
def test_a_refusal_gives_the_cause(tmp_path, syntax, words):
    with pytest.raises(UnreadableImage, match=words):
        open_special(compressed(tmp_path / "a.dcm", DEEP, syntax, b"no image"), ())


@pytest.mark.filterwarnings("ignore")
def test_pydicoms_samples_give_pydicoms_values_or_are_refused():
    refused, compared = {}, 0
    for path in sorted(SAMPLES.glob("*.dcm")):
        if "Rows" not in (scan := pydicom.dcmread(path, force=True)):
            continue
        try:
            found = open_special(path.read_bytes(), [1]).values
        except UnreadableImage as error:
            refused[path.stem] = str(error)
            continue
        try:
            wanted = pydicom.pixels.pixel_array(scan, index=0)
        except RuntimeError:  # It needs a plugin.
            continue
        if scan.BitsStored > 1 and scan.PhotometricInterpretation != "PALETTE COLOR":
            assert np.array_equal(found, pydicom.pixels.apply_modality_lut(wanted, scan)), path.name
            compared += 1
    assert compared > 40
    assert set(refused) == {"JPEG2000-embedded-sequence-delimiter", "MR_truncated", "badVR"}
    assert "cut off" in refused["MR_truncated"]
