"""This module resizes and crops an image of any shape to a model's square input."""

from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from shapebias.data.io.images import decode
from shapebias.data.transforms.tensors import decode_and_squash, pixels_of
from shapebias.spec.constants import USUAL_CROP


@dataclass(frozen=True)
class Framing:
    """A `Framing` says how an image is resized, and perhaps centre-cropped, to a square input."""

    size: int
    # The centre crop keeps this share of the shorter side. With None, the entire image is squashed
    # to a square.
    crop: float | None = None
    # This names a Pillow filter, to match another program's preprocessing pixel for pixel. With
    # None the filter is bilinear, and a squash uses our faster implementation.
    resampling: str | None = None

    @classmethod
    def named(cls, name: str, size: int, resampling: str | None = None) -> "Framing":
        """Return the preprocessing called `squash` (resize only) or `crop` (resize, then crop)."""
        return cls(size, USUAL_CROP if name == "crop" else None, resampling)

    @property
    def shorter_side(self) -> int:
        """Return the length of an image's shorter side after resizing, and before any crop."""
        return round(self.size / (self.crop or 1))

    def __call__(self, data: bytes) -> Tensor:
        """Decode an image file, and resize and crop it to a uint8 tensor (3, size, size)."""
        if not (self.crop or self.resampling):
            return decode_and_squash(data, self.size)
        return pixels_of(self.image(data))

    def image(self, data: bytes) -> Image.Image:
        """Decode an image file, and resize and crop it to a square Pillow image."""
        if not (self.crop or self.resampling):
            return Image.fromarray(self(data).permute(1, 2, 0).numpy())
        # The image is decoded at full size, since reduced decoding gives different pixels.
        image, size = decode(data), self.size
        resampling = Image.Resampling[(self.resampling or "bilinear").upper()]
        if not self.crop:
            return image.resize((size, size), resampling)
        shorter = self.shorter_side  # The sizes below are rounded as torchvision rounds them.
        width, height = (int(shorter * side / min(image.size)) for side in image.size)
        left, top = round((width - size) / 2), round((height - size) / 2)
        return image.resize((width, height), resampling).crop((left, top, left + size, top + size))

    def __str__(self) -> str:
        if not self.crop:
            return f"squashed to {self.size} px"
        return f"shorter side to {self.shorter_side} px, then the centre {self.size}"
