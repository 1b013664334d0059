"""An engine on a device, working on streams of pictures."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import torch
from PIL import Image
from torch import Tensor

from shapebias.data.tensors import stack, to_images, to_unit
from shapebias.devices import channels_last
from shapebias.errors import UserError
from shapebias.parallel import batched
from shapebias.style.compact import load_compact
from shapebias.style.vgg import VggEngine

K = TypeVar("K")
BATCH_PIXELS = {"cpu": 4 * 224**2, "cuda": 32 * 224**2}


class Stylizer:
    def __init__(
        self, engine: str, encoder: Path, decoder: Path, size: int, device: torch.device
    ) -> None:
        self.engine = (VggEngine if engine == "vgg" else load_compact)(encoder, decoder).eval()
        channels_last(self.engine, device)
        self.size, self.device = size, device
        self.batch_size = max(1, BATCH_PIXELS[device.type] // size**2)

    def describe(self, paintings: Iterable[tuple[K, Image.Image]]) -> Iterator[tuple[K, Tensor]]:
        for batch in batched(paintings, self.batch_size):
            keys, images = zip(*batch, strict=True)
            styles = self.engine.describe(to_unit(stack(images), self.device))
            yield from zip(keys, styles.cpu(), strict=True)

    def stylize(
        self, photos: Iterable[tuple[K, Image.Image, Tensor]], alpha: float
    ) -> Iterator[tuple[K, Image.Image]]:
        for batch in batched(photos, self.batch_size):
            keys, images, styles = zip(*batch, strict=True)
            pixels = to_unit(stack(images), self.device)
            made = self.engine.stylize(pixels, torch.stack(styles).to(self.device), alpha)
            if made.isnan().any():
                raise UserError("The stylizer's weights give NaN instead of a picture.")
            yield from zip(keys, to_images(made), strict=True)
