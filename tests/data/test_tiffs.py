"""TIFF files that hold one picture, in many colour spaces and encodings."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from formats import gap, read, save_tiff, surveyed
from PIL import Image
from support import picture, save

from shapebias.data.io.depth import rescaled
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.spec.specs import PLAIN

RGB = np.asarray(picture(0))
GREY = RGB[..., 0]
ALPHA = np.vstack([GREY[:4], 0 * GREY[4:8], 0 * GREY[8:] + 255])


def assert_as_in_pillow(path):
    assert rescaled(data := path.read_bytes(), PLAIN) == data
    assert surveyed(path.parent).reader == 1


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, "tiff_lzw") for mode in ("1", "L", "P", "LA", "RGBA", "CMYK", "LAB", "YCbCr")),
        *((mode, "jpeg") for mode in ("L", "RGB", "CMYK", "LAB", "YCbCr")),
        ("1", "group4"),
    ],
)
def test_an_ordinary_picture_has_pillows_pixels_and_the_first_reader(tmp_path, mode, compression):
    image = picture(0).convert(mode)
    if mode in ("LA", "RGBA"):
        image.putalpha(Image.fromarray(ALPHA))
    assert_as_in_pillow(save(tmp_path / "a.tif", image, compression=compression, tiffinfo={274: 7}))


@pytest.mark.parametrize("alpha", ["assocalpha", "unassalpha"])
def test_16_bit_colour_has_pillows_pixels(tmp_path, alpha):
    values = np.dstack([RGB.astype("u2") * 256 + 255, ALPHA.astype("u2") * 257])
    assert_as_in_pillow(save_tiff(tmp_path / "a.tif", values, extrasamples=[alpha]))


@pytest.mark.parametrize(
    "options",
    [{"compression": "jpeg2000"}, {"compression": "lerc"}, {"bigtiff": True, "byteorder": ">"}],
)
def test_what_pillow_refuses_is_read_by_the_fourth_reader(tmp_path, options):
    save_tiff(tmp_path / "a.tif", RGB, **options)
    assert gap(read(tmp_path)[0], RGB) == 0
    assert surveyed(tmp_path).reader == 4


def save_packed(path, picture, bits):
    values = np.rint(picture / 255 * (2**bits - 1)).astype(">u2")
    packed = np.packbits(np.unpackbits(values.view("u1")).reshape(-1, 16)[:, -bits:])
    with tifffile.TiffFile(
        save_tiff(path, values, byteorder="<", metadata=None), mode="r+"
    ) as file:
        page = file.pages[0]
        page.tags["BitsPerSample"].overwrite((bits,) * page.samplesperpixel)
        page.tags["StripByteCounts"].overwrite(len(packed))
        file.filehandle.seek(page.dataoffsets[0])
        file.filehandle.write(packed.tobytes())


def test_packed_files_are_white_at_their_own_depth(tmp_path):
    save_packed(tmp_path / "a.tif", RGB, 12)
    assert surveyed(tmp_path).conversion(PLAIN).model_dump(exclude_defaults=True) == {
        "white_level": 4095
    }
    for bits in (10, 14):
        save_packed(tmp_path / f"{bits}.tif", RGB, bits)
    assert [gap(found, RGB) for found in read(tmp_path)] == [0, 0, 0]
    assert surveyed(tmp_path).conversion(PLAIN).is_mixed


MASK = (np.ones(GREY.shape, bool), {"photometric": "mask", "subfiletype": 4})
THUMBNAIL, SMALL = (RGB[::2, ::3], {"subfiletype": 1}), (RGB[::8, ::8], {})


@pytest.mark.parametrize(
    ("stored", "place"),
    [([(RGB, {}), MASK], 1), ([THUMBNAIL, (RGB, {})], 2), ([SMALL, (RGB, {})], 2)],
)
def test_a_mask_or_a_thumbnail_is_not_a_page(tmp_path, stored, place):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for values, options in stored:
            file.write(values, metadata=None, **options)
    assert gap(read(tmp_path)[0], RGB) == gap(read(tmp_path, pages=(place,))[0], RGB) == 0
    assert (surveyed(tmp_path).reader, surveyed(tmp_path, (place,)).reader) == (4, 3)


@pytest.mark.parametrize(
    ("values", "marker", "text", "shade"),
    [
        (GREY.astype("i2"), -9999, "-9999", 0),
        (GREY.astype("f4") / 255, np.finfo("f4").min, "-3.40282e+38", 0),
        (np.rint(GREY / 255 * 4095).astype("u2"), 65535, "65535", 255),
    ],
)
def test_no_data_does_not_set_the_scale(tmp_path, values, marker, text, shade):
    padded = np.pad(values, 8, constant_values=marker)
    save_tiff(tmp_path / "a.tif", padded, extratags=[(42113, "s", 0, text)])
    assert gap(read(tmp_path)[0], np.pad(GREY, 8, constant_values=shade)) == 0


@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_a_file_that_is_cut_off_is_rejected(tmp_path, compression):
    data = save_tiff(tmp_path / "a.tif", RGB, compression=compression).read_bytes()
    with pytest.raises(UnreadableImage, match=r"cut off|failed to read"):
        rescaled(data[:-100], PLAIN)


def test_a_rare_variant_is_called_by_its_format():
    data = imagecodecs.jpeg8_encode(16 * GREY.astype("u2"), bitspersample=12)
    with pytest.raises(UnreadableImage, match=r"JPEG file.*rare"):
        decode(bytes(data))
