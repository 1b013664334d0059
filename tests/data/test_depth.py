"""Images with more than 8 bits per channel, and AVIF files."""

import numpy as np
import pytest
from formats import read, surveyed
from PIL import Image
from support import picture, save

from shapebias.common.opencv import cv2
from shapebias.data.io.depth import rescaled
from shapebias.data.io.images import UnreadableImage, decode
from shapebias.spec.specs import Conversion


def save_16_bit(path, image, white, **options):
    values = np.rint(np.asarray(image) / 255 * white).astype("u2")
    if image.mode == "RGB":
        cv2.imwrite(str(path), values[..., ::-1])
        return path
    return save(path, Image.fromarray(values), **options)


def notes(folder):
    found = surveyed(folder)
    return list(found.notes(found.conversion(Conversion())))


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_set_shares_one_white_level_so_a_dark_image_stays_dark(tmp_path, bits, mode):
    images = [picture(0).convert(mode), picture(1).convert(mode).point(lambda value: value // 5)]
    for image, name in zip(images, ("a.png", "b.tif"), strict=True):
        save_16_bit(tmp_path / name, image, 2**bits - 1)
    assert bool(notes(tmp_path)) == (bits < 16)
    for found, image in zip(read(tmp_path), images, strict=True):
        assert np.abs(found - np.asarray(image.convert("RGB"))).max() <= 1


@pytest.mark.parametrize("white", [4095, 65535])
def test_a_tiff_in_which_zero_is_white_is_inverted(tmp_path, white):
    image = picture(0).convert("L")
    save_16_bit(tmp_path / "a.tif", image, white, tiffinfo={262: 0})
    assert surveyed(tmp_path).reader == surveyed(tmp_path, pages=None).reader == 2
    assert (read(tmp_path)[0][..., 0] == 255 - np.asarray(image)).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_scaled_image_is_upright(tmp_path, name):
    image, exif = picture(0).convert("L"), Image.Exif()
    exif[274] = 6
    data = save_16_bit(tmp_path / name, image, 4095, exif=exif).read_bytes()
    assert decode(rescaled(data, Conversion(white_level=4095))).convert("L") == image.rotate(
        -90, expand=True
    )


def test_mixed_bit_depths_are_reported_and_never_silently_clipped(tmp_path):
    save_16_bit(tmp_path / "a.png", picture(0).convert("L"), 4095)
    full = save_16_bit(tmp_path / "b.png", picture(1).convert("L"), 65535)
    (note,) = notes(tmp_path)
    assert note.startswith("1 16-bit")
    assert "black" in note
    with pytest.raises(UnreadableImage, match="white is 4095"):
        rescaled(full.read_bytes(), Conversion(white_level=4095))


def test_avif_is_read_under_any_name(tmp_path):
    save(tmp_path / "a.jpg", picture(0), format="avif", quality=95)
    assert surveyed(tmp_path).reader == 2
    assert np.abs(read(tmp_path)[0] - np.asarray(picture(0))).mean() < 4
