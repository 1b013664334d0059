"""An engine at work on a stream of images, on a CPU or a GPU."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

import torch
from PIL import Image
from torch import Tensor

from shapebias.common.errors import UserError
from shapebias.common.hardware.devices import autocast, channels_last, copy_to_host
from shapebias.common.parallel import batched
from shapebias.data.transforms.tensors import send, stack, tensor_map, to_bytes, to_unit
from shapebias.spec.registry.engines import ENGINES
from shapebias.style.adain import Engine

K = TypeVar("K")
GPU_BATCH_PIXELS = 32 * 224**2


class Stylizer:
    def __init__(
        self, engine: str, encoder: Path, decoder: Path, size: int, device: torch.device
    ) -> None:
        load = resolve_name(f"shapebias.style.{ENGINES[engine].load}")
        self.engine: Engine = load(encoder, decoder).eval()
        channels_last(self.engine.requires_grad_(False), device)
        self.size, self.device = size, device

    def _map(
        self, compute: Callable[..., tuple[Tensor, ...]], items: Iterable[Any], one_size: bool
    ) -> Iterator[tuple[Any, ...]]:
        """Batch items of a key, an image and more, and yield each key with its rows of results."""

        def start(batch: list[Any]) -> Callable[[], Iterator[tuple[Any, ...]]]:
            keys, images, *more = zip(*batch, strict=True)
            pixels = to_unit(stack(images, self.device.type == "cuda"), self.device)
            fetch = copy_to_host(compute(pixels, *more), self.device)
            return lambda: zip(keys, *fetch(), strict=True)

        if self.device.type == "cpu":  # Each thread takes one image at a time.
            return chain.from_iterable(tensor_map(lambda one: start(one)(), batched(items, 1)))
        count = 1 + GPU_BATCH_PIXELS // self.size**2 if one_size else 1
        # Pairs make the GPU start the next batch before we wait for this one.
        started = pairwise(chain(map(start, batched(items, count)), [None]))
        return chain.from_iterable(finish() for finish, _ in started if finish)

    def embed(self, paintings: Iterable[tuple[K, Image.Image]]) -> Iterator[tuple[K, Tensor]]:
        for key, style in self._map(lambda pixels: (self.engine.embed(pixels),), paintings, True):
            yield key, style.clone()  # The clone frees pinned memory.

    def stylize(
        self,
        items: Iterable[tuple[K, Image.Image, Tensor]],
        alpha: float,
        precision: str,
        one_size: bool = True,
    ) -> Iterator[tuple[K, Image.Image]]:
        """Stylize each item's image with its style. Without `one_size`, their sizes may differ."""

        def compute(pixels: Tensor, styles: list[Tensor]) -> tuple[Tensor, Tensor]:
            with autocast(self.device, precision):
                sent = send(torch.stack(styles).numpy(), self.device)
                stylized = self.engine.stylize(pixels, sent, alpha)
            return to_bytes(stylized).permute(0, 2, 3, 1), stylized.isnan().any(dim=(1, 2, 3))

        for key, pixels, has_nan in self._map(compute, items, one_size):
            if has_nan:
                raise UserError("The stylizer's weights give NaN instead of an image.")
            yield key, Image.fromarray(pixels.numpy())
