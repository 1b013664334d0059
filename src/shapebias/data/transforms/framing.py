"""How a photo of any shape becomes a model's square input."""

from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from shapebias.data.io.images import decode
from shapebias.data.transforms.tensors import pixels_of, whole_image
from shapebias.spec.constants import USUAL_CROP


@dataclass(frozen=True)
class Framing:
    size: int
    crop: float | None = None  # the share of the shorter side that is kept; None squashes it all
    # Pillow's filter, to repeat another program pixel for pixel. None is our own faster squash.
    resampling: str | None = None

    @classmethod
    def named(cls, name: str, size: int, resampling: str | None = None) -> "Framing":
        """`squash` or `crop`."""
        return cls(size, USUAL_CROP if name == "crop" else None, resampling)

    @property
    def shorter_side(self) -> int:
        """After resizing, and before any crop."""
        return round(self.size / (self.crop or 1))

    def __call__(self, data: bytes) -> Tensor:
        """Bytes, as (3, size, size)."""
        if not (self.crop or self.resampling):
            return whole_image(data, self.size)
        return pixels_of(self.image(data))

    def image(self, data: bytes) -> Image.Image:
        if not (self.crop or self.resampling):
            return Image.fromarray(self(data).permute(1, 2, 0).numpy())
        image, size = decode(data), self.size  # in full: a reduced decoding gives other pixels
        resampling = Image.Resampling[(self.resampling or "bilinear").upper()]
        if not self.crop:
            return image.resize((size, size), resampling)
        shorter = self.shorter_side  # from here on rounded as torchvision does
        width, height = (int(shorter * side / min(image.size)) for side in image.size)
        left, top = round((width - size) / 2), round((height - size) / 2)
        return image.resize((width, height), resampling).crop((left, top, left + size, top + size))

    def __str__(self) -> str:
        if not self.crop:
            return f"squashed to {self.size} px"
        return f"shorter side to {self.shorter_side} px, then the centre {self.size}"
