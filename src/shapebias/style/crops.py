"""How photos and paintings are cut to size for AdaIN, and which painting a photo gets."""

import posixpath
from collections.abc import Sequence

from PIL import Image

from shapebias.common.hashing import derive_seed
from shapebias.data.io.images import UnreadableImage
from shapebias.data.transforms.framing import Framing
from shapebias.spec.constants import USUAL_CROP

PAPER_SIZE = 224
PAPER_SHORTER_SIDE = 256


def crop_content(data: bytes, size: int) -> Image.Image:
    """Shorter side to 256/224 of the size, then the centre square."""
    return Framing(size, USUAL_CROP).image(data)


def crop_painting(image: Image.Image, size: int) -> Image.Image:
    """The largest centre square. Paintings too small to show their brushwork are refused."""
    side, least = min(image.size), min(size, PAPER_SIZE)
    if side < least:
        raise UnreadableImage(f"{image.width} x {image.height} is under {least} px on a side")
    left, top = (image.width - side) // 2, (image.height - side) // 2
    square = image.crop((left, top, left + side, top + side))
    return square.resize((size, size), Image.Resampling.LANCZOS)


def is_held_out(painting: str) -> bool:
    """A tenth of all paintings, by file name alone, are kept for tests on unseen styles."""
    return derive_seed("held out", posixpath.basename(painting)) % 10 == 0


def choose_painting(image_id: str, paintings: Sequence[str], seed: int) -> str:
    """A uniform draw with replacement from the paintings in order of name."""
    return paintings[derive_seed(seed, "painting", image_id) % len(paintings)]
