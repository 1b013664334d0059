"""How an image of any shape is resized, and perhaps centre-cropped, to a model's input."""

from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from shapebias.data.io.images import decode
from shapebias.data.transforms.tensors import decode_and_squash, pixels_of
from shapebias.spec.constants import USUAL_CROP

CROPS = {"squash": None, "crop": USUAL_CROP, "center": 1.0}


@dataclass(frozen=True)
class Framing:
    size: int  # The height of the result, and its width too unless `width` is set.
    crop: float | None = None  # The share of the shorter side to keep. None squashes the whole.
    # A Pillow filter, to match another program's preprocessing pixel for pixel. With None the
    # filter is bilinear, and a squash uses our faster implementation.
    resampling: str | None = None
    width: int | None = None

    @classmethod
    def named(cls, name: str, size: int, resampling: str | None = None) -> "Framing":
        return cls(size, CROPS[name], resampling)

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.width or self.size

    @property
    def shorter_side(self) -> int:
        """Return the length of an image's shorter side after resizing, and before a square crop."""
        return round(self.size / (self.crop or 1))

    @property
    def size_text(self) -> str:
        return f"{self.size} x {self.width} px" if self.width else f"{self.size} px"

    def __call__(self, data: bytes) -> Tensor:
        """Decode an image file, and resize and crop it to a uint8 tensor (3, height, width)."""
        if not (self.crop or self.resampling or self.width):
            return decode_and_squash(data, self.size)
        return pixels_of(self.image(data))

    def image(self, data: bytes) -> Image.Image:
        if not (self.crop or self.resampling or self.width):
            return Image.fromarray(self(data).permute(1, 2, 0).numpy())
        # The image is decoded at full size, since reduced decoding gives different pixels.
        image, wanted = decode(data), self.shape[::-1]
        resampling = Image.Resampling[(self.resampling or "bilinear").upper()]
        if not self.crop:
            return image.resize(wanted, resampling)
        # The sizes below are rounded as torchvision rounds them.
        least = (round(side / self.crop) for side in wanted)
        new, old = max(zip(least, image.size, strict=True), key=lambda pair: pair[0] / pair[1])
        width, height = (int(new * side / old) for side in image.size)
        left, top = round((width - wanted[0]) / 2), round((height - wanted[1]) / 2)
        box = (left, top, left + wanted[0], top + wanted[1])
        return image.resize((width, height), resampling).crop(box)

    def __str__(self) -> str:
        if not self.crop:
            return f"squashed to {self.size_text}"
        if self.width:
            return f"resized without distortion, then the centre {self.size_text}"
        return f"shorter side to {self.shorter_side} px, then the centre {self.size}"
