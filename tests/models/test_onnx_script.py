"""The exported script must get the study's pixels from a file, or refuse that file."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import picture, save

from shapebias.common.opencv import cv2
from shapebias.data.io.depth import rescaled
from shapebias.data.transforms.framing import Framing
from shapebias.models.export import predict as script
from shapebias.spec.specs import PLAIN

PHOTO = picture("photo", (301, 170))
VALUES = np.asarray(PHOTO)


def turned():
    (exif := Image.Exif())[274] = 6
    return exif


def see_through():
    image = PHOTO.copy()
    image.putalpha(picture("alpha", PHOTO.size).convert("L"))
    return image


READ = {
    "turned.jpg": lambda path: PHOTO.save(path, exif=turned()),
    "cmyk.jpg": lambda path: PHOTO.convert("CMYK").save(path),
    "phone.jpg": lambda path: PHOTO.save(path, "MPO", save_all=True, append_images=[picture(1)]),
    "alpha.png": lambda path: see_through().save(path),
    "palette.gif": lambda path: PHOTO.quantize(16).save(path, transparency=3),
    "photo.webp": PHOTO.save,
    "grey.tif": lambda path: PHOTO.convert("L").save(path, compression="tiff_lzw"),
    "turned.tif": lambda path: PHOTO.save(path, exif=turned()),
}
REFUSED = {
    "grey16.png": lambda path: Image.fromarray(VALUES[..., 0] * np.uint16(16)).save(path),
    "colour16.png": lambda path: cv2.imwrite(str(path), VALUES * np.uint16(16)),
    "colour16.tif": lambda path: tifffile.imwrite(path, VALUES * np.uint16(16)),
    "signed.tif": lambda path: tifffile.imwrite(path, VALUES[..., 0].astype(np.int8)),
    "float.tif": lambda path: tifffile.imwrite(path, VALUES[..., 0].astype(np.float32)),
    "four_stains.tif": lambda path: tifffile.imwrite(path, np.asarray(see_through())),
    "stack.tif": lambda path: PHOTO.save(path, save_all=True, append_images=[picture(1)]),
    "film.gif": lambda path: PHOTO.save(path, save_all=True, append_images=[picture(1)]),
    "raw.nef": lambda path: PHOTO.save(path, "TIFF"),
    "scan.dcm": lambda path: path.write_bytes(bytes(128) + b"DICM" + bytes(100)),
    "cut.jpg": lambda path: path.write_bytes(save(path, PHOTO).read_bytes()[:-500]),
}


@pytest.mark.parametrize("name", READ)
def test_the_script_gets_the_pixels_that_a_study_gets(name, tmp_path):
    READ[name](path := tmp_path / name)
    for framing in (Framing(32), Framing(224), Framing.named("crop", 45)):
        found = script.read(path, framing.size, framing.crop and framing.shorter_side)
        wanted = framing(rescaled(path.read_bytes(), PLAIN)).numpy()
        assert np.array_equal(np.rint(255 * found), wanted)


@pytest.mark.parametrize("name", REFUSED)
def test_the_script_refuses_what_it_would_misread(name, tmp_path):
    REFUSED[name](path := tmp_path / name)
    with pytest.raises((ValueError, OSError)):
        script.read(path, 32, None)
