"""The crops of images and paintings for style transfer, and the choice of paintings."""

import posixpath
from collections.abc import Sequence

from PIL import Image

from shapebias.common.hashing import derive_seed
from shapebias.data.io.images import UnreadableImage, encode
from shapebias.data.io.shards import Shards
from shapebias.data.transforms.framing import Framing
from shapebias.spec.constants import USUAL_CROP

PAPER_SIZE = 224


def crop_content(data: bytes, size: int) -> Image.Image:
    """Decode an image, resize its shorter side to 256/224 of `size`, and crop the centre square."""
    return Framing(size, USUAL_CROP).image(data)


def crop_painting(image: Image.Image, size: int) -> Image.Image:
    """Return the largest centre square at `size`, unless it is too small to show brushwork."""
    side, min_side = min(image.size), min(size, PAPER_SIZE)
    if side < min_side:
        raise UnreadableImage(f"{image.width} x {image.height} is under {min_side} px on a side")
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = image.crop((left, top, left + side, top + side))
    return square.resize((size, size), Image.Resampling.LANCZOS)


def is_held_out(painting: str) -> bool:
    """Return whether a painting is in the tenth that is kept for tests on unseen styles."""
    return derive_seed("held out", posixpath.basename(painting)) % 10 == 0


def choose_painting(image_id: str, paintings: Sequence[str], seed: int) -> str:
    """Draw an image's painting from a sorted list."""
    return paintings[derive_seed(seed, "painting", image_id) % len(paintings)]


class Crops(Shards):
    """Originals, cropped and compressed as stylized images are, so that only the style differs."""

    def __init__(self, samples: Shards, size: int) -> None:
        self.samples, self.size = samples, size

    def __getitem__(self, image_id: str) -> bytes:
        return encode(crop_content(self.samples[image_id], self.size), "jpeg")
