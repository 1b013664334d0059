"""Colour jitter for a batch, with separate parameters for each image.

The paper jitters before cropping, at full resolution. Doing so after the crop is several times
cheaper, and the same except for contrast, which depends on the uncropped image's mean. So a
thumbnail of the uncropped image goes through the same steps, and supplies that mean.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from shapebias.data.transforms.tensors import send

BRIGHTNESS, CONTRAST, SATURATION, HUE = range(4)
THUMBNAIL_SIDE = 32
LUMA = (0.299, 0.587, 0.114)  # Pillow turns an image grey with these weights.


class Jitter(NamedTuple):
    order: tuple[int, ...]
    changes: tuple[float, ...]  # Of brightness, contrast, saturation and hue. 0 changes nothing.

    @classmethod
    def draw(cls, strength: float, rng: Random) -> "Jitter":
        changes = tuple(rng.uniform(-strength, strength) for _ in range(4))
        return cls(tuple(rng.sample(NO_JITTER.order, 4)), changes)


NO_JITTER = Jitter((BRIGHTNESS, CONTRAST, SATURATION, HUE), (0.0, 0.0, 0.0, 0.0))


class Steps(NamedTuple):
    """A batch's colour jitter on the device.

    Brightness, contrast and saturation are each a matrix, and each may come before or after the hue
    shift. So there is room for three matrices on either side, and the same code serves every order.
    """

    blends: Tensor  # The result of `blend` for each slot and image.
    hue_shifts: Tensor


def steps_of(jitters: np.ndarray, device: torch.device) -> Steps:
    """Send jitters to a device. Each row has the order of the four steps, then their changes."""
    orders, changes = jitters[:, :4], jitters[:, 4:]
    positions = orders.argsort(axis=1)
    slots = positions[:, :HUE] + 2 * (positions[:, :HUE] > positions[:, HUE:])
    blends = np.empty((2 * HUE, len(jitters), *_UNCHANGED.shape), np.float32)
    blends[:] = _UNCHANGED
    changed = _UNCHANGED + changes[:, :HUE, None, None] * _PER_CHANGE
    blends[slots, np.arange(len(jitters))[:, None]] = changed
    return Steps(send(blends, device), send(changes[:, HUE].astype(np.float32), device))


def apply_steps(images: Tensor, thumbnails: Tensor, steps: Steps) -> Tensor:
    """Apply colour jitter to uint8 images of shape (N, 3, H, W), without waiting for the GPU."""
    area = images.shape[2] * images.shape[3]
    pixels = torch.cat([images.flatten(2), thumbnails.flatten(2)], dim=2).float()
    for slot, blends in enumerate(steps.blends):
        pixels = _mix(_shift_hue(pixels, steps.hue_shifts) if slot == HUE else pixels, blends, area)
    return pixels[..., :area].round_().byte().unflatten(2, images.shape[2:])


def recolour(images: Tensor, thumbnails: Tensor, jitters: Sequence[Jitter]) -> Tensor:
    rows = np.array([(*jitter.order, *jitter.changes) for jitter in jitters])
    return apply_steps(images, thumbnails, steps_of(rows, images.device))


def blend(step: int, change: float) -> list[list[float]]:
    """Return a brightness, contrast or saturation change as four rows of three numbers.

    The first three rows are a colour matrix. The fourth weights the image's mean colour, to give an
    offset that is added to every channel.
    """
    grey, mean = (-change * (step == kind) for kind in (SATURATION, CONTRAST))
    matrix = [[(1 + change) * (i == j) + grey * w for j, w in enumerate(LUMA)] for i in range(3)]
    return [*matrix, [mean * weight for weight in LUMA]]


_UNCHANGED = np.array(blend(BRIGHTNESS, 0.0))
_PER_CHANGE = np.array([blend(step, 1.0) for step in range(HUE)]) - _UNCHANGED


def _mix(pixels: Tensor, blends: Tensor, area: int) -> Tensor:
    """Apply one `blend` to each image, whose pixels from `area` on are its thumbnail."""
    matrix, of_mean = blends.split(3, dim=1)
    offset = (of_mean.mT * pixels[..., area:].mean(dim=2, keepdim=True)).sum(dim=1, keepdim=True)
    return torch.bmm(matrix, pixels).add_(offset).clamp_(0, 255)


def _shift_hue(pixels: Tensor, hue_shifts: Tensor) -> Tensor:
    """Shift hues in place. A pixel keeps its highest and lowest value, so HSV is not needed."""
    red, green, blue = pixels.unbind(1)
    high = torch.maximum(red, green).clamp_min_(blue)
    spread = (high - torch.minimum(red, green).clamp_max_(blue)).clamp_min_(1e-6)
    # The hue is found as a distance from red in sixths of the circle, and is then given its sign.
    hue = (green + blue).sub_(red).sub_(high).div_(spread).add_(2)
    hue = hue.copysign_(green - blue).div_(6).add_(hue_shifts[:, None])
    primaries = torch.arange(3, device=pixels.device)[:, None] / 3
    away = torch.sub(hue[:, None], primaries, out=pixels)
    away = away.sub_(away.round()).abs_().mul_(6).sub_(1).clamp_(0, 1)
    return torch.addcmul(high[:, None], away, spread[:, None], value=-1, out=away)
