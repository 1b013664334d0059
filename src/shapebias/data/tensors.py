"""Between pictures and batches of RGB in 0..1."""

from collections.abc import Iterable

import numpy as np
import torch
from PIL import Image
from torch import Tensor


def stack(images: Iterable[Image.Image]) -> Tensor:
    """Bytes, as (N, 3, H, W) with the channels last in memory."""
    return torch.from_numpy(np.stack([np.asarray(image) for image in images])).permute(0, 3, 1, 2)


def to_unit(pixels: Tensor, device: torch.device) -> Tensor:
    return pixels.to(device, non_blocking=True).float().div_(255)


def to_images(batch: Tensor) -> list[Image.Image]:
    pixels = batch.clamp(0, 1).mul(255).round().byte().permute(0, 2, 3, 1).cpu()
    return [Image.fromarray(array) for array in pixels.numpy()]
