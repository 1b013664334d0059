"""Conversions between Pillow images, uint8 tensors and batches of RGB floats in 0..1."""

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
    """Return an image as a uint8 tensor of shape (3, H, W), with the channels last in memory."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)


def squash(image: Image.Image, size: int) -> Tensor:
    """Resize to a uint8 square, within 1/255 of Pillow's bilinear and in a third of its time."""
    if image.size == (size, size):
        return pixels_of(image)
    # The batch axis is added before the permutation. Otherwise PyTorch does not notice the
    # channels-last layout, and transposes the data.
    batch = torch.from_numpy(np.array(image))[None].permute(0, 3, 1, 2)
    return interpolate(batch, (size, size), mode="bilinear", antialias=True)[0]


def decode_and_squash(data: bytes, size: int) -> Tensor:
    return squash(decode(data, at_least=OVERSAMPLING * size), size)


def stack(images: Iterable[Image.Image | Tensor], pinned: bool = False) -> Tensor:
    """Stack images into a uint8 batch (N, 3, H, W) with the first image's memory layout."""
    parts = [image if isinstance(image, Tensor) else pixels_of(image) for image in images]
    layout = torch.contiguous_format if parts[0].is_contiguous() else torch.channels_last
    shape = (len(parts), *parts[0].shape)
    batch = torch.empty(shape, dtype=torch.uint8, pin_memory=pinned, memory_format=layout)
    for row, part in zip(batch, parts, strict=True):
        row.copy_(part)
    return batch


def send(numbers: np.ndarray, device: torch.device) -> Tensor:
    """Copy a NumPy array to a device, without waiting for the copy to finish."""
    tensor = torch.from_numpy(numbers)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def to_unit(pixels: Tensor, device: torch.device) -> Tensor:
    """Move uint8 pixels to a device, and convert them to floats in 0..1."""
    if device.type != "cpu":
        return pixels.to(device, non_blocking=True).float().div_(255)
    # NumPy allocates huge pages. With small pages, the page faults take longer than the division.
    return torch.from_numpy(np.divide(pixels.numpy(), 255, dtype=np.float32))


def to_bytes(batch: Tensor) -> Tensor:
    return batch.float().clamp(0, 1).mul_(255).round_().byte()


def to_images(batch: Tensor) -> list[Image.Image]:
    return [Image.fromarray(array) for array in to_bytes(batch).permute(0, 2, 3, 1).cpu().numpy()]


def tensor_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Map on a thread pool whose workers each run PyTorch on one thread, keeping the order."""
    # A thread adopts the latest global thread count on its first use, so fix the caller's before
    # the workers change it.
    torch.get_num_threads()

    def use_one_thread() -> None:
        torch.get_num_threads()
        torch.set_num_threads(1)
        flush_denormals()

    return ordered_map(function, items, use_one_thread)
