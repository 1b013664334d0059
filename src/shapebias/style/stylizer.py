"""This module runs a style transfer network on streams of images, on a CPU or a GPU."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from pkgutil import resolve_name
from typing import TypeVar

import torch
from PIL import Image
from torch import Tensor

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import autocast, channels_last, copy_to_host
from shapebias.common.parallel import batched, one_ahead
from shapebias.data.transforms.tensors import send, stack, tensor_map, to_bytes, to_unit
from shapebias.spec.registry.engines import ENGINES
from shapebias.style.adain import Engine

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")
Finish = Callable[[], Iterable[R]]  # A `Finish` waits for a started batch, and returns its results.
GPU_BATCH_PIXELS = 32 * 224**2


class Stylizer:
    """A `Stylizer` runs a style transfer network, to embed paintings and to stylize images."""

    def __init__(
        self, engine: str, encoder: Path, decoder: Path, size: int, device: torch.device
    ) -> None:
        load = resolve_name(f"shapebias.style.{ENGINES[engine].load}")
        self.engine: Engine = load(encoder, decoder).eval()
        channels_last(self.engine.requires_grad_(False), device)
        self.size, self.device = size, device

    def _in_batches(
        self, start: Callable[[list[T]], Finish[R]], items: Iterable[T], one_size: bool = True
    ) -> Iterator[R]:
        """Process the items in batches that suit the device, and yield the results in order.

        A GPU starts its next batch before the previous results are copied back. On a CPU, each
        thread takes one image at a time.
        """
        if self.device.type == "cpu":
            return chain.from_iterable(tensor_map(lambda one: start(one)(), batched(items, 1)))
        count = 1 + GPU_BATCH_PIXELS // self.size**2 if one_size else 1
        started = map(start, batched(items, count))
        return chain.from_iterable(finish() for finish in one_ahead(started))

    def _pixels(self, images: Iterable[Image.Image]) -> Tensor:
        return to_unit(stack(images, self.device.type == "cuda"), self.device)

    def embed(self, paintings: Iterable[tuple[K, Image.Image]]) -> Iterator[tuple[K, Tensor]]:
        """Yield the key and the style embedding of each painting."""

        def start(batch: list[tuple[K, Image.Image]]) -> Finish[tuple[K, Tensor]]:
            keys, images = zip(*batch, strict=True)
            fetch = copy_to_host(self.engine.embed(self._pixels(images)), self.device)
            return lambda: zip(keys, fetch().clone(), strict=True)  # The clone frees pinned memory.

        return self._in_batches(start, paintings)

    def stylize(
        self,
        items: Iterable[tuple[K, Image.Image, Tensor]],
        alpha: float,
        precision: str,
        one_size: bool = True,
    ) -> Iterator[tuple[K, Image.Image]]:
        """Yield the key and the stylized image for each (key, image, style embedding) item.

        `alpha` is the strength of the style. Set `one_size` to False if the images differ in size.
        """

        def start(batch: list[tuple[K, Image.Image, Tensor]]) -> Finish[tuple[K, Image.Image]]:
            keys, images, styles = zip(*batch, strict=True)
            with autocast(self.device, precision):
                stylized = self.engine.stylize(
                    self._pixels(images), send(torch.stack(styles).numpy(), self.device), alpha
                )
            pixels = to_bytes(stylized).permute(0, 2, 3, 1)
            fetch = copy_to_host((pixels, stylized.isnan().any()), self.device)

            def finish() -> Iterable[tuple[K, Image.Image]]:
                pixels, has_nan = fetch()
                if has_nan:
                    raise UserError("The stylizer's weights give NaN instead of an image.")
                return zip(keys, map(Image.fromarray, pixels.numpy()), strict=True)

            return finish

        return self._in_batches(start, items, one_size)
