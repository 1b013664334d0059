"""HEIC, TIFF stacks, float TIFF, DICOM, animations and unreadable formats."""

import struct
import subprocess
import sys

import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from formats import gap, read, save_dicom, save_tiff, surveyed
from PIL import Image
from support import picture, save

from shapebias.common.errors import UserError
from shapebias.data.io.formats import pages
from shapebias.data.io.images import UnreadableImage
from shapebias.data.io.opening import open_tree
from shapebias.data.io.survey import survey
from shapebias.data.layouts.recognise import find_labelled

pillow_heif.register_heif_opener()  # This lets Pillow write HEIC files.

RGB = np.asarray(picture(0))
GREY, PLANES = RGB[..., 0], RGB.transpose(2, 0, 1)


CHANNELS = {"imagej": True, "metadata": {"axes": "CYX"}}
LOSSLESS = {
    "ImageJ channels": (PLANES, CHANNELS, RGB),
    "OME channels in 12 bits": (
        16 * PLANES.astype("u2"),
        {"ome": True, "metadata": {"axes": "CYX"}, "photometric": "minisblack"},
        RGB,
    ),
    "two channels": (PLANES[:2], CHANNELS, RGB * [1, 1, 0]),
    "two samples": (
        RGB[..., :2],
        {"photometric": "minisblack", "planarconfig": "contig", "extrasamples": [0]},
        RGB * [1, 1, 0],
    ),
    "planar in 16 bits": (
        257 * PLANES.astype("u2"),
        {"photometric": "rgb", "planarconfig": "separate"},
        RGB,
    ),
    "float": (RGB.astype("f4") / 255, {"photometric": "rgb", "compression": "lzw"}, RGB),
    "float with alpha": (np.dstack([RGB / 255, np.ones_like(GREY)]), {"photometric": "rgb"}, RGB),
    "channels last": (RGB[..., :2], {"photometric": "minisblack"}, RGB * [1, 1, 0]),
    "half": (GREY.astype("f2"), {"bigtiff": True}, GREY),
    "float around zero": (GREY / 127.5 - 1, {"byteorder": ">"}, GREY),
    "signed": ((257 * GREY.astype(int) - 32768).astype("i2"), {}, GREY),
    "32 bits": (GREY.astype("u4"), {}, GREY),
    "float, white is zero": (1 - GREY / 255, {"photometric": "miniswhite"}, GREY),
    "float, turned": (np.rot90(GREY) / 255, {"extratags": [(274, "H", 1, 6)]}, GREY),
    "equal pages": (np.stack([GREY] * 5), {"metadata": None}, GREY),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_a_tiff_gives_the_pixels_of_the_png(tmp_path, name):
    values, options, wanted = LOSSLESS[name]
    save_tiff(tmp_path / "a.tif", values, **options)
    assert gap(read(tmp_path)[0], wanted) <= 1


def test_one_range_keeps_a_dark_image_dark_and_one_outlier_stops(tmp_path):
    save_tiff(tmp_path / "a.tif", GREY / 255)
    save_tiff(tmp_path / "b.tif", np.where(GREY > 200, np.nan, GREY // 5 / 255))
    assert gap(read(tmp_path)[1], np.where(GREY > 200, 0, GREY // 5)) == 0
    save_tiff(tmp_path / "c.tif", np.pad(GREY[1:] / 255, [(1, 0), (0, 0)], constant_values=-9999))
    with pytest.raises(UserError, match=r"nearly flat.*`value_range`"):
        read(tmp_path)
    assert gap(read(tmp_path, value_range=(0, 1))[0], GREY) == 0


@pytest.mark.parametrize(
    ("axes", "words"), [("ZYX", "slices"), ("TYX", "time"), ("CYX", "5 channels")]
)
def test_a_stack_stops_until_pages_are_selected(tmp_path, axes, words):
    stack = np.stack([255 - GREY, *PLANES, GREY // 2])
    save_tiff(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": axes})
    with pytest.raises(UserError, match=f"a.tif: .*{words}.*`pages"):
        read(tmp_path)
    assert (
        gap(read(tmp_path, pages=(2, 3, 4))[0], RGB)
        == gap(read(tmp_path, pages=(2,))[0], GREY)
        == 0
    )
    with pytest.raises(UnreadableImage, match=r"page 6.* 5$"):
        read(tmp_path, pages=(6,))


@pytest.mark.parametrize("suffix", ["gif", "png", "webp", "tif"])
def test_frames_that_differ_are_rejected_with_the_key(tmp_path, suffix):
    first, second = (picture(n).convert("L").convert("RGB") for n in range(2))
    options = {"quality": 95} if suffix == "webp" else {}
    save(tmp_path / f"a.{suffix}", first, save_all=True, append_images=[second], **options)
    assert survey(open_tree(tmp_path), [f"a.{suffix}"]).reader == 3
    with pytest.raises(UnreadableImage, match=r"2 pages.*differ.*`pages"):
        read(tmp_path)
    assert np.abs(read(tmp_path, pages=(2,))[0] - np.asarray(second)).mean() < 3


@pytest.mark.parametrize("axis", [0, 2])
@pytest.mark.parametrize("channels", [4, 5])
def test_a_fourth_stain_is_not_transparency(tmp_path, axis, channels):
    values = 16 * np.stack([*PLANES, *PLANES][:channels], axis).astype("u2")
    save_tiff(
        tmp_path / "a.tif",
        values,
        photometric="rgb" if channels == 4 else "minisblack",
        planarconfig="separate" if (channels, axis) == (4, 0) else None,
    )
    with pytest.raises((UserError, UnreadableImage), match=f"{channels} (channels|pages)"):
        read(tmp_path)
    assert gap(read(tmp_path, pages=(1, 2, 3))[0], RGB) <= 1


def test_one_file_of_an_ome_set_is_its_own_plane(tmp_path):
    with tifffile.TiffFile(
        save_tiff(
            tmp_path / "a.tif", PLANES, ome=True, photometric="minisblack", metadata={"axes": "CYX"}
        )
    ) as file:
        whole_set = file.ome_metadata
    save_tiff(tmp_path / "a.tif", GREY, description=whole_set, metadata=None)
    assert gap(read(tmp_path)[0], GREY) == 0


def test_previews_are_not_frames(tmp_path):
    image, small = picture(0), picture(1, (20, 16))
    save(tmp_path / "a.jpg", image, format="mpo", save_all=True, append_images=[small], quality=95)
    save(tmp_path / "b.HEIC", image, thumbnails=[24], quality=95, chroma=444)
    with tifffile.TiffWriter(tmp_path / "c.tif") as file:
        file.write(RGB, metadata=None)
        file.write(np.asarray(small), subfiletype=1, metadata=None)
        file.write(RGB[::8, ::8], metadata=None)
    assert [np.abs(found - RGB).mean() < 4 for found in read(tmp_path)] == [True] * 3


def test_a_heic_is_its_primary_image_unless_a_page_is_selected(tmp_path):
    options = {"primary_index": 1, "quality": 95, "chroma": 444}
    save(tmp_path / "a.heic", picture(1), save_all=True, append_images=[picture(0)], **options)
    assert np.abs(read(tmp_path)[0] - RGB).mean() < 4
    assert np.abs(read(tmp_path, pages=(1,))[0] - np.asarray(picture(1))).mean() < 4
    assert (surveyed(tmp_path).reader, surveyed(tmp_path, (1,)).reader) == (4, 3)


def test_only_a_heic_file_needs_the_decoder_that_is_under_the_gpl(tmp_path):
    script = """
import pathlib, sys
from shapebias.data.io.images import decode
png, heic = (pathlib.Path(name).read_bytes() for name in sys.argv[1:])
decode(png)
assert "pillow_heif" not in sys.modules
sys.modules["pillow_heif"] = None
try:
    decode(heic)
except Exception as error:
    print(repr(error))
del sys.modules["pillow_heif"]
print(decode(heic).size)
"""
    files = [save(tmp_path / name, picture(0)) for name in ("a.png", "a.heic")]
    refusal, size = subprocess.check_output(
        [sys.executable, "-c", script, *files], text=True
    ).splitlines()
    assert refusal.startswith("UserError")
    assert "pip install pillow-heif" in refusal
    assert size == str(picture(0).size)


def test_a_heic_is_upright(tmp_path):
    (exif := Image.Exif())[274] = 6
    save(
        tmp_path / "a.heic",
        picture(0).rotate(90, expand=True),
        exif=exif.tobytes(),
        quality=95,
        chroma=444,
    )
    assert np.abs(read(tmp_path)[0] - RGB).mean() < 4


def test_dicom_is_rescaled_and_inverted(tmp_path):
    save_dicom(tmp_path / "a.dcm", 4095 - 16 * GREY.astype("u2"), "MONOCHROME1")
    save_dicom(
        tmp_path / "IM0001", 4 * GREY.astype("u2") + 500, RescaleSlope=4, RescaleIntercept=-2000
    )
    save_dicom(tmp_path / "1.2.840.7", RGB, "RGB", 8, RescaleSlope=None)
    colour, scaled, negative = read(tmp_path)
    assert max(gap(colour, RGB), gap(scaled, GREY), gap(negative, GREY)) <= 1


def test_a_compressed_dicom_is_read_and_a_damaged_one_is_rejected(tmp_path):
    scan = pydicom.dcmread(
        path := save_dicom(tmp_path / "a.dcm", 16 * GREY.astype("u2"), PatientName="Secret")
    )
    scan.compress(pydicom.uid.RLELossless)
    scan.save_as(path)
    assert gap(read(tmp_path)[0], GREY) <= 1
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(UnreadableImage, match="DICOM"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("tag", "groups"), [("PatientID", 3), ("StudyInstanceUID", 3), ("SeriesNumber", 0)]
)
def test_the_patient_is_the_group_or_else_the_examination(tmp_path, tag, groups):
    for n in range(8):
        save_dicom(
            tmp_path / "ab"[n % 2] / f"{n}.dcm",
            GREY,
            bits=8,
            **{"PatientID": "x", tag: f"7{n % 3}"},
        )
    found = find_labelled(open_tree(tmp_path))
    assert (len(set(found.groups.values())), bool(found.notes)) == (groups, tag != "PatientID")


def test_limits_are_checked_before_any_pixel_is_decoded(tmp_path, monkeypatch):
    path = save_tiff(tmp_path / "wide/a.tif", GREY / 255, metadata=None)
    with tifffile.TiffFile(path) as file, path.open("r+b") as raw:
        for tag in (256, 257):
            raw.seek(file.pages[0].tags[tag].valueoffset)
            raw.write(struct.pack("<I", 60_000))
    save_dicom(tmp_path / "scan/a.dcm", GREY, bits=8, Rows=60_000, Columns=60_000)
    for folder in ("wide", "scan"):
        with pytest.raises(UnreadableImage, match=r"3,600,000,000.*limit"):
            read(tmp_path / folder)
    save_tiff(tmp_path / "long/a.tif", np.zeros((pages.MAX_PAGES + 1, 2, 5), "u1"), metadata=None)
    monkeypatch.delattr(tifffile.TiffFile, "series")
    with pytest.raises(UnreadableImage, match=r"pages.* 10,000"):
        read(tmp_path / "long")


@pytest.mark.parametrize(
    ("name", "words"),
    [("a.npz", "NumPy.*PNG"), ("x/a.nii.gz", "NIfTI.*slices"), ("a.SVS", "whole-slide.*tiles")],
)
def test_another_format_is_named_with_what_to_convert_it_to(tmp_path, name, words):
    save_tiff(tmp_path / name, GREY)
    for path in (tmp_path, tmp_path / name):
        with pytest.raises(UserError, match=words):
            open_tree(path)
