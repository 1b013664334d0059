"""Image decoding, archives, size limits and near-duplicate detection."""

import io
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image
from support import picture

from shapebias.common.errors import UserError
from shapebias.data.io import archives
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.data.io.opening import open_tree


def encoded(image, kind, **options):
    data = io.BytesIO()
    image.save(data, kind, **options)
    return data.getvalue()


def gap(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second.convert("RGB"), float)).mean()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("jpeg", "png", "webp", "bmp", "tiff")),
        *(("gif", "P"), ("png", "P"), ("png", "L"), ("png", "LA"), ("png", "RGBA")),
        *(("jpeg", "L"), ("jpeg", "CMYK"), ("tiff", "CMYK"), ("tiff", "1")),
    ],
)
def test_formats_and_modes_become_rgb_and_a_cut_file_is_rejected(kind, mode):
    image = picture(0, (120, 100)).convert(mode)
    data = encoded(image, kind)
    assert decode(data).mode == "RGB"
    assert gap(decode(data), image) < 4
    with pytest.raises(UnreadableImage):
        decode(data[: len(data) * 2 // 3])


def test_transparency_lies_on_white():
    assert decode(encoded(Image.new("RGBA", (2, 2)), "png")).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_16_bits_are_scaled(kind):
    grey = picture(0).convert("L")
    assert gap(decode(encoded(Image.fromarray(np.asarray(grey, np.uint16) * 257), kind)), grey) == 0


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp"])
def test_exif_orientation_is_applied(kind):
    upright, exif = picture(0, (120, 80)), Image.Exif()
    exif[0x0112] = 6
    assert gap(decode(encoded(upright.rotate(90, expand=True), kind, exif=exif)), upright) < 4


def test_an_image_over_the_pixel_limit_is_refused_from_its_header():
    data = bytearray(encoded(Image.new("L", (1, 1)), "png"))
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(UnreadableImage, match=r"60000 x 60000.* 1,000,000,000"):
        decode(bytes(data))


@pytest.mark.filterwarnings("error")
def test_a_painting_past_pillows_own_limit_is_read():
    assert decode(encoded(Image.new("L", (14_000, 13_000)), "jpeg"), at_least=224).width == 1750


def zipped(path, names, data=b"x"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return path


def test_an_archive_that_points_outside_is_refused(tmp_path):
    with pytest.raises(UserError, match="points outside it"):
        open_tree(zipped(tmp_path / "a.zip", ["cat/../../1.jpg"]))
    assert open_tree(zipped(tmp_path / "b.zip", ["/cat/1.jpg", "dog\\1.jpg"])).images == [
        "cat/1.jpg",
        "dog/1.jpg",
    ]


def test_a_link_in_a_tar_is_never_followed(tmp_path):
    (tmp_path / "secret").write_text("secret")
    link = tarfile.TarInfo("cat/1.jpg")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "secret")
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
    ((_, load),) = open_tree(tmp_path / "a.tar").read(["cat/1.jpg"])
    with pytest.raises(UnreadableImage, match="is a link"):
        load()


@pytest.mark.parametrize(("name", "kept"), [("a.zip", 200), ("a.tar", 1024), ("a.tar.gz", -20)])
def test_a_truncated_archive_is_not_mistaken_for_a_smaller_dataset(tmp_path, name, kept):
    names = [f"cat/{number}.jpg" for number in range(5)]
    if name.endswith("zip"):
        zipped(tmp_path / name, names)
    else:
        with tarfile.open(tmp_path / name, "w:gz" if name.endswith("gz") else "w") as archive:
            for member in names:
                archive.addfile(tarfile.TarInfo(member))
    assert open_tree(tmp_path / name).images == names
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:kept])
    with pytest.raises(UserError, match="cut off"):
        open_tree(tmp_path / name)


def test_archives_over_the_limits_are_refused_from_their_headers(tmp_path, monkeypatch):
    huge = tarfile.TarInfo("cat/1.jpg")
    huge.size = 10**12
    (tmp_path / "a.tar").write_bytes(huge.tobuf())
    with pytest.raises(UserError, match=r"unpacks.* 2 GB"):
        open_tree(tmp_path / "a.tar")
    many = zipped(tmp_path / "a.zip", (f"{number}.jpg" for number in range(66_000)), b"")
    monkeypatch.setattr(archives, "MAX_ENTRIES", 65_999)
    monkeypatch.delattr(zipfile, "ZipFile")
    with pytest.raises(UserError, match="more than 65,999 entries"):
        open_tree(many)
