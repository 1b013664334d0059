"""Between pictures and batches of RGB in 0..1."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from shapebias.common.hardware.denormals import flush_denormals
from shapebias.common.parallel import ordered_map
from shapebias.data.io.images import decode

# A large JPEG is decoded at a reduced size, which is at least this many times what is needed.
OVERSAMPLING = 2

T = TypeVar("T")
R = TypeVar("R")


def pixels_of(image: Image.Image) -> Tensor:
    """Bytes, as (3, H, W) with the channels last in memory."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


def squash(image: Image.Image, size: int) -> Tensor:
    """Pillow's bilinear resize, within one level and three times as fast."""
    if image.size == (size, size):
        return pixels_of(image)
    # The batch axis comes first, or PyTorch misses that the channels are last, and transposes.
    batch = torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2)
    return interpolate(batch, (size, size), mode="bilinear", antialias=True)[0]


def whole_image(data: bytes, size: int) -> Tensor:
    """As a model sees validation, test and new images."""
    return squash(decode(data, at_least=OVERSAMPLING * size), size)


def stack(images: Iterable[Image.Image | Tensor], pinned: bool = False) -> Tensor:
    """Bytes, as (N, 3, H, W), laid out in memory as the first image is."""
    parts = [image if isinstance(image, Tensor) else pixels_of(image) for image in images]
    layout = torch.contiguous_format if parts[0].is_contiguous() else torch.channels_last
    shape = (len(parts), *parts[0].shape)
    batch = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned, memory_format=layout)
    for place, part in zip(batch, parts, strict=True):
        place.copy_(part)
    return batch


def send(numbers: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the device."""
    tensor = torch.from_numpy(numbers)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def to_unit(pixels: Tensor, device: torch.device) -> Tensor:
    if device.type != "cpu":
        return pixels.to(device, non_blocking=True).float().div_(255)
    # NumPy asks for huge pages. Faulting in small ones takes longer than the arithmetic.
    return torch.from_numpy(np.divide(pixels.numpy(), 255, dtype=np.float32))


def to_bytes(batch: Tensor) -> Tensor:
    return batch.float().clamp(0, 1).mul_(255).round_().byte()


def to_images(batch: Tensor) -> list[Image.Image]:
    return [Image.fromarray(array) for array in to_bytes(batch).permute(0, 2, 3, 1).cpu().numpy()]


def tensor_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`ordered_map`, with PyTorch on one thread in each worker and unchanged in the caller."""
    torch.get_num_threads()  # a thread takes its count from the last setting, on its first use

    def use_one_thread() -> None:
        torch.get_num_threads()
        torch.set_num_threads(1)
        flush_denormals()

    return ordered_map(function, items, use_one_thread)
